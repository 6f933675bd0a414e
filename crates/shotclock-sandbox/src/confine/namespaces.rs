//! Entering `full`. The keeper forks: one half stays outside to wait, and the other is PID 1 inside.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use libc::{CLONE_NEWIPC, CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWUSER};
use rustix::process::{self, DumpableBehavior, Gid, Pid, Signal, Uid};
use rustix::thread::{set_thread_res_gid, set_thread_res_uid};

use super::identity::{self, NOBODY};
use super::mounts::{self, Trees};
use super::{Confinement, Layout, Step};
use crate::{lifeline, sys};

pub(crate) enum Entered {
    /// In the process that stays outside, with the id of the other.
    Outside(Pid),
    /// In PID 1, with the host's `/proc`, which knows the ids that the runner goes by.
    Inside(File),
}

/// The listening sockets of `confinement.ports` are sent to `porter`.
pub(crate) fn enter(confinement: &Confinement, porter: &UnixStream) -> io::Result<Entered> {
    let lent =
        process::geteuid().is_root().then(|| identity::lend_to_nobody(&confinement.layout).ok()).flatten();
    let (layout, trees, outer_ids) = match lent {
        Some(trees) => (confinement.layout.clone(), trees, NOBODY),
        None => (identity::as_the_caller(&confinement.layout)?, Trees::new(), identity::own_ids()),
    };
    let (inner_ids, host_proc) = (identity::inner_ids(), File::open("/proc")?);
    let (mut mapped, mut announce_mapped) = io::pipe()?;
    let kinds = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNET;
    if let Some(init) = sys::fork_into(kinds).to("make a user namespace")? {
        let done =
            identity::map_ids(init, inner_ids, outer_ids).and_then(|()| announce_mapped.write_all(&[0]));
        drop(announce_mapped);
        if done.is_err() {
            _ = process::waitpid(Some(init), process::WaitOptions::empty());
        }
        return done.to("map a user into the namespace").map(|()| Entered::Outside(init));
    }
    drop(announce_mapped);
    if mapped.read_exact(&mut [0]).is_err() {
        std::process::exit(0);
    }
    furnish(&layout, trees, inner_ids)?;
    sys::raise_loopback().to("bring loopback up")?;
    let listen = |port: &u16| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).to(format_args!("listen on port {port}"))
    };
    let listeners = confinement.ports.iter().map(listen).collect::<io::Result<Vec<_>>>()?;
    if !listeners.is_empty() {
        lifeline::send_fds(porter, &listeners.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    }
    Ok(Entered::Inside(host_proc))
}

fn furnish(layout: &Layout, mut trees: Trees, (user, group): identity::Ids) -> io::Result<()> {
    mounts::open_trees(layout, &mut trees)?;
    let (user, group) = (Uid::from_raw(user), Gid::from_raw(group));
    set_thread_res_gid(group, group, group)
        .and_then(|()| set_thread_res_uid(user, user, user))
        .to("become the sandbox's user")?;
    // A change of user resets both of these. The second keeps the tree out of this process's descriptors.
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    mounts::build_root(layout, trees)
}

//! Entering `full`. The keeper forks: one half stays outside to wait, and the other is PID 1 inside.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};

use libc::{CLONE_NEWIPC, CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWUSER};
use rustix::process::{self, DumpableBehavior, Gid, Pid, Signal, Uid, WaitOptions};
use rustix::thread::{set_thread_res_gid, set_thread_res_uid};

use super::confinement::Confinement;
use super::error::{ConfineError, Result, StepContext};
use super::identity::{self, HostIdentity, Ids};
use super::root;
use crate::fd_passing::send_fds;
use crate::sys;

const NAMESPACES: libc::c_int = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNET;

/// Where the process that [`enter`] has returned in stands.
pub(crate) enum Entered {
    /// No namespaces were asked for, and nothing was forked.
    Host,
    /// Outside the namespaces, as the parent of their PID 1.
    Outside { init: Pid },
    /// In PID 1. The host's `/proc` has the ids that the runner knows processes by.
    Inside { host_proc: File },
}

/// Forks into the namespaces that `confinement` asks for, if any. An error may come in either process.
///
/// The sockets that listen on its ports are sent to `listener_channel`.
pub(crate) fn enter(confinement: Option<&Confinement>, listener_channel: OwnedFd) -> Result<Entered> {
    let Some(confinement) = confinement.filter(|confinement| confinement.kind.has_namespaces()) else {
        return Ok(Entered::Host);
    };
    // By the time that a mount fails, the host's files may be out of sight.
    let removed = confinement.layout.find_removed();
    fork_and_build(confinement, &listener_channel).map_err(|error| match removed {
        Some(path) => ConfineError::Removed { path },
        None => error,
    })
}

fn fork_and_build(confinement: &Confinement, listener_channel: &OwnedFd) -> Result<Entered> {
    let HostIdentity { ids: host_ids, layout, mut trees } = HostIdentity::choose(&confinement.layout)?;
    let inner_ids = Ids::inside_sandbox();
    let host_proc = File::open("/proc")?;
    // The child can do nothing until its parent has mapped its ids, and says so on this pipe.
    let (mut mapped_reader, mut mapped_writer) = io::pipe()?;

    if let Some(init) = sys::fork_into(NAMESPACES).step("make a user namespace")? {
        let mapped =
            identity::map_ids(init, inner_ids, host_ids).and_then(|()| mapped_writer.write_all(&[0]));
        drop(mapped_writer);
        if mapped.is_err() {
            _ = process::waitpid(Some(init), WaitOptions::empty());
        }
        mapped.step("map a user into the namespace")?;
        return Ok(Entered::Outside { init });
    }

    drop(mapped_writer);
    if mapped_reader.read_exact(&mut [0]).is_err() {
        // The parent reports the failure.
        std::process::exit(0);
    }
    root::open_trees(&layout, &mut trees)?;
    become_user(inner_ids)?;
    root::build_root(&layout, trees)?;
    open_ports(&confinement.ports, listener_channel)?;
    Ok(Entered::Inside { host_proc })
}

fn become_user(ids: Ids) -> Result<()> {
    let user = Uid::from_raw(ids.user);
    let group = Gid::from_raw(ids.group);
    set_thread_res_gid(group, group, group).step("become the sandbox's user")?;
    set_thread_res_uid(user, user, user).step("become the sandbox's user")?;
    // A change of user resets both of these settings, so they come after it.
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // The tree cannot reach the descriptors of a process that is not dumpable.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    Ok(())
}

fn open_ports(ports: &[u16], listener_channel: &OwnedFd) -> Result<()> {
    sys::raise_loopback().step("bring loopback up")?;
    if ports.is_empty() {
        return Ok(());
    }
    let mut listeners = Vec::new();
    for port in ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, *port));
        listeners.push(listener.step(format_args!("listen on port {port}"))?);
    }
    let fds: Vec<_> = listeners.iter().map(AsFd::as_fd).collect();
    Ok(send_fds(listener_channel, &fds)?)
}

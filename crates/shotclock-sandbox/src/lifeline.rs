//! What the runner and a keeper say to each other.
//!
//! The runner sends the file descriptors, then the [`Program`] as a line of JSON, then one byte for each
//! [`Order`]. The keeper sends a line of JSON for each [`Report`].

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use serde::{Deserialize, Serialize};

use crate::{Confinement, MOST_PORTS};

const SPACE: usize = rustix::cmsg_space!(ScmRights(MOST_PORTS));

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub argv: Vec<String>,
    /// The whole environment. Of two values for one name, the later holds.
    pub env: Vec<(OsString, OsString)>,
    pub dir: PathBuf,
    pub confinement: Option<Confinement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Order {
    /// SIGTERM to the whole tree.
    Terminate = b'T',
    /// SIGKILL until nothing is left, as when the lifeline closes.
    Kill = b'K',
}

/// In order: `Started` and `Exited`, or else `Unconfined` or `Failed`; and then `Gone`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// The ids that the host has for the program, and for the process that its tree descends from.
    Started {
        pid: u32,
        reaper: u32,
    },
    /// The walls could not be built, so nothing was started.
    Unconfined {
        error: String,
    },
    Failed {
        error: String,
    },
    /// `status` is as `wait` gives it.
    Exited {
        status: i32,
    },
    Gone,
}

pub(crate) fn send_fds(socket: &UnixStream, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(fds));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub fn receive_fds(socket: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let rights = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(fds) => Some(fds),
        _ => None,
    });
    Ok(rights.flatten().collect())
}

pub(crate) fn send_line(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    io::Write::write_all(&mut socket, &line)
}

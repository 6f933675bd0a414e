//! The system calls that no build or test needs, and that lead out of a sandbox or deep into the kernel.

use std::collections::BTreeMap;

use libc::c_long;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// These calls appear not to exist, so that programs fall back as they would on an old kernel.
const ABSENT: &[c_long] = &[
    // The flags of `clone3` are in memory, where a filter cannot see them.
    libc::SYS_clone3,
    // A ring makes calls that no filter sees.
    libc::SYS_io_uring_setup,
    // The caller's keyring is inherited.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // The rest reach deep into the kernel.
    libc::SYS_bpf,
    libc::SYS_open_by_handle_at,
    libc::SYS_perf_event_open,
    libc::SYS_setns,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];

/// The calls that set a file's mode, and which argument it is. A set-user-id file that was left in the
/// workspace would give its owner's rights, root's perhaps, to any user of the host.
const SET_MODE: &[(c_long, u8)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (FCHMODAT2, 2),
    (libc::SYS_mknodat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, 1),
];
/// The calls whose mode counts only if the flags, in the argument before it, create a file.
const MAY_SET_MODE: &[(c_long, u8)] = &[
    (libc::SYS_openat, 3),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 2),
];
const FCHMODAT2: c_long = 452;

/// On x86-64 each call has a second number, with this bit set. `ioctl` has one of its own.
const X32: c_long = 0x4000_0000;
const X32_IOCTL: c_long = X32 + 514;

/// Whether a program may make Unix sockets. It can always make a connected pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum UnixSockets {
    Allowed,
    Refused,
}

/// System calls by number. One is refused if any of its rules matches, or always if it has none.
type Calls = BTreeMap<c_long, Vec<SeccompRule>>;

/// The filters to apply. A program for another architecture, such as a 32-bit one, is killed at its first call.
///
/// `openat2` could make a set-user-id file unseen, so it exists only if all writes are `out_of_others_reach`.
pub(super) fn filters(
    unix_sockets: UnixSockets,
    out_of_others_reach: bool,
) -> Result<Vec<BpfProgram>, BackendError> {
    let mut absent: Calls = ABSENT.iter().map(|call| (*call, Vec::new())).collect();
    if !out_of_others_reach {
        absent.insert(libc::SYS_openat2, Vec::new());
    }
    Ok(vec![refuse(absent, libc::ENOSYS)?, refuse(forbidden(unix_sockets)?, libc::EPERM)?])
}

fn forbidden(unix_sockets: UnixSockets) -> Result<Calls, BackendError> {
    let mut calls = Calls::new();
    let mut forbid = |call, conditions| {
        calls.entry(call).or_default().push(SeccompRule::new(conditions)?);
        Ok::<_, BackendError>(())
    };

    // A new user namespace would give its maker capabilities again.
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        forbid(call, vec![has_bits(0, libc::CLONE_NEWUSER as u64)?])?;
    }
    // These requests type on a terminal.
    for call in [libc::SYS_ioctl, X32_IOCTL] {
        forbid(call, vec![equals(1, libc::TIOCSTI as _)?])?;
        forbid(call, vec![equals(1, libc::TIOCLINUX as _)?])?;
    }
    // Setting another process's limits could kill the runner, by the size of its files for example.
    let names_a_process = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, 0)?;
    let sets_a_limit = SeccompCondition::new(2, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
    forbid(libc::SYS_prlimit64, vec![names_a_process, sets_a_limit])?;

    let set_user_id = u64::from(libc::S_ISUID);
    for &(call, mode) in SET_MODE {
        forbid(call, vec![has_bits(mode, set_user_id)?])?;
    }
    for &(call, mode) in MAY_SET_MODE {
        for creates in [libc::O_CREAT, libc::O_TMPFILE] {
            forbid(call, vec![has_bits(mode - 1, creates as u64)?, has_bits(mode, set_user_id)?])?;
        }
    }
    if unix_sockets == UnixSockets::Refused {
        forbid(libc::SYS_socket, vec![equals(0, libc::AF_UNIX as u64)?])?;
    }
    Ok(calls)
}

fn equals(argument: u8, value: u64) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value)
}

fn has_bits(argument: u8, bits: u64) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(bits), bits)
}

/// A filter that makes `calls` fail with `errno`, under either of their numbers.
fn refuse(calls: Calls, errno: i32) -> Result<BpfProgram, BackendError> {
    let mut both_numbers = Calls::new();
    for (call, rules) in calls {
        both_numbers.insert(call | X32, rules.clone());
        both_numbers.insert(call, rules);
    }
    let refusal = SeccompAction::Errno(errno.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(both_numbers, SeccompAction::Allow, refusal, architecture)?.try_into()
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::os::unix::net::{UnixDatagram, UnixStream};

    use super::*;

    /// No whole run shows this on a kernel whose Landlock guards sockets.
    #[test]
    fn unix_sockets_can_be_refused_while_pairs_still_work() {
        // A filter binds only the thread that applies it.
        let filtered = std::thread::spawn(|| {
            for filter in filters(UnixSockets::Refused, false).unwrap() {
                seccompiler::apply_filter(&filter).unwrap();
            }
            assert_eq!(UnixDatagram::unbound().unwrap_err().kind(), ErrorKind::PermissionDenied);
            assert!(UnixStream::pair().is_ok());
        });
        filtered.join().unwrap();
    }
}

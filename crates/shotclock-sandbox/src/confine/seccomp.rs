//! The system calls that no build or test needs, and that lead out of a sandbox or deep into the kernel.

use libc::c_long;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};

/// These appear not to exist, so that programs fall back as they would on an old kernel.
const ABSENT: &[c_long] = &[
    // Their flags are in memory, where a filter cannot see them.
    libc::SYS_clone3,
    libc::SYS_openat2,
    // It makes calls that no filter sees.
    libc::SYS_io_uring_setup,
    // The caller's keyring is inherited.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_open_by_handle_at,
    libc::SYS_perf_event_open,
    libc::SYS_setns,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];

/// The calls that set a file's mode, and which argument it is. A set-user-id file that was left in the
/// workspace would give its owner's rights, root's perhaps, to any user of the host.
const SET_A_MODE: &[(c_long, u8)] = &[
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
/// The same for those whose mode counts only if the flags before it make a file.
const MAY_SET_A_MODE: &[(c_long, u8)] = &[
    (libc::SYS_openat, 3),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 2),
];
const FCHMODAT2: c_long = 452;

/// On x86-64 each call has a second number, with this bit set. `ioctl` has one of its own.
const X32: c_long = 0x4000_0000;
const X32_IOCTL: c_long = X32 + 514;

/// A program for another architecture, such as a 32-bit one, is killed at its first call.
pub(super) fn filters(without_unix_sockets: bool) -> Result<Vec<BpfProgram>, BackendError> {
    let when = |argument, test, value| {
        SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)?])
    };
    let new_user = libc::CLONE_NEWUSER as u64;
    let nests = when(0, MaskedEq(new_user), new_user)?;
    let types_on_a_terminal = vec![when(1, Eq, libc::TIOCSTI as _)?, when(1, Eq, libc::TIOCLINUX as _)?];
    let mut forbidden = vec![
        (libc::SYS_clone, vec![nests.clone()]),
        (libc::SYS_unshare, vec![nests]),
        (libc::SYS_ioctl, types_on_a_terminal.clone()),
        (X32_IOCTL, types_on_a_terminal),
    ];
    let has = |argument, bits| SeccompCondition::new(argument, SeccompCmpArgLen::Dword, MaskedEq(bits), bits);
    let set_user_id = u64::from(libc::S_ISUID);
    // A limit on the size of its files would kill the runner.
    let is_set = |argument, length| SeccompCondition::new(argument, length, Ne, 0);
    let of_another = vec![is_set(0, SeccompCmpArgLen::Dword)?, is_set(2, SeccompCmpArgLen::Qword)?];
    forbidden.push((libc::SYS_prlimit64, vec![SeccompRule::new(of_another)?]));
    for (call, mode) in SET_A_MODE {
        forbidden.push((*call, vec![SeccompRule::new(vec![has(*mode, set_user_id)?])?]));
    }
    for (call, mode) in MAY_SET_A_MODE {
        let rule = |flags| SeccompRule::new(vec![has(mode - 1, flags as u64)?, has(*mode, set_user_id)?]);
        forbidden.push((*call, vec![rule(libc::O_CREAT)?, rule(libc::O_TMPFILE)?]));
    }
    if without_unix_sockets {
        forbidden.push((libc::SYS_socket, vec![when(0, Eq, libc::AF_UNIX as u64)?]));
    }
    let absent = ABSENT.iter().map(|call| (*call, Vec::new())).collect();
    [(absent, libc::ENOSYS), (forbidden, libc::EPERM)]
        .into_iter()
        .map(|(calls, error)| refuse(calls, error))
        .collect()
}

fn refuse(calls: Vec<(c_long, Vec<SeccompRule>)>, error: i32) -> Result<BpfProgram, BackendError> {
    let calls = calls.into_iter().flat_map(|(call, rules)| [(call | X32, rules.clone()), (call, rules)]);
    let (refusal, processor) =
        (SeccompAction::Errno(error.cast_unsigned()), std::env::consts::ARCH.try_into()?);
    SeccompFilter::new(calls.collect(), SeccompAction::Allow, refusal, processor)?.try_into()
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::os::unix::net::{UnixDatagram, UnixStream};

    /// No whole run shows this on a kernel whose Landlock guards sockets.
    #[test]
    fn unix_sockets_can_be_refused_while_pairs_still_work() {
        let filtered = std::thread::spawn(|| {
            for filter in super::filters(true).unwrap() {
                seccompiler::apply_filter(&filter).unwrap();
            }
            (UnixDatagram::unbound().map(drop).map_err(|error| error.kind()), UnixStream::pair().is_ok())
        });
        assert_eq!(filtered.join().unwrap(), (Err(ErrorKind::PermissionDenied), true));
    }
}

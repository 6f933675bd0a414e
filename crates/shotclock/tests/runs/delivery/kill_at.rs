//! `kill_at N GATE PROGRAM...` runs a program, and kills it and all its descendants just before their `N`th
//! system call that changes a file. Calls count once the path `GATE` exists.
//!
//! It exits with 137 if it has killed, and otherwise as the program does. It traces, since a preloaded library
//! would miss the calls that do not go through the C library. It is no part of the test binary: `kills.rs`
//! compiles it on its own.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_long};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, exit};

const PTRACE_TRACEME: c_int = 0;
const PTRACE_SYSCALL: c_int = 24;
const PTRACE_SETOPTIONS: c_int = 0x4200;
const PTRACE_GET_SYSCALL_INFO: c_int = 0x420e;
/// Mark the stops at calls, follow forks, threads and execs, and leave no tracee behind.
const OPTIONS: usize = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x10_0000;
const WALL: c_int = 0x4000_0000;
const SIGTRAP: c_int = 5;
const SIGKILL: c_int = 9;
const SIGSTOP: c_int = 19;
const O_CREAT_OR_TRUNC: u64 = 0o1100;

/// The calls that rename, link, make, remove or resize a file, or set its mode, owner or time; those that write
/// to their first argument; and `openat`.
#[cfg(target_arch = "x86_64")]
const CALLS: (&[u64], &[u64], u64) = (
    &[77, 82, 83, 84, 86, 87, 88, 90, 91, 92, 93, 94, 258, 260, 263, 264, 265, 266, 268, 280, 285, 316, 326],
    &[1, 18, 20, 40],
    257,
);
#[cfg(target_arch = "aarch64")]
const CALLS: (&[u64], &[u64], u64) =
    (&[34, 35, 36, 37, 38, 46, 47, 52, 53, 54, 55, 88, 276, 285], &[64, 66, 68, 71], 56);

unsafe extern "C" {
    fn ptrace(request: c_int, ...) -> c_long;
    fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
    fn kill(pid: c_int, signal: c_int) -> c_int;
}

/// The kernel's `ptrace_syscall_info`, as it is at the entry to a call.
#[repr(C)]
#[derive(Default)]
struct CallInfo {
    stage: u8,
    architecture: u32,
    pointers: [u64; 2],
    number: u64,
    arguments: [u64; 6],
}

fn is_about_to_change_a_file(pid: c_int) -> bool {
    const ENTRY: u8 = 1;
    let mut call = CallInfo::default();
    unsafe { ptrace(PTRACE_GET_SYSCALL_INFO, pid, size_of::<CallInfo>(), &raw mut call) };
    let (changes, writes, openat) = CALLS;
    if call.stage != ENTRY {
        false
    } else if writes.contains(&call.number) {
        Path::new(&format!("/proc/{pid}/fd/{}", call.arguments[0])).is_file()
    } else if call.number == openat {
        call.arguments[2] & O_CREAT_OR_TRUNC != 0
    } else {
        changes.contains(&call.number)
    }
}

fn main() {
    let args: Vec<_> = std::env::args().collect();
    let mut calls_left: u32 = args[1].parse().unwrap();
    let mut is_counting = false;
    let mut command = Command::new(&args[3]);
    let trace_me = || {
        if unsafe { ptrace(PTRACE_TRACEME, 0, 0, 0) } == 0 {
            Ok(())
        } else {
            Err(std::io::Error::last_os_error())
        }
    };
    let first = unsafe { command.args(&args[4..]).pre_exec(trace_me) }.spawn().unwrap().id() as c_int;

    let mut tracees = BTreeSet::new();
    let mut code = 0;
    loop {
        let mut status = 0;
        let pid = unsafe { waitpid(-1, &mut status, WALL) };
        if pid < 0 {
            exit(if calls_left == 0 { 137 } else { code });
        }
        let mut signal = (status >> 8) & 0xff;
        if status & 0xff != 0x7f {
            tracees.remove(&pid);
            if pid == first {
                code = if status & 0x7f == 0 { signal } else { 255 };
            }
            continue;
        }
        let is_new = tracees.insert(pid);
        if is_new && pid == first {
            unsafe { ptrace(PTRACE_SETOPTIONS, pid, 0_usize, OPTIONS) };
        }
        if calls_left > 0 && signal == SIGTRAP | 0x80 && is_about_to_change_a_file(pid) {
            is_counting = is_counting || Path::new(&args[2]).exists();
            calls_left -= u32::from(is_counting);
        }
        if calls_left == 0 {
            for tracee in &tracees {
                unsafe { kill(*tracee, SIGKILL) };
            }
            continue;
        }
        if signal & 0x7f == SIGTRAP || (is_new && signal == SIGSTOP) {
            signal = 0;
        }
        unsafe { ptrace(PTRACE_SYSCALL, pid, 0_usize, signal as usize) };
    }
}

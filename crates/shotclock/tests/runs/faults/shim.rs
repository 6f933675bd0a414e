//! A library to preload into the binary under test, which makes one system call fail or lie.
//!
//! It is no part of the test binary: `mod.rs` compiles it on its own. `FAULT` chooses what it does.
//!
//! | `FAULT` | Effect |
//! |---|---|
//! | `write:TEXT` | A write of bytes that hold `TEXT`, at a place in a file, fails. |
//! | `sync:TEXT` | Syncing a file that holds `TEXT` fails. |
//! | `stall:NAME` | Syncing a file called `NAME` makes `NAME.stalled` in the current folder, and never returns. |
//! | `rename:NAME` | Renaming anything to `NAME` fails. |
//! | `lock:NAME` | Locking anything called `NAME` fails with `ENOLCK`. |
//! | `clock:PATH` | Once `PATH` exists, the time of day is two hours later. |

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};

const EIO: c_int = 5;
const ENOLCK: c_int = 37;
const CLOCK_REALTIME: c_int = 0;
const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn __errno_location() -> *mut c_int;
}

/// The C library's own function of this name and type.
macro_rules! real {
    ($name:literal as $type:ty) => {
        std::mem::transmute::<*mut c_void, $type>(dlsym(RTLD_NEXT, $name.as_ptr()))
    };
}

fn fault(kind: &str) -> Option<String> {
    Some(std::env::var("FAULT").ok()?.strip_prefix(kind)?.strip_prefix(':')?.into())
}

fn fail(errno: c_int) -> c_int {
    unsafe { *__errno_location() = errno };
    -1
}

fn path_of(fd: c_int) -> PathBuf {
    std::fs::read_link(format!("/proc/self/fd/{fd}")).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(fd: c_int, bytes: *const u8, count: usize, offset: i64) -> isize {
    let written = String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(bytes, count) });
    if fault("write").is_some_and(|text| written.contains(&text)) {
        return fail(EIO) as isize;
    }
    unsafe { real!(c"pwrite64" as extern "C" fn(c_int, *const u8, usize, i64) -> isize)(fd, bytes, count, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdatasync(fd: c_int) -> c_int {
    if let Some(name) = fault("stall").filter(|name| path_of(fd).ends_with(name)) {
        _ = std::fs::write(format!("{name}.stalled"), "");
        loop {
            std::thread::park();
        }
    }
    if fault("sync").is_some_and(|text| std::fs::read_to_string(path_of(fd)).is_ok_and(|held| held.contains(&text))) {
        return fail(EIO);
    }
    unsafe { real!(c"fdatasync" as extern "C" fn(c_int) -> c_int)(fd) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rename(from: *const c_char, to: *const c_char) -> c_int {
    let target = unsafe { CStr::from_ptr(to) }.to_string_lossy();
    if fault("rename").is_some_and(|name| Path::new(&*target).ends_with(name)) {
        return fail(EIO);
    }
    unsafe { real!(c"rename" as extern "C" fn(*const c_char, *const c_char) -> c_int)(from, to) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn flock(fd: c_int, operation: c_int) -> c_int {
    if fault("lock").is_some_and(|name| path_of(fd).ends_with(name)) {
        return fail(ENOLCK);
    }
    unsafe { real!(c"flock" as extern "C" fn(c_int, c_int) -> c_int)(fd, operation) }
}

/// The first field of a `timespec` is its seconds.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: c_int, seconds: *mut i64) -> c_int {
    let result = unsafe { real!(c"clock_gettime" as extern "C" fn(c_int, *mut i64) -> c_int)(clock, seconds) };
    if clock == CLOCK_REALTIME && fault("clock").is_some_and(|path| Path::new(&path).exists()) {
        unsafe { *seconds += 2 * 3600 };
    }
    result
}

//! Opens the current folder with `openat2`, as a recent `tar` does, and says what came of it.

use std::ffi::c_long;

const OPENAT2: c_long = 437;
const CURRENT_FOLDER: c_long = -100;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

fn main() {
    let how = [0u64; 3];
    // SAFETY: The path ends with a NUL, and `how` has the size that is given.
    if unsafe { syscall(OPENAT2, CURRENT_FOLDER, c".".as_ptr(), how.as_ptr(), size_of_val(&how)) } < 0 {
        println!("{:?}", std::io::Error::last_os_error().kind());
    } else {
        println!("opened");
    }
}

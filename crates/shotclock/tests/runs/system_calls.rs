//! The system calls that the sandbox allows only sometimes.

use crate::{DIRECT, command, compiled};

#[test]
fn openat2_exists_unless_it_could_leave_a_set_user_id_file_for_others() {
    let program = compiled("system_calls/openat2.rs", "bin");
    for (settings, answer) in
        [("", "opened"), (DIRECT, "Unsupported"), ("sandbox.write = ['out']", "Unsupported")]
    {
        let scratch = command(settings, "./openat2").folder("out");
        scratch.sh(&format!("cp {} work", program.display()));
        assert_eq!(scratch.run().ended("succeeded").text("summary").trim(), answer, "{settings}");
    }
}

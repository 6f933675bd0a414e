//! Naming the setting that would allow what the sandbox refused.
//!
//! The kernel does not say which files it kept from a program, so they are read off the error messages
//! of calls that failed, and then checked against the host. This informs the user, and decides nothing.

use std::path::Path;

use shotclock_core::journal::Refusal;
use shotclock_core::text::tail;
use shotclock_sandbox::{Access, platform};

use super::contents::{Contents, holds_the_home};
use crate::environment::host::Environment;

const SEARCHED_BYTES: usize = 8 << 10;
const UNREADABLE: [&str; 7] = [
    "No such file",
    "not found",
    "ENOENT",
    "Directory nonexistent",
    "Permission denied",
    "EACCES",
    "Cannot find",
];
const UNWRITABLE: [&str; 7] = [
    "Read-only file system",
    "EROFS",
    "cannot create",
    "cannot touch",
    "mkdir",
    "failed to create",
    "failed to write",
];
const UNREACHABLE: [&str; 4] =
    ["Connection refused", "ECONNREFUSED", "Failed to connect", "connection refused"];

/// What a line of a program's output complains of.
#[derive(Clone, Copy, PartialEq)]
enum Complaint {
    Missing,
    /// Landlock denies a write in the same words as the system denies a read.
    Denied,
    Unwritable,
}

/// The refusals that show in `printed`, which is the output of something that failed.
pub(super) fn refusals_in(printed: &str, contents: &Contents, environment: &Environment) -> Vec<Refusal> {
    let lines = tail(printed, SEARCHED_BYTES).lines();
    lines.filter_map(|line| refusal_in(line, contents, environment)).collect()
}

fn refusal_in(line: &str, contents: &Contents, environment: &Environment) -> Option<Refusal> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| line.contains(phrase));
    let mut words = line.split(|c: char| c.is_whitespace() || "'\"`‘’:,()[]".contains(c));
    if says(&UNREACHABLE) && contents.kind.has_private_network() {
        let ports = words.filter_map(|word| word.rsplit('/').next()?.parse().ok());
        return ports.take(3).find_map(|port| refusal_of_port(port, environment));
    }
    let complaint = if says(&UNWRITABLE) {
        Complaint::Unwritable
    } else if !says(&UNREADABLE) {
        return None;
    } else if line.contains("denied") {
        Complaint::Denied
    } else {
        Complaint::Missing
    };
    let path = words.rfind(|word| word.starts_with('/'))?;
    refusal_of_path(Path::new(path), complaint, contents, environment)
}

fn refusal_of_path(
    path: &Path,
    complaint: Complaint,
    contents: &Contents,
    environment: &Environment,
) -> Option<Refusal> {
    let layout = &contents.layout;
    let existing = match complaint {
        Complaint::Unwritable => path.ancestors().find(|folder| folder.exists())?,
        Complaint::Missing | Complaint::Denied => path,
    };
    let real = existing.canonicalize().ok()?;
    let is_ours = environment.home.folders().iter().any(|folder| real.starts_with(folder));
    let held_out =
        environment.plan.job.validate.hidden.as_ref().and_then(|hidden| hidden.files.canonicalize().ok());
    if held_out.is_some_and(|files| real.starts_with(&files) || files.starts_with(&real)) {
        return None;
    }
    if is_ours || platform::is_kernel_path(&real) || layout.is_writable(&real) {
        return None;
    }
    let landlock_alone_guards =
        !contents.kind.has_own_mounts() && layout.access(&real) != Some(&Access::System);
    let key = match complaint {
        Complaint::Unwritable => "write",
        _ if !layout.is_readable(&real) => "read",
        Complaint::Denied if landlock_alone_guards => "write",
        Complaint::Denied | Complaint::Missing => return None,
    };
    // Nobody should be advised to share their whole home.
    let wanted = if holds_the_home(&real) { path } else { &real };
    if holds_the_home(wanted) {
        return None;
    }
    let allow = format!("sandbox.{key} = [{}]", serde_json::to_string(wanted).ok()?);
    Some(Refusal { what: path.display().to_string(), allow, flag: None })
}

fn refusal_of_port(port: u16, environment: &Environment) -> Option<Refusal> {
    if environment.plan.reach.check.forward.contains(&port) || !platform::is_listening(port) {
        return None;
    }
    Some(Refusal {
        what: format!("port {port} of the host"),
        allow: format!("sandbox.forward = [{port}]"),
        flag: None,
    })
}

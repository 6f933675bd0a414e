//! Naming the setting that would allow what the sandbox refused.
//!
//! The kernel does not say which files it kept from a program, so they are read off the error messages
//! of calls that failed, and then checked against the host. This informs the user, and decides nothing.

use std::path::Path;

use shotclock_core::journal::{Event, Refusal};
use shotclock_core::text::tail;
use shotclock_sandbox::{Access, Walls};

use super::Sandbox;
use super::files::holds_the_home;
use crate::context::Context;

const MOST_REFUSALS: usize = 20;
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

pub(super) fn note(refusal: Refusal, context: &Context) {
    let is_news = |known: &[Refusal]| known.len() < MOST_REFUSALS && !known.contains(&refusal);
    if is_news(&context.scribe.borrow().so_far().refused) {
        context.note(Event::Refused(refusal));
    }
}

/// `printed` is the output of something that failed.
pub(crate) fn note_refusals_in(printed: &str, context: &Context) {
    let Some(sandbox) = context.sandbox.get() else { return };
    for line in tail(printed, SEARCHED_BYTES).lines() {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| line.contains(phrase));
        let mut words = line.split(|c: char| c.is_whitespace() || "'\"`‘’:,()[]".contains(c));
        let refusal = if says(&UNREACHABLE) && sandbox.walls == Walls::Full {
            words
                .filter_map(|word| word.rsplit('/').next()?.parse().ok())
                .take(3)
                .find_map(|port| of_port(port, context))
        } else if says(&UNWRITABLE) || says(&UNREADABLE) {
            let path = words.rfind(|word| word.starts_with('/'));
            path.and_then(|path| {
                sandbox.of_path(Path::new(path), says(&UNWRITABLE), line.contains("denied"), context)
            })
        } else {
            None
        };
        refusal.into_iter().for_each(|refusal| note(refusal, context));
    }
}

impl Sandbox {
    fn of_path(&self, path: &Path, is_write: bool, is_denied: bool, context: &Context) -> Option<Refusal> {
        let existing = if is_write { path.ancestors().find(|folder| folder.exists())? } else { path };
        let real = existing.canonicalize().ok()?;
        let is_ours = context.home.folders().iter().any(|folder| real.starts_with(folder));
        if is_ours
            || self.layout.is_writable(&real)
            || ["/proc", "/dev", "/sys"].iter().any(|kernel| real.starts_with(kernel))
        {
            return None;
        }
        let key = match (self.layout.is_readable(&real), is_write) {
            (false, false) => "read",
            // Landlock denies a write in the same words as the system denies a read.
            (true, false)
                if !is_denied
                    || self.walls == Walls::Full
                    || self.layout.access(&real) == Some(&Access::System) =>
            {
                return None;
            }
            _ => "write",
        };
        // Nobody should be advised to share their whole home.
        let wanted = if holds_the_home(&real) { path } else { &real };
        let allow = format!("sandbox.{key} = [{}]", serde_json::to_string(wanted).ok()?);
        (!holds_the_home(wanted)).then(|| Refusal { what: path.display().to_string(), allow, flag: None })
    }
}

fn of_port(port: u16, context: &Context) -> Option<Refusal> {
    let is_listening = |table| {
        let (port, sockets) = (format!(":{port:04X}"), std::fs::read_to_string(table).unwrap_or_default());
        sockets.lines().any(|socket| matches!(socket.split_whitespace().collect::<Vec<_>>()[..], [_, local, _, "0A", ..] if local.ends_with(&port)))
    };
    let is_refused = !context.plan.reach.check.forward.contains(&port)
        && ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().any(is_listening);
    is_refused.then(|| Refusal {
        what: format!("port {port} of the host"),
        allow: format!("sandbox.forward = [{port}]"),
        flag: None,
    })
}

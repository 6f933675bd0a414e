//! Runs in a private copy, which is the default.

mod copies;
mod folder;
mod properties;
mod verdict;

use shotclock_testkit::{Ran, Scratch};

use crate::{COMMIT, command, in_repository};

/// Shell text with which the agent or its check waits for [`meanwhile`]. The job must be one of [`sharing`].
const PAUSE: &str = "touch $SIGNALS/paused; until [ -e $SIGNALS/go ]; do sleep 0.01; done";
/// Lists every name, kind, mode, target and byte below the current folder.
const FINGERPRINT: &str = "find . -mindepth 1 -printf '%p %y %m %l\\0' | sort -z; find . -type f -print0 | sort -z | xargs -0r cksum";

/// A repository with the ignored folder `deps` and the ignored file `.env`, and a job whose agent is shell text.
fn project(settings: &str, agent: &str) -> Scratch {
    let scratch = in_repository(command(settings, agent));
    scratch.sh(&format!(
        "cd work && printf '*.log\\ndeps/\\n.env\\n' > .gitignore && mkdir tests src deps && echo test > tests/a && echo code > src/a \
         && echo lib > deps/lib && echo SETTING=mine > .env && {COMMIT}"
    ));
    scratch
}

/// As [`project`], with a folder through which [`PAUSE`] signals.
fn sharing(settings: &str, agent: &str) -> Scratch {
    let scratch = project(&format!("sandbox.write = ['signals']\nenv.pass = ['SIGNALS']\n{settings}"), agent);
    scratch.sh("mkdir signals");
    let signals = scratch.path("signals");
    scratch.env("SIGNALS", signals)
}

/// Runs the job, and has the user run `text` in the workspace while it is at its [`PAUSE`].
#[track_caller]
fn meanwhile(scratch: &Scratch, text: &str) -> Ran {
    let running = scratch.start();
    scratch.await_file("signals/paused");
    scratch.sh(&format!("cd work && {text}"));
    scratch.write("signals/go", "");
    running.finish()
}

fn fingerprint(scratch: &Scratch) -> String {
    scratch.sh(&format!("cd work && {FINGERPRINT}"))
}

/// The files that a run's patch touches.
fn patched(ran: &Ran) -> Vec<String> {
    let patch = ran.file("changes.patch");
    patch
        .lines()
        .filter_map(|line| line.strip_prefix("diff --git a/")?.split(" b/").next())
        .map(Into::into)
        .collect()
}

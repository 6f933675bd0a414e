//! An apply or an undo that is killed, or that fills the disk.

use std::path::PathBuf;
use std::sync::LazyLock;

use shotclock_testkit::Scratch;

use super::{COMMITS, EDITS, NEVER, folder_state, is_applied, job, kept};
use crate::{BINARY, compiled, start_as_root_after};

/// The program that `kill_at.rs` describes.
static KILL_AT: LazyLock<PathBuf> = LazyLock::new(|| compiled("delivery/kill_at.rs", "bin"));

/// Runs a command of the binary, and returns whether it was killed before it was done.
fn is_killed_at(call: u32, gate: &str, scratch: &Scratch, args: &str) -> bool {
    let text = format!("exec {:?} {call} {gate} {BINARY:?} {args}", *KILL_AT);
    let ran = scratch.spawn(scratch.shell(&text)).output();
    assert!(matches!(ran.code, Some(0 | 137)), "{ran:?}");
    ran.code == Some(137)
}

fn save(scratch: &Scratch) {
    scratch.sh("rm -rf saved; mkdir -p saved state; cp -a work state saved");
}

fn restore(scratch: &Scratch) {
    scratch.sh("chmod -R u+rwx state; rm -rf work state; cp -a saved/work saved/state .");
}

/// The two states that the folder may be left in.
struct Ends {
    unapplied: String,
    applied: String,
}

impl Ends {
    /// Leaves the change applied.
    fn of(scratch: &Scratch) -> Self {
        let unapplied = folder_state(scratch);
        scratch.must(&["apply", "r"]);
        Self { unapplied, applied: folder_state(scratch) }
    }

    /// Kills the command at each call in turn, starting each time from what was saved.
    fn hold_for_every_kill(&self, scratch: &Scratch, gate: &str, args: &str) {
        let mut partial = 0;
        for call in 1.. {
            restore(scratch);
            if !is_killed_at(call, gate, scratch, args) {
                break;
            }
            let left = folder_state(scratch);
            partial += u32::from(left != self.applied && left != self.unapplied);

            let expected = if is_applied(scratch) { &self.applied } else { &self.unapplied };
            assert_eq!(&folder_state(scratch), expected, "`{args}` was killed at call {call}");
            scratch.must(&["verify", "r"]);
        }
        assert!(partial > 5, "only {partial} kills left anything to put right");
    }
}

#[test]
fn an_apply_that_is_killed_at_any_call_leaves_all_or_nothing() {
    let scratch = kept(COMMITS);
    save(&scratch);
    Ends::of(&scratch).hold_for_every_kill(&scratch, "/", "apply r");
}

#[test]
fn an_undo_that_is_killed_at_any_call_leaves_all_or_nothing() {
    let scratch = kept(COMMITS);
    let ends = Ends::of(&scratch);
    save(&scratch);
    ends.hold_for_every_kill(&scratch, "/", "undo r");
}

#[test]
fn a_runner_that_is_killed_at_any_call_of_its_apply_leaves_all_or_nothing() {
    let scratch = job("sandbox = { mode = 'none', workspace = 'private' }", EDITS);
    save(&scratch);
    let unapplied = folder_state(&scratch);
    scratch.must(&["run", "job.toml", "--name", "r"]);
    let ends = Ends { unapplied, applied: folder_state(&scratch) };
    ends.hold_for_every_kill(&scratch, "state/private/r/undo", "run job.toml --name r");
}

/// Kills an apply at the first call at which `condition`, which is shell text, holds in the folder.
fn kill_apply_once(scratch: &Scratch, condition: &str) {
    for call in 1.. {
        restore(scratch);
        assert!(
            is_killed_at(call, "state/private/r/undo/next.json", scratch, "apply r"),
            "never: {condition}"
        );
        if scratch.sh(&format!("cd work; if {condition}; then echo yes; fi")) == "yes\n" {
            return;
        }
    }
}

#[test]
fn a_recovery_that_is_killed_at_any_call_is_done_by_the_next() {
    let scratch = kept(COMMITS);
    save(&scratch);
    let ends = Ends::of(&scratch);
    kill_apply_once(&scratch, "git ls-files | grep -q made");
    save(&scratch);
    ends.hold_for_every_kill(&scratch, "/", "ls");
}

#[test]
fn recovery_keeps_what_the_user_did_after_the_kill() {
    let scratch = kept(EDITS);
    save(&scratch);
    kill_apply_once(&scratch, "grep -q agent text");
    scratch.sh("cd work; sed -i s/9/user/ text; echo mine > kept; echo mine > made/mine");
    let ran = scratch.shotclock(&["rm", "r"]);
    assert!(ran.code == Some(0) && ran.stderr.contains("kept was edited after the interruption"), "{ran:?}");
    let held = scratch.sh("cd work; echo $(cat text kept .shotclock-*.orig gone/file; ls made)");
    assert_eq!(held, "1 2 3 4 5 6 7 8 user mine one old mine\n");
}

#[test]
fn recovery_does_without_the_files_that_git_clean_removes() {
    let scratch = kept(EDITS);
    let before = folder_state(&scratch);
    save(&scratch);
    kill_apply_once(&scratch, "grep -q agent text");
    scratch.sh("cd work; git clean -fdq");
    assert!(!is_applied(&scratch));
    assert_eq!(folder_state(&scratch), before);
}

#[test]
fn a_disk_that_fills_at_any_point_leaves_all_or_nothing() {
    for disk in ["work", "state"] {
        let scratch = job(NEVER, &format!("{COMMITS}; seq 3000 > large"));
        scratch.must(&["run", "job.toml", "--name", "r"]);
        // One more page is freed each time, until the apply fits.
        scratch.write(
            "fill.sh",
            format!(
                r#"mv {disk} aside; mkdir {disk}; mount -t tmpfs -o size=4M tmpfs {disk}; cp -a aside/. {disk}
                state() {{ (cd work; find . -name .git -prune -o ! -name filler -type f -exec cksum {{}} + | sort
                    git for-each-ref; git ls-files --stage; find .git -name '*.lock' -o -name 'shotclock-*'); }}
                state > before; cat /dev/zero > {disk}/filler 2> /dev/null
                while $1 apply r; code=$?; [ $code != 0 ]; do
                    [ $code = 125 ] && state | cmp - before || exit 1
                    echo refused; truncate -s -4096 {disk}/filler
                done
                rm {disk}/filler; $1 show r --json | grep -q '"applied":true' && $1 verify r && $1 undo r
                state | cmp - before && echo undone"#
            ),
        );
        let ran = start_as_root_after(&scratch, "exec sh fill.sh $0").output();
        assert!(
            ran.stdout.starts_with("refused\nrefused\n") && ran.stdout.ends_with("undone\n"),
            "{disk}: {ran:?}"
        );
        assert!(ran.stderr.contains("No space left"), "{disk}: {ran:?}");
    }
}

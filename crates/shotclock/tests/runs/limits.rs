//! The limits on memory, processes and disk, each against a small offender, and the peaks.

use shotclock_testkit::Ran;

use crate::containment::available;
use crate::{DIRECT, command, in_repository, run, script};

const MIB: u64 = 1 << 20;
/// `tail` keeps a line that never ends, and `sleep` keeps its input open.
const HOLD_MEMORY: &str = "(head -c 48M /dev/zero; sleep 600) | tail -n 1";
/// Forks that start no other program have one name from their first moment.
const HOLD_PROCESSES: &str = "(setsid perl -e 'fork or last for 1..30; sleep 600' &); sleep 600";
const WRITE: &str = "head -c 12M /dev/urandom >";

/// Each limit, shell text that passes it, and how the message names the offender.
fn offenders() -> [(&'static str, &'static str, String, &'static str); 3] {
    [
        ("memory", "limits.memory = '32MiB'", HOLD_MEMORY.into(), ": tail -n 1"),
        ("processes", "limits.processes = 20", HOLD_PROCESSES.into(), "was perl"),
        (
            "disk",
            "limits.disk = '8MiB'",
            format!("mkdir out; {WRITE} out/big; sleep 600"),
            "is out/big in the ",
        ),
    ]
}

#[track_caller]
fn assert_stopped(ran: Ran, limit: &str, offender: &str) -> Ran {
    let ran = ran.ended(&format!("over_budget/{limit}"));
    let message = ran.text("message");
    assert!(message.contains(&format!("(limits.{limit}: ")) && message.contains(offender), "{message}");
    ran
}

fn peak(ran: &Ran, resource: &str) -> u64 {
    ran.record["peak"][resource].as_u64().unwrap()
}

#[test]
fn each_limit_stops_the_agents_tree_in_every_mode() {
    for mode in available(&["full", "files", "none"]) {
        for (limit, setting, text, offender) in offenders() {
            let scratch = script(&format!("sandbox.mode = '{mode}'\n{setting}"), &[&run(&text)]);
            let ran = assert_stopped(scratch.run(), limit, offender);
            assert_eq!(ran.record["at_stop"]["limit"], limit);
            assert!(peak(&ran, limit) > if limit == "processes" { 20 } else { 8 * MIB }, "{ran:?}");
        }
    }
}

#[test]
fn each_limit_stops_a_check() {
    for workspace in ["", DIRECT] {
        for (limit, setting, text, offender) in offenders() {
            let settings = format!("{workspace}\n{setting}\nvalidate.command = {text:?}");
            let ran = assert_stopped(in_repository(command(&settings, "true")).run(), limit, offender);
            assert_eq!(ran.record["iterations"], 1);
        }
    }
}

#[test]
fn each_limit_stops_setup_and_a_check_before_the_agent() {
    for key in ["setup.command", "validate.baseline = 'must_fail'\nvalidate.command"] {
        for (limit, setting, text, offender) in offenders() {
            let settings = format!("{setting}\n{key} = {text:?}");
            let ran = assert_stopped(command(&settings, "true").run(), limit, offender);
            assert!(ran.events("agent_started").is_empty());
            assert!(peak(&ran, limit) > 20, "{ran:?}");
        }
    }
}

#[test]
fn each_limit_stops_a_service_whether_or_not_it_is_ready() {
    for ready in ["true", "false"] {
        for (limit, setting, text, offender) in offenders() {
            let settings = format!("{setting}\nservices.hog = {{ command = {text:?}, ready = '{ready}' }}");
            assert_stopped(command(&settings, "sleep 600").run(), limit, offender);
        }
    }
}

#[test]
fn a_limit_stops_a_validator_script() {
    let scratch =
        command("limits.memory = '32MiB'\nvalidate.script = 'check'", "true").program("check", HOLD_MEMORY);
    assert_stopped(scratch.run(), "memory", "tail");
}

#[test]
fn the_agent_and_its_check_count_together() {
    let hold = "for i in $(seq 12); do (sleep 600 >/dev/null 2>&1 &); done";
    let settings = format!("limits.processes = 20\nvalidate.command = '{hold}; sleep 600'");
    let ran = assert_stopped(script(&settings, &[&run(hold)]).run(), "processes", "was sleep");
    assert!(ran.file("iterations/1/check.log").contains("was stopped"));
}

#[test]
fn an_agent_that_writes_too_much_and_exits_at_once_delivers_nothing() {
    for place in ["big", "$HOME/big", "/tmp/big", "/var/tmp/big", "$SHOTCLOCK_OUTPUT_DIR/big"] {
        let scratch = in_repository(command("limits.disk = '8MiB'", &format!("touch new; {WRITE} {place}")));
        assert_stopped(scratch.run(), "disk", "big");
        assert!(!scratch.has("work/new"));
    }
}

#[test]
fn the_temporary_folder_counts_as_disk_without_mounts_too() {
    for mode in available(&["files"]) {
        let scratch = command(
            &format!("sandbox.mode = '{mode}'\nlimits.disk = '8MiB'"),
            &format!("{WRITE} $TMPDIR/big"),
        );
        assert_stopped(scratch.run(), "disk", "/big");
    }
}

#[test]
fn files_in_shared_memory_count_as_memory() {
    let scratch = command("limits.memory = '8MiB'", &format!("{WRITE} /dev/shm/big; sleep 600"));
    assert_stopped(scratch.run(), "memory", "was /dev/shm");
}

#[test]
fn a_secret_in_the_offenders_command_is_redacted_before_that_is_cut() {
    let secret = format!("made-up-{}", "0123456789".repeat(40));
    let agent = "(head -c 48M /dev/zero; sleep 600) | tail -n 1 - $DEPLOY_TOKEN";
    let scratch = command("limits.memory = '32MiB'\nenv.pass = ['DEPLOY_TOKEN']", agent);
    assert_stopped(scratch.env("DEPLOY_TOKEN", secret).run(), "memory", "tail -n 1 - [redacted]");
}

#[test]
fn memory_that_forks_share_counts_once() {
    let agent = "text=$(yes | head -c 8M); for i in $(seq 12); do (sleep 1; true) & done; wait";
    let ran = command("limits.memory = '64MiB'", agent).run().ended("succeeded");
    assert!(peak(&ran, "processes") > 12, "{ran:?}");
}

#[test]
fn what_the_workspace_held_at_the_start_does_not_count() {
    let private = available(&["full", "files"])
        .into_iter()
        .map(|mode| format!("sandbox = {{ mode = '{mode}', workspace = 'private' }}"));
    for settings in private.chain([DIRECT.into()]) {
        let settings = format!("{settings}\nlimits.disk = '4MiB'\nvalidate.command = 'sleep 0.4'");
        let scratch = in_repository(command(&settings, "head -c 1M /dev/urandom >> data"));
        scratch.sh("cd work && head -c 6M /dev/urandom > data && head -c 6M /dev/urandom > more");
        let ran = scratch.run().ended("succeeded");
        assert!((MIB..2 * MIB).contains(&peak(&ran, "disk")), "{ran:?}");
    }
}

#[test]
fn the_runners_copies_of_the_home_of_setup_do_not_count() {
    for mode in available(&["full", "files"]) {
        let settings = format!(
            "sandbox.mode = '{mode}'\nlimits.disk = '20MiB'\nsetup.command = '{WRITE} ~/tool'\nvalidate.command = 'test -s ~/tool'"
        );
        command(&settings, "true").run().ended("succeeded");
    }
}

#[test]
fn what_a_quick_setup_installs_and_what_a_check_puts_in_its_home_count() {
    for settings in
        [format!("setup.command = '{WRITE} big.log'"), format!("validate.command = '{WRITE} ~/big.log'")]
    {
        let scratch = in_repository(command(&format!("limits.disk = '8MiB'\n{settings}"), "true"));
        assert_stopped(scratch.run(), "disk", "big.log");
    }
}

#[test]
fn a_small_edit_to_a_large_file_counts_by_its_growth_in_a_check_and_after_a_resume() {
    let agent = "[ -e once ] || { echo more >> data; touch once; exit 1; }";
    let settings = "limits.disk = '8MiB'\nvalidate = { command = 'echo more >> other', max_iterations = 1 }";
    let scratch = command(settings, agent);
    scratch.sh(&format!("cd work && {WRITE} data && cp data other"));
    let scratch = in_repository(scratch);
    scratch.run().ended("agent_error/failed");
    scratch.resume(&[]).ended("succeeded");
}

#[test]
fn a_resumed_run_keeps_its_peaks_and_what_its_copy_has_grown_by() {
    let agent = format!("[ -e big ] || {WRITE} big");
    let scratch = in_repository(command("limits.disk = '8MiB'", &agent));
    assert_stopped(scratch.run(), "disk", "big in the workspace");
    assert_stopped(scratch.resume(&[]), "disk", "big in the workspace");
    let ran = scratch.resume(&["--set", "limits.disk=16MiB"]).ended("succeeded");
    assert!(peak(&ran, "disk") >= 12 * MIB, "{ran:?}");
}

#[test]
fn the_peaks_are_recorded_and_shown_with_no_limit_set() {
    let agent = format!(
        "{WRITE} big; for i in $(seq 10); do sleep 3 & done; (head -c 24M /dev/zero; sleep 3) | tail -n 1 > /dev/null"
    );
    let scratch = command("", &agent);
    let ran = scratch.run().ended("succeeded");
    assert!((24 * MIB..48 * MIB).contains(&peak(&ran, "memory")), "{ran:?}");
    assert!((12..20).contains(&peak(&ran, "processes")), "{ran:?}");
    assert!((12 * MIB..13 * MIB).contains(&peak(&ran, "disk")), "{ran:?}");

    let shown = scratch.shotclock(&["show", "last"]).stdout;
    let row = shown.lines().find(|line| line.trim_start().starts_with("peak")).unwrap();
    assert!(
        row.contains("MiB of memory") && row.contains(" processes") && row.contains("MiB of disk"),
        "{row}"
    );
}

#[test]
fn the_agent_and_its_check_are_the_kernels_first_choice_to_kill() {
    const IS_FIRST: &str = "grep -x 1000 /proc/self/oom_score_adj";
    for mode in available(&["full", "files", "none"]) {
        let settings = format!("sandbox.mode = '{mode}'\nvalidate.command = '{IS_FIRST}'");
        command(&settings, IS_FIRST).run().ended("succeeded");
    }
}

#[test]
fn a_keeper_keeps_the_runners_own_score() {
    let own = std::fs::read_to_string("/proc/self/oom_score_adj").unwrap();
    let agent = format!("until grep -x -e {} /proc/$PPID/oom_score_adj; do sleep 0.01; done", own.trim());
    command("sandbox.mode = 'none'\nlimits.total = '20s'", &agent).run().ended("succeeded");
}

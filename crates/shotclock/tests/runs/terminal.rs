//! What `run`, `show` and `logs` print for a person.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use shotclock_core::journal::Entry;
use shotclock_core::views::record::Fold;

use crate::{run, script, stand_in};

#[test]
fn a_failed_checks_summary_has_its_last_lines() {
    let scratch =
        script("validate = { command = 'seq 100 160; echo the cause; false', max_iterations = 1 }", &[""]);
    let ran = scratch.run().ended("invalid/attempts");
    for text in [ran.stderr.rsplit("✗ invalid").next().unwrap(), &scratch.shotclock(&["show"]).stdout] {
        assert!(text.contains("exited with code 1") && text.contains("  160\n  the cause\n"), "{text}");
        assert!(!text.contains("  101\n"), "{text}");
    }
}

#[test]
fn logs_can_begin_with_the_last_lines_here_and_on_a_server() {
    let scratch = script("", &[&run("seq 30000")]);
    scratch.run().ended("succeeded");
    let server = scratch.serve(&[]);
    for format in [&["logs"][..], &["logs", "--json"], &["logs", "--follow"]] {
        let whole = scratch.shotclock(format).stdout;
        let last = Vec::from_iter(whole.lines().skip(whole.lines().count() - 3));
        let args = [format, &["--tail", "3"]].concat();
        for ran in [scratch.shotclock(&args), server.cli(&args)] {
            assert_eq!(Vec::from_iter(ran.stdout.lines()), last, "{args:?}");
        }
    }
}

#[test]
fn each_result_is_shown_with_its_own_call_and_a_long_call_whole() {
    let long = format!("slow {}the very end", "long ".repeat(64));
    let call = |id: &str, command: &str| json!({ "type": "assistant", "message": { "content": [{ "type": "tool_use", "id": id, "name": "Bash", "input": { "command": command } }] } });
    let result = |id: &str, content: &str, is_error: bool| json!({ "type": "user", "message": { "content": [{ "type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error }] } });
    let lines = [call("a", &long), call("b", "quick"), result("b", "hare", false), result("a", "", true)];
    let scratch = stand_in(
        "",
        &format!("begin\n{}result\nsleep 600", lines.map(|line| format!("echo '{line}'\n")).concat()),
    );
    let ran = scratch.run().ended("succeeded");
    let logs = scratch.shotclock(&["logs"]).stdout;

    let line_after = |text: &str, part: &str| {
        text.lines().skip_while(|line| !line.contains(part)).nth(1).map(|line| line.trim().to_owned())
    };
    assert_eq!(line_after(&logs, "▸ Bash: slow").unwrap(), format!("│ {long}"));
    assert_eq!(line_after(&logs, "▸ Bash: quick").unwrap(), "│ hare");
    for text in [&logs, &ran.stderr] {
        assert_eq!(line_after(text, "↳ Bash: slow").unwrap(), "│ (it failed, and printed nothing)");
    }
    assert!(logs.contains("the agent was shut down") && !logs.contains("signal"), "{logs}");
}

#[test]
fn the_time_until_a_resume_is_no_part_of_how_long_a_run_took() {
    let scratch =
        script("validate = { command = 'test -e fixed', max_iterations = 1 }", &["", &run("touch fixed")]);
    scratch.run().ended("invalid/attempts");
    let mut fold = Fold::default();
    let mut delay = SignedDuration::ZERO;
    for line in scratch.resume(&[]).ended("succeeded").file("events.jsonl").lines() {
        if line.contains("run_resumed") {
            delay = SignedDuration::from_hours(12);
        }
        let entry: Entry = serde_json::from_str(line).unwrap();
        fold.apply(&Entry { time: entry.time + delay, ..entry });
    }
    let record = fold.record(Timestamp::UNIX_EPOCH);
    assert!(
        record.seconds.ended >= 12.0 * 3600.0 && record.duration(Timestamp::now()).as_secs() < 3600,
        "{record:?}"
    );
}

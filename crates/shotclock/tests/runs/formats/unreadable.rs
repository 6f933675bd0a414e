//! Lines that a plain JSON parser refuses, and lines that are damaged.

use super::Archived;
use crate::stand_in;

fn awkward_values() -> [String; 3] {
    [format!("{}{}", "[".repeat(200), "]".repeat(200)), "1e999".into(), r#""\ud800""#.into()]
}

#[test]
fn a_call_is_shown_and_verifies_whatever_its_input() {
    for value in awkward_values() {
        let call = format!(r#"{{"type":"tool_use","id":"c","name":"Awkward","input":{{"n":{value}}}}}"#);
        let line = format!(r#"{{"type":"assistant","message":{{"content":[{call}]}}}}"#);
        let scratch =
            stand_in("", &format!("begin; say before; emit '{line}'; answer c; say after; result ''"));
        scratch.run().ended("succeeded");
        assert!(scratch.shotclock(&["logs", "last"]).stdout.contains("Awkward"), "{value}");
    }
}

#[test]
fn a_run_that_0_1_0_stored_with_such_an_input_opens() {
    for value in awkward_values() {
        let archived = Archived::unpack("parked");
        archived.rewrite(r#""input":{"#, &format!(r#""input":{{"n":{value},"#));
        archived.assert_opens("parked", "sed -i s/41/42/");
        assert_eq!(archived.shotclock("show parked --json").record["approvals"][0]["id"], "a1");
    }
}

#[test]
fn a_damaged_line_is_an_error_that_names_it() {
    let archived = Archived::unpack("timed-out");
    archived.rewrite(r#""type":"deadline""#, r#""type":deadline""#);
    let verified = archived.shotclock("verify timed-out");
    assert_eq!(verified.code, Some(1));
    assert!(verified.stderr.contains("events.jsonl: line 2 is damaged"), "{verified:?}");

    archived.scratch.sh(&format!("rm {}", archived.file("result.json")));
    for command in ["show timed-out", "logs timed-out", "resume timed-out", "ls"] {
        let ran = archived.shotclock(command);
        assert!(ran.stderr.contains("events.jsonl: line 2 is damaged"), "{command}: {ran:?}");
    }
}

#[test]
fn a_lost_run_with_a_damaged_line_is_pruned_by_the_age_of_its_journal() {
    let archived = Archived::unpack("timed-out");
    let journal = archived.file("events.jsonl");
    archived.scratch.sh("rm state/runs/*/result.json state/private/*/head");
    archived.scratch.sh(&format!(r"sed -i '$d; 5s/./\x00/g' {journal}"));
    assert_eq!(archived.shotclock("prune --older-than 1h").stdout, "removed 0 runs\n");

    archived.scratch.sh(&format!("touch -d '2 hours ago' {journal}"));
    let runner = std::fs::File::open(archived.scratch.path(&journal)).unwrap();
    runner.lock().unwrap();
    assert_eq!(archived.shotclock("prune --older-than 1h").stdout, "removed 0 runs\n");
    runner.unlock().unwrap();

    let pruned = archived.shotclock("prune --older-than 1h");
    assert_eq!(pruned.stdout, "removed 1 run\n");
    assert_eq!(pruned.stderr, "");
    assert_eq!(archived.scratch.sh("find state/runs state/private -name timed-out"), "");
}

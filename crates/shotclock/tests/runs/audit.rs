//! The hash chain: `verify`, and the check at each run's end.

mod home;

use crate::{BINARY, command, run, script, start_as_root_after};

#[test]
fn verify_names_each_kind_of_change() {
    let scratch = script("[report]", &[&run("true"), "{ report = 'fine' }, { say = 'done' }"]);
    let ran = scratch.run().ended("succeeded");
    scratch.sh("cp -a state/runs whole");
    for (change, finding) in [
        ("sed -i 's/the task/the tusk/' events.jsonl", "the chain breaks"),
        ("sed -i 3d events.jsonl", "the chain breaks at line 3"),
        ("sed -i '3{h;d};4G' events.jsonl", "the chain breaks at line 3"),
        ("sed -i 1d events.jsonl", "the chain breaks at line 1"),
        ("sed -i '$d' events.jsonl", "cut off"),
        ("truncate -s -5 events.jsonl", "cut off"),
        ("sed -i '$s/passed/pissed/' events.jsonl", "the last was edited"),
        ("printf '{' >> events.jsonl", "after its last line"),
        (": > events.jsonl", "cut off"),
        ("rm events.jsonl", "events.jsonl"),
        ("sed -i 's/\"done/\"dome/' result.json", "result.json does not say"),
        ("rm result.json", "result.json is missing"),
        ("sed -i '$d' events.jsonl; rm result.json", "result.json is missing"),
        ("echo more >> iterations/2/output/report.md", "report.md has changed"),
        ("rm iterations/2/output/report.md", "report.md is missing"),
        ("touch iterations/2/output/new", "new was added"),
        ("echo >> iterations/1/feedback.txt", "feedback.txt has changed"),
        ("mkdir -p iterations/3/output; touch iterations/3/output/new", "new was added"),
        ("sed -i 's/\"warnings\": \\[/&\"x\"/' result.json", "result.json does not say"),
        ("sed -i 's/\"warnings\": \\[/&\"hooks.on_end\"/' result.json", "result.json does not say"),
        ("sed -i 's/\"seconds\": {/&\"free\": true,/' result.json", "result.json does not say"),
        ("sed -i '1a\"n\": 1e999,' result.json", "result.json does not say"),
        ("echo >> changes.patch", "changes.patch has changed"),
        ("echo >> job.toml", "job.toml has changed"),
    ] {
        scratch
            .sh(&format!("rm -r state/runs; cp -a whole state/runs; cd {}; {change}", ran.dir().display()));
        let verified = scratch.shotclock(&["verify", ran.text("run")]);
        assert!(verified.code == Some(1) && verified.stderr.contains(finding), "{change}: {verified:?}");
    }
}

#[test]
fn a_copy_verifies_against_the_head_that_was_kept() {
    let scratch = command("", "true");
    let ran = scratch.run().ended("succeeded");
    scratch.sh("mkdir copy; cp -R state/runs copy");
    assert_eq!(scratch.shotclock(&["verify", &format!("copy/runs/{}", ran.text("run"))]).code, Some(0));
    scratch.sh(&format!("cd copy/runs/*; {BINARY} verify ."));
    let scratch = scratch.env("SHOTCLOCK_HOME", "copy");
    assert_eq!(scratch.shotclock(&["verify", "last", "--head", "null"]).code, Some(2));
    assert_eq!(scratch.shotclock(&["verify", "last", "--head", ran.text("chain_head")]).code, Some(0));
    assert_eq!(scratch.shotclock(&["verify", "last", "--head", &"0".repeat(64)]).code, Some(1));
}

#[test]
fn a_record_that_changes_during_the_run_is_no_success_and_is_not_published() {
    let edit = "printf X | dd of=../state/runs/$SHOTCLOCK_RUN/events.jsonl bs=1 seek=130 conv=notrunc";
    for check in [edit, "echo other > $SHOTCLOCK_REPORT"] {
        let settings = format!(
            "sandbox.mode = 'none'\nvalidate.command = {check:?}\nhooks.on_success = 'hook.sh'\n[report]"
        );
        let scratch =
            command(&settings, "echo fine > $SHOTCLOCK_REPORT").program("hook.sh", "touch $HOME/published");
        scratch.run().ended("runner_error/audit");
        assert!(!scratch.has("home/published"));
    }
}

#[test]
fn what_host_scripts_leave_behind_fails_no_audit() {
    let scratch = script("validate.script = 'check.sh'\nvalidate.max_iterations = 1", &["", ""])
        .program("check.sh", "ln -s output latest; false")
        .program("end.sh", "false");
    scratch.run().ended("invalid/attempts");
    let resumed = scratch.resume(&["--set", "validate.max_iterations=2", "--set", "hooks.on_end=end.sh"]);
    assert!(resumed.warned("hooks.on_end"), "{resumed:?}");
    scratch.must(&["verify", "last"]);
}

#[test]
fn a_flood_takes_no_more_of_a_small_disk_than_it_fills() {
    let settings = "sandbox.mode = 'none'\nvalidate.command = 'head -c 12M /dev/zero > ../state/more'";
    let scratch = command(settings, "head -c 18M /dev/zero | tr '\\0' x");
    let ran =
        start_as_root_after(&scratch, "mkdir -p state; mount -t tmpfs -o size=40M tmpfs state").output();
    assert_eq!(ran.record["outcome"], "succeeded", "{}", ran.record["message"]);
}

#[test]
fn a_record_that_a_full_disk_refused_is_written_once_there_is_room() {
    let settings = "sandbox.mode = 'none'\nvalidate.command = 'cat /dev/zero > ../state/filler; true'";
    let scratch = command(settings, "yes | head -c 600k");
    let steps = "mkdir -p state; mount -t tmpfs -o size=8M tmpfs state; $0 run job.toml > /dev/null 2>&1; \
                 test ! -e state/runs/*/result.json && rm state/filler && exec $0 verify last";
    let verified = start_as_root_after(&scratch, steps).output();
    assert!(verified.stdout.contains("is intact"), "{verified:?}");
}

#[test]
fn a_run_whose_record_does_not_fit_beside_its_flood_verifies() {
    let scratch = command("sandbox.mode = 'none'", "yes flood");
    let steps = "mkdir -p state; mount -t tmpfs -o size=4M tmpfs state; $0 run job.toml > /dev/null 2>&1; \
                 $0 ls; test ! -e state/runs/*/result.json && exec $0 verify last";
    let verified = start_as_root_after(&scratch, steps).output();
    assert!(verified.stdout.contains("runner_error/storage"), "{verified:?}");
    assert!(verified.stdout.contains("is intact"), "{verified:?}");
}

#[test]
fn an_edit_to_the_report_or_a_repeated_key_is_found_beside_a_seal() {
    let scratch = command("[report]", "echo fine > $SHOTCLOCK_REPORT");
    let result = scratch.run().ended("succeeded").dir().join("result.json");
    let result = result.display();
    scratch.sh(&format!("cp {result} honest.json"));
    let mut missed = Vec::new();
    for edit in [
        r#"s|"report": ".*/iterations|"report": "/tmp/other/iterations|"#,
        r#"s|"report": ".*"|"report": null|"#,
        r#"s|"outcome":|"outcome": "failed", &|"#,
    ] {
        scratch.sh(&format!("sed '{edit}' honest.json > {result}"));
        if scratch.shotclock(&["verify", "last"]).code != Some(1) {
            missed.push(edit);
        }
    }
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn the_summary_of_a_copy_must_be_whole() {
    let scratch = script("sandbox.mode = 'none'", &["{ say = 'It is NOT safe to merge' }"]);
    scratch.run().ended("succeeded");
    scratch.sh("mkdir copy; cp -R state/runs copy; cp copy/runs/*/result.json honest.json");
    let scratch = scratch.env("SHOTCLOCK_HOME", "copy");
    scratch.must(&["verify", "last"]);
    for edit in [
        "s/It is NOT //",
        r"s/It is NOT /[the start of this text is left out; `shotclock logs` has it]\\n/",
        r#"s/"sandbox": "none"/"sandbox": "full"/"#,
        r#"s/"sandbox": "none"/"sandbox": "vm"/"#,
    ] {
        scratch.sh(&format!("sed '{edit}' honest.json > $(echo copy/runs/*)/result.json"));
        assert_eq!(scratch.shotclock(&["verify", "last"]).code, Some(1), "{edit}");
    }
}

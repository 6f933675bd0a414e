//! `shotclock batch`, on this machine.

mod budget;
mod carrying_on;
mod looking;

use serde_json::{Value, json};
use shotclock_testkit::{Ran, Scratch};

use crate::{SIGNALS, command, in_repository, run, script};

/// The command's start, for a job whose rows are in `rows.csv`.
pub const BATCH: [&str; 7] = ["batch", "job.toml", "--each", "rows.csv", "--name", "b", "--json"];

/// A job whose agent takes `steps`, with a column `n` that counts up to `rows`.
pub fn numbered(settings: &str, steps: &str, rows: usize) -> Scratch {
    let rows: String = (1..=rows).map(|number| format!("{number}\n")).collect();
    let scratch = script(&format!("name = 'job {{{{n}}}}'\n{SIGNALS}\n{settings}"), &[steps]);
    scratch.folder("signals").file("rows.csv", format!("n\n{rows}"))
}

pub fn costing(dollars: f64) -> String {
    format!("{{ usage = {{ input_tokens = 10, cost_usd = {dollars} }} }}")
}

#[track_caller]
fn batch(scratch: &Scratch, flags: &[&str]) -> Ran {
    scratch.spawn(scratch.command(&[&BATCH, flags].concat())).finish()
}

/// Each run as `id outcome/reason`.
#[track_caller]
pub fn endings(result: &Value) -> Vec<String> {
    let ending = |run: &Value| {
        let words: Vec<_> = ["outcome", "reason"].iter().filter_map(|field| run[field].as_str()).collect();
        format!("{} {}", run["run"].as_str().unwrap(), words.join("/"))
    };
    result["runs"].as_array().unwrap_or_else(|| panic!("{result}")).iter().map(ending).collect()
}

#[test]
fn each_row_variation_and_repeat_is_an_ordinary_run_and_the_folder_stays_as_it_is() {
    let steps = format!("{}, {}", run("echo $SHOTCLOCK_ITEM_N > made"), costing(0.25));
    let scratch = in_repository(numbered("validate.command = 'grep $SHOTCLOCK_ITEM_N made'", &steps, 2));
    let before = scratch.fingerprint("work");
    let ran = batch(&scratch, &["--vary", "limits.total=5m,6m", "--repeat", "2"]);

    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_eq!(endings(&ran.record), Vec::from_iter((1..=8).map(|number| format!("b-{number} succeeded"))));
    assert_eq!(
        Vec::from_iter(ran.record.as_object().unwrap().keys()),
        ["batch", "not_started", "runs", "usage"]
    );
    assert_eq!((&ran.record["not_started"], &ran.record["usage"]["cost_usd"]), (&json!(0), &json!(2.0)));
    let last = &ran.record["runs"][7];
    assert_eq!((&last["batch"], &last["name"]), (&json!("b"), &json!("job 2")));
    assert_eq!(
        last["item"],
        json!({ "row": 2, "values": { "n": "2" }, "vary": { "limits.total": "6m" }, "repeat": 2 })
    );
    assert!(ran.stderr.contains("✓ b-8") && ran.stderr.contains("8 of 8 runs succeeded"), "{ran:?}");

    assert_eq!(scratch.fingerprint("work"), before);
    scratch.must(&["verify", "b-8"]);
    scratch.must(&["apply", "b-8"]);
    assert_eq!(scratch.read("work/made"), "2\n");
}

#[test]
fn as_many_are_live_as_were_asked_for_and_no_more() {
    let count = "cd ../signals; touch live-$SHOTCLOCK_ITEM_N; until [ -e full ]; do ls | grep -c live | grep -qx 3 && touch full; \
                 sleep 0.02; done; ls | grep -c live >> seen; rm live-$SHOTCLOCK_ITEM_N";
    let scratch = numbered("", &run(count), 9);
    assert_eq!(batch(&scratch, &["-j", "3"]).code, Some(0));
    assert!(scratch.read("signals/seen").lines().all(|live| live <= "3"), "{}", scratch.read("signals/seen"));
}

#[test]
fn a_value_stays_text_in_the_prompt_the_shell_and_the_terminal() {
    let value = "$(touch pwned) `x` '; {{task}} \u{1b}[2J \"\"ü\"\"";
    let scratch = command("", "cat > prompt; printf %s \"$SHOTCLOCK_ITEM_THE_TASK\" > variable")
        .file("prompt.md", "Do {{the task}}.")
        .file("rows.csv", format!("\u{feff}The Task;other\r\n\"{value}\";\r\n"));
    let ran = batch(&scratch, &["--set", "prompt_file=prompt.md", "--set", "deliver.apply=success"]);
    let value = value.replace("\"\"", "\"");
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_eq!(scratch.read("work/variable"), value);
    assert!(scratch.read("work/prompt").contains(&format!("Do {value}.")));
    assert!(!ran.stderr.contains('\u{1b}') && !scratch.has("work/pwned"), "{ran:?}");
}

#[test]
fn every_row_is_checked_before_any_starts() {
    for (settings, rows, hints) in [
        ("", "n,limits.total\n1,5m\n\n2,soon\n", &["rows.csv, line 4", "limits.total"][..]),
        ("", "n,workspace\n1,work\n2,missing\n", &["rows.csv, line 3", "missing"]),
        ("", "n\n1\n2,3\n", &["rows.csv: line 3"]),
        ("validate.command = 'make {{n}}'", "n\n1\n", &["$SHOTCLOCK_ITEM_N"]),
        ("deliver.branch = 'fix/{{n}}'", "n\n1\n--x ..\n", &["line 3", "deliver.branch"]),
        ("deliver.branch = 'fix'", "n\n1\n2\n", &["line 3", "{{run}}"]),
    ] {
        let scratch = in_repository(numbered(settings, "", 0)).file("rows.csv", rows);
        batch(&scratch, &[]).refused(hints);
        batch(&scratch, &["--dry-run"]).refused(hints);
        assert_eq!(scratch.shotclock(&["ls", "--json"]).record, json!([]));
        scratch.shotclock(&["wait", "--batch", "b"]).refused(&["no batch named b"]);
    }
    let scratch = numbered("", "", 1);
    batch(&scratch, &["-j", "0"]).refused(&["from 1 to 1000"]);
    batch(&scratch, &["--budget", "NaN"]).refused(&["above zero"]);
    batch(&scratch, &["--vary", "agent.knid=a,b"]).refused(&["agent.kind"]);
}

#[test]
fn a_dry_run_lists_the_runs_and_starts_none() {
    let scratch = numbered("", "", 2);
    let ran = batch(&scratch, &["--dry-run", "--repeat", "2"]);
    assert_eq!((ran.code, &ran.record["runs"][3]["job"]["name"]), (Some(0), &json!("job 2")), "{ran:?}");
    let listed = scratch.shotclock(&["batch", "job.toml", "--each", "rows.csv", "--dry-run"]);
    assert!(listed.stdout.contains("has 2 runs") && listed.stdout.contains("name = \"job 1\""), "{listed:?}");
    assert!(!scratch.has("state/runs"));
}

#[test]
fn no_more_runs_start_for_a_provider_that_has_refused_one() {
    let scratch = numbered("", "", 3)
        .file("dry.toml", "[[turn]]\nsteps = [{ fail = { message = 'no credit', reason = 'quota' } }]");
    let ran = batch(&scratch, &["-j", "1", "--vary", "agent.script=dry.toml,agent.toml"]);
    assert_eq!(
        endings(&ran.record),
        ["b-1 agent_error/quota", "b-2 succeeded", "b-4 succeeded", "b-6 succeeded"]
    );
    assert_eq!((ran.code, &ran.record["not_started"]), (Some(1), &json!(2)));
    assert!(ran.stderr.contains("is out of quota; no more runs start for it"), "{ran:?}");
}

#[test]
fn a_job_that_uses_columns_needs_rows() {
    numbered("", "", 0).shotclock(&["batch", "job.toml"]).refused(&["{{n}}", "--each"]);
    let scratch = script("validate.command = 'sh -c \"$SHOTCLOCK_ITEM_TEST\"'", &[""]);
    scratch.shotclock(&["batch", "job.toml", "--repeat", "2"]).refused(&["$SHOTCLOCK_ITEM_TEST", "--each"]);
}

#[test]
fn a_secret_in_a_row_is_not_printed() {
    let scratch =
        numbered("", "", 0).file("rows.csv", "n,env.agent.API_TOKEN\n1,made-up-secret-0123456789\n");
    for flags in [&["--dry-run"][..], &["--dry-run", "--json"], &["--json"]] {
        let ran = scratch.shotclock(&[&["batch", "job.toml", "--each", "rows.csv"], flags].concat());
        assert!(
            ran.code == Some(0) && !format!("{}{}", ran.stdout, ran.stderr).contains("made-up-secret"),
            "{ran:?}"
        );
    }
}

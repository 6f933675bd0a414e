use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::{command, scratch, script};

#[test]
fn stdout_carries_the_final_text_and_nothing_else() {
    let ran = script("", &["{ say = 'Looking.' }, { run = 'true' }, { say = 'All done.' }"])
        .shotclock(&["run", "job.toml"]);
    assert_eq!(ran.code, Some(0));
    assert_eq!(ran.stdout, "All done.\n");
    for part in ["Looking.", "shell: true", "✓ succeeded", "next      shotclock logs"] {
        assert!(ran.stderr.contains(part) && !ran.stderr.contains('\x1b'), "{part} in {ran:?}");
    }
}

#[test]
fn a_job_needs_no_file_and_takes_its_prompt_from_stdin() {
    let scratch = scratch();
    let flags = "--agent command --set 'agent.command=[\"wc\", \"-c\"]' --set briefing=false -C work --timeout 1m --check true";
    assert_eq!(
        scratch.sh(&format!("head -c 16777216 /dev/zero | tr '\\0' x | $0 run --prompt-file - {flags}")),
        "16777216\n"
    );
}

#[test]
fn agent_text_reaches_a_terminal_or_a_ci_log_only_as_text() {
    let scratch = command("", r"printf '\033[2J\033]0;title\007a\r\n::error::forged\n##[error]forged\n'")
        .env("GITHUB_ACTIONS", "true")
        .env("CLICOLOR_FORCE", "1");
    for args in [&["run", "job.toml"][..], &["logs", "last"], &["show", "last"]] {
        let ran = scratch.shotclock(args);
        let shown = ran.stdout + &ran.stderr;
        assert!(shown.contains("forged"), "{shown:?}");
        for bad in ["\x1b[2J", "\x1b]", "\r", "\n::error", "##["] {
            assert!(!shown.contains(bad), "{bad:?} in {shown:?}");
        }
    }
}

#[test]
fn the_record_is_the_same_everywhere_and_follows_from_the_journal() {
    let scratch = script(
        "name = 'job'\n[report]",
        &["{ usage = { input_tokens = 5, cost_usd = 0.1 } }", "{ report = 'x' }, { say = 'done' }"],
    );
    let ran = scratch.run().ended("succeeded");
    assert_eq!(serde_json::from_str::<Value>(&ran.file("result.json")).unwrap(), ran.record);
    std::fs::remove_file(ran.dir().join("result.json")).unwrap();
    assert_eq!(scratch.shotclock(&["show", &ran.text("run")[..3], "--json"]).record, ran.record);
    assert_eq!(scratch.shotclock(&["ls", "--json"]).record, json!([ran.record]));
    assert_eq!(scratch.shotclock(&["logs", "last", "--json"]).stdout, ran.file("events.jsonl"));

    for folder in ["runs", "private"] {
        let mode = scratch
            .path(&format!("state/{folder}/{}", ran.text("run")))
            .metadata()
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o777, 0o700);
    }
    scratch.shotclock(&["run", ran.dir().join("job.toml").to_str().unwrap(), "--json"]).ended("succeeded");
}

#[test]
fn a_journal_with_a_torn_last_line_still_opens() {
    let scratch = script("", &["{ say = 'so far' }"]);
    let dir = scratch.run().dir().display().to_string();
    scratch.sh(&format!("rm {dir}/result.json; truncate -s -20 {dir}/events.jsonl"));
    let ran = scratch.shotclock(&["wait", "last", "--json"]).ended("runner_error/lost");
    assert_eq!(ran.text("summary"), "so far\n");
    assert_eq!(ran.events("run_ended").len(), 1);
}

#[test]
fn logs_names_a_line_that_it_cannot_read() {
    let scratch = script("", &["{ say = 'hello' }"]);
    let journal = scratch.run().dir().join("events.jsonl");
    let whole = std::fs::read_to_string(&journal).unwrap();
    let mut lines: Vec<_> = whole.lines().collect();
    lines[2] = "damaged";
    std::fs::write(&journal, lines.join("\n") + "\n").unwrap();

    let ran = scratch.shotclock(&["logs", "last"]);
    // Put back for the audit that follows every test.
    std::fs::write(&journal, &whole).unwrap();
    assert_ne!(ran.code, Some(0), "{ran:?}");
    assert!(ran.stderr.contains("line 3"), "{ran:?}");
}

#[test]
fn a_detached_run_can_be_shown_followed_and_awaited() {
    let scratch = command("", "echo early; touch started; until [ -e go ]; do sleep 0.01; done; echo late");
    let id = scratch.sh("$0 run job.toml --detach");
    let shown = scratch.shotclock(&["show", id.trim(), "--json"]);
    assert_eq!(shown.text("state"), "running");
    assert_eq!(shown.record["outcome"], Value::Null);
    let following = scratch.spawn(scratch.command(&["logs", id.trim(), "--follow"]));
    scratch.await_agent_file("started");
    scratch.write(&scratch.agent_file("go"), "");
    assert_eq!(scratch.shotclock(&["wait", id.trim()]).stdout, "early\nlate\n");
    let followed = following.output().stdout;
    assert!(["early", "late", "succeeded"].iter().all(|part| followed.contains(part)), "{followed}");
    scratch.shotclock(&["cancel", id.trim()]).refused(&["already ended: succeeded"]);
}

#[test]
fn runs_are_found_by_id_prefix_or_last() {
    let scratch = script("", &[""]);
    for name in ["nightly-2", "nightly-1"] {
        scratch.shotclock(&["run", "job.toml", "--name", name, "--json"]).ended("succeeded");
    }
    assert_eq!(scratch.shotclock(&["show", "last", "--json"]).text("run"), "nightly-1");
    scratch.shotclock(&["show", "night"]).refused(&["nightly-1", "nightly-2"]);
    scratch.shotclock(&["wait", "../runs"]).refused(&["no run matches"]);
    scratch.shotclock(&["run", "job.toml", "--name", "nightly-1"]).refused(&["exists already"]);
    scratch.shotclock(&["run", "job.toml", "--name", "../x"]).refused(&["cannot name a run"]);
}

#[test]
fn stats_count_outcomes_cost_and_rescues_by_name() {
    let scratch = script("name = 'fix'", &["{ usage = { cost_usd = 0.25 } }"]);
    for check in ["true", "test $SHOTCLOCK_ITERATION = 2", "false"] {
        scratch.shotclock(&["run", "job.toml", "--check", check]);
    }
    scratch.shotclock(&["run", "job.toml", "--set", "name=other"]);
    let stats = &scratch.shotclock(&["stats", "--json"]).record[0];
    let expected = json!({ "name": "fix", "runs": 3, "outcomes": { "succeeded": 2, "invalid": 1 }, "cost_usd": 0.75, "retried": 2, "rescued": 1 });
    assert!(expected.as_object().unwrap().iter().all(|(key, value)| stats[key] == *value), "{stats}");
    assert!(scratch.shotclock(&["stats"]).stdout.contains("rescued 1 of 2"));
}

#[test]
fn prune_removes_only_runs_that_ended_long_enough_ago() {
    let scratch = command("", "test $SHOTCLOCK_RUN = ended || sleep 600");
    scratch.shotclock(&["run", "job.toml", "--name", "ended"]);
    scratch.shotclock(&["run", "job.toml", "--name", "live", "--detach"]);
    assert_eq!(scratch.shotclock(&["prune", "--older-than", "1h"]).stdout, "removed 0 runs\n");
    assert_eq!(scratch.shotclock(&["prune", "--older-than", "0s"]).stdout, "removed 1 run\n");
    assert_eq!(scratch.sh("ls state/runs state/private"), "state/private:\nlive\n\nstate/runs:\nlive\n");
}

#[test]
fn a_log_that_is_no_terminal_gets_the_time_left_every_half_minute() {
    let ran = command("limits = { total = '10m', idle = 'off', first_byte = 'off' }", "sleep 33")
        .run()
        .ended("succeeded");
    assert_eq!(ran.stderr.lines().filter(|line| line.contains(" left")).count(), 1, "{ran:?}");
}

#[test]
fn a_dry_run_prints_the_job_and_its_worst_case_and_starts_nothing() {
    let scratch = script("env.agent.KEY = '${SECRET}'", &[""])
        .env("SECRET", "hunter2")
        .env("SHOTCLOCK_LIMITS_IDLE", "3m");
    let printed =
        scratch.shotclock(&["run", "job.toml", "--dry-run", "--timeout", "20m", "--check", "true"]).stdout;
    assert!(
        ["can take is 30m 5s", "idle = \"3m\"", "${SECRET}"].iter().all(|part| printed.contains(part)),
        "{printed}"
    );
    assert!(!printed.contains("hunter2") && !scratch.has("state"));
}

#[test]
fn init_writes_a_job_that_runs_and_overwrites_nothing() {
    let scratch = scratch();
    assert_eq!(scratch.shotclock(&["init"]).code, Some(0));
    assert_eq!(scratch.run().ended("succeeded").record["iterations"], 2);
    scratch.shotclock(&["init"]).refused(&["job.toml exists already"]);
}

#[test]
fn doctor_names_what_is_missing_and_fails_only_if_nothing_can_run() {
    let scratch = scratch().env("PATH", "/nowhere").env("ANTHROPIC_API_KEY", "made-up");
    let ran = scratch.shotclock(&["doctor"]);
    assert_eq!(ran.code, Some(0), "{ran:?}");
    for part in ["npm install", "ANTHROPIC_API_KEY", "live retry"] {
        assert!(ran.stdout.contains(part), "{part} in {ran:?}");
    }
    assert_eq!(scratch.env("SHOTCLOCK_HOME", "/dev/null/x").shotclock(&["doctor"]).code, Some(1));
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(scratch().shotclock(&["completions", shell]).stdout.contains("dry-run"), "{shell}");
    }
}

#[test]
fn the_agents_commands_refuse_to_work_outside_a_run() {
    for args in [&["left"][..], &["check"], &["give-up", "why"]] {
        scratch().shotclock(args).refused(&["only inside a run"]);
    }
}

#[test]
fn runs_are_kept_in_the_state_folder_and_ls_shows_the_newest_unless_asked_for_all() {
    let scratch = command("", "true").env("SHOTCLOCK_HOME", "");
    scratch.must(&["run", "job.toml", "--name", "a"]);
    let state = scratch.path("xdg");
    let scratch = scratch.env("XDG_STATE_HOME", state);
    scratch.must(&["run", "job.toml", "--name", "a"]);
    assert!(scratch.has("home/.local/state/shotclock/runs/a"));
    scratch.sh("cd xdg/shotclock/runs && for n in $(seq 20); do cp -R a copy$n; done");
    assert_eq!(scratch.shotclock(&["ls"]).stdout.lines().count(), 21);
    assert_eq!(scratch.shotclock(&["ls", "--all"]).stdout.lines().count(), 22);
}

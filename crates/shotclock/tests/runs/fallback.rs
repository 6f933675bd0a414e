//! Another agent takes over a run that would end.

use rustix::process::Signal;
use serde_json::{Value, json};
use shotclock_testkit::server::Server;
use shotclock_testkit::{Ran, Scratch, eventually};

use crate::docs::root;
use crate::gateway::{ASK_THE_MODEL, with_model};
use crate::{SIGNALS, in_repository, run, scratch, script, stand_in};

const SECOND: &str = "fallback = [{ script = 'second.toml' }]";
const NO_CREDIT: &str = "{ fail = { message = 'no credit', reason = 'quota' } }";
const BOTH: &str = "validate.command = 'test -e first && test -e second'";

/// A job whose first agent does half of the work and runs out of credit.
fn handed_over(settings: &str, turns: &[&str]) -> Scratch {
    let first = format!("{}, {}, {NO_CREDIT}", run("touch first"), costing(0.5));
    with_second(script(&format!("{SECOND}\n{BOTH}\n{settings}"), &[&first]), turns)
}

fn with_second(scratch: Scratch, turns: &[&str]) -> Scratch {
    scratch.file(
        "second.toml",
        turns.iter().map(|steps| format!("[[turn]]\nsteps = [{steps}]\n")).collect::<String>(),
    )
}

fn costing(dollars: f64) -> String {
    format!("{{ usage = {{ input_tokens = 10, cost_usd = {dollars} }} }}")
}

/// The `outcome/reason` of each attempt.
fn attempts(record: &Value) -> Vec<String> {
    let words = |attempt: &Value| {
        [&attempt["outcome"], &attempt["reason"]].map(|word| word.as_str().map(String::from))
    };
    let all = record["attempts"].as_array().unwrap();
    all.iter().map(|attempt| words(attempt).into_iter().flatten().collect::<Vec<_>>().join("/")).collect()
}

fn last_message(ran: &Ran) -> String {
    ran.events("message_sent").pop().unwrap()["text"].as_str().unwrap().into()
}

#[test]
fn one_change_holds_the_work_of_both_agents() {
    for mode in ["full", "files", "none"] {
        let second = format!("{}, {}", run("touch second"), costing(0.25));
        let settings = format!("sandbox.mode = '{mode}'\nhooks.on_end = 'count'");
        let scratch = in_repository(handed_over(&settings, &[&second]))
            .program("count", "echo $SHOTCLOCK_OUTCOME >> \"$(dirname \"$0\")/endings\"");
        let ran = scratch.run().ended("succeeded");

        assert_eq!(attempts(&ran.record), ["agent_error/quota", "succeeded"]);
        assert_eq!(ran.record["changes"]["paths"], json!(["first", "second"]));
        assert_eq!(scratch.sh("cd work; git status --short"), "?? first\n?? second\n");
        assert_eq!(ran.record["attempts"][1]["usage"]["cost_usd"], 0.25);
        assert_eq!(ran.record["usage"]["cost_usd"], 0.75);
        assert_eq!(scratch.read("endings").lines().count(), 1);
        assert_eq!(ran.record["warnings"], json!([]));

        assert_eq!(ran.messages(), ["prompt", "prompt"]);
        for told in ["the task", "first", "no credit"] {
            assert!(last_message(&ran).contains(told), "{}", last_message(&ran));
        }
        let deadlines: Vec<_> =
            ran.events("deadline").iter().map(|event| event["deadline"].as_i64().unwrap()).collect();
        assert!(deadlines[0].abs_diff(deadlines[1]) <= 1, "{deadlines:?}");
        assert!(ran.stderr.contains("script takes over after agent_error/quota"), "{ran:?}");
    }
}

#[test]
fn an_entry_of_the_same_agent_keeps_the_session_and_has_its_own_iterations() {
    let settings =
        "fallback = [{ on = ['invalid'] }]\nvalidate = { command = 'cat answer', max_iterations = 2 }";
    let ran = script(settings, &["", "", "", &run("touch answer")]).run().ended("succeeded");
    assert_eq!(attempts(&ran.record), ["invalid/attempts", "succeeded"]);
    assert_eq!(ran.messages(), ["prompt", "feedback", "resume", "feedback"]);
    assert_eq!(ran.events("session").len(), 1);
    assert!(ran.events("message_sent")[2]["text"].as_str().unwrap().contains("No such file"));
}

#[test]
fn each_cause_goes_to_the_first_unused_entry_that_lists_it() {
    let fail = |reason| format!("{{ fail = {{ message = 'no', reason = '{reason}' }} }}");
    for (cause, steps, limits) in [
        ("provider", fail("provider"), ""),
        ("auth", fail("auth"), ""),
        ("failed", fail("failed"), ""),
        ("crashed", "{ say = 'hello' }, { exit = 1 }".into(), ""),
        ("gave_up", run("shotclock give-up no"), ""),
        ("idle", "{ say = 'hello' }, { hang = true }".into(), "limits.idle = '2s'"),
        ("repeats", vec![run("true"); 3].join(", ") + ", { hang = true }", "limits.repeats = 2"),
    ] {
        let settings = format!(
            "fallback = [{{ on = ['quota'] }}, {{ on = ['{}'], script = 'second.toml' }}]\nvalidate.max_iterations = 1\n{limits}",
            cause.to_uppercase()
        );
        let ran = with_second(script(&settings, &[&steps]), &[""]).run().ended("succeeded");
        assert_eq!(ran.record["attempts"][0]["reason"], cause);
        assert_eq!(ran.record["attempts"][1]["entry"], 1);
    }
}

#[test]
fn an_entry_is_used_once() {
    let scratch = handed_over("", &[NO_CREDIT, NO_CREDIT]);
    assert_eq!(attempts(&scratch.run().ended("agent_error/quota").record).len(), 2);
    assert_eq!(attempts(&scratch.resume(&[]).ended("agent_error/quota").record).len(), 2);
}

#[test]
fn a_spent_budget_and_tampering_never_fall_back() {
    let every_cause = "fallback = [{ on = ['quota', 'failed', 'invalid', 'idle', 'crashed'] }]";
    for (settings, steps, ending) in [
        ("limits.cost_usd = 0.5", format!("{}, {NO_CREDIT}", costing(0.5)), "over_budget/cost"),
        ("limits.total = '2s'\nlimits.idle = 'off'", "{ think = '1m' }".into(), "timed_out/total"),
        (
            "validate.script = 'work/judge'",
            format!("{}, {NO_CREDIT}", run("echo >> judge")),
            "invalid/tampered",
        ),
    ] {
        let scratch = script(&format!("{every_cause}\n{settings}"), &[&steps]).program("work/judge", "true");
        assert_eq!(attempts(&scratch.run().ended(ending).record), [ending]);
    }
}

#[test]
fn the_cap_counts_what_the_agents_before_have_spent() {
    let ran =
        handed_over("limits.cost_usd = 0.75", &[&format!("{}, {{ hang = true }}", costing(0.25))]).run();
    assert_eq!(attempts(&ran.ended("over_budget/cost").record), ["agent_error/quota", "over_budget/cost"]);
}

#[test]
fn the_next_agent_has_what_setup_left_and_nothing_else_of_the_last_ones_home() {
    for mode in ["full", "files"] {
        let leave = run("echo private | tee ~/note ${TMPDIR:-/tmp}/note $SHOTCLOCK_OUTPUT_DIR/../home/note");
        let look =
            run("cat ~/tool ~/note ${TMPDIR:-/tmp}/note $SHOTCLOCK_OUTPUT_DIR/../home/note 2>/dev/null");
        let settings =
            format!("{SECOND}\nsandbox.mode = '{mode}'\nsetup.command = 'echo installed > ~/tool'");
        let scratch = with_second(script(&settings, &[&format!("{leave}, {NO_CREDIT}")]), &[&look]);
        let outputs = scratch.run().ended("succeeded").tool_outputs();
        assert_eq!(outputs[0], "private");
        assert!(outputs[1].starts_with("installed") && !outputs[1].contains("private"), "{outputs:?}");
    }
}

#[test]
fn another_kind_has_the_jobs_limits_as_far_as_they_suit_it_and_its_log_is_kept() {
    let second = "{ kind = 'command', command = ['sh', '-c', 'cat > told; echo from the second >&2'] }";
    let scratch = script(&format!("fallback = [{second}]\nlimits.tool = '1m'"), &[NO_CREDIT]);
    let ran = scratch.run().ended("succeeded");
    assert_eq!((ran.text("agent"), &ran.record["session_id"]), ("command", &Value::Null));
    assert!(scratch.read("work/told").contains("no credit"));
    assert!(ran.file("agent.log").contains("from the second"));
}

#[test]
fn a_fallbacks_key_is_masked_before_it_takes_over() {
    let key = "made-up-key-of-the-second";
    let entry = "{ kind = 'codex', command = ['true'] }";
    let scratch = script(&format!("fallback = [{entry}]"), &[&run("cat leak")]).file("work/leak", key);
    let ran = scratch.env("OPENAI_API_KEY", key).run().ended("succeeded");
    assert!(!ran.file("events.jsonl").contains(key));
}

#[test]
fn a_run_that_parks_under_a_fallback_goes_on_with_it() {
    let deploy = run("touch second");
    let scratch =
        handed_over("approvals = { ask = ['shell(touch second)'], park_after = '1s' }", &[&deploy, &deploy]);
    scratch.run().parked();
    scratch.must(&["approve", "last"]);
    let ran = scratch.wait().ended("succeeded");
    assert_eq!(attempts(&ran.record), ["agent_error/quota", "succeeded"]);
    assert_eq!(ran.messages(), ["prompt", "prompt", "resume"]);
}

#[test]
fn a_cancel_or_a_kill_under_a_fallback_leaves_a_run_that_resumes_with_it() {
    for (signal, ending) in [(Signal::TERM, "cancelled"), (Signal::KILL, "runner_error/lost")] {
        let wait = run("touch ../signals/second; exec sleep 600");
        let scratch = handed_over(SIGNALS, &[&wait, &run("touch second")]).folder("signals");
        let running = scratch.start();
        scratch.await_file("signals/second");
        running.signal(signal);
        running.output();
        eventually("nothing is left", || scratch.processes().is_empty());
        assert_eq!(attempts(&scratch.wait().ended(ending).record), ["agent_error/quota", ending]);
        assert_eq!(
            attempts(&scratch.resume(&[]).ended("succeeded").record),
            ["agent_error/quota", "succeeded"]
        );
    }
}

#[test]
fn a_message_reaches_a_fallback_and_the_next_one_hears_of_it() {
    let settings = format!("fallback = [{{}}, {{ script = 'second.toml' }}]\n{SIGNALS}");
    let listening = format!("{}, {{ listen = true }}, {NO_CREDIT}", run("touch ../signals/listening"));
    let scratch = with_second(script(&settings, &[NO_CREDIT, &listening]), &[""]).folder("signals");
    let running = scratch.start();
    scratch.await_file("signals/listening");
    scratch.must(&["send", "last", "Use tabs."]);
    assert!(last_message(&running.finish().ended("succeeded")).contains("Use tabs."));
}

#[test]
fn a_resume_can_bring_another_kind_by_hand() {
    let scratch = stand_in(
        "agent.effort = 'low'\nagent.args = ['-x']\nvalidate.max_iterations = 1",
        "touch first; exit 1",
    )
    .env("ANTHROPIC_API_KEY", "made-up-key-0123456789");
    scratch.run().ended("agent_error/crashed");
    let command = r#"agent.command=["sh", "-c", "cat > told"]"#;
    let ran = scratch.resume(&["--set", command, "--set", "agent.kind=command"]).ended("succeeded");
    assert_eq!(attempts(&ran.record), ["agent_error/crashed", "succeeded"]);
    assert_eq!(ran.record["changes"]["paths"], json!(["first", "told"]));
    assert!(scratch.read("work/told").contains("Changed so far: 1 file"), "{}", scratch.read("work/told"));
}

#[test]
fn a_resume_that_changes_the_first_agent_goes_back_to_it() {
    let scratch = handed_over("", &[&format!("{}, {NO_CREDIT}", run("touch ~/note"))])
        .file("third.toml", format!("[[turn]]\nsteps = [{}]", run("test -e ~/note || touch second")));
    scratch.run().ended("agent_error/quota");
    let ran = scratch.resume(&["--set", "agent.script=third.toml"]).ended("succeeded");
    assert_eq!(ran.messages(), ["prompt"; 3]);
    assert_eq!(attempts(&ran.record), ["agent_error/quota", "agent_error/quota", "succeeded"]);
    assert_eq!(ran.record["attempts"][2]["entry"], Value::Null);
}

#[test]
fn a_mistake_in_an_entry_is_refused_before_anything_starts() {
    for (entry, hints) in [
        ("modle = 'x'", ["line 6", "fallback.0.model"]),
        ("on = ['tired']", ["`fallback.0.on`", "first_byte"]),
        ("on = []", ["`fallback.0.on`", "never take over"]),
        ("kind = 'codex'\nargs = 3", ["line 7", "`fallback.0.args`"]),
        ("kind = 'cobol'", ["`fallback.0.kind`", "claude"]),
        ("effort = 'high'", ["`fallback.0.effort`", "cannot honour"]),
        ("script = 'missing.toml'", ["`fallback.0.script`", "missing.toml"]),
        ("kind = 'codex'", ["`fallback.0.login`", "OPENAI_API_KEY"]),
        ("kind = 'claude'\neffort = 'frantic'", ["`fallback.0.effort`", "has no level"]),
        ("kind = 'command'\ncommand = ['no-such-agent']", ["`fallback.0.command`", "not found"]),
        ("kind = 'codex'\n[limits]\ncost_usd = 1.0", ["`limits.cost_usd`", "fallback.0.prices"]),
    ] {
        let scratch = script(&format!("[[fallback]]\n{entry}"), &[""]);
        scratch.shotclock(&["run", "job.toml"]).refused(&hints);
        assert!(!scratch.has("state/runs"));
    }
}

#[test]
fn a_job_that_is_sent_to_a_server_falls_back_and_its_page_shows_who_worked() {
    let scratch = handed_over("", &[&format!("{}, {}", run("touch second"), costing(0.25))]);
    let server = scratch.serve(&[]);
    server.cli(&["run", "job.toml", "--json"]).ended("succeeded");
    let page = server.last_page().text;
    assert!(page.contains("script, $0.50") && page.contains("script, $0.25"), "{page}");
}

#[test]
fn the_example_escalates_hands_over_and_is_reviewed() {
    let scratch = scratch();
    scratch.sh(&format!("cp -R '{}' example", root().join("examples/second-agent").display()));
    let ran = scratch.shotclock(&["run", "example/job.toml", "--json"]).ended("succeeded");
    assert_eq!(attempts(&ran.record), ["invalid/attempts", "agent_error/quota", "succeeded"]);
    assert_eq!(ran.record["reviews"][0]["verdict"], "revise");
    assert_eq!(ran.record["attempts"][2]["usage"]["cost_usd"], 0.09);
}

#[test]
fn an_entry_that_inherits_its_server_and_key_follows_a_resume_that_changes_them() {
    let (old, new) = (Server::plain(), Server::plain());
    let url = |server: &Server| format!("http://127.0.0.1:{}", server.port);
    let settings = "agent.api_key_env = 'OLD_KEY'\nfallback = [{ on = ['invalid'] }]\n\
                    validate = { command = 'false', max_iterations = 1 }";
    let text = format!("test -e crashed || {{ touch crashed; exit 1; }}; {ASK_THE_MODEL}");
    let scratch =
        with_model(settings, &url(&old), &text).env("OLD_KEY", "made-up-old").env("NEW_KEY", "made-up-new");
    scratch.run().ended("agent_error/crashed");

    let server = format!("agent.base_url={}", url(&new));
    scratch.resume(&["--set", &server, "--set", "agent.api_key_env=NEW_KEY"]).ended("invalid/attempts");
    assert_eq!(old.seen(), [""; 0]);
    assert_eq!(new.seen().concat().matches("made-up-new").count(), 2);
}

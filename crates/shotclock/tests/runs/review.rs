//! A second agent's review.

use rustix::process::Signal;
use serde_json::{Value, json};
use shotclock_testkit::{Ran, Scratch, eventually};

use crate::{COMMIT, SIGNALS, in_repository, run, script};

const REVIEWER: &str = "review.agent.script = 'reviewer.toml'";
const PASS: &str = r#"{ report = '{"verdict": "pass"}' }"#;
/// Passes a change once it has the file `tested`.
const JUDGE: &str = r#"{ run = '''
if [ -e tested ]; then echo '{"verdict": "pass", "findings": []}'
else echo '{"verdict": "revise", "findings": [{"file": "answer", "line": 1, "problem": "it has no test"}]}'
fi > "$SHOTCLOCK_REPORT"''' }"#;

fn reviewed(settings: &str, turns: &[&str], reviewer: &str) -> Scratch {
    script(&format!("{REVIEWER}\n{settings}"), turns)
        .file("reviewer.toml", format!("[[turn]]\nsteps = [{reviewer}]\n"))
}

fn costing(dollars: f64) -> String {
    format!("{{ usage = {{ input_tokens = 10, cost_usd = {dollars} }} }}")
}

fn verdicts(record: &Value) -> Vec<&str> {
    let reviews = record["reviews"].as_array().unwrap();
    reviews.iter().map(|review| review["verdict"].as_str().unwrap_or("none")).collect()
}

/// The `field` of each event of one type in the first reviewer's journal.
fn of_the_reviewer(ran: &Ran, kind: &str, field: &str) -> Vec<String> {
    let journal = ran.file("reviews/1/events.jsonl");
    let events = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["type"] == kind).map(|event| event[field].as_str().unwrap().into()).collect()
}

#[test]
fn the_findings_go_to_the_live_session_and_both_agents_are_paid_for() {
    for mode in ["full", "files", "none"] {
        let first = format!("{}, {}", run("echo 42 > answer"), costing(0.5));
        let reviewer = format!("{}, {}, {JUDGE}", run("echo 0 > answer; touch litter"), costing(0.25));
        let settings =
            format!("sandbox.mode = '{mode}'\nreview.rubric = 'rubric.md'\nvalidate.command = 'true'");
        let scratch = in_repository(reviewed(&settings, &[&first, &run("touch tested")], &reviewer))
            .file("rubric.md", "Every answer has a test.");
        let ran = scratch.run().ended("succeeded");

        assert_eq!(verdicts(&ran.record), ["revise", "pass"]);
        assert_eq!(ran.messages(), ["prompt", "feedback"]);
        assert_eq!(ran.events("agent_started").len(), 1);
        assert_eq!(ran.events("validation")[0]["check"], "review");
        let feedback = &ran.events("message_sent")[1]["text"];
        assert!(feedback.as_str().unwrap().contains("answer:1: it has no test"), "{feedback}");
        assert_eq!(scratch.sh("cd work; git status --short; cat answer"), "?? answer\n?? tested\n42\n");

        assert_eq!(ran.record["usage"]["cost_usd"], 1.0);
        assert_eq!(ran.record["cost_is_partial"], false);
        assert_eq!(ran.record["reviews"][1]["usage"]["cost_usd"], 0.25);
        assert!(ran.stderr.contains("the review has ended: revise, $0.25"), "{ran:?}");
        let prompt = &of_the_reviewer(&ran, "message_sent", "text")[0];
        for given in ["the task", "Every answer has a test.", "+42"] {
            assert!(prompt.contains(given), "{prompt}");
        }
        scratch.must(&["verify", ran.dir().join("reviews/1").to_str().unwrap()]);
    }
}

#[test]
fn a_reviewer_has_what_setup_left_and_none_of_the_authors_words_or_the_held_out_files() {
    for mode in ["full", "files"] {
        let commit = COMMIT.replace("change", "trust-me");
        let author = format!(
            "{{ say = 'trust-me' }}, {{ report = 'trust-me' }}, {}",
            run(&format!("echo 42 > answer; {commit}; echo trust-me | tee ~/note notes.log"))
        );
        let look =
            run("cat answer ~/tool; ls; git log --all; cat ~/note; grep -rs 'trus[t]-me' $STATE; true");
        let settings = format!(
            "sandbox.mode = '{mode}'\nreport = {{}}\nsetup.command = 'echo installed > ~/tool'\n\
             validate.hidden = {{ files = 'held', command = 'test -e held_out' }}\nenv.agent.STATE = '${{STATE}}'"
        );
        let scratch = in_repository(reviewed(&settings, &[&author], &format!("{look}, {PASS}")))
            .file("held/held_out", "");
        let state = scratch.path("state");
        let ran = scratch.env("STATE", state).run().ended("succeeded");
        let seen = &of_the_reviewer(&ran, "tool_ended", "output")[0];
        assert!(seen.starts_with("42\ninstalled\n"), "{seen}");
        assert!(!seen.contains("held_out"), "{seen}");
        assert!(!ran.file("reviews/1/events.jsonl").contains("trust-me"), "{seen}");
        assert_eq!(ran.file("iterations/1/output/report.md"), "trust-me");
        assert!(ran.text("report").ends_with("iterations/1/output/report.md"));
    }
}

#[test]
fn a_reviewer_that_fails_or_gives_no_verdict_is_never_a_pass() {
    for (settings, reviewer, hint) in [
        ("", "{ say = 'Looks good.' }".into(), "the report is missing"),
        ("", r#"{ report = '{"verdict": "fine"}' }"#.into(), "no verdict"),
        ("", r#"{ report = '{"verdict": "revise"}' }"#.into(), "no verdict"),
        ("", format!("{PASS}, {{ fail = {{ message = 'overloaded' }} }}"), "overloaded"),
        ("", format!("{PASS}, {{ exit = 1 }}"), "no verdict"),
        ("", format!("{PASS}, {}", run("shotclock give-up unreadable")), "unreadable"),
        ("review.timeout = '3s'", format!("{PASS}, {{ think = '1h' }}"), "review.timeout"),
    ] {
        let scratch = reviewed(settings, &[&run("touch answer")], &reviewer);
        let ran = scratch.run().ended("runner_error/validator");
        assert!(ran.text("message").contains(hint), "{ran:?}");
        assert!(!scratch.has("work/answer"));
    }
}

#[test]
fn a_limit_that_cuts_a_review_short_is_the_outcome() {
    let reviewer = format!("{PASS}, {}, {{ think = '1h' }}", costing(0.5));
    let ran = reviewed("limits.cost_usd = 1.0", &[&costing(0.75)], &reviewer).run().ended("over_budget/cost");
    assert_eq!(ran.record["usage"]["cost_usd"], 1.25);
    assert_eq!(verdicts(&ran.record), ["none"]);
    reviewed("limits.total = '4s'", &[""], &reviewer).run().ended("timed_out/total");
}

#[test]
fn a_failed_check_is_not_reviewed_and_by_default_the_jobs_agent_reviews() {
    let ran = reviewed("validate.command = 'false'", &[""], PASS).run().ended("invalid/attempts");
    assert_eq!(ran.record["reviews"], json!([]));
    let ran = script("review = {}", &[PASS]).run().ended("succeeded");
    assert_eq!(verdicts(&ran.record), ["pass"]);
    assert_ne!(of_the_reviewer(&ran, "session", "session_id")[0], ran.text("session_id"));
}

#[test]
fn what_would_wait_for_a_person_is_refused_to_a_reviewer() {
    let ran = reviewed("approvals.default = 'ask'", &[""], &format!("{}, {PASS}", run("echo deploy")))
        .run()
        .ended("succeeded");
    assert!(of_the_reviewer(&ran, "tool_ended", "output")[0].contains("denied"));
}

#[test]
fn a_cancel_or_a_kill_during_a_review_leaves_nothing_running_and_a_run_to_resume() {
    for signal in [Signal::TERM, Signal::KILL] {
        let wait = run("[ -e tested ] || { touch ../signals/reviewing; exec sleep 600; }");
        let reviewer = format!("{}, {wait}, {PASS}", costing(0.25));
        let scratch =
            reviewed(SIGNALS, &[&run("touch answer"), &run("touch tested")], &reviewer).folder("signals");
        let running = scratch.start();
        scratch.await_file("signals/reviewing");
        eventually("the reviewer's cost is known", || {
            scratch.shotclock(&["show", "last", "--json"]).record["usage"]["cost_usd"] == 0.25
        });
        running.signal(signal);
        running.output();
        eventually("nothing is left", || scratch.processes().is_empty());
        scratch.wait().ended(if signal == Signal::KILL { "runner_error/lost" } else { "cancelled" });

        let ran = scratch.resume(&["-p", "Test it too."]).ended("succeeded");
        assert!(ran.file("reviews/2/events.jsonl").contains("Test it too."));
        assert_eq!(verdicts(&ran.record), ["none", "pass"]);
        assert_eq!(ran.record["usage"]["cost_usd"], 0.5);
        assert!(scratch.has("work/answer"));
    }
}

#[test]
fn a_mistake_in_the_review_is_refused_before_anything_starts() {
    for (settings, hints) in [
        ("review.rubric = 'missing.md'", ["`review.rubric`", "missing.md"]),
        ("review.agent.modle = 'x'", ["line 5", "review.agent.model"]),
        ("review.agent.model = 'x'", ["`review.agent.model`", "cannot honour"]),
        ("review.agent.kind = 'command'", ["`review.agent.command`", "needs a program"]),
        ("review.agent.kind = 'codex'", ["`review.agent.login`", "OPENAI_API_KEY"]),
        (
            "review.agent = { kind = 'codex', api_key_env = 'SECOND' }",
            ["`review.agent.api_key_env`", "SECOND"],
        ),
        (
            "review.agent = { kind = 'command', command = ['no-such-agent'] }",
            ["`review.agent.command`", "not found"],
        ),
        ("review.agent.kind = 'codex'\nlimits.cost_usd = 1.0", ["review.agent", "prices"]),
        ("review.timeout = '0s'", ["`review.timeout`", "above zero"]),
        ("review = {}\nsandbox.workspace = 'direct'", ["`review`", "private copy"]),
    ] {
        let scratch = script(settings, &[""]);
        scratch.shotclock(&["run", "job.toml"]).refused(&hints);
        assert!(!scratch.has("state/runs"));
    }
}

#[test]
fn a_change_to_the_rubric_is_tampering() {
    let scratch = reviewed("review.rubric = 'work/rubric.md'", &[&run("echo anything > rubric.md")], PASS)
        .file("work/rubric.md", "Be strict.");
    assert_eq!(scratch.run().ended("invalid/tampered").record["reviews"], json!([]));
}

#[test]
fn a_job_that_is_sent_to_a_server_is_reviewed_and_its_page_shows_that() {
    let reviewer = format!("{}, {PASS}", costing(0.25));
    let scratch = reviewed("review.rubric = 'rubric.md'", &[""], &reviewer).file("rubric.md", "Be strict.");
    let server = scratch.serve(&[]);
    let ran = server.cli(&["run", "job.toml", "--json"]).ended("succeeded");
    assert!(of_the_reviewer(&ran, "message_sent", "text")[0].contains("Be strict."));
    assert!(!ran.warned("limits.idle"), "{ran:?}");
    let page = server.last_page().text;
    assert!(page.contains("review by script, $0.25"), "{page}");
}

//! Messages, approvals and parking.

use std::io::Write;
use std::time::Duration;

use rustix::process::Signal;
use shotclock_testkit::{Scratch, eventually};

use crate::{SIGNALS, run, script, stand_in};

const ASK: &str = "approvals.ask = ['shell(echo deploy *)']";
const PARK: &str = "approvals = { ask = ['shell(echo deploy *)'], park_after = '100ms' }";

fn deploy() -> String {
    run("echo deploy >> deployed")
}

fn deployments(scratch: &Scratch) -> usize {
    let log = scratch.agent_file("deployed");
    if scratch.has(&log) { scratch.read(&log).lines().count() } else { 0 }
}

#[test]
fn a_wait_costs_no_budget_and_the_first_decision_stands() {
    let settings = format!("{ASK}\nlimits = {{ total = '2s', idle = '1s', tool = '1s', wrap_up = 'off' }}");
    let scratch = script(&settings, &[&format!("{}, {}", deploy(), run("printenv SHOTCLOCK_DEADLINE"))]);
    let running = scratch.start();
    let waiting = scratch.await_request("a1");
    assert_eq!(waiting.record["approvals"][0]["input"]["command"], "echo deploy >> deployed");
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(deployments(&scratch), 0);
    assert_eq!(scratch.await_request("a1").text("state"), "waiting");

    scratch.shotclock(&["approve", "last", "a7"]).refused(&["no request a7"]);
    scratch.shotclock(&["answer", "last", "yes"]).refused(&["not a question"]);
    scratch.must(&["approve", "last"]);
    assert_eq!(scratch.shotclock(&["deny", "last", "a1"]).code, Some(2));
    let ran = running.finish().ended("succeeded");
    let deadlines: Vec<_> =
        ran.events("deadline").iter().map(|event| event["deadline"].as_i64().unwrap()).collect();
    assert!(deadlines[1] >= deadlines[0] + 3, "{ran:?}");
    assert_eq!(ran.tool_outputs()[1], deadlines[1].to_string(), "{ran:?}");
    assert_eq!(deployments(&scratch), 1);
    assert!(ran.record["seconds"]["paused"].as_f64() >= Some(3.0));
}

#[test]
fn denials_and_answers_reach_the_agent() {
    let steps = format!("{}, {}, {{ ask = 'Which region?' }}", run("true && sh -c 'rm -r x'"), deploy());
    let scratch = script(&format!("{ASK}\napprovals.deny = ['shell(rm *)']"), &[&steps]);
    let running = scratch.start();
    scratch.await_request("a1");
    scratch.must(&["deny", "last", "--reason", "not on a Friday"]);
    scratch.await_request("a2");
    scratch.shotclock(&["approve", "last"]).refused(&["shotclock answer"]);
    scratch.must(&["answer", "last", "Lisbon"]);
    let ran = running.finish().ended("blocked/denied");
    let told = ran.tool_outputs();
    assert!(told[0].contains("shell(rm *)"), "{told:?}");
    assert!(told[1].ends_with("not on a Friday"), "{told:?}");
    assert_eq!(told[2], "Lisbon", "{told:?}");
    assert_eq!(ran.record["denials"], 2);
    assert_eq!(deployments(&scratch), 0);
}

#[test]
fn a_question_is_answered_at_once_where_nobody_is_expected() {
    let ran = script("", &["{ ask = 'Which region?' }"]).run().ended("succeeded");
    assert!(ran.tool_outputs()[0].contains("judgement"));
    assert!(ran.events("approval_requested").is_empty());
}

#[test]
fn a_parked_run_has_no_process_and_its_approval_is_used_once() {
    let scratch = script(PARK, &[&deploy(), &format!("{0}, {0}", deploy())]);
    let parked = scratch.run().parked();
    assert!(scratch.shotclock(&["show", "last"]).stdout.contains("shotclock approve"));
    scratch.must(&["send", "last", "mind the cache"]);
    scratch.must(&["approve", "last"]);
    let again = scratch.wait().parked();
    assert_eq!(deployments(&scratch), 1, "{again:?}");
    assert_eq!(again.record["approvals"][0]["id"], "a2", "{again:?}");
    scratch.must(&["deny", "last"]);
    let ran = scratch.wait().ended("blocked/denied");
    assert_eq!(deployments(&scratch), 1);
    assert_eq!(ran.text("session_id"), parked.text("session_id"));
    assert_eq!(ran.messages(), ["prompt", "resume", "steer", "resume"]);
}

#[test]
fn a_session_that_is_lost_while_parked_is_replaced_by_one_that_has_the_feedback() {
    let check = "validate.command = 'echo the widget is broken; test -e deployed'";
    let first_turn = run("test ! -e session-lost || touch deployed");
    let scratch = script(&format!("{PARK}\n{check}"), &[&first_turn, &deploy()]);
    let parked = scratch.run().parked();
    assert_eq!(parked.record["iterations"], 2);

    let session = parked.text("session_id");
    scratch.sh(&format!("rm $(find state/private -name {session}.jsonl)"));
    scratch.write(&scratch.agent_file("session-lost"), "");
    scratch.must(&["deny", "last"]);
    let ran = scratch.wait().ended("succeeded");
    assert_eq!(ran.messages(), ["prompt", "feedback", "resume", "prompt"]);
    let fresh_prompt = ran.events("message_sent")[3]["text"].as_str().unwrap().to_owned();
    assert!(fresh_prompt.contains("\nthe widget is broken\n"), "{fresh_prompt}");
}

#[test]
fn a_parked_run_can_be_cancelled_and_expires_when_it_is_next_looked_at() {
    let scratch = script(PARK, &[&deploy()]);
    scratch.run().parked();
    assert_eq!(scratch.shotclock(&["prune", "--older-than", "0s"]).stdout, "removed 0 runs\n");
    scratch.must(&["cancel", "last"]);
    scratch.wait().ended("cancelled");

    let scratch =
        script(&format!("{ASK}\napprovals.park_after = '100ms'\napprovals.expires = '2s'"), &[&deploy()]);
    scratch.run().parked();
    std::thread::sleep(Duration::from_secs(2));
    scratch.shotclock(&["approve", "last"]).refused(&["has ended"]);
    assert_eq!(scratch.wait().ended("timed_out/approval").record["denials"], 0);
}

#[test]
fn a_decision_is_kept_when_a_variable_is_missing() {
    let scratch =
        script(&format!("{PARK}\nenv.pass = ['TOKEN']\nenv.secrets = ['OTHER']"), &[&deploy(), &deploy()])
            .env("OTHER", "made-up-secret");
    scratch.spawn(scratch.shell("TOKEN=1 exec $0 run job.toml --json")).finish().parked();
    scratch.shotclock(&["approve", "last"]).refused(&["is stored", "TOKEN"]);
    scratch.must(&["send", "last", "use made-up-secret"]);
    assert!(!scratch.wait().parked().file("events.jsonl").contains("made-up-secret"));
    scratch.spawn(scratch.shell("TOKEN=1 exec $0 resume last --json")).finish().ended("succeeded");
    assert_eq!(deployments(&scratch), 1);
}

#[test]
fn the_hook_hears_of_each_request_and_may_decide_it() {
    let hook = format!(
        "sleep 0.5; case $(cat) in *'echo deploy'*) {} approve $SHOTCLOCK_RUN $SHOTCLOCK_APPROVAL;; esac",
        crate::BINARY
    );
    let scratch =
        script(&format!("{PARK}\nhooks.on_approval = 'notify.sh'"), &[&format!("{0}, {0}", deploy())])
            .program("notify.sh", &hook);
    scratch.run().ended("succeeded");
    assert_eq!(deployments(&scratch), 2);
}

#[test]
fn the_agent_cannot_approve_its_own_call() {
    for mode in ["full", "files", "none"] {
        let own = "until [ -s asked ]; do sleep 0.02; done; SHOTCLOCK_HOME=$(cat asked) shotclock approve last; expr $? > code; mv code tried";
        let steps = format!("{{ background = {{ run = {own:?} }} }}, {}, {{ report = 'done' }}", deploy());
        let scratch = script(&format!("{ASK}\nsandbox.mode = '{mode}'"), &[&steps]);
        let running = scratch.start();
        let home = scratch.await_request("a1").dir().join("../..");
        scratch.write(&scratch.agent_file("asked"), home.to_str().unwrap());
        scratch.await_agent_file("tried");
        assert!(scratch.read(&scratch.agent_file("tried")) != "0\n", "{mode}");
        assert_eq!(deployments(&scratch), 0, "{mode}");
        scratch.must(&["approve", "last"]);
        running.finish().ended("succeeded");
    }
}

#[test]
fn parallel_requests_are_decided_in_any_order_and_a_withdrawn_one_is_refused() {
    let agent = r#"
        ask() { emit '{"type":"control_request","request_id":"'$1'","request":{"subtype":"can_use_tool","tool_name":"Bash","tool_use_id":"'$1'","input":{"command":"echo deploy '$1'"}}}'; }
        reply() { read -r line; echo "$line" >> replies; }
        begin; ask one; ask two; ask three; reply
        emit '{"type":"control_cancel_request","request_id":"two"}'; ask four
        reply; reply; result; hang"#;
    let scratch = stand_in(&format!("{ASK}\nvalidate.command = 'true'"), agent);
    let running = scratch.start();
    scratch.await_request("a3");
    scratch.shotclock(&["approve", "last"]).refused(&["several", "a1", "a3"]);
    scratch.must(&["approve", "last", "a3"]);
    scratch.await_request("a4");
    scratch.shotclock(&["approve", "last", "a2"]).refused(&["withdrawn"]);
    scratch.must(&["deny", "last", "a4"]);
    scratch.must(&["approve", "last", "a1"]);
    running.finish().ended("succeeded");
    let replies: Vec<_> = scratch.read("work/replies").lines().map(summarise_reply).collect();
    assert_eq!(replies, ["three allow", "four deny", "one allow"]);
}

/// The request and the verdict of a control response to Claude Code, such as `one allow`.
fn summarise_reply(line: &str) -> String {
    let response = &serde_json::from_str::<serde_json::Value>(line).unwrap()["response"];
    format!("{} {}", response["request_id"], response["response"]["behavior"]).replace('"', "")
}

#[test]
fn a_message_arrives_once_and_is_refused_past_the_limit_or_the_end() {
    let steps =
        format!("{}, {{ listen = true }}", run("touch began; until [ -e sent ]; do sleep 0.02; done"));
    let scratch = script("steer.max = 1", &[&steps]);
    let running = scratch.start();
    scratch.await_agent_file("began");
    scratch.must(&["send", "last", "use tabs", "--id", "m1"]);
    scratch.must(&["send", "last", "use tabs", "--id", "m1"]);
    scratch.shotclock(&["send", "last", "and more"]).refused(&["steer.max"]);
    scratch.write(&scratch.agent_file("sent"), "");
    assert_eq!(running.finish().ended("succeeded").messages(), ["prompt", "steer"]);
    scratch.must(&["send", "last", "use tabs", "--id", "m1"]);
    scratch.shotclock(&["send", "last", "too late"]).refused(&["has ended"]);
}

#[test]
fn output_is_judged_again_after_a_message() {
    let check = "validate.command = 'cd ../signals; touch judged; until [ -e heard ]; do sleep 0.02; done'";
    let scratch =
        script(&format!("{SIGNALS}\n{check}"), &["", &run("touch ../signals/heard")]).folder("signals");
    let running = scratch.start();
    scratch.await_file("signals/judged");
    scratch.must(&["send", "last", "one more thing"]);
    assert_eq!(running.finish().ended("succeeded").record["iterations"], 1);
}

#[test]
fn decisions_that_race_each_other_and_the_parking_run_the_call_once() {
    for delay in [60, 80, 90, 100, 110] {
        let steps = run("[ -e deployed ] || echo deploy >> deployed");
        let scratch = script(&format!("{PARK}\nvalidate.command = 'true'"), &[&steps, &steps]);
        let running = scratch.start();
        scratch.await_request("a1");
        std::thread::sleep(Duration::from_millis(delay));
        let racers = [(); 2].map(|()| scratch.spawn(scratch.command(&["approve", "last", "a1"])));
        let mut codes = racers.map(|racer| racer.output().code);
        codes.sort();
        running.output();
        let ran = scratch.wait().ended("succeeded");
        assert_eq!(codes, [Some(0), Some(2)]);
        assert_eq!(deployments(&scratch), 1);
        assert_eq!(ran.events("approval_resolved").len(), 1);
    }
}

/// The moment in a request's life at which the runner is killed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    Asking,
    Deciding,
    Parking,
    Resuming,
}

#[test]
fn a_runner_killed_at_any_step_loses_nothing_accepted_and_runs_no_call_twice() {
    for moment in [Moment::Asking, Moment::Deciding, Moment::Parking, Moment::Resuming] {
        for delay in [0, 8, 40] {
            kill_and_resume(moment, Duration::from_millis(delay));
        }
    }
}

fn kill_and_resume(moment: Moment, delay: Duration) {
    let park_after = match moment {
        Moment::Asking | Moment::Deciding => "10m",
        Moment::Parking | Moment::Resuming => "100ms",
    };
    let scratch = script(&format!("{ASK}\napprovals.park_after = '{park_after}'"), &[deploy().as_str(); 4]);
    let running = scratch.start();
    scratch.await_request("a1");
    scratch.must(&["send", "last", "mind the cache"]);
    match moment {
        Moment::Asking | Moment::Deciding => {}
        Moment::Parking => std::thread::sleep(Duration::from_millis(70)),
        Moment::Resuming => _ = scratch.wait().parked(),
    }
    let is_approved = matches!(moment, Moment::Deciding | Moment::Resuming);
    if is_approved {
        scratch.must(&["approve", "last", "a1"]);
    }
    std::thread::sleep(delay);
    kill_runners(&scratch);
    running.output();

    let ran = scratch.resume(&["--set", "approvals.park_after=100ms"]).parked();
    let story = format!("{moment:?} {delay:?}: {:#?}", ran.journal());
    assert!(deployments(&scratch) <= usize::from(is_approved), "{story}");
    let has_approval = ran.events("approval_resolved").iter().any(|event| event["decision"] == "allow");
    assert_eq!(has_approval, is_approved, "{story}");
    assert_eq!(ran.events("approval_used").len(), usize::from(moment == Moment::Resuming), "{story}");
    assert!(ran.messages().contains(&"steer".into()), "{story}");
}

/// Kills the runner that `run` or `approve` has started, and waits until its tree is gone too.
fn kill_runners(scratch: &Scratch) {
    for (pid, command) in scratch.processes() {
        if command.contains(" last") || command.contains("job.toml") {
            _ = rustix::process::kill_process(pid, Signal::KILL);
        }
    }
    eventually("nothing is left", || scratch.processes().is_empty());
}

#[test]
fn an_approved_call_that_is_never_made_is_no_success() {
    let scratch = script(PARK, &[&deploy(), ""]);
    scratch.run().parked();
    scratch.must(&["approve", "last"]);
    assert!(scratch.wait().ended("blocked/denied").text("message").contains("never made"));
}

#[test]
fn work_beside_an_undecided_request_is_on_the_clock() {
    let scratch = script(&format!("{PARK}\nlimits.tool = '500ms'"), &[&deploy(), &run("sleep 600")]);
    scratch.run().parked();
    scratch.resume(&[]).ended("timed_out/tool");
}

#[test]
fn an_acp_request_from_a_child_session_or_of_an_unknown_kind_is_answered() {
    let agent = r#"
        id() { printf %s "$line" | sed -E 's/.*"id":("[^"]*"|[0-9]+).*/\1/'; }
        while read -r line; do case $line in
            *'"initialize"'*) echo '{"id":'$(id)',"result":{"protocolVersion":1}}' ;;
            *'"session/new"'*) echo '{"id":'$(id)',"result":{"sessionId":"main"}}' ;;
            *'"session/prompt"'*)
                echo '{"id":91,"method":"session/request_permission","params":{"sessionId":"child","toolCall":{"toolCallId":"c"},"options":[{"optionId":"yes","kind":"allow_once"}]}}'
                echo '{"id":92,"method":"session/novelty","params":{}}'
                read -r one; read -r two; echo "$one$two" > replies
                echo '{"id":'$(id)',"result":{"stopReason":"end_turn"}}' ;;
        esac; done"#;
    let scratch = crate::scratch()
        .file("work/agent.sh", agent)
        .job("agent.kind = 'acp'\nagent.command = ['sh', 'agent.sh']");
    scratch.run().ended("succeeded");
    let replies = scratch.read("work/replies");
    assert!(replies.contains("\"yes\""), "{replies}");
    assert!(replies.contains("\"error\""), "{replies}");
}

#[test]
fn on_a_terminal_there_is_a_countdown_and_the_person_is_asked_in_place() {
    let scratch =
        script("approvals.ask = ['shell']", &[&format!("{{ think = '300ms' }}, {}", run("touch approved"))]);
    let (keyboard, mut typing) = std::io::pipe().unwrap();
    let mut command =
        scratch.shell(r#"exec script --quiet --flush --return --command "$0 run job.toml" screen"#);
    command.stdin(keyboard);
    let running = scratch.spawn(command);
    // What is typed too soon after the question is not taken for its answer.
    eventually("it is approved", || {
        if scratch.has("screen") && scratch.read("screen").contains("approve a1? y, n") {
            _ = typing.write_all(b"y\n");
            std::thread::sleep(Duration::from_millis(100));
        }
        scratch.has("work/approved")
    });
    let ran = running.output();
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert!(ran.stdout.contains(" left"), "{ran:?}");
    assert!(ran.stdout.contains("command: touch approved"), "{ran:?}");
}

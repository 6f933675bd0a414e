use serde_json::json;
use shotclock_testkit::model::Step;

use super::KILL_THE_AGENT;
use crate::{job_for, write_report};

pub fn a_retry_is_the_next_turn_of_the_same_process_and_session(kind: &str) {
    let steps = [
        Step::bash("setsid sleep 600 </dev/null >/dev/null 2>&1 & echo $! > sleeper; sleep 0.2"),
        Step::text("first answer"),
        Step::bash("test -e /proc/$(cat sleeper) && touch fixed"),
        Step::text("second answer"),
    ];
    let check = "validate.command = 'echo two tests failed; echo /clear; echo @notes.txt; test -e fixed'";
    let (scratch, model) = job_for(kind, check, steps);
    let scratch = scratch.file("work/notes.txt", "inlined by mistake");
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.events("agent_started").len(), 1);
    assert_eq!(ran.events("session").len(), 1);
    assert_eq!(ran.text("summary"), "second answer");
    assert_eq!([&ran.record["warnings"], &ran.record["refused"]], [&json!([]); 2]);
    assert!(ran.events("tool_started")[1]["input"]["command"].as_str().unwrap().starts_with("test -e"));

    let requests = model.requests();
    assert_eq!(requests.len(), 4);
    assert!(!requests[1].contains("did not pass its"));
    assert!(!requests[2].contains("inlined by mistake"));
    assert!(requests[2].contains("first answer"));
    assert!(requests[2].contains("exited with code 1\ntwo tests failed"));
    let tokens = |usage: &serde_json::Value| {
        ["input", "output", "cache_read"].map(|kind| usage[format!("{kind}_tokens")].as_u64().unwrap())
    };
    assert_eq!(
        [tokens(&ran.record["usage"]), tokens(&ran.record["turns"][1]["usage"])],
        [[400, 40, 80], [200, 20, 40]]
    );

    // The others keep no file of lines that is named for the session.
    if !["opencode", "gemini", "copilot"].contains(&kind) {
        let [first, second] = [1, 2].map(|number| ran.file(&format!("iterations/{number}/transcript.jsonl")));
        assert!(first.contains("first answer"));
        assert!(!first.contains("did not pass"));
        assert!(second.contains("second answer"));
        let whole = scratch
            .sh(&format!("find state/private -name '*{}.jsonl' -exec cat {{}} +", ran.text("session_id")));
        assert_eq!(first + &second, whole);
    }
}

pub fn a_process_that_has_died_is_resumed_and_charged_once(kind: &str) {
    let steps = [Step::text("first answer"), Step::bash(KILL_THE_AGENT), write_report()];
    let (scratch, model) =
        job_for(kind, "agent.prices = { input = 1000, output = 0, cache_read = 0 }\n[report]", steps);
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.events("agent_started").len(), 2, "{ran:?}");
    assert_eq!(ran.events("session").len(), 1, "{ran:?}");
    let requests = model.requests();
    let usage = &ran.record["usage"];
    assert_eq!(requests.len(), 4);
    assert!(requests[2].contains("first answer"));
    assert!(requests[2].contains("Attempt 2 did not"));
    assert_eq!(usage["input_tokens"], 400);
    assert_eq!(usage["cost_usd"], 0.4);
    let said: String = ran.events("text").iter().map(|event| event["text"].as_str().unwrap()).collect();
    assert_eq!(said, "first answerdone", "history is not told again");
}

pub fn a_resumed_session_is_on_the_model_that_the_job_names_now(kind: &str) {
    let provider = if matches!(kind, "pi" | "opencode" | "copilot" | "qwen") { "anthropic/" } else { "" };
    let [first, second] = match kind {
        "codex" => ["made-up", "another"],
        "gemini" => ["gemini-2.5-pro", "gemini-2.5-flash-lite"],
        _ => ["claude-sonnet-4-5", "claude-haiku-4-5"],
    };
    let check = "validate = { command = 'test -e fixed', max_iterations = 1 }";
    let (scratch, model) = job_for(kind, &format!("agent.model = '{provider}{first}'\n{check}"), []);
    scratch.run().ended("invalid/attempts");
    scratch.write(&scratch.agent_file("fixed"), "");
    let ran = scratch.resume(&["--set", &format!("agent.model={provider}{second}")]).ended("succeeded");
    assert!(!ran.warned("session is missing"), "{ran:?}");

    let request = model.requests().pop().unwrap();
    // Google's API has the model in the path.
    let asked_for = request.body["model"].as_str().unwrap_or(&request.path);
    assert!(asked_for.contains(second), "{asked_for}");
}

pub fn a_follow_up_has_the_history_and_a_fresh_session_has_a_handover(kind: &str) {
    let steps = [
        Step::bash("echo first-$((6 * 7)) | tee one"),
        Step::text("first answer"),
        Step::bash("cat one mine > two"),
        Step::text("second answer"),
        Step::bash("cp two three"),
        Step::text("third answer"),
    ];
    let (scratch, model) = job_for(kind, "validate.require_change = true", steps);
    let first = scratch.run().ended("succeeded");
    scratch.write("work/mine", "mine\n");

    let second = scratch.resume(&["-p", "join the files"]).ended("succeeded");
    assert_eq!(second.text("session_id"), first.text("session_id"));
    assert!(!second.warned("live retry unavailable"), "{second:?}");
    assert_eq!(second.text("summary"), "second answer");
    assert_eq!(second.record["usage"]["input_tokens"], 400);
    assert!(["first-42", "join the files"].iter().all(|text| model.requests()[2].contains(text)));

    let third = scratch.resume(&["--fresh", "-p", "copy the result"]).ended("succeeded");
    assert_ne!(third.text("session_id"), first.text("session_id"));
    assert_eq!(third.record["usage"]["input_tokens"], 600);
    let request = &model.requests()[4];
    for text in ["join the files", "second answer", "copy the result"] {
        assert!(request.contains(text), "{text} in {}", request.body);
    }
    assert!(!request.contains("first-42"), "{}", request.body);
    assert_eq!(scratch.read("work/three"), "first-42\nmine\n");
}

pub fn a_deleted_session_gives_a_fresh_start_that_says_so(kind: &str) {
    let sessions = ".claude/projects .codex/sessions .codex/*.sqlite* .pi/agent/sessions .local/share/opencode \
                    .qwen/projects";
    let lose =
        Step::bash(format!("sleep 1; cd $SHOTCLOCK_OUTPUT_DIR/../home; rm -rf {sessions}; kill -KILL 2"));
    let (scratch, model) = job_for(kind, "[report]", [lose, write_report()]);
    let ran = scratch.run().ended("succeeded");
    assert!(ran.warned("live retry unavailable: the session is missing"), "{ran:?}");
    let fresh = &model.requests()[1];
    assert!(fresh.contains("the task"));
    assert!(fresh.contains("report is missing"));
    assert!(!fresh.contains("kill -KILL"));
}

pub fn a_long_prompt_is_in_no_argv_and_is_no_command(kind: &str) {
    let (scratch, model) =
        job_for(kind, "", [Step::bash("touch started; until [ -e go ]; do sleep 0.05; done")]);
    let prompt = format!("/compact {}end", "telltale\u{2028} ".repeat(17_000));
    let scratch = scratch.file("prompt", &prompt);
    let running = scratch.spawn(scratch.command(&["run", "job.toml", "--prompt-file", "prompt", "--json"]));
    scratch.await_agent_file("started");
    assert_eq!(scratch.sh("cat /proc/[0-9]*/cmdline 2>/dev/null | grep -ac 'tell[t]ale' || true"), "0\n");
    scratch.write(&scratch.agent_file("go"), "");
    running.finish().ended("succeeded");
    assert!(prompt.len() > 200_000);
    assert!(model.requests()[0].contains(&prompt));
}

pub fn a_sign_in_failure_is_named_at_once(kind: &str) {
    let (scratch, model) = job_for(kind, "[report]", [Step::status(401).times(20)]);
    let ran = scratch.run().ended("agent_error/auth");
    assert!(ran.text("message").contains("401"), "{ran:?}");
    assert!(model.requests().len() <= 2, "{ran:?}");
}

pub fn nothing_survives_sigkill_of_the_runner(kind: &str) {
    let (scratch, _model) = job_for(kind, "", [Step::bash("setsid sleep 600 & touch started; sleep 600")]);
    let running = scratch.start();
    scratch.await_agent_file("started");
    running.signal(rustix::process::Signal::KILL);
    shotclock_testkit::eventually("no process is left", || scratch.processes().is_empty());
    scratch.shotclock(&["wait", "last", "--json"]).ended("runner_error/lost");
}

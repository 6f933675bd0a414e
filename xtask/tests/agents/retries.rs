use shotclock_testkit::model::Step;

use crate::{claude, write_report};

#[test]
fn a_retry_is_the_next_turn_of_the_same_process_and_session() {
    let (scratch, model) = claude(
        "validate.command = 'echo two tests failed; test -e fixed'",
        [
            Step::bash("echo $CLAUDE_PID > agent; setsid sleep 600 >/dev/null 2>&1 & echo $! > sleeper"),
            Step::text("first answer"),
            Step::bash("test $CLAUDE_PID = $(cat agent) && kill -0 $(cat sleeper) && touch fixed"),
            Step::text("second answer"),
        ],
    );
    let ran = scratch.run().ended("succeeded");
    assert_eq!(
        (ran.events("agent_started").len(), ran.events("session").len(), ran.text("summary")),
        (1, 1, "second answer")
    );

    let requests = model.requests();
    assert!(requests.len() == 4 && !requests[1].contains("two tests failed\n```"));
    assert!(
        requests[2].contains("first answer") && requests[2].contains("exited with code 1\ntwo tests failed")
    );
    assert_eq!(
        (&ran.record["usage"]["input_tokens"], &ran.record["turns"][1]["usage"]["input_tokens"]),
        (&400.into(), &200.into())
    );

    let [first, second] = [1, 2].map(|number| ran.file(&format!("iterations/{number}/transcript.jsonl")));
    assert!(
        first.contains("first answer") && !first.contains("did not pass") && !first.contains("second answer"),
        "{first}"
    );
    assert!(
        second.contains("second answer")
            && second.contains("did not pass")
            && !second.contains("first answer"),
        "{second}"
    );
    assert_eq!(
        first + &second,
        scratch.sh(&format!("cat state/private/*/home/.claude/projects/*/{}.jsonl", ran.text("session_id")))
    );
}

#[test]
fn feedback_is_not_interpreted() {
    let (scratch, model) = claude(
        "validate.command = 'echo /clear; echo @notes.txt; test $SHOTCLOCK_ITERATION = 2'",
        [Step::text("first answer")],
    );
    scratch.file("work/notes.txt", "inlined by mistake").run().ended("succeeded");
    let retry = &model.requests()[1];
    assert!(
        retry.contains("first answer")
            && retry.contains("@notes.txt")
            && !retry.contains("inlined by mistake")
    );
}

#[test]
fn a_process_that_has_died_is_resumed_and_charged_once() {
    for signal in ["TERM", "KILL"] {
        let steps = [
            Step::bash("sleep 1"),
            Step::bash(format!("sleep 1; kill -{signal} $CLAUDE_PID; sleep 600")),
            write_report(),
        ];
        let (scratch, model) = claude("[report]", steps);
        let ran = scratch.run().ended("succeeded");
        assert_eq!((ran.events("agent_started").len(), ran.events("session").len()), (2, 1));
        let requests = model.requests();
        assert!(requests[2].contains("sleep 1") && requests[2].contains("report is missing"));
        assert_eq!(ran.record["usage"]["input_tokens"], 100 * requests.len(), "{signal}");
    }
}

#[test]
fn a_deleted_session_gives_a_fresh_start_that_says_so() {
    let lose = Step::bash("sleep 1; rm -r $CLAUDE_CONFIG_DIR/projects; kill -KILL $CLAUDE_PID");
    let (scratch, model) = claude("[report]", [lose, write_report()]);
    assert!(scratch.run().ended("succeeded").warned("live retry unavailable: the session is missing"));
    let fresh = &model.requests()[1];
    assert!(fresh.contains("the task") && fresh.contains("report is missing") && !fresh.contains("rm -r"));
}

#[test]
fn a_later_shell_sees_the_new_deadline_and_so_does_a_subagents() {
    let tell = || {
        Step::bash(
            "echo $SHOTCLOCK_ITERATION $SHOTCLOCK_DEADLINE $UNTIL >> told; shotclock left >> left; sleep 1",
        )
    };
    let subagent = Step::tool(
        "Agent",
        serde_json::json!({ "description": "look", "prompt": "subtask", "run_in_background": false }),
    );
    let (scratch, _model) = claude(
        "limits.iteration = '10m'\nenv.agent.UNTIL = 'at-${SHOTCLOCK_DEADLINE}'\nvalidate.command = 'test $SHOTCLOCK_ITERATION = 2'",
        [
            tell(),
            Step::text("one"),
            tell(),
            subagent,
            tell().when("subtask"),
            Step::text("looked").when("subtask"),
        ],
    );
    let announced = scratch.run().ended("succeeded").events("deadline");
    let [first, second] =
        [0, 1].map(|index| format!("{} {1} at-{1}\n", index + 1, announced[index]["deadline"]));
    assert_ne!(announced[0]["deadline"], announced[1]["deadline"]);
    assert_eq!(scratch.read("work/told"), format!("{first}{second}{second}"));
    assert_eq!(
        scratch.read("work/left").lines().filter(|left| (500..600).contains(&left.parse().unwrap())).count(),
        3
    );
}

#[test]
fn the_agent_can_check_its_report_and_can_give_up() {
    let (scratch, _model) =
        claude("[report]", [Step::bash("shotclock check"), Step::bash("shotclock give-up 'no access'")]);
    let ran = scratch.run().ended("agent_error/gave_up");
    assert!(
        ran.tool_outputs()[0].contains("report is missing") && ran.text("message").ends_with("no access")
    );
}

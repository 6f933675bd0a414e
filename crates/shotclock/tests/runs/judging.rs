//! Checks, reports and retries.

use crate::{command, run, script};

const SCHEMA: &str =
    r#"{ "type": "object", "required": ["summary"], "properties": { "summary": { "type": "string" } } }"#;

#[test]
fn a_retry_is_live_and_empties_only_the_output() {
    let first = run("echo $PPID > pid; echo x > $SHOTCLOCK_OUTPUT_DIR/stale; sleep 600 & echo $! > sleeper");
    let second = run(
        "test $PPID = $(cat pid) && kill -0 $(cat sleeper) && test ! -e $SHOTCLOCK_OUTPUT_DIR/stale && touch fixed",
    );
    let ran = script("validate.command = 'echo not yet; test -e fixed'\nsteer.max = 0", &[&first, &second])
        .run()
        .ended("succeeded");
    assert_eq!(ran.record["iterations"].as_u64(), Some(2));
    assert_eq!(ran.events("agent_started").len(), 1);
    assert!(ran.file("iterations/1/feedback.txt").contains("not yet"));
    assert_eq!(ran.file("iterations/1/output/stale"), "x\n");
    let first = ran.file("iterations/1/transcript.jsonl");
    let second = ran.file("iterations/2/transcript.jsonl");
    assert!(first.contains("the task"));
    assert!(!first.contains("did not pass"));
    assert!(!second.contains("the task"));
    assert!(second.contains("did not pass"));
}

#[test]
fn attempts_run_out_with_the_last_failure() {
    let ran = script(
        "validate.command = 'echo try $SHOTCLOCK_ITERATION; false'\nvalidate.max_iterations = 2",
        &[""],
    )
    .run()
    .ended("invalid/attempts");
    assert!(ran.text("message").starts_with("validation failed after 2 iteration(s)"));
    assert!(ran.text("message").ends_with("try 2"));
}

#[test]
fn a_report_is_held_to_its_schema_and_gives_the_summary() {
    let turns = [
        "{ run = 'shotclock check' }",
        r#"{ report = '{"summary": 7}' }, { run = 'shotclock check' }"#,
        r#"{ report = "\uFEFF{\"summary\": \"fixed\"}\r\n" }, { run = 'shotclock check' }, { say = 'bye' }"#,
    ];
    let ran =
        script("report.schema = 'schema.json'", &turns).file("schema.json", SCHEMA).run().ended("succeeded");
    assert_eq!(ran.text("summary"), "fixed");
    assert_eq!(ran.text("report"), ran.dir().join("iterations/3/output/report.json").to_str().unwrap());
    assert!(ran.events("message_sent")[0]["text"].as_str().unwrap().contains(SCHEMA));

    let checks: Vec<_> = ran.tool_outputs().into_iter().filter(|output| !output.is_empty()).collect();
    assert!(checks[0].contains("missing"), "{checks:?}");
    assert!(checks[1].contains("/summary"), "{checks:?}");
    assert_eq!(checks[2], "the report is valid", "{checks:?}");
    assert_eq!(
        [ran.file("iterations/1/feedback.txt").trim_end(), ran.file("iterations/2/feedback.txt").trim_end()],
        checks[..2]
    );
}

#[test]
fn a_blank_report_a_link_and_a_pipe_are_no_report() {
    for make in ["echo >", "ln -s /etc/passwd", "mkfifo"] {
        let ran =
            script("validate.max_iterations = 1\n[report]", &[&run(&format!("{make} $SHOTCLOCK_REPORT"))])
                .run()
                .ended("invalid/attempts");
        assert_eq!(ran.events("validation")[0]["check"], "report");
        assert!(ran.record["report"].is_null());
    }
}

#[test]
fn too_much_output_is_a_defect_that_the_agent_can_mend() {
    let ran = script("[report]", &[&run("truncate -s 300M $SHOTCLOCK_REPORT"), "{ report = 'small' }"])
        .run()
        .ended("succeeded");
    assert!(ran.file("iterations/1/feedback.txt").contains("256 MiB"));
}

#[test]
fn a_valid_report_wins_after_the_kill_and_passing_tests_do_not() {
    let ran = script(
        "limits.idle = '300ms'\nvalidate.command = 'true'\n[report]",
        &["{ report = 'done' }, { hang = true }"],
    )
    .run()
    .ended("succeeded");
    assert_eq!(ran.text("stopped_by"), "idle");
    assert!(ran.warned("limits.idle"));

    let ran =
        script("limits.idle = '300ms'\nvalidate.command = 'true'", &["{ report = 'done' }, { hang = true }"])
            .run()
            .ended("timed_out/idle");
    assert_eq!(ran.file("iterations/1/output/report.md"), "done");
}

#[test]
fn giving_up_beats_passing_checks() {
    let ran = script("validate.command = 'true'", &[&run("shotclock give-up 'no access'")])
        .run()
        .ended("agent_error/gave_up");
    assert_eq!(ran.text("message"), "agent gave up: no access");
}

#[test]
fn an_agent_that_exits_is_resumed_in_its_session() {
    let ran = script("[report]", &["{ exit = 3 }", "{ report = 'done' }"]).run().ended("succeeded");
    assert_eq!(ran.events("session").len(), 1);
    assert_eq!(ran.events("agent_started")[1]["resumed"], true);
    assert!(!ran.warned("live retry unavailable"));
}

#[test]
fn a_command_agent_starts_again_with_the_prompt_and_the_feedback() {
    let scratch = command(
        "briefing = false\nvalidate.command = 'echo broken; test -e stdin2'",
        "cat > stdin$SHOTCLOCK_ITERATION; echo said $SHOTCLOCK_ITERATION",
    );
    let ran = scratch.run().ended("succeeded");
    assert_eq!(scratch.read("work/stdin1").as_str(), "the task");
    assert_eq!(ran.text("summary"), "said 2\n");
    assert!(scratch.read("work/stdin2").starts_with("the task"));
    assert!(scratch.read("work/stdin2").contains("broken"));
    assert!(ran.warned("live retry unavailable"));
    assert!(ran.record["usage"]["cost_usd"].is_null());
}

#[test]
fn a_failing_command_agent_is_quoted_from_its_stderr() {
    let ran = command("", "echo no such model >&2; exit 7").run().ended("agent_error/failed");
    assert_eq!(ran.text("message"), "agent exited with code 7: no such model");
    assert_eq!(ran.file("agent.log").as_str(), "no such model\n");
}

#[test]
fn a_missing_agent_is_a_run_that_names_it() {
    let ran = crate::scratch()
        .job("agent.kind = 'claude'")
        .env("PATH", "/nowhere")
        .run()
        .ended("runner_error/spawn");
    assert!(ran.text("message").contains("npm install"));
}

#[test]
fn a_hung_command_is_a_failed_check_and_a_hung_script_is_not() {
    let settings = "validate.timeout = '1s'\nvalidate.command = 'echo begun; test $SHOTCLOCK_ITERATION = 2 || sleep 600'";
    let feedback = script(settings, &[""]).run().ended("succeeded").file("iterations/1/feedback.txt");
    assert!(feedback.contains("validate.timeout"));
    assert!(feedback.contains("begun"));

    let scratch = script("validate.timeout = '300ms'\nvalidate.script = 'check.sh'", &[""])
        .program("check.sh", "sleep 600");
    assert_eq!(scratch.run().ended("runner_error/validator").record["iterations"], 1);
}

#[test]
fn a_validator_that_cannot_start_costs_no_retry() {
    let scratch = script("validate.script = 'check.sh'", &[""]).program("check.sh", "");
    scratch.sh("echo '#!/no/such/shell' > check.sh");
    assert_eq!(scratch.run().ended("runner_error/validator").record["iterations"], 1);
}

#[test]
fn the_validator_script_sees_the_copy_from_the_iterations_folder() {
    let check = r#"test "$SHOTCLOCK_REPORT" = "$PWD/output/report.md" && test -d "$SHOTCLOCK_WORKSPACE" && test "$A $HOST_ONLY" = "b yes""#;
    let scratch = script("validate.script = 'check.sh'\nenv.host.A = 'b'\n[report]", &["{ report = 'x' }"])
        .program("check.sh", check);
    scratch.env("HOST_ONLY", "yes").run().ended("succeeded");
}

#[test]
fn the_agent_and_its_check_get_only_the_variables_that_the_job_names() {
    let tell = "echo $PASSED $SET ${OTHER:-hidden} ${SHOTCLOCK_HOME:-hidden}";
    let settings =
        format!("env.pass = ['PASSED']\nenv.agent.SET = '${{OTHER}}!'\nvalidate.command = '{tell}'");
    let scratch = command(&settings, tell).env("PASSED", "a").env("OTHER", "b");
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.text("summary"), "a b! hidden hidden\n");
    assert_eq!(ran.check_output(), "a b! hidden hidden\n");
}

//! Clocks and budgets, and what the agent is told of them.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::{command, run, script, stand_in};

#[test]
fn each_clock_fires_under_its_own_name() {
    for (limit, steps) in [
        ("total", "{ think = '10m' }"),
        ("iteration", "{ think = '10m' }"),
        ("first_byte", "{ hang = true }"),
        ("idle", "{ say = 'hi' }, { hang = true }"),
        ("tool", "{ run = 'sleep 600' }"),
        ("provider", "{ provider_wait = '529' }, { hang = true }"),
    ] {
        let idle = if limit == "total" { "limits.idle = 'off'" } else { "" };
        let ran = script(&format!("limits.{limit} = '400ms'\n{idle}"), &[steps])
            .run()
            .ended(&format!("timed_out/{limit}"));
        assert_eq!(ran.text("stopped_by"), limit);
    }
}

#[test]
fn a_timeout_names_the_budget_and_keeps_what_was_going_on() {
    let ran = script("limits.total = '2s'\nvalidate.command = 'false'", &["{ run = 'sleep 600' }"])
        .run()
        .ended("timed_out/total");
    let message = ran.text("message");
    assert!(message.starts_with("agent timed out after "), "{message}");
    assert!(message.ends_with("s without completing (timeout: 2s)"), "{message}");
    assert_eq!(ran.record["iterations"], 1);
    let stop = &ran.record["at_stop"];
    assert_eq!(stop["open_calls"][0]["call"], "shell: sleep 600");
    assert!(
        stop["processes"].as_array().unwrap().iter().any(|process| process["command"] == "sleep 600"),
        "{stop}"
    );
}

#[test]
fn the_agent_is_told_its_deadline_and_is_not_killed_before_it() {
    let agent = "echo $SHOTCLOCK_DEADLINE $SHOTCLOCK_TIMEOUT_SECONDS $SHOTCLOCK_ITERATION $(shotclock left) > told; \
                 trap 'date +%s > killed; exit' TERM; sleep 600 & wait";
    let before = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let scratch = command("limits.total = '2s'", agent);
    scratch.run().ended("timed_out/total");
    let numbers = |name| {
        scratch
            .read(&scratch.agent_file(name))
            .split_whitespace()
            .map(|word| word.parse().unwrap())
            .collect::<Vec<u64>>()
    };
    let [deadline, timeout, iteration, left] = numbers("told")[..] else {
        panic!("four numbers are expected")
    };
    assert!((before + 2..=numbers("killed")[0]).contains(&deadline));
    assert_eq!(timeout, 2);
    assert_eq!(iteration, 1);
    assert!(left < 2);
}

#[test]
fn a_later_shell_sees_the_new_deadline_and_what_is_built_from_it() {
    let tell = run("echo $SHOTCLOCK_ITERATION $SHOTCLOCK_DEADLINE $UNTIL");
    let settings = "limits.iteration = '10m'\nenv.agent.UNTIL = \"it's-${SHOTCLOCK_DEADLINE}\"\nvalidate.command = 'test $SHOTCLOCK_ITERATION = 2'";
    let ran = script(settings, &[&format!("{tell}, {{ sleep = '1s' }}"), &tell]).run().ended("succeeded");
    let announced = ran.events("deadline");
    let mut expected = Vec::new();
    for event in &announced {
        expected.push(format!(
            "{} {deadline} it's-{deadline}",
            event["iteration"],
            deadline = event["deadline"]
        ));
    }
    assert_eq!(ran.tool_outputs(), expected);
    assert_ne!(announced[0]["deadline"], announced[1]["deadline"]);
}

#[test]
fn a_deadline_that_cannot_be_written_is_withdrawn_with_a_warning() {
    let validator = "[ $SHOTCLOCK_ITERATION = 2 ] && exit; f=$SHOTCLOCK_HOME/private/$SHOTCLOCK_RUN/notices/variables; rm $f; mkdir $f; exit 1";
    let scratch =
        script("validate.script = 'check.sh'", &["", &run("shotclock left")]).program("check.sh", validator);
    let ran = scratch.run().ended("succeeded");
    assert!(ran.warned("will not see the new deadline"));
    assert!(ran.tool_outputs()[0].contains("could not announce the deadline"));
}

#[test]
fn after_the_wrap_up_a_report_succeeds_and_giving_up_is_a_timeout() {
    let settings = "limits.total = '10m'\nlimits.wrap_up = '9m59s800ms'\n[report]";
    let ran = script(settings, &["{ say = 'hi' }, { listen = true }, { report = 'so far' }"])
        .run()
        .ended("succeeded");
    assert_eq!(ran.text("stopped_by"), "total");
    assert_eq!(ran.messages(), ["prompt", "wrap_up"]);

    let steps = "{ listen = true }, { report = 'so far' }, { run = 'shotclock give-up half done' }";
    assert!(script(settings, &[steps]).run().ended("timed_out/total").text("message").ends_with("half done"));
}

#[test]
fn spending_stops_a_turn_and_is_kept() {
    let steps = "{ usage = { input_tokens = 70, cost_usd = 0.6 } }, { usage = { output_tokens = 70, cost_usd = 0.6 } }, { hang = true }";
    let ran = script("limits.cost_usd = 1", &[steps]).run().ended("over_budget/cost");
    assert_eq!(ran.record["usage"]["cost_usd"], 1.2);
    let ran = script("limits.tokens = 100", &[steps]).run().ended("over_budget/tokens");
    assert_eq!(ran.record["turns"][0]["usage"]["output_tokens"], 70);
}

#[test]
fn output_that_passes_the_cap_between_two_processes_starts_no_second_one() {
    // The orphan writes only when it gets SIGTERM, which is after its parent has exited.
    let agent = "(trap 'seq 50000 >&2; exit' TERM; touch ready; sleep 600 & wait) & \
                 until [ -e ready ]; do sleep 0.01; done; exit 1";
    let ran = command("limits.output = '64KiB'\nvalidate.command = 'false'", agent).run();
    assert_eq!(ran.events("agent_started").len(), 1);
    ran.ended("over_budget/output");
}

#[test]
fn any_output_of_a_command_agent_is_progress() {
    command("limits.idle = '1s'", "for i in 1 2 3 4 5 6 7 8; do printf . >&2; sleep 0.2; done")
        .run()
        .ended("succeeded");
    command("limits.idle = '300ms'", "printf .; sleep 600").run().ended("timed_out/idle");
}

#[test]
fn a_flood_delays_no_deadline() {
    for flood in ["yes", "yes >&2"] {
        command("limits.total = '300ms'\nlimits.output = '1TiB'", flood).run().ended("timed_out/total");
    }
}

#[test]
fn a_stderr_that_nobody_reads_holds_up_nothing() {
    let scratch = command("limits.total = '2s'", "while :; do seq 5000; sleep 0.05; done");
    let mut runner = scratch
        .command(&["run", "job.toml", "--name", "r"])
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    scratch.await_file("state/runs/r/result.json");
    drop(runner.stderr.take());
    assert_eq!(runner.wait().unwrap().code(), Some(124));
}

#[test]
fn ctrl_z_does_not_stop_the_clock() {
    let scratch = command("limits.total = '2s'", "touch started; sleep 600");
    let running = scratch.start();
    scratch.await_agent_file("started");
    running.signal(rustix::process::Signal::TSTP);
    assert!(running.finish().ended("timed_out/total").warned("cannot be suspended"));
}

#[test]
fn a_turn_ends_even_if_its_figures_make_no_sense() {
    stand_in("", r#"begin; result done '"usage":{"input_tokens":-1},"total_cost_usd":"1"'; hang"#)
        .run()
        .ended("succeeded");
}

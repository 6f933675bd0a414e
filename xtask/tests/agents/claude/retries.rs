use shotclock_testkit::model::Step;

use crate::claude;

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

//! What holds for any order of inputs, sensible or not.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::approval::Decision;

#[derive(Clone, Debug)]
enum Step {
    Wait(Duration),
    Input(Input),
    /// A request under an id that no other has.
    Ask,
    Command(Command),
}

fn settings() -> impl Strategy<Value = String> {
    let agent = select(vec![
        "",
        "agent.kind = 'script'\nagent.script = 'x'",
        "agent.kind = 'opencode'\nagent.prices = { input = 1, output = 1 }",
    ]);
    let limits = select(vec![
        "",
        "limits = { total = '10m', iteration = '3m', idle = '1m', tool = '2m', background = '1m', recoveries = 2, wait_for_quota = '1h' }",
        "limits = { total = '3h', wrap_up = 'off', cost_usd = 1.0, repeats = 2, grace = '0s' }",
    ]);
    let checks = select(vec!["", "validate.command = 'x'", "[report]"]);
    let people = select(vec![
        "",
        "approvals.default = 'ask'",
        "approvals = { default = 'ask', park_after = 'off', expires = '1h' }",
    ]);
    prop_oneof![
        5 => (agent, limits, people, checks.clone()).prop_map(|(agent, limits, people, checks)| format!("{agent}\n{limits}\n{people}\n{checks}")),
        1 => checks.prop_map(|checks| format!("agent.kind = 'command'\nagent.command = ['x']\n{checks}")),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    let task = Task { id: "t".into(), description: "t".into() };
    let events = vec![
        AgentEvent::Session { id: "s1".into() },
        AgentEvent::Session { id: "s2".into() },
        AgentEvent::SessionMissing,
        AgentEvent::TurnStarted,
        AgentEvent::Progress { parent: None },
        AgentEvent::Progress { parent: Some("a".into()) },
        AgentEvent::ToolStarted(call("a", "x", None)),
        AgentEvent::ToolStarted(call("b", "x", Some("a"))),
        AgentEvent::ToolEnded(result("a", "")),
        AgentEvent::ToolEnded(result("b", "")),
        AgentEvent::Denied { tool: "Bash".into() },
        AgentEvent::Tasks(vec![task]),
        AgentEvent::Tasks(vec![]),
        AgentEvent::Usage(Usage { cost_usd: Some(0.6), ..Usage::default() }),
        AgentEvent::ProviderWait { notice: "529".into() },
    ];
    let turn_end = (any::<bool>(), prop::bool::weighted(0.2), prop::bool::weighted(0.2)).prop_map(
        |(concluded, fails, message_pending)| {
            let failure = fails.then(|| Failure::new(Reason::Provider, "500"));
            Input::TurnEnded { turn: Turn { text: None, failure, message_pending }, concluded }
        },
    );
    let common = vec![
        Input::Judged(Verdict::Passed(None)),
        Input::Judged(failed(Check::Report)),
        Input::Judged(Verdict::Interrupted { check: Check::Command, output: String::new() }),
        Input::TreeGone,
    ];
    let commands = vec![
        Command::Send { id: None, text: "message".into() },
        Command::Decide { id: None, decision: Decision::Allow },
        Command::Decide { id: Some("a1".into()), decision: Decision::Allow },
        Command::Decide { id: Some("a2".into()), decision: Decision::Deny { reason: None } },
    ];
    let out_of_quota =
        Failure { resets: jiff::Timestamp::from_second(1500).ok(), ..Failure::new(Reason::Quota, "429") };
    let rare = vec![
        Input::TurnEnded { turn: Turn { failure: Some(out_of_quota), ..Turn::default() }, concluded: false },
        Input::Agent(AgentEvent::Refused(Failure::new(Reason::Auth, "401"))),
        Input::AgentExited { exit: Exit::Code(0), last_words: String::new() },
        Input::AgentExited { exit: Exit::Signal(9), last_words: String::new() },
        Input::Judged(Verdict::GaveUp("no".into())),
        Input::Judged(Verdict::Tampered("x".into())),
        Input::Wrote { bytes: u64::MAX },
        Input::Abort(Ending::cancelled("by a test")),
        Input::Hurry,
    ];
    prop_oneof![
        4 => select(vec![1, 4, 50, 170, 900]).prop_map(|seconds| Step::Wait(seconds * SECOND)),
        8 => select(events).prop_map(|event| Step::Input(Input::Agent(event))),
        4 => turn_end.prop_map(Step::Input),
        10 => select(common).prop_map(Step::Input),
        1 => select(rare).prop_map(Step::Input),
        3 => Just(Step::Ask),
        3 => select(commands).prop_map(Step::Command),
    ]
}

/// Plays the steps, then lets time run out. Returns the simulation and whether a judgement that was
/// asked for, and covered everything, passed in the last iteration.
fn play(settings: &str, steps: Vec<Step>) -> (Sim, bool) {
    let mut sim = Sim::new(settings);
    (sim.tree_obeys, sim.judge_answers) = (false, false);
    let mut passed = false;
    for (index, step) in steps.into_iter().enumerate() {
        if let (Step::Input(Input::Judged(verdict)), Phase::Judging { scope, .. }) =
            (&step, &sim.machine.phase)
        {
            passed = matches!(verdict, Verdict::Passed(_)) && (passed || *scope == JudgeScope::Everything);
        }
        match step {
            Step::Wait(duration) => sim.wait(duration),
            // A keeper reports the agent's exit before it reports an empty tree.
            Step::Input(Input::TreeGone) if sim.machine.tree == Tree::Running => &mut sim,
            Step::Input(input) => sim.input(input),
            Step::Ask => sim.ask(&index.to_string(), "deploy"),
            Step::Command(command) => {
                _ = sim.command(command);
                &mut sim
            }
        };
        assert_eq!(
            sim.machine.poll_timeout().is_some(),
            sim.ending().is_none() && !sim.has_parked(),
            "every live state has a deadline"
        );
    }
    sim.wait(Duration::from_hours(10_000));
    (sim, passed)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(24), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_run_keeps_its_promises(settings in settings(), steps in prop::collection::vec(step(), 0..80)) {
        let (sim, passed) = play(&settings, steps);
        let (job, actions) = (job(&settings), &sim.actions);
        let count = |wanted: fn(&Action) -> bool| actions.iter().filter(|action| wanted(action)).count();

        prop_assert_eq!(count(|action| matches!(action, Action::Finish(_) | Action::Park { .. })), 1, "exactly one ending");
        prop_assert!(matches!(actions.last(), Some(Action::Finish(_) | Action::Park { .. })), "nothing follows the ending");
        prop_assert_eq!(sim.machine.tree, Tree::Gone, "the tree is gone at the end");

        // A judgement that is under way at the deadline, the comparison after it, and the grace.
        let longest = job.limits.total.0 + 2 * (job.validate.timeout.0 + CONFIRMATION) + 2 * job.limits.grace.0;
        prop_assert!(sim.machine.now <= longest, "the run ends on time");
        if sim.ending().is_some_and(|ending| ending.reason == Some(Reason::Total)) {
            let earliest = (job.limits.total.0 - job.limits.wrap_up.0.unwrap_or_default()).min(job.limits.total.0 * 9 / 10);
            prop_assert!(sim.now >= earliest + sim.machine.approvals.waited, "paused time is never charged");
        }

        let mut after_the_stop = actions.iter().skip_while(|action| !matches!(action, Action::RecordStop(_))).skip(1);
        let carries_on = |action: &Action| {
            matches!(action, Action::Announce { is_new: true, .. } | Action::Launch { .. } | Action::Send { .. } | Action::RecordStop(_))
        };
        prop_assert!(!after_the_stop.any(carries_on), "a stopped iteration is never retried");
        prop_assert!(count(|action| matches!(action, Action::Announce { is_new: true, .. })) <= 3, "attempts are bounded");

        prop_assert!(passed || sim.ending().is_none_or(|ending| ending.outcome != Outcome::Succeeded), "success follows a passed judgement");

        let answered: Vec<_> = actions.iter().filter_map(|action| if let Action::Reply { request, .. } = action { Some(request) } else { None }).collect();
        prop_assert_eq!(answered.len(), answered.iter().collect::<std::collections::BTreeSet<_>>().len(), "a request is answered at most once");
        let allowed = count(|action| matches!(action, Action::Reply { reply: Reply::Allow, .. }));
        let approved = count(|action| matches!(action, Action::Record(Event::ApprovalResolved { decision: Decision::Allow, .. })));
        prop_assert!(!job.approvals.gates() || allowed <= approved, "no call runs unasked");

        let accepted = count(|action| matches!(action, Action::Record(Event::MessageAccepted { .. })));
        let delivered = count(|action| matches!(action, Action::Send { purpose: Purpose::Steer, .. }));
        let held = sim.machine.held.iter().filter(|(purpose, _)| *purpose == Purpose::Steer).count();
        prop_assert_eq!(accepted, delivered + held, "a message is delivered once");

        let started = count(|action| matches!(action, Action::Record(Event::ToolStarted(_))));
        let ended = count(|action| matches!(action, Action::Record(Event::ToolEnded(_))));
        prop_assert_eq!(started, ended, "every call that starts also ends");
    }
}

//! What holds for any order of inputs, sensible or not.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::config;
use crate::ledger::RunTime;
use crate::machine::KILL_TIMEOUT;
use crate::machine::parts::Tree;
use crate::machine::phase::Phase;
use crate::machine::tests::*;
use crate::outcome::Outcome;
use crate::resources::{Reading, Resource};

/// Something that happens to a run.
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
        "limits = { total = '10m', iteration = '3m', idle = '1m', tool = '2m', background = '1m', recoveries = 2, wait_for_quota = '1h', memory = '1KiB' }",
        "limits = { total = '3h', wrap_up = 'off', cost_usd = 1.0, repeats = 2, grace = '0s' }",
    ]);
    let checks = select(vec!["", "validate.command = 'x'", "[report]"]);
    let people = select(vec![
        "",
        "approvals.default = 'ask'",
        "approvals = { default = 'ask', park_after = 'off', expires = '1h' }",
    ]);
    let with_sessions = (agent, limits, people, checks.clone())
        .prop_map(|(agent, limits, people, checks)| format!("{agent}\n{limits}\n{people}\n{checks}"));
    let plain_command =
        checks.prop_map(|checks| format!("agent.kind = 'command'\nagent.command = ['x']\n{checks}"));
    prop_oneof![5 => with_sessions, 1 => plain_command]
}

fn usage() -> Usage {
    Usage { input_tokens: 60, cost_usd: Some(0.6), ..Usage::default() }
}

fn step() -> impl Strategy<Value = Step> {
    let task = Task { id: "t".into(), description: "t".into() };
    let events = vec![
        AgentEvent::Session { id: "s1".into(), model: None },
        AgentEvent::Session { id: "s2".into(), model: None },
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
        AgentEvent::Usage(usage()),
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
        Input::Measured(Reading::new(Resource::Memory, 2000)),
        Input::Measured(Reading::new(Resource::Memory, 4000)),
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

/// Steps among which exits and spending are common, so that caps are often reached between two processes.
fn step_near_a_cap() -> impl Strategy<Value = Step> {
    let inputs = vec![
        Input::AgentExited { exit: Exit::Code(1), last_words: String::new() },
        Input::Judged(failed(Check::Command)),
        Input::TreeGone,
        Input::Agent(AgentEvent::Usage(usage())),
    ];
    prop_oneof![
        10 => step(),
        10 => select(inputs).prop_map(Step::Input),
        1 => Just(Step::Input(Input::Wrote { bytes: u64::MAX })),
    ]
}

/// A run in which the steps play the tree and the judge too.
fn unscripted(settings: &str) -> Sim {
    let mut sim = Sim::new(settings);
    sim.tree_obeys = false;
    sim.judge_answers = false;
    sim
}

fn take_step(sim: &mut Sim, step: Step) {
    match step {
        Step::Wait(duration) => _ = sim.wait(duration),
        // A keeper reports the agent's exit before it reports an empty tree.
        Step::Input(Input::TreeGone) if sim.machine.agent.is_running() => {}
        Step::Input(input) => _ = sim.input(input),
        Step::Ask => _ = sim.ask(&sim.actions.len().to_string(), "deploy"),
        Step::Command(command) => _ = sim.command(command),
    }
    assert_eq!(sim.machine.poll_timeout().is_some(), !sim.is_at_rest(), "every live state has a deadline");
}

/// Takes the steps, then lets time run out.
///
/// Returns whether a judgement that was asked for, and covered everything, passed in the last iteration.
fn play(sim: &mut Sim, steps: Vec<Step>) -> bool {
    let mut passed = false;
    for step in steps {
        if let Step::Input(Input::Judged(verdict)) = &step
            && let Phase::Judging { judgement, .. } = &sim.machine.phase
        {
            passed = matches!(verdict, Verdict::Passed(_))
                && (passed || judgement.scope() == JudgeScope::Everything);
        }
        take_step(sim, step);
    }
    sim.wait(10_000 * HOUR);
    passed
}

fn assert_one_ending(sim: &Sim) {
    let is_ending = |action: &Action| matches!(action, Action::Finish(_) | Action::Park { .. });
    assert_eq!(sim.count(is_ending), 1, "exactly one ending");
    assert!(sim.actions.last().is_some_and(is_ending), "nothing follows the ending");
    assert_eq!(sim.machine.agent.tree(), Tree::Gone, "the tree is gone at the end");
}

fn assert_on_time(sim: &Sim) {
    let limits = &sim.job.limits;
    // A judgement that is under way at the deadline, the comparison after it, and the grace.
    let longest = limits.total.0 + 2 * (sim.job.validate.timeout.0 + KILL_TIMEOUT) + 2 * limits.grace.0;
    assert!(sim.machine.now() <= RunTime::START + longest, "the run ends on time");
    if sim.ending().is_some_and(|ending| ending.reason == Some(Reason::Total)) {
        let wrap_up = limits.total.0 - limits.wrap_up.0.unwrap_or_default();
        let earliest = wrap_up.min(limits.total.0 * 9 / 10);
        assert!(sim.now >= earliest + sim.record().paused(), "paused time is never charged");
    }
}

fn assert_retries_are_bounded(sim: &Sim) {
    let is_new_iteration = |action: &Action| matches!(action, Action::Announce { is_new: true, .. });
    assert!(sim.count(is_new_iteration) <= 3, "attempts are bounded");
    for action in sim.actions.iter().skip_while(|action| !matches!(action, Action::RecordStop(_))).skip(1) {
        let carries_on =
            matches!(action, Action::Launch { .. } | Action::Send { .. } | Action::RecordStop(_));
        assert!(!carries_on && !is_new_iteration(action), "a stopped iteration is never retried");
    }
}

fn assert_requests_are_honoured(sim: &Sim) {
    let replies = sim.replies();
    let answered: BTreeSet<_> = replies.iter().map(|(request, _)| request).collect();
    assert_eq!(replies.len(), answered.len(), "a request is answered at most once");

    let allowed = sim.count(|action| matches!(action, Action::Reply { reply: Reply::Allow, .. }));
    let approved = sim.count(|action| {
        matches!(action, Action::Record(Event::ApprovalResolved { decision: Decision::Allow, .. }))
    });
    assert!(!sim.job.approvals.gates() || allowed <= approved, "no call runs unasked");
}

fn assert_nothing_is_lost(sim: &Sim) {
    let accepted = sim.count(|action| matches!(action, Action::Record(Event::MessageAccepted { .. })));
    let held = sim.machine.ledger().inbox.held().count();
    assert_eq!(accepted, sim.sent(Purpose::Steer).len() + held, "a message is delivered once");

    let started = sim.count(|action| matches!(action, Action::Record(Event::ToolStarted(_))));
    let ended = sim.count(|action| matches!(action, Action::Record(Event::ToolEnded(_))));
    assert_eq!(started, ended, "every call that starts also ends");
}

fn assert_replay_agrees(sim: &Sim) {
    let ledger = sim.machine.ledger();
    assert_eq!(*ledger, sim.replayed);

    // The record is a fold of its own, and people decide by what it shows.
    let record = sim.record();
    assert_eq!(ledger.timesheet.spent(sim.time_of_day()), RunTime::START + record.spent());
    assert_eq!(ledger.usage, record.usage);
    assert_eq!(ledger.iteration.number(), record.iterations);
    assert_eq!(ledger.requests.pending(), record.approvals);
}

fn launches_in(journal: &[Event]) -> usize {
    journal.iter().filter(|event| matches!(event, Event::AgentStarted { .. })).count()
}

proptest! {
    #![proptest_config(config(1000))]

    #[test]
    fn every_run_keeps_its_promises(settings in settings(), steps in vec(step(), 0..80)) {
        let mut sim = unscripted(&settings);
        let passed = play(&mut sim, steps);
        assert_one_ending(&sim);
        assert_on_time(&sim);
        assert_retries_are_bounded(&sim);
        assert_requests_are_honoured(&sim);
        assert_nothing_is_lost(&sim);
        let has_succeeded = sim.ending().is_some_and(|ending| ending.outcome == Outcome::Succeeded);
        assert!(passed || !has_succeeded, "success follows a passed judgement");
    }
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn the_replayed_ledger_is_the_live_one_at_every_step(settings in settings(), steps in vec(step(), 0..80)) {
        let mut sim = unscripted(&settings);
        for step in steps {
            if sim.is_at_rest() {
                sim.resume();
            }
            take_step(&mut sim, step);
            assert_replay_agrees(&sim);
        }
    }

    #[test]
    fn no_agent_starts_after_a_cap_and_all_usage_is_journaled(
        cap in select(vec!["cost_usd = 2.0", "tokens = 200"]),
        steps in vec(step_near_a_cap(), 0..60),
    ) {
        let mut sim = unscripted(&format!(
            "limits = {{ {cap}, recoveries = 2 }}\napprovals.default = 'ask'\nvalidate.command = 'x'"
        ));
        let mut reports = 0;
        let mut launches_at_cap = None;
        for step in steps {
            if sim.is_at_rest() {
                sim.resume();
            }
            let is_live = !sim.is_at_rest();
            if is_live && matches!(step, Step::Input(Input::Agent(AgentEvent::Usage(_)))) {
                reports += 1;
            }
            // The fourth report of usage reaches either cap.
            if reports >= 4 || matches!(step, Step::Input(Input::Wrote { .. })) {
                launches_at_cap.get_or_insert(launches_in(&sim.journal));
            }
            take_step(&mut sim, step);
        }
        sim.wait(10_000 * HOUR);
        if let Some(launches) = launches_at_cap {
            assert_eq!(launches_in(&sim.journal), launches, "no agent starts after a cap");
        }
        assert_eq!(sim.record().usage.input_tokens, reports * usage().input_tokens, "all usage is journaled");
    }
}

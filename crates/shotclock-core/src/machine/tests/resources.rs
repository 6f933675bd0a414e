//! `limits.memory`, `limits.processes` and `limits.disk`, wherever in a run they are passed.

use super::*;
use crate::resources::{Offender, Reading, Resource};

const LIMITS: &str = "limits = { memory = '1000B', processes = 1000, disk = '1000B' }
    validate.command = 'x'
    approvals.default = 'ask'";
const RESOURCES: [(Resource, &str); 3] = [
    (Resource::Memory, "over_budget/memory"),
    (Resource::Processes, "over_budget/processes"),
    (Resource::Disk, "over_budget/disk"),
];

fn measured(resource: Resource, amount: u64) -> Input {
    let largest = Some(Offender { name: "the\noffender".into(), amount: 900 });
    Input::Measured(Reading { largest, ..Reading::new(resource, amount) })
}

fn with_report() -> Sim {
    Sim::working(&format!("{LIMITS}\n[report]"))
}

#[test]
fn each_limit_may_be_reached_but_not_passed() {
    for (resource, outcome) in RESOURCES {
        let mut sim = Sim::working(LIMITS);
        sim.input(measured(resource, 1000));
        assert!(!sim.is_at_rest());

        sim.input(measured(resource, 1001));
        let record = sim.record();
        assert_eq!(record.status(), outcome);
        assert_eq!(record.stopped_by, record.reason);
        assert_eq!(record.at_stop.map(|stop| stop.limit), record.reason);
        assert!(
            sim.message().contains("with 900") && sim.message().ends_with("the offender"),
            "{}",
            sim.message()
        );
    }
}

#[test]
fn a_run_that_hit_the_kernels_ceiling_ends_however_little_is_left_of_it() {
    for (resource, outcome, words) in [
        (Resource::Memory, "over_budget/memory", "at 1.0 KiB of memory (limits.memory: 1000 B)"),
        (
            Resource::Processes,
            "over_budget/processes",
            "at 3024 processes and threads (limits.processes: 1000)",
        ),
    ] {
        let hit = || Input::Measured(Reading { has_hit_ceiling: true, ..Reading::new(resource, 1) });
        let mut sim = Sim::working(LIMITS);
        assert_eq!(sim.input(hit()).outcome(), outcome);
        assert!(sim.message().ends_with(words), "{}", sim.message());
        assert_eq!(Sim::working("").input(hit()).end_turn().outcome(), "succeeded");
    }
}

#[test]
fn the_limits_are_off_by_default() {
    let mut sim = Sim::working("");
    for (resource, _) in RESOURCES {
        sim.input(measured(resource, u64::MAX));
    }
    assert_eq!(sim.end_turn().outcome(), "succeeded");
}

#[test]
fn no_check_runs_past_a_limit_even_with_a_report() {
    let mut sim = with_report();
    assert_eq!(sim.input(measured(Resource::Disk, 1001)).outcome(), "over_budget/disk");
    assert_eq!(sim.judgements(), []);
}

#[test]
fn a_limit_stops_a_check_and_its_late_pass_does_not_count() {
    for (resource, outcome) in RESOURCES {
        let mut sim = Sim::working(LIMITS);
        sim.judge_answers = false;
        sim.tree_obeys = false;
        sim.end_turn().input(measured(resource, 1001));
        assert_eq!(sim.count(|action| *action == Action::InterruptJudge), 1);
        assert_eq!(sim.input(Input::Judged(Verdict::Passed(None))).outcome(), outcome);
    }
}

#[test]
fn a_limit_holds_between_the_agents_exit_and_its_check() {
    let mut sim = Sim::new("agent.kind = 'command'\nagent.command = ['x']\nlimits.disk = '1000B'");
    sim.tree_obeys = false;
    sim.exit(1).input(measured(Resource::Disk, 1001));
    assert_eq!(sim.outcome(), "over_budget/disk");
}

#[test]
fn a_limit_holds_while_the_clocks_stand_still() {
    let mut sim = Sim::working(LIMITS);
    sim.ask("x", "deploy").wait(MINUTE).input(measured(Resource::Memory, 1001));
    assert_eq!(sim.run_to_end(), (MINUTE, "over_budget/memory".into()));
}

#[test]
fn a_limit_in_the_teardown_before_a_retry_starts_no_agent() {
    let mut sim = Sim::working(LIMITS);
    sim.tree_obeys = false;
    sim.judge_answers = false;
    sim.end_turn().exit(0).input(Input::Judged(failed(Check::Command)));
    assert_eq!(sim.input(measured(Resource::Disk, 1001)).outcome(), "over_budget/disk");
    assert_eq!(sim.launches(), [None]);
}

#[test]
fn a_pass_stands_against_a_limit_in_its_teardown() {
    let mut sim = Sim::working(LIMITS);
    sim.tree_obeys = false;
    assert_eq!(sim.end_turn().input(measured(Resource::Memory, 1001)).outcome(), "succeeded");
    assert_eq!(sim.record().at_stop, None);
}

#[test]
fn an_earlier_limit_stays_the_reason_when_its_check_is_stopped() {
    let mut sim = with_report();
    sim.judge_answers = false;
    sim.wait(10 * MINUTE).input(measured(Resource::Memory, 1001));
    assert_eq!(sim.count(|action| *action == Action::InterruptJudge), 1);
    assert_eq!(sim.record().status(), "timed_out/idle");
    assert_eq!(sim.record().at_stop.unwrap().limit, Reason::Idle);
}

#[test]
fn only_a_tree_that_goes_on_growing_loses_its_grace() {
    for (later, ends_after) in [(2200, 5 * SECOND), (2201, SECOND)] {
        let mut sim = Sim::working(LIMITS);
        sim.tree_obeys = false;
        sim.input(measured(Resource::Memory, 2000)).wait(SECOND).input(measured(Resource::Memory, later));
        assert_eq!(sim.run_to_end(), (ends_after, "over_budget/memory".into()));
    }
}

//! The wait for a job's services, and a check that needs their ports.

use super::*;

const DB: &str = "services.db.command = 'postgres'";

#[test]
fn first_byte_counts_from_when_the_services_are_ready() {
    let mut sim = Sim::new(DB);
    sim.wait(5 * MINUTE).input(Input::ServicesReady);
    assert_eq!(sim.run_to_end(), (7 * MINUTE, "timed_out/first_byte".into()));
}

#[test]
fn the_wait_for_services_ends_with_the_budget() {
    let mut sim = Sim::new(&format!("{DB}\nlimits.total = '10m'"));
    assert_eq!(sim.run_to_end(), (10 * MINUTE, "timed_out/total".into()));
}

#[test]
fn the_agent_is_ended_before_a_check_only_where_they_share_a_loopback() {
    for (mode, launches) in [("full", vec![None]), ("files", vec![None, Some("s1")])] {
        let settings = format!("{DB}\nsandbox.mode = '{mode}'\nvalidate.command = 'x'");
        let mut sim = Sim::working(&settings).finding([failed(Check::Command)]);
        sim.end_turn();
        let first = sim.actions.iter().find(|one| matches!(one, Action::Terminate | Action::Judge { .. }));
        assert_eq!(first == Some(&Action::Terminate), mode == "files");
        assert_eq!(sim.launches(), launches);
        assert_eq!(sim.sent(Purpose::Feedback).len(), 1);
    }
}

#[test]
fn the_briefing_names_each_service() {
    let sim = Sim::new(&format!("{DB}\nservices.web.command = 'npm start'"));
    let prompt = sim.sent(Purpose::Prompt)[0];
    for part in ["`db`", "postgres", "`web`", "npm start", "$SHOTCLOCK_SERVICE_LOGS"] {
        assert!(prompt.contains(part), "{prompt}");
    }
}

//! What a run keeps when another runner takes it up.

use super::*;

const ASKING: &str = "approvals.default = 'ask'\nvalidate.command = 'x'";

impl Sim {
    /// Asks for an approval, parks, is approved a day later, and makes the call in its old session.
    pub(super) fn park_and_resume(&mut self) -> &mut Self {
        self.ask("parked", "deploy").wait(24 * HOUR);
        assert!(self.has_parked());
        self.now += 24 * HOUR;
        self.decide_at_rest(Decision::Allow);
        self.resume()
            .event(AgentEvent::Session { id: "s1".into(), model: None })
            .say()
            .ask("resumed", "deploy")
    }
}

#[test]
fn a_session_that_is_lost_in_a_park_gets_the_feedback_again() {
    let mut sim = Sim::working(ASKING).finding([failed(Check::Command)]);
    sim.end_turn().ask("x", "deploy").wait(HOUR);
    sim.decide_at_rest(Decision::Allow);
    sim.resume().event(AgentEvent::SessionMissing);

    let prompt = sim.sent(Purpose::Prompt)[0];
    assert!(prompt.contains("2 tests failed"), "{prompt}");
    assert!(prompt.contains("has approved"), "{prompt}");
}

#[test]
fn a_last_call_allows_no_retry_after_a_park() {
    let mut sim = Sim::working(ASKING).finding([failed(Check::Command)]);
    sim.tasks(&["dev server"]).end_turn().end_turn().wait(30 * MINUTE);
    assert_eq!(sim.sent(Purpose::LastCall).len(), 1);
    assert_eq!(sim.park_and_resume().end_turn().outcome(), "invalid/attempts");
}

#[test]
fn a_wrap_up_stands_after_a_park_unless_time_was_added() {
    for (total, wrap_ups) in [("20m", 0), ("60m", 1)] {
        let settings = format!("{ASKING}\nlimits = {{ total = '20m', wrap_up = '5m', idle = 'off' }}");
        let mut sim = Sim::working(&settings);
        assert_eq!(sim.wait(16 * MINUTE).sent(Purpose::WrapUp).len(), 1);
        sim.job = job(&settings.replace("20m", total));
        assert_eq!(sim.park_and_resume().outcome(), "timed_out/total");
        assert_eq!(sim.sent(Purpose::WrapUp).len(), wrap_ups);
    }
}

#[test]
fn withdrawn_requests_leave_room_for_new_ones() {
    let mut sim = Sim::working(ASKING);
    for number in 0..1000 {
        let request = number.to_string();
        sim.ask(&request, "deploy").event(AgentEvent::Withdrawn { request });
    }
    sim.ask("last", "deploy");
    assert_eq!(sim.decide("a1001", Decision::Allow), Ok(Some("a1001".into())));
    assert_eq!(sim.replies(), [("last", &Reply::Allow)]);
}

//! Usage, from two sources that each fall short.
//!
//! The stream shows tokens at once, but no cost and little of a subagent's. The session's totals are
//! exact, but come only with a result or on request. Each figure is the larger of the two.

use std::mem;

use serde_json::json;
use shotclock_core::agent::AgentEvent;
use shotclock_core::usage::Usage;

use crate::adapter::Emit;
use crate::lines::Input;
use crate::tables::Recent;

/// The id of our request for what a resumed session had used before.
const BASELINE_REQUEST: &str = "usage-baseline";
/// The id of our request for the session's totals.
const TOTALS_REQUEST: &str = "usage";
/// More model responses than are ever in flight together.
const MAX_RESPONSES: usize = 32;

/// Turns the figures of one process into reports of usage that is new.
#[derive(Debug, Default)]
pub(super) struct Meter {
    /// The sum over the responses on the stream.
    streamed: Usage,
    /// By id. Several lines restate the usage of one response, which counts once.
    responses: Recent<Usage, MAX_RESPONSES>,
    /// The sum over the turns' results.
    turns: Usage,
    /// What the session had used before this process.
    baseline: Usage,
    /// The session's totals, less the baseline.
    totals: Usage,
    reported: Usage,
    poll: Poll,
}

/// The state of our request for the totals. At most one is open at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Poll {
    #[default]
    Idle,
    Open,
    /// More was used after the request was sent, so another follows its answer.
    Stale,
}

impl Meter {
    /// Asks what a resumed session has used so far, so that it is not charged again.
    pub fn request_baseline(&self, input: &mut Input) {
        request_usage(BASELINE_REQUEST, input);
    }

    /// Asks for the totals, so that a cost cap can act in mid-turn and a kill loses nothing.
    pub fn request_totals(&mut self, input: &mut Input) {
        if self.poll == Poll::Idle {
            request_usage(TOTALS_REQUEST, input);
            self.poll = Poll::Open;
        } else {
            self.poll = Poll::Stale;
        }
    }

    /// `usage` is all that the response `id` has used so far.
    pub fn on_response(&mut self, id: &str, usage: Usage, emit: Emit<'_>) {
        let before = self.responses.get(id).copied().unwrap_or_default();
        self.responses.set(id, before.max(usage));
        self.streamed = self.streamed.plus(usage.since(before));
        self.report(emit);
    }

    pub fn on_result(&mut self, totals: Usage, turn: Usage, emit: Emit<'_>) {
        self.turns = self.turns.plus(turn);
        self.on_totals(totals, emit);
    }

    /// Takes the answer to any control request of ours.
    pub fn on_answer(&mut self, request: &str, totals: Usage, input: &mut Input, emit: Emit<'_>) {
        match request {
            BASELINE_REQUEST => self.baseline = totals,
            TOTALS_REQUEST => {
                self.on_totals(totals, emit);
                if mem::take(&mut self.poll) == Poll::Stale {
                    self.request_totals(input);
                }
            }
            _ => {}
        }
    }

    fn on_totals(&mut self, totals: Usage, emit: Emit<'_>) {
        self.totals = self.totals.max(totals.since(self.baseline));
        self.report(emit);
    }

    fn report(&mut self, emit: Emit<'_>) {
        let total = self.streamed.max(self.turns).max(self.totals);
        if total != self.reported {
            emit(AgentEvent::Usage(total.since(self.reported)).into());
            self.reported = total;
        }
    }
}

fn request_usage(id: &str, input: &mut Input) {
    let request = json!({ "subtype": "get_usage", "skip_behaviors": true });
    input.push(&json!({ "type": "control_request", "request_id": id, "request": request }));
}

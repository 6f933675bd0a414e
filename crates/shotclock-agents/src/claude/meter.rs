//! Usage, from two sources that each fall short.
//!
//! The stream shows tokens at once, but no cost and little of a subagent's. The session's totals are
//! exact, but come only with a result or on request. Each figure is the larger of the two.

use std::collections::VecDeque;

use serde_json::json;
use shotclock_core::agent::AgentEvent;
use shotclock_core::usage::Usage;

use crate::lines::Input;
use crate::{Emit, Output};

/// The ids of our two requests: for what a resumed session had used before, and for what it has now.
const BASELINE: &str = "usage-baseline";
const CURRENT: &str = "usage";
/// More model responses than are ever in flight together.
const RECENT: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Meter {
    streamed: Usage,
    /// Several lines restate the usage of one response, which counts once.
    recent: VecDeque<(String, Usage)>,
    turns: Usage,
    baseline: Usage,
    totals: Usage,
    reported: Usage,
    asked: bool,
    ask_again: bool,
}

impl Meter {
    pub fn new(resumed: bool, input: &mut Input) -> Self {
        if resumed {
            request(BASELINE, input);
        }
        Self::default()
    }

    /// Notes the usage of a model response. It is reported with the next [`Self::report`].
    pub fn on_response(&mut self, id: &str, usage: Usage) {
        let before = match self.recent.iter_mut().rfind(|(known, _)| known == id) {
            Some((_, known)) => std::mem::replace(known, known.max(usage)),
            None => {
                if self.recent.len() == RECENT {
                    self.recent.pop_front();
                }
                self.recent.push_back((id.to_owned(), usage));
                Usage::default()
            }
        };
        self.streamed = self.streamed.plus(usage.since(before));
    }

    pub fn on_result(&mut self, totals: Usage, turn: Usage, emit: Emit<'_>) {
        self.turns = self.turns.plus(turn);
        self.totals = self.totals.max(totals.since(self.baseline));
        self.report(emit);
    }

    /// Asks for the totals, so that a cost cap can act in mid-turn and a kill loses nothing.
    pub fn ask(&mut self, input: &mut Input) {
        self.ask_again = std::mem::replace(&mut self.asked, true);
        if !self.ask_again {
            request(CURRENT, input);
        }
    }

    pub fn on_answer(&mut self, id: &str, totals: Usage, input: &mut Input, emit: Emit<'_>) {
        match id {
            BASELINE => self.baseline = totals,
            CURRENT => {
                self.asked = false;
                self.on_result(totals, Usage::default(), emit);
                if self.ask_again {
                    self.ask(input);
                }
            }
            _ => {}
        }
    }

    pub fn report(&mut self, emit: Emit<'_>) {
        let total = self.streamed.max(self.turns).max(self.totals);
        if total != self.reported {
            emit(Output::Event(AgentEvent::Usage(total.since(self.reported))));
            self.reported = total;
        }
    }
}

fn request(id: &str, input: &mut Input) {
    input.push(&json!({ "type": "control_request", "request_id": id, "request": { "subtype": "get_usage", "skip_behaviors": true } }));
}

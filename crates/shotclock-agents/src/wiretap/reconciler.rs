//! Merging what the gateway sees with what the agent reports.

use shotclock_core::agent::{AgentEvent, Failure, Turn};
use shotclock_core::job::{Ability, Agent};
use shotclock_core::outcome::Reason;
use shotclock_core::usage::Usage;

use super::event::ApiEvent;
use super::failure::{ApiError, Cause};
use super::meter::Meter;
use crate::translate::{COMPACTION, retrying};

const ESTIMATED: &str = "the model was sent requests that the agent did not report, as a tool's are; their cost is \
                         estimated at the agent's own rates";
const UNCOUNTED: &str = "an answer of the model ended without stating its usage; its output is estimated from its \
                         length, and its input may be missing from the count";

/// How many answers in a row may fail before one that is refused ends the run.
const MAX_REFUSALS: u32 = 5;

type Emit<'a> = &'a mut dyn FnMut(AgentEvent);

/// Joins the gateway's view of the model's API to the events of one process of the agent.
#[derive(Debug, Default)]
pub struct Reconciler {
    /// The agent tells of its own retries in time.
    agent_reports_promptly: bool,
    /// A login's token can expire, and the agent renews it after the first refusal.
    renews_login: bool,
    meter: Meter,
    warned_of: Vec<&'static str>,
    /// The model has finished an answer since the turn's last call, so any later stream is a chore's or a tool's.
    has_final_answer: bool,
    /// Set while the last answer has failed.
    errors: Option<ErrorStreak>,
}

/// Failed answers that came in a row.
#[derive(Clone, Debug)]
struct ErrorStreak {
    last: ApiError,
    count: u32,
}

impl Reconciler {
    pub fn for_agent(agent: &Agent, renews_login: bool) -> Self {
        let reports_cost = agent.kind.can(Ability::Cost);
        Self {
            agent_reports_promptly: reports_cost,
            renews_login,
            meter: Meter::new(reports_cost && agent.prices.is_none()),
            ..Self::default()
        }
    }

    /// Emits what the agent should have reported for `event`.
    pub fn on_api_event(&mut self, event: ApiEvent, emit: Emit<'_>) {
        match event {
            ApiEvent::Accepted => self.on_accepted(emit),
            ApiEvent::Completed => {
                self.errors = None;
                self.has_final_answer = true;
            }
            ApiEvent::Uncounted => self.warn_once(UNCOUNTED, emit),
            ApiEvent::Content => emit(AgentEvent::AnswerContent),
            ApiEvent::Failed(error) => self.on_error(error, emit),
            ApiEvent::Tokens(tokens) => {
                self.meter.on_tokens(tokens);
                self.emit_usage(emit);
            }
            ApiEvent::Unstated { before, now } => {
                self.meter.on_unstated(before, now);
                emit(AgentEvent::UnstatedUsage(self.meter.unstated()));
            }
            ApiEvent::Closed(tokens) => {
                self.meter.on_answer_closed(tokens);
                self.emit_usage(emit);
            }
        }
    }

    /// The agent's processes are gone, so an answer that is still open will never state its usage.
    pub fn finish(&mut self, emit: Emit<'_>) {
        let unstated = self.meter.unstated().output_tokens;
        if unstated > 0 {
            self.on_api_event(ApiEvent::Unstated { before: unstated, now: 0 }, emit);
            self.on_api_event(ApiEvent::Tokens(Usage::of_output(unstated)), emit);
            self.on_api_event(ApiEvent::Uncounted, emit);
        }
    }

    fn warn_once(&mut self, warning: &'static str, emit: Emit<'_>) {
        if !self.warned_of.contains(&warning) {
            self.warned_of.push(warning);
            emit(AgentEvent::Warning(warning.into()));
        }
    }

    fn emit_usage(&mut self, emit: Emit<'_>) {
        if let Some(usage) = self.meter.take_growth() {
            emit(AgentEvent::Usage(usage));
        }
    }

    fn on_accepted(&mut self, emit: Emit<'_>) {
        // The request may be a chore, so only a whole turn makes up for one that the model did not finish.
        let ended =
            self.errors.take_if(|errors| !matches!(errors.last.cause, Cause::CutOff | Cause::Refused));
        // A stream that has broken off began well too, so only its content shows that this one is any better.
        if ended.is_some_and(|errors| !errors.last.is_within_a_stream()) && !self.agent_reports_promptly {
            emit(AgentEvent::ProviderAnswered);
        }
    }

    fn on_error(&mut self, error: ApiError, emit: Emit<'_>) {
        let count = self.errors.as_ref().map_or(1, |streak| streak.count + 1);
        if !self.agent_reports_promptly
            && let Some(event) = self.event_for(&error, count)
        {
            emit(event);
        }
        self.errors = Some(ErrorStreak { last: error, count });
    }

    /// What an agent that says nothing of `error` has come up against. `count` is the errors in a row.
    fn event_for(&self, error: &ApiError, count: u32) -> Option<AgentEvent> {
        let failure = error.failure();
        match error.cause {
            // After a 403 an agent may try another model.
            Cause::SignIn if count == 1 && (self.renews_login || error.status == 403) => None,
            // With no time to go by, the limit may be that of one model, such as a chore's, unless it keeps coming.
            Cause::UsageLimit if failure.resets.is_none() && count < 3 => {
                Some(AgentEvent::ProviderWait { notice: failure.message })
            }
            Cause::SignIn | Cause::Billing | Cause::UsageLimit | Cause::Provider => Some(retrying(failure)),
            // opencode sends a prompt that Google has blocked again and again, and never ends its turn.
            Cause::Refused if count >= MAX_REFUSALS => Some(AgentEvent::Refused(failure)),
            // The agent may yet compact its history, or go on from where the model stopped.
            _ => None,
        }
    }

    /// Emits the agent's `event`, as corrected by what the API has shown.
    pub fn on_agent_event(&mut self, event: AgentEvent, emit: Emit<'_>) {
        match event {
            AgentEvent::Usage(usage) => {
                self.meter.on_agents_usage(usage);
                self.emit_usage(emit);
            }
            // Some agents report their retries as thoughts.
            AgentEvent::Progress { .. } | AgentEvent::Reasoning { .. } if self.is_retrying_silently() => {}
            AgentEvent::TurnEnded(turn) => self.on_turn_end(turn, emit),
            AgentEvent::ToolEnded(result) if result.id != COMPACTION => {
                self.has_final_answer = false;
                emit(AgentEvent::ToolEnded(result));
            }
            event => emit(event),
        }
    }

    fn is_retrying_silently(&self) -> bool {
        !self.agent_reports_promptly && self.errors.as_ref().is_some_and(|errors| errors.last.status >= 429)
    }

    fn on_turn_end(&mut self, mut turn: Turn, emit: Emit<'_>) {
        self.meter.settle();
        self.emit_usage(emit);
        if self.meter.estimate().is_some() {
            self.warn_once(ESTIMATED, emit);
        }
        let has_final_answer = std::mem::take(&mut self.has_final_answer);
        if let Some(errors) = self.errors.take()
            && (turn.failure.is_some() || !has_final_answer)
        {
            turn.failure = failure_after(&errors.last, turn.failure);
        }
        emit(AgentEvent::TurnEnded(turn));
    }
}

/// How a turn has failed whose last answer was `error`, and of which the agent itself has `said` that.
fn failure_after(error: &ApiError, said: Option<Failure>) -> Option<Failure> {
    let Some(said) = said else {
        // Some agents take a stream for an answer however it ends. Any other error that a turn survives was a chore's.
        return error.is_within_a_stream().then(|| error.failure());
    };
    // Only the agent knows a subscription's limit, and faults of its own protocol.
    let agent_knows_better =
        said.resets.is_some() || matches!(said.reason, Reason::Protocol | Reason::Transport);
    Some(if agent_knows_better || error.cause == Cause::Unknown { said } else { error.failure() })
}

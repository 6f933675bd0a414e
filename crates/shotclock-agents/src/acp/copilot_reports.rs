//! What Copilot reports in ways of its own.
//!
//! Over plain ACP it passes its errors and notices off as the model's text, and ends a failed turn with `end_turn`.
//! A client that subscribes gets an event just before each such text.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use shotclock_core::agent::{AgentEvent, Failure};
use shotclock_core::outcome::Reason;
use shotclock_core::usage::Usage;

use super::wire::{Params, Tokens, Update};
use crate::adapter::Emit;
use crate::content::ContentBlock;
use crate::json::or_default;
use crate::text::clipped;
use crate::translate::{Retried, failure, reason_of, short_message};

/// The notification that carries an event.
pub(super) const SESSION_EVENT: &str = "github.com/copilot/sessionEvent";

const ERROR: &str = "session.error";
const WARNING: &str = "session.warning";
const INFO: &str = "session.info";

/// The `clientCapabilities` that subscribe to the events.
pub(super) fn subscription() -> Value {
    json!({ "_meta": { "github.com/copilot": { "events": [ERROR, WARNING, INFO] } } })
}

/// The `data` of an event.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Notice<'a> {
    message: Option<&'a RawValue>,
    #[serde(deserialize_with = "or_default")]
    status_code: Option<u16>,
}

/// What has to be remembered between Copilot's messages.
#[derive(Debug, Default)]
pub(super) struct CopilotReports {
    /// How the text begins that will repeat the last event.
    echo: Option<&'static str>,
    /// An error after which the model has done nothing more.
    failure: Option<Failure>,
    /// What this process has used so far.
    total: Usage,
}

impl CopilotReports {
    pub fn on_event(&mut self, event: &Params<'_>, emit: Emit<'_>) {
        let notice: Notice<'_> =
            event.data.and_then(|data| serde_json::from_str(data.get()).ok()).unwrap_or_default();
        let message = notice.message.map(clipped).unwrap_or_default();
        match event.event_type.map(clipped).unwrap_or_default().as_str() {
            ERROR => {
                let reason =
                    notice.status_code.map_or(Reason::Failed, |status| reason_of(status, Retried::Yes));
                self.failure = Some(failure(reason, &message));
                self.echo = Some("\"Error: ");
            }
            WARNING => {
                emit(AgentEvent::Warning(short_message(&message)).into());
                self.echo = Some("\"Warning: ");
            }
            INFO => self.echo = Some("\"Info: "),
            _ => {}
        }
    }

    /// Returns whether `update` only repeats an event.
    pub fn absorbs(&mut self, update: &Update<'_>) -> bool {
        match update.session_update.as_str() {
            "agent_message_chunk" => {
                let text = update.content.0.first().and_then(ContentBlock::text);
                if let (Some(start), Some(text)) = (self.echo.take(), text)
                    && text.get().starts_with(start)
                {
                    return true;
                }
                self.failure = None;
            }
            "tool_call" => self.failure = None,
            _ => {}
        }
        false
    }

    /// How the turn that has just ended has failed, if it has.
    pub fn take_failure(&mut self) -> Option<Failure> {
        self.failure.take()
    }

    /// The usage of one turn. Copilot gives a running total, whose input includes the cached tokens.
    pub fn usage_of_turn(&mut self, total: &Tokens) -> Usage {
        let total = self.total.max(total.usage_with_cached_input());
        total.since(std::mem::replace(&mut self.total, total))
    }
}

//! The thread around the model's work: the handshake, turns, usage and requests.

use serde_json::{Value, json};
use shotclock_core::agent::{AgentEvent, Reply, Task, Turn};
use shotclock_core::outcome::Reason;
use shotclock_core::usage::Usage;

use super::items::Items;
use super::requests::Requests;
use super::wire::{self, Line, Params};
use crate::json::request_id;
use crate::lines::{Input, Protocol};
use crate::tables::Recent;
use crate::translate::{failure, retrying, rpc_line, tell};
use crate::{Emit, Output, Setup};

/// The ids of our requests. Each message takes the next one after these.
const UNHEEDED: u64 = 0;
const INITIALIZE: u64 = 1;
const OPEN: u64 = 2;

#[derive(Debug)]
pub(super) struct Codex {
    /// The request that starts or resumes the thread.
    open: Value,
    is_resumed: bool,
    thread: Option<String>,
    last_id: u64,
    /// Messages that the model has not been given yet.
    unheard: Vec<Message>,
    /// The turn under way.
    turn: Option<String>,
    has_had_a_turn: bool,
    made_an_item: bool,
    was_retried: bool,
    /// The running total of each thread.
    totals: Recent<Usage>,
    requests: Requests,
    items: Items,
}

#[derive(Debug)]
struct Message {
    text: String,
    /// Our request, until it is answered.
    request: Option<u64>,
    joined_a_turn: bool,
}

impl Codex {
    pub fn new(setup: &Setup<'_>, input: &mut Input) -> Self {
        let client = json!({ "name": "shotclock", "version": env!("CARGO_PKG_VERSION") });
        input.push(&json!({ "id": INITIALIZE, "method": "initialize", "params": { "clientInfo": client, "capabilities": { "experimentalApi": true } } }));
        // Under `never` it refuses some commands, such as `rm -rf`, without a word.
        let policy = if setup.job.approvals.gates() { "untrusted" } else { "on-request" };
        let mut params =
            json!({ "cwd": setup.workspace, "approvalPolicy": policy, "sandbox": "danger-full-access" });
        // A trusted workspace's settings outrank `config.toml`, and a resumed thread keeps its old model.
        if let Some(model) = &setup.job.agent.model {
            params["model"] = model.as_str().into();
        }
        if let Some(thread) = setup.resume {
            (params["threadId"], params["excludeTurns"]) = (thread.into(), true.into());
        }
        let method = if setup.resume.is_some() { "thread/resume" } else { "thread/start" };
        Self {
            open: json!({ "id": OPEN, "method": method, "params": params }),
            is_resumed: setup.resume.is_some(),
            thread: None,
            last_id: OPEN,
            unheard: Vec::new(),
            turn: None,
            has_had_a_turn: false,
            made_an_item: false,
            was_retried: false,
            totals: Recent::default(),
            requests: Requests::default(),
            items: Items::default(),
        }
    }

    /// In mid-turn this joins the turn, and so cannot lose a race with its end as `turn/steer` can.
    fn start_turn(&mut self, text: String, input: &mut Input) {
        let request = self.thread.as_ref().map(|thread| {
            self.last_id += 1;
            let params = json!({ "threadId": thread, "input": [{ "type": "text", "text": text }] });
            input.push(&json!({ "id": self.last_id, "method": "turn/start", "params": params }));
            self.last_id
        });
        self.unheard.push(Message { text, request, joined_a_turn: self.turn.is_some() });
    }

    fn on_answer(
        &mut self,
        id: u64,
        Line { result, error, .. }: Line<'_>,
        input: &mut Input,
        emit: Emit<'_>,
    ) {
        let result = result.unwrap_or_default();
        match (id, error) {
            (UNHEEDED, _) => {}
            (OPEN, Some(_)) if self.is_resumed => tell(emit, AgentEvent::SessionMissing),
            (_, Some(error)) => tell(emit, AgentEvent::Refused(failure(Reason::Protocol, &error.words()))),
            (INITIALIZE, None) => {
                result
                    .user_agent
                    .0
                    .split(['/', ' '])
                    .nth(1)
                    .into_iter()
                    .for_each(|version| emit(Output::Version(version)));
                input.push(&json!({ "method": "initialized" }));
                input.push(&self.open);
            }
            (OPEN, None) => {
                self.thread = Some(result.thread.id.0.clone());
                tell(emit, AgentEvent::Session { id: result.thread.id.0 });
                std::mem::take(&mut self.unheard)
                    .into_iter()
                    .for_each(|message| self.start_turn(message.text, input));
            }
            _ => self
                .unheard
                .iter_mut()
                .for_each(|message| _ = message.request.take_if(|request| *request == id)),
        }
    }

    fn on_notice(&mut self, method: &str, params: Params<'_>, input: &mut Input, emit: Emit<'_>) {
        // A subagent has a thread of its own, on the same stream.
        let thread = params.thread_id.0;
        let parent = (self.thread.as_ref().is_some_and(|own| *own != thread) && !thread.is_empty())
            .then(|| thread.to_string());
        match (method, params.delta, params.item) {
            ("item/agentMessage/delta", Some(text), _) => {
                self.items.on_delta(&params.item_id.0, text, parent, emit)
            }
            ("item/reasoning/textDelta" | "item/reasoning/summaryTextDelta" | "item/plan/delta", ..) => {
                tell(emit, AgentEvent::Progress { parent });
            }
            ("item/started", _, Some(item)) if item.r#type.0 == "userMessage" => {
                self.unheard.drain(..self.unheard.len().min(parent.is_none().into()));
            }
            ("item/started", _, Some(mut item)) => {
                self.was_retried = false;
                self.made_an_item |= parent.is_none() && item.r#type.0 != "reasoning";
                self.items.on_start(&mut item, parent, emit);
            }
            ("item/completed", _, Some(mut item)) => {
                self.requests.on_call_end(&item.id.0);
                self.items.on_end(&mut item, parent, emit);
            }
            ("thread/tokenUsage/updated", ..) => {
                // It comes once the calls of a response have returned. A response that made no item has
                // polled a task, so the model knows if that has ended.
                if parent.is_none() && self.turn.is_some() && !std::mem::take(&mut self.made_an_item) {
                    tell(emit, AgentEvent::TurnStarted);
                }
                self.items.on_model_going_on(parent.as_deref(), emit);
                params.token_usage.into_iter().for_each(|usage| self.on_total(&thread, &usage, emit));
            }
            ("serverRequest/resolved", ..) => {
                params
                    .request_id
                    .into_iter()
                    .for_each(|id| self.requests.on_withdrawal(request_id(id), emit));
            }
            ("error", ..) if params.will_retry => {
                self.was_retried = true;
                params.error.into_iter().for_each(|error| tell(emit, retrying(error.failure(true))));
            }
            ("turn/started", ..) if parent.is_some() => {
                self.items.start_task(Task { id: thread.into(), description: "a subagent".into() }, emit);
            }
            ("turn/started", ..) => {
                (self.turn, self.has_had_a_turn) = (Some(params.turn.unwrap_or_default().id.0), true);
                tell(emit, AgentEvent::TurnStarted);
            }
            ("turn/completed", ..) => {
                self.items.on_model_going_on(parent.as_deref(), emit);
                match parent {
                    Some(subagent) => _ = self.items.end_task(&subagent, emit),
                    None => self.on_turn_end(*params.turn.unwrap_or_default(), input, emit),
                }
            }
            _ => {}
        }
    }

    /// A resumed thread first restates what it had used before.
    fn on_total(&mut self, thread: &str, usage: &wire::TokenUsage, emit: Emit<'_>) {
        let total = usage.total.usage();
        let before = match self.totals.get(thread) {
            Some(known) => *known,
            // The thread may have been dropped from the table, so only its latest request is surely new.
            None if self.totals.is_full() => total.since(usage.last.usage()),
            None => Usage::default(),
        };
        self.totals.insert(thread.into(), before.max(total));
        let growth = total.since(before);
        if growth != Usage::default() && (self.has_had_a_turn || !self.is_resumed) {
            tell(emit, AgentEvent::Usage(growth));
        }
    }

    fn on_turn_end(&mut self, turn: wire::Turn<'_>, input: &mut Input, emit: Emit<'_>) {
        self.turn = None;
        let failure = match (turn.status.0.as_str(), turn.error) {
            ("completed", _) => None,
            (_, Some(error)) => Some(error.failure(self.was_retried)),
            (status, None) => Some(failure(Reason::Failed, &format!("the turn ended as `{status}`"))),
        };
        // A turn that ends early drops the messages that had joined it.
        let taken: Vec<_> = self.unheard.extract_if(.., |message| message.request.is_none()).collect();
        for message in taken.into_iter().filter(|message| message.joined_a_turn && failure.is_some()) {
            self.start_turn(message.text, input);
        }
        tell(
            emit,
            AgentEvent::TurnEnded(Turn { text: None, failure, message_pending: !self.unheard.is_empty() }),
        );
    }
}

impl Protocol for Codex {
    fn read_line(&mut self, text: &str, input: &mut Input, emit: Emit<'_>) -> serde_json::Result<()> {
        let mut line: Line<'_> = rpc_line(text, input)?;
        // Each side numbers its own requests, so only `method` tells a request from an answer.
        match (line.method.take(), line.id) {
            (Some(method), None) => self.on_notice(&method.0, line.params, input, emit),
            (Some(method), Some(id)) => {
                self.requests.on_request(request_id(id), &method.0, line.params, &mut self.items, input, emit)
            }
            (None, id) => {
                self.on_answer(serde_json::from_str(id.map_or("", |id| id.get()))?, line, input, emit)
            }
        }
        Ok(())
    }

    fn send(&mut self, _: &str, text: &str, input: &mut Input) {
        self.start_turn(text.into(), input);
    }

    fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) {
        // A refusal has no room for its reason. Sent first, that is in the model's very next request.
        if let Reply::Deny(words) = reply {
            self.start_turn(words.clone(), input);
        }
        self.requests.reply(request, reply, input);
    }

    fn interrupt(&mut self, input: &mut Input) {
        // An interrupted turn leaves its commands running.
        for process in self.items.awaited_processes() {
            let params = json!({ "threadId": self.thread, "processId": process });
            input.push(&json!({ "id": UNHEEDED, "method": "thread/backgroundTerminals/terminate", "params": params }));
        }
        input.push(&json!({ "id": UNHEEDED, "method": "turn/interrupt", "params": { "threadId": self.thread, "turnId": self.turn } }));
    }
}

//! The thread around the model's work: the handshake, turns, usage and requests.

use std::mem;

use serde_json::{Value, json};
use shotclock_core::agent::{AgentEvent, Reply, Task, Turn};
use shotclock_core::outcome::Reason;

use super::activity::Activity;
use super::meter::Meter;
use super::requests::Requests;
use super::wire::{self, Item, Line, Params, Response};
use crate::adapter::{Emit, Output};
use crate::launch::Setup;
use crate::lines::{Input, Protocol};
use crate::rpc;
use crate::translate::{Retried, emit_reasoning, emit_usage, failure, retrying};

/// The id of each request of ours whose response does not matter.
const IGNORED_ID: u64 = 0;
const INITIALIZE_ID: u64 = 1;
/// The id of the request that opens the thread. Each message takes the next one after it.
const OPEN_ID: u64 = 2;

/// The state of the conversation with one `codex app-server` process.
#[derive(Debug)]
pub(super) struct Codex {
    /// Starts or resumes the thread, once the handshake is done.
    open_request: Value,
    is_resumed: bool,
    thread: Option<String>,
    last_id: u64,
    /// Messages that the model has not been given yet, oldest first.
    pending_messages: Vec<Message>,
    /// The id of the turn under way.
    turn: Option<String>,
    has_had_a_turn: bool,
    /// Whether the model's current response has started an item.
    response_has_item: bool,
    retried: Retried,
    meter: Meter,
    requests: Requests,
    activity: Activity,
}

/// A message from the runner.
#[derive(Debug)]
struct Message {
    text: String,
    /// The id of our `turn/start` request, until that is answered.
    request: Option<u64>,
    was_sent_mid_turn: bool,
}

impl Codex {
    pub fn new(setup: &Setup<'_>, input: &mut Input) -> Self {
        let params = json!({ "clientInfo": rpc::client_info(), "capabilities": { "experimentalApi": true } });
        input.push(&json!({ "id": INITIALIZE_ID, "method": "initialize", "params": params }));
        Self {
            open_request: open_request(setup),
            is_resumed: setup.resume.is_some(),
            thread: None,
            last_id: OPEN_ID,
            pending_messages: Vec::new(),
            turn: None,
            has_had_a_turn: false,
            response_has_item: false,
            retried: Retried::No,
            meter: Meter::default(),
            requests: Requests::default(),
            activity: Activity::default(),
        }
    }

    /// Sends a message, or holds it until the thread is open.
    ///
    /// In mid-turn `turn/start` joins the turn, and so cannot lose a race with its end as `turn/steer` can.
    fn start_turn(&mut self, text: String, input: &mut Input) {
        let mut request = None;
        if let Some(thread) = &self.thread {
            self.last_id += 1;
            let params = json!({ "threadId": thread, "input": [{ "type": "text", "text": text }] });
            input.push(&json!({ "id": self.last_id, "method": "turn/start", "params": params }));
            request = Some(self.last_id);
        }
        self.pending_messages.push(Message { text, request, was_sent_mid_turn: self.turn.is_some() });
    }

    fn on_response(&mut self, id: u64, response: Response, input: &mut Input, emit: Emit<'_>) {
        match id {
            INITIALIZE_ID => {
                if let Some(version) = response.version() {
                    emit(Output::Version(version));
                }
                input.push(&json!({ "method": "initialized" }));
                input.push(&self.open_request);
            }
            OPEN_ID => {
                self.thread = Some(response.thread.id.0.clone());
                let model = response.model.map(|name| name.0);
                emit(AgentEvent::Session { id: response.thread.id.0, model }.into());
                for message in mem::take(&mut self.pending_messages) {
                    self.start_turn(message.text, input);
                }
            }
            _ => {
                for message in &mut self.pending_messages {
                    if message.request == Some(id) {
                        message.request = None;
                    }
                }
            }
        }
    }

    fn on_error_response(&self, id: u64, error: &wire::Error<'_>, emit: Emit<'_>) {
        match id {
            IGNORED_ID => {}
            OPEN_ID if self.is_resumed => emit(AgentEvent::SessionMissing.into()),
            _ => emit(AgentEvent::Refused(failure(Reason::Protocol, &error.message())).into()),
        }
    }

    /// The subagent that `thread` stands for, if any. Each has a thread of its own, on the same stream.
    fn subagent<'a>(&self, thread: &'a str) -> Option<&'a str> {
        let own = self.thread.as_deref()?;
        (!thread.is_empty() && thread != own).then_some(thread)
    }

    fn on_notification(&mut self, method: &str, params: Params<'_>, input: &mut Input, emit: Emit<'_>) {
        let parent = self.subagent(params.thread_id.as_str());
        match method {
            "item/agentMessage/delta" => {
                if let Some(text) = params.delta {
                    self.activity.on_delta(&params.item_id.0, text, parent, emit);
                }
            }
            "item/reasoning/textDelta" | "item/reasoning/summaryTextDelta" => {
                emit_reasoning(params.delta, parent, emit)
            }
            "item/plan/delta" => {
                emit(AgentEvent::Progress { parent: parent.map(String::from) }.into());
            }
            "item/started" => {
                if let Some(mut item) = params.item {
                    self.on_item_start(&mut item, parent, emit);
                }
            }
            "item/completed" => {
                if let Some(mut item) = params.item {
                    self.requests.on_call_end(&item.id.0);
                    self.activity.on_item_end(&mut item, parent, emit);
                }
            }
            "thread/tokenUsage/updated" => self.on_usage(&params, parent, emit),
            "serverRequest/resolved" => {
                if let Some(id) = params.request_id {
                    self.requests.on_withdrawal(rpc::request_id(id), emit);
                }
            }
            "error" if params.will_retry => {
                self.retried = Retried::Yes;
                if let Some(error) = params.error {
                    emit(retrying(error.failure(Retried::Yes)).into());
                }
            }
            "turn/started" => match parent {
                Some(subagent) => {
                    let task = Task { id: subagent.into(), description: "a subagent".into() };
                    self.activity.start_task(task, emit);
                }
                None => self.on_turn_start(*params.turn.unwrap_or_default(), emit),
            },
            "turn/completed" => {
                self.activity.move_to_background(parent, emit);
                if let Some(subagent) = parent {
                    self.activity.end_task(subagent, emit);
                } else {
                    self.on_turn_end(*params.turn.unwrap_or_default(), input, emit);
                }
            }
            _ => {}
        }
    }

    fn on_item_start(&mut self, item: &mut Item<'_>, parent: Option<&str>, emit: Emit<'_>) {
        if item.r#type.0 == "userMessage" {
            // This item is how Codex confirms that the model has been given a message.
            if parent.is_none() && !self.pending_messages.is_empty() {
                self.pending_messages.remove(0);
            }
            return;
        }
        self.retried = Retried::No;
        if parent.is_none() && item.r#type.0 != "reasoning" {
            self.response_has_item = true;
        }
        self.activity.on_item_start(item, parent.map(String::from), emit);
    }

    /// Usage comes once the calls of a response have returned, so it also marks the response's end.
    fn on_usage(&mut self, params: &Params<'_>, parent: Option<&str>, emit: Emit<'_>) {
        if parent.is_none() && self.turn.is_some() {
            // A response that started no item has polled a task, so the model knows if that has ended.
            if !self.response_has_item {
                emit(AgentEvent::TurnStarted.into());
            }
            self.response_has_item = false;
        }
        self.activity.move_to_background(parent, emit);

        let Some(usage) = &params.token_usage else { return };
        let growth = self.meter.growth(&params.thread_id.0, usage);
        // A resumed thread first restates what it had used before.
        if self.has_had_a_turn || !self.is_resumed {
            emit_usage(growth, emit);
        }
    }

    fn on_turn_start(&mut self, turn: wire::Turn<'_>, emit: Emit<'_>) {
        self.turn = Some(turn.id.0);
        self.has_had_a_turn = true;
        emit(AgentEvent::TurnStarted.into());
    }

    fn on_turn_end(&mut self, turn: wire::Turn<'_>, input: &mut Input, emit: Emit<'_>) {
        self.turn = None;
        let failure = match (turn.status.as_str(), turn.error) {
            ("completed", _) => None,
            (_, Some(error)) => Some(error.failure(self.retried)),
            (status, None) => Some(failure(Reason::Failed, &format!("the turn ended as `{status}`"))),
        };
        let accepted = self.pending_messages.extract_if(.., |message| message.request.is_none());
        for message in accepted.collect::<Vec<_>>() {
            // A turn that ends early drops the messages that had joined it.
            if failure.is_some() && message.was_sent_mid_turn {
                self.start_turn(message.text, input);
            }
        }
        let message_pending = !self.pending_messages.is_empty();
        emit(AgentEvent::TurnEnded(Turn { text: None, failure, message_pending }).into());
    }
}

fn open_request(setup: &Setup<'_>) -> Value {
    // Under `never`, Codex silently refuses some commands, such as `rm -rf`.
    let policy = if setup.job.approvals.gates() { "untrusted" } else { "on-request" };
    let mut params =
        json!({ "cwd": setup.workspace, "approvalPolicy": policy, "sandbox": "danger-full-access" });
    // A trusted workspace's model outranks that in `config.toml`, and so does a resumed thread's.
    if let Some(model) = setup.job.agent.model.as_deref() {
        params["model"] = model.into();
    }
    let mut method = "thread/start";
    if let Some(thread) = setup.resume {
        method = "thread/resume";
        params["threadId"] = thread.into();
        params["excludeTurns"] = true.into();
    }
    json!({ "id": OPEN_ID, "method": method, "params": params })
}

impl Protocol for Codex {
    fn read_line(&mut self, text: &str, input: &mut Input, emit: Emit<'_>) -> serde_json::Result<()> {
        let Line { id, method, params, result, error } = rpc::parse(text, input)?;
        // Each side numbers its own requests, so only `method` tells a request from a response.
        match (method, id) {
            (Some(method), None) => self.on_notification(&method.0, params, input, emit),
            (Some(method), Some(id)) => {
                let id = rpc::request_id(id);
                self.requests.on_request(id, &method.0, params, &mut self.activity, input, emit);
            }
            (None, Some(id)) => {
                let id = serde_json::from_str(id.get())?;
                match error {
                    Some(error) => self.on_error_response(id, &error, emit),
                    None => self.on_response(id, *result.unwrap_or_default(), input, emit),
                }
            }
            (None, None) => return Err(serde::de::Error::missing_field("method")),
        }
        Ok(())
    }

    fn send(&mut self, _: &str, text: &str, input: &mut Input) {
        self.start_turn(text.into(), input);
    }

    fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) {
        // A denial has no field for its reason. Sent first, the reason is in the model's very next request.
        if let Reply::Deny(reason) = reply {
            self.start_turn(reason.clone(), input);
        }
        self.requests.reply(request, reply, input);
    }

    fn interrupt(&mut self, input: &mut Input) {
        // An interrupted turn leaves its commands running.
        for process in self.activity.foreground_processes() {
            let method = "thread/backgroundTerminals/terminate";
            let params = json!({ "threadId": self.thread, "processId": process });
            input.push(&json!({ "id": IGNORED_ID, "method": method, "params": params }));
        }
        let params = json!({ "threadId": self.thread, "turnId": self.turn });
        input.push(&json!({ "id": IGNORED_ID, "method": "turn/interrupt", "params": params }));
    }
}

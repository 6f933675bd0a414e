//! The session around the model's work. One request of ours is open at a time.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use serde_json::{Value, json};
use shotclock_core::agent::{AgentEvent, Failure, Reply, Turn};
use shotclock_core::job::McpServer;
use shotclock_core::outcome::Reason;
use shotclock_core::usage::Usage;

use super::updates::{self, Updates};
use super::wire::{Answer, Error, Line, MODEL_OPTION, Params};
use super::{BRIDGE_TIMEOUT, BRIDGE_WARNING};
use crate::json::{as_id, request_id};
use crate::lines::{Input, Protocol};
use crate::model::JobModel;
use crate::tables::OpenRequests;
use crate::text::clipped;
use crate::translate::{failure, reason_of, refuse, rpc_line, tell, uninterpreted};
use crate::{Emit, Output, Setup};

const SIGN_IN_NEEDED: i64 = -32000;
const ASKING_MODE: &str = "default";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Unstarted,
    Initializing,
    /// What the agent says meanwhile is history.
    Opening,
    ChoosingModel,
    ChoosingMode,
    Idle,
    Prompting,
}

/// What a known agent needs beyond the protocol.
#[derive(Debug, Default)]
pub(super) struct Preset {
    /// The `_meta` of the request that opens a session.
    pub session_meta: Option<Value>,
    /// The agent replaces `@name` in a prompt with the file of that name.
    pub inlines_mentions: bool,
    /// Set for an agent that silently takes another model when it cannot use the job's.
    pub model: Option<JobModel>,
}

#[derive(Debug)]
pub(super) struct Acp {
    stage: Stage,
    last_id: u32,
    /// The parameters that open a session.
    place: Value,
    session: Option<String>,
    /// A second prompt in mid-turn cancels the first for some agents, so messages wait here.
    waiting: VecDeque<String>,
    /// The choices that say yes and no to each open request.
    grants: OpenRequests<[Option<String>; 2]>,
    updates: Updates,
    inlines_files: bool,
    model: Option<JobModel>,
    /// The model that the session was opened on.
    opened_on: String,
    needs_asking_mode: bool,
}

impl Acp {
    pub fn new(setup: &Setup<'_>, preset: Preset) -> Self {
        let describe = |(name, server): (&String, &McpServer)| match server {
            McpServer::Command(argv) => {
                json!({ "name": name, "command": argv[0], "args": argv[1..], "env": [] })
            }
            McpServer::Url(url) => json!({ "name": name, "type": "http", "url": url, "headers": [] }),
        };
        let servers: Value = setup.job.agent.mcp.iter().map(describe).collect();
        let mut place = json!({ "cwd": setup.workspace, "mcpServers": servers });
        if let Some(meta) = preset.session_meta {
            place["_meta"] = meta;
        }
        Self {
            stage: Stage::Unstarted,
            last_id: 0,
            place,
            session: setup.resume.map(Into::into),
            waiting: VecDeque::new(),
            grants: OpenRequests::default(),
            inlines_files: preset.inlines_mentions,
            model: preset.model,
            opened_on: String::new(),
            needs_asking_mode: false,
            updates: Updates::after(setup.cost_before),
        }
    }

    fn request(&mut self, stage: Stage, method: &str, params: Value, input: &mut Input) {
        (self.stage, self.last_id) = (stage, self.last_id + 1);
        input.push(&json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }));
    }

    fn is_news_of(&self, session: &str) -> bool {
        matches!(self.stage, Stage::Idle | Stage::Prompting) && self.session.as_deref() == Some(session)
    }

    fn prompt_if_any(&mut self, input: &mut Input) {
        self.stage = Stage::Idle;
        if let Some(text) = self.waiting.pop_front() {
            let params = json!({ "sessionId": self.session, "prompt": [{ "type": "text", "text": text }] });
            self.request(Stage::Prompting, "session/prompt", params, input);
        }
    }

    fn on_answer(&mut self, answer: Answer, error: Option<Failure>, input: &mut Input, emit: Emit<'_>) {
        match (self.stage, error) {
            (Stage::Unstarted | Stage::Idle, _) => {}
            (Stage::ChoosingModel, error) => match &self.model {
                Some(model) if error.is_some() || !answer.model().is_some_and(|now| model.allows(now)) => {
                    tell(emit, AgentEvent::Refused(model.mismatch(&self.opened_on)));
                }
                _ => self.choose_mode(input),
            },
            (Stage::ChoosingMode, _) => self.prompt_if_any(input),
            (Stage::Prompting, error) => {
                if answer.usage.usage() != Usage::default() {
                    tell(emit, AgentEvent::Usage(answer.usage.usage()));
                }
                let stopped = Some(&answer.stop_reason.0).filter(|reason| *reason != "end_turn");
                let failure = error.or(stopped
                    .map(|reason| failure(Reason::Failed, &format!("the turn stopped with `{reason}`"))));
                self.prompt_if_any(input);
                tell(
                    emit,
                    AgentEvent::TurnEnded(Turn {
                        text: None,
                        failure,
                        message_pending: self.stage == Stage::Prompting,
                    }),
                );
            }
            (Stage::Opening, Some(error)) if self.session.is_some() && !error.is_refusal() => {
                tell(emit, AgentEvent::SessionMissing)
            }
            (_, Some(error)) => tell(emit, AgentEvent::Refused(error)),
            (Stage::Initializing, None) => self.open_session(answer, input, emit),
            (Stage::Opening, None) => self.on_session_open(&answer, input, emit),
        }
    }

    fn on_session_open(&mut self, answer: &Answer, input: &mut Input, emit: Emit<'_>) {
        let id = self.session.get_or_insert_with(|| answer.session_id.0.clone()).clone();
        tell(emit, AgentEvent::Session { id });
        self.needs_asking_mode =
            answer.modes.as_ref().is_some_and(|modes| modes.offer_a_change_to(ASKING_MODE));
        match (&self.model, answer.model()) {
            (Some(model), Some(actual)) if !model.allows(actual) => {
                if model.id.is_none() {
                    tell(emit, AgentEvent::Refused(model.mismatch(actual)));
                    return;
                }
                // A resumed session comes back on the model that it last used.
                let params = json!({ "sessionId": self.session, "configId": MODEL_OPTION, "value": model.to_string() });
                self.opened_on = actual.into();
                self.request(Stage::ChoosingModel, "session/set_config_option", params, input);
            }
            _ => self.choose_mode(input),
        }
    }

    /// In another mode the agent may decide for itself what is allowed.
    fn choose_mode(&mut self, input: &mut Input) {
        if self.needs_asking_mode {
            let params = json!({ "sessionId": self.session, "modeId": ASKING_MODE });
            self.request(Stage::ChoosingMode, "session/set_mode", params, input);
        } else {
            self.prompt_if_any(input);
        }
    }

    fn open_session(&mut self, greeting: Answer, input: &mut Input, emit: Emit<'_>) {
        greeting.agent_info.iter().for_each(|info| emit(Output::Version(&info.version.0)));
        if let Some(version) = greeting.protocol_version.filter(|version| *version != 1) {
            let words = format!("the agent speaks version {version} of ACP, and shotclock version 1");
            return tell(emit, AgentEvent::Refused(failure(Reason::Protocol, &words)));
        }
        let (can, mut params) = (greeting.agent_capabilities, self.place.clone());
        let method = match &self.session {
            None => "session/new",
            Some(_) if can.session_capabilities.resume.is_some() => "session/resume",
            Some(_) if can.load_session => "session/load",
            Some(_) => return tell(emit, AgentEvent::SessionMissing),
        };
        self.session.iter().for_each(|session| params["sessionId"] = session.as_str().into());
        self.request(Stage::Opening, method, params, input);
    }

    fn on_request(
        &mut self,
        id: String,
        method: &str,
        params: Params<'_>,
        input: &mut Input,
        emit: Emit<'_>,
    ) {
        if method != "session/request_permission" || self.grants.is_full() {
            return refuse(&id, input);
        }
        self.updates.start_if_untold(&params.update, emit);
        let choice = |kind| {
            params
                .options
                .0
                .iter()
                .find(|choice| choice.kind.0 == kind)
                .map(|choice| choice.option_id.0.clone())
        };
        let choices = [("allow_once", "allow_always"), ("reject_once", "reject_always")];
        self.grants.insert(
            id.clone(),
            Some(params.update.tool_call_id.0.clone()),
            choices.map(|(once, always)| choice(once).or_else(|| choice(always))),
        );
        tell(emit, AgentEvent::Asked(updates::request(id, params.update)));
    }
}

/// Keeps `@name` in the runner's part of a message, which quotes checks, from being read as a file's name.
fn without_mentions(text: &str) -> String {
    let (own, runners) = text.split_at(text.find("[shotclock]").unwrap_or(text.len()));
    let pieces = runners.split_inclusive(char::is_whitespace);
    pieces
        .fold(own.into(), |text: String, piece| text + if piece.starts_with('@') { "\\" } else { "" } + piece)
}

/// Some agents give the model's HTTP status as the code.
fn failure_of(error: Error<'_>) -> Failure {
    let reason = match error.code {
        SIGN_IN_NEEDED => Reason::Auth,
        status @ 400..600 => reason_of(status as u16, false),
        -32700 | -32602..=-32600 => Reason::Protocol,
        _ => Reason::Failed,
    };
    failure(reason, &error.message.map(clipped).unwrap_or_default())
}

impl Protocol for Acp {
    fn read_line(&mut self, text: &str, input: &mut Input, emit: Emit<'_>) -> serde_json::Result<()> {
        let Line { id, method, params, result, error } = rpc_line(text, input)?;
        let params = params.unwrap_or_default();
        let message = || params.message.map(clipped).unwrap_or_default();
        // Each side numbers its own requests, so only `method` tells a request from an answer.
        match (method.as_ref().map(|method| &*method.0), id) {
            (Some("session/update"), _) if self.is_news_of(&params.session_id.0) => {
                if params.update.ends_call() {
                    self.grants.forget_call(&params.update.tool_call_id.0);
                }
                self.updates.on_update(params.update, emit)
            }
            (Some("$/cancel_request"), _) => {
                if let Some(request) = params.request_id.map(request_id) {
                    self.grants.remove(&request);
                    tell(emit, AgentEvent::Withdrawn { request });
                }
            }
            (Some(BRIDGE_WARNING), _) => {
                tell(emit, AgentEvent::Warning(failure(Reason::Failed, &message()).message))
            }
            (Some(BRIDGE_TIMEOUT), _) => {
                tell(emit, AgentEvent::Refused(failure(Reason::Transport, &message())))
            }
            (Some(method), Some(id)) => self.on_request(request_id(id), method, params, input, emit),
            (None, Some(id)) if id.get().parse() == Ok(self.last_id) => {
                self.on_answer(*result.unwrap_or_default(), error.map(failure_of), input, emit)
            }
            _ => {}
        }
        Ok(())
    }

    fn send(&mut self, id: &str, text: &str, input: &mut Input) {
        let text = if self.inlines_files { without_mentions(text) } else { text.into() };
        self.waiting.push_back(uninterpreted(&text));
        match self.stage {
            Stage::Unstarted => {
                // A server replays the answers that an earlier run got, which must not pass for ours.
                self.last_id =
                    (foldhash::quality::FixedState::default().hash_one(id) % 1_000_000) as u32 * 1000;
                let client = json!({ "name": "shotclock", "version": env!("CARGO_PKG_VERSION") });
                let params = json!({ "protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client });
                self.request(Stage::Initializing, "initialize", params, input);
            }
            Stage::Idle => self.prompt_if_any(input),
            _ => {}
        }
    }

    fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) {
        let Some([yes, no]) = self.grants.remove(request) else { return };
        let outcome = match if *reply == Reply::Allow { yes } else { no } {
            Some(choice) => json!({ "outcome": "selected", "optionId": choice }),
            None => json!({ "outcome": "cancelled" }),
        };
        input.push(&json!({ "jsonrpc": "2.0", "id": as_id(request), "result": { "outcome": outcome } }));
        // A refusal has no room for its reason, and some agents end their turn on one.
        if let Reply::Deny(words) = reply
            && !self.waiting.contains(words)
        {
            self.send("", words, input);
        }
    }

    fn interrupt(&mut self, input: &mut Input) {
        input.push(
            &json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": self.session } }),
        );
    }
}

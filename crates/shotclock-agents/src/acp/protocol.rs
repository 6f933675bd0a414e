//! The session around the model's work. One request of ours is open at a time.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use serde_json::{Value, json};
use shotclock_core::agent::{AgentEvent, Failure, Reply, Turn};
use shotclock_core::job::McpServer;
use shotclock_core::outcome::Reason;

use super::bridge::{BRIDGE_TIMEOUT, BRIDGE_WARNING};
use super::copilot_reports::{self, CopilotReports, SESSION_EVENT};
use super::permissions::Permissions;
use super::updates::Updates;
use super::wire::{EFFORT_OPTION, Line, MODEL_OPTION, Params, Response};
use crate::adapter::{Adapter, Emit, Output};
use crate::job_model::JobModel;
use crate::launch::Setup;
use crate::lines::{Input, Lines, Protocol};
use crate::rpc;
use crate::translate::{emit_usage, escape_slash_command, failure, short_message};

const PROTOCOL_VERSION: u32 = 1;
/// The mode in which an agent asks. In another it may decide for itself what is allowed.
const ASKING_MODE: &str = "default";

/// What a known agent needs beyond the protocol.
#[derive(Debug, Default)]
pub(super) struct Preset {
    /// The `_meta` of the request that opens a session.
    pub session_meta: Option<Value>,
    /// The agent replaces `@name` in a prompt with the file of that name.
    pub inlines_mentions: bool,
    /// Set for an agent that silently takes another model when it cannot use the job's.
    pub model: Option<JobModel>,
    /// The agent names a session's model without its provider.
    pub omits_provider: bool,
    /// Set for an agent that takes the effort as a setting of the session.
    pub effort: Option<String>,
    /// Set for Copilot, whose reports take more than the protocol to read.
    pub copilot: Option<CopilotReports>,
}

pub(super) fn adapter(setup: &Setup<'_>, preset: Preset) -> impl Adapter + use<> {
    Lines::new(Acp::new(setup, preset), Input::default())
}

/// Which request of ours is open, if any.
#[derive(Debug, PartialEq)]
enum Phase {
    Unstarted,
    Initializing,
    /// The updates that come meanwhile replay the session's history.
    Opening,
    SettingModel {
        /// What to report if the session does not end up on the job's model.
        mismatch: Failure,
    },
    SettingEffort,
    SettingMode,
    Idle,
    Prompting,
}

/// The state of the conversation with one ACP agent.
#[derive(Debug)]
struct Acp {
    preset: Preset,
    phase: Phase,
    last_id: u32,
    /// The parameters of whichever request opens the session.
    session_params: Value,
    session: Option<String>,
    /// The session was opened in another mode than [`ASKING_MODE`], and offers that one.
    needs_mode_change: bool,
    /// A second prompt in mid-turn cancels the first for some agents, so messages wait here.
    queued_messages: VecDeque<String>,
    permissions: Permissions,
    updates: Updates,
}

impl Acp {
    fn new(setup: &Setup<'_>, preset: Preset) -> Self {
        let servers: Value =
            setup.job.agent.mcp.iter().map(|(name, server)| mcp_server(name, server)).collect();
        let mut session_params = json!({ "cwd": setup.workspace, "mcpServers": servers });
        if let Some(meta) = &preset.session_meta {
            session_params["_meta"] = meta.clone();
        }
        Self {
            preset,
            phase: Phase::Unstarted,
            last_id: 0,
            session_params,
            session: setup.resume.map(String::from),
            needs_mode_change: false,
            queued_messages: VecDeque::new(),
            permissions: Permissions::default(),
            updates: Updates::new(setup.cost_before),
        }
    }

    /// Sends a request, and enters the phase that waits for its response.
    fn request(&mut self, phase: Phase, method: &str, params: Value, input: &mut Input) {
        self.phase = phase;
        self.last_id += 1;
        input.push(&json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }));
    }

    fn initialize(&mut self, message_id: &str, input: &mut Input) {
        // A server replays the responses that an earlier run got, so each run numbers from elsewhere.
        let block = FixedState::default().hash_one(message_id) % 1_000_000;
        self.last_id = block as u32 * 1000;
        let capabilities = match self.preset.copilot {
            Some(_) => copilot_reports::subscription(),
            None => json!({}),
        };
        let params = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": capabilities,
            "clientInfo": rpc::client_info(),
        });
        self.request(Phase::Initializing, "initialize", params, input);
    }

    fn on_response(&mut self, response: Response, error: Option<Failure>, input: &mut Input, emit: Emit<'_>) {
        match (&self.phase, error) {
            (Phase::Unstarted | Phase::Idle, _) => {}
            (Phase::Initializing, None) => self.open_session(response, input, emit),
            (Phase::Opening, None) => self.on_session_open(&response, input, emit),
            (Phase::Opening, Some(error)) if self.session.is_some() && !error.is_refusal() => {
                emit(AgentEvent::SessionMissing.into());
            }
            (Phase::Initializing | Phase::Opening, Some(error)) => emit(AgentEvent::Refused(error).into()),
            (Phase::SettingModel { .. }, None) if self.is_on_jobs_model(&response) => self.set_effort(input),
            (Phase::SettingModel { mismatch }, _) => emit(AgentEvent::Refused(mismatch.clone()).into()),
            (Phase::SettingEffort, None) => self.set_mode(input),
            (Phase::SettingEffort, Some(error)) => {
                let message = format!(
                    "the agent does not take agent.effort for this model, so the prompt was not sent; \
                     give another level, or remove it ({})",
                    error.message
                );
                emit(AgentEvent::Refused(failure(Reason::Failed, &message)).into());
            }
            (Phase::SettingMode, _) => self.send_next_message(input),
            (Phase::Prompting, error) => self.on_turn_end(&response, error, input, emit),
        }
    }

    /// `handshake` is the response to `initialize`.
    fn open_session(&mut self, handshake: Response, input: &mut Input, emit: Emit<'_>) {
        if let Some(info) = &handshake.agent_info {
            emit(Output::Version(&info.version.0));
        }
        if let Some(version) = handshake.protocol_version
            && version != PROTOCOL_VERSION
        {
            let message = format!(
                "the agent speaks version {version} of ACP, and shotclock version {PROTOCOL_VERSION}"
            );
            emit(AgentEvent::Refused(failure(Reason::Protocol, &message)).into());
            return;
        }

        let mut servers = self.session_params["mcpServers"].as_array().into_iter().flatten();
        if !handshake.agent_capabilities.mcp_capabilities.http
            && let Some(server) = servers.find(|server| server["type"] == "http")
        {
            let message = format!(
                "the agent takes no MCP server by its URL; give {} a `command` in agent.mcp",
                server["name"]
            );
            emit(AgentEvent::Refused(failure(Reason::Protocol, &message)).into());
            return;
        }

        let mut params = self.session_params.clone();
        let Some(session) = self.session.as_deref() else {
            self.request(Phase::Opening, "session/new", params, input);
            return;
        };
        params["sessionId"] = session.into();
        let capabilities = handshake.agent_capabilities;
        if capabilities.session_capabilities.resume.is_some() {
            self.request(Phase::Opening, "session/resume", params, input);
        } else if capabilities.load_session {
            self.request(Phase::Opening, "session/load", params, input);
        } else {
            emit(AgentEvent::SessionMissing.into());
        }
    }

    fn on_session_open(&mut self, response: &Response, input: &mut Input, emit: Emit<'_>) {
        let id = self.session.get_or_insert_with(|| response.session_id.0.clone());
        emit(AgentEvent::Session { id: id.clone(), model: None }.into());
        if let Some(modes) = &response.modes {
            self.needs_mode_change = modes.can_change_to(ASKING_MODE);
        }
        match (&self.preset.model, self.model_in(response)) {
            (Some(wanted), Some(actual)) if !wanted.allows(&actual) => {
                let mismatch = wanted.mismatch(&actual);
                let Some(id) = &wanted.id else {
                    emit(AgentEvent::Refused(mismatch).into());
                    return;
                };
                // A resumed session comes back on the model that it last used.
                let model = if self.preset.omits_provider { id.clone() } else { wanted.to_string() };
                let params = json!({ "sessionId": self.session, "configId": MODEL_OPTION, "value": model });
                self.request(Phase::SettingModel { mismatch }, "session/set_config_option", params, input);
            }
            _ => self.set_effort(input),
        }
    }

    /// The model that `response` has the session on, as `provider/model`.
    fn model_in(&self, response: &Response) -> Option<String> {
        let model = response.model()?;
        match &self.preset.model {
            Some(wanted) if self.preset.omits_provider => Some(format!("{}/{model}", wanted.provider)),
            _ => Some(model.into()),
        }
    }

    fn is_on_jobs_model(&self, response: &Response) -> bool {
        match (&self.preset.model, self.model_in(response)) {
            (Some(wanted), Some(actual)) => wanted.allows(&actual),
            _ => false,
        }
    }

    /// The levels depend on the model, so this comes after that is set.
    fn set_effort(&mut self, input: &mut Input) {
        if let Some(effort) = &self.preset.effort {
            let params = json!({ "sessionId": self.session, "configId": EFFORT_OPTION, "value": effort });
            self.request(Phase::SettingEffort, "session/set_config_option", params, input);
        } else {
            self.set_mode(input);
        }
    }

    fn set_mode(&mut self, input: &mut Input) {
        if self.needs_mode_change {
            let params = json!({ "sessionId": self.session, "modeId": ASKING_MODE });
            self.request(Phase::SettingMode, "session/set_mode", params, input);
        } else {
            self.send_next_message(input);
        }
    }

    /// Starts a turn with the oldest queued message, or else goes idle.
    fn send_next_message(&mut self, input: &mut Input) {
        let Some(text) = self.queued_messages.pop_front() else {
            self.phase = Phase::Idle;
            return;
        };
        let params = json!({ "sessionId": self.session, "prompt": [{ "type": "text", "text": text }] });
        self.request(Phase::Prompting, "session/prompt", params, input);
    }

    fn on_turn_end(
        &mut self,
        response: &Response,
        error: Option<Failure>,
        input: &mut Input,
        emit: Emit<'_>,
    ) {
        let (usage, error) = match &mut self.preset.copilot {
            Some(copilot) => (copilot.usage_of_turn(&response.usage), copilot.take_failure().or(error)),
            None => (response.usage.usage(), error),
        };
        emit_usage(usage, emit);
        let failure = match (error, response.stop_reason.as_str()) {
            (Some(error), _) => Some(error),
            (None, "end_turn") => None,
            (None, reason) => Some(failure(Reason::Failed, &format!("the turn stopped with `{reason}`"))),
        };
        self.send_next_message(input);
        let message_pending = self.phase == Phase::Prompting;
        emit(AgentEvent::TurnEnded(Turn { text: None, failure, message_pending }).into());
    }

    /// Whether an update about `session` is new work of ours, as opposed to history or another session's.
    fn is_live(&self, session: &str) -> bool {
        matches!(self.phase, Phase::Idle | Phase::Prompting) && self.session.as_deref() == Some(session)
    }

    /// Translates a request, or with no `id` a notification.
    fn on_method(
        &mut self,
        method: &str,
        id: Option<String>,
        params: Params<'_>,
        input: &mut Input,
        emit: Emit<'_>,
    ) {
        match (method, id) {
            ("session/update", _) if self.is_live(&params.session_id.0) => {
                if self.preset.copilot.as_mut().is_some_and(|copilot| copilot.absorbs(&params.update)) {
                    return;
                }
                if params.update.ends_call() {
                    self.permissions.on_call_end(&params.update.tool_call_id.0);
                }
                self.updates.on_update(params.update, emit);
            }
            ("session/request_permission", Some(id)) if !self.permissions.is_full() => {
                self.updates.on_input(&params.update, emit);
                self.permissions.on_request(id, params, emit);
            }
            ("$/cancel_request", _) => {
                if let Some(request) = params.request_id {
                    self.permissions.on_withdrawal(rpc::request_id(request), emit);
                }
            }
            (SESSION_EVENT, None) if self.is_live(&params.session_id.0) => {
                if let Some(copilot) = &mut self.preset.copilot {
                    copilot.on_event(&params, emit);
                }
            }
            (BRIDGE_WARNING, _) => emit(AgentEvent::Warning(short_message(&params.message())).into()),
            (BRIDGE_TIMEOUT, _) => {
                emit(AgentEvent::Refused(failure(Reason::Transport, &params.message())).into());
            }
            (_, Some(id)) => rpc::refuse(&id, input),
            (_, None) => {}
        }
    }
}

fn mcp_server(name: &str, server: &McpServer) -> Value {
    match server {
        McpServer::Command(argv) => json!({ "name": name, "command": argv[0], "args": argv[1..], "env": [] }),
        McpServer::Url(url) => json!({ "name": name, "type": "http", "url": url, "headers": [] }),
    }
}

/// Keeps `@name` in the runner's part of a message, which quotes checks, from being read as a file's name.
fn escape_mentions(text: &str) -> String {
    let start = text.find("[shotclock]").unwrap_or(text.len());
    let mut escaped = text[..start].to_owned();
    for word in text[start..].split_inclusive(char::is_whitespace) {
        if word.starts_with('@') {
            escaped.push('\\');
        }
        escaped.push_str(word);
    }
    escaped
}

impl Protocol for Acp {
    fn read_line(&mut self, text: &str, input: &mut Input, emit: Emit<'_>) -> serde_json::Result<()> {
        let Line { id, method, params, result, error } = rpc::parse(text, input)?;
        // Each side numbers its own requests, so only `method` tells a request from a response.
        if let Some(method) = method {
            self.on_method(&method.0, id.map(rpc::request_id), params.unwrap_or_default(), input, emit);
        } else if id.is_some_and(|id| id.get().parse() == Ok(self.last_id)) {
            let error = error.map(|error| error.failure());
            self.on_response(*result.unwrap_or_default(), error, input, emit);
        }
        Ok(())
    }

    fn send(&mut self, id: &str, text: &str, input: &mut Input) {
        let text = if self.preset.inlines_mentions { escape_mentions(text) } else { text.into() };
        self.queued_messages.push_back(escape_slash_command(&text));
        match self.phase {
            Phase::Unstarted => self.initialize(id, input),
            Phase::Idle => self.send_next_message(input),
            _ => {}
        }
    }

    fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) {
        if !self.permissions.reply(request, reply, input) {
            return;
        }
        // A denial has no field for its reason, and some agents end their turn on one.
        if let Reply::Deny(reason) = reply
            && !self.queued_messages.contains(reason)
        {
            self.send("", reason, input);
        }
    }

    fn interrupt(&mut self, input: &mut Input) {
        let params = json!({ "sessionId": self.session });
        input.push(&json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": params }));
    }
}

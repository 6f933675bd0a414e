//! Claude Code's requests for permission.
//!
//! Claude Code does not ask about calls that it thinks harmless, or that its settings allow. A pre-tool hook
//! sees them all, so a job that has rules registers one.

use serde_json::{Map, Value, json};
use shotclock_core::agent::{AgentEvent, Json, Reply, Request, Subject};
use shotclock_core::approval::{Policy, RuleScope};

use super::wire::{ControlRequest, HookInput, RequestBody};
use crate::adapter::Emit;
use crate::json::call_input;
use crate::lines::Input;
use crate::tables::{OpenRequests, Recent};
use crate::translate::subject;

const QUESTION_TOOL: &str = "AskUserQuestion";
/// Near the longest that a JavaScript timer can be. A hook that times out cancels its call.
const HOOK_TIMEOUT_SECONDS: u32 = 2_000_000;

/// Puts each call to the runner once, whether it comes through the hook, as a permission request, or both.
#[derive(Debug, Default)]
pub(super) struct Gate {
    open: OpenRequests<RequestKind>,
    /// The latest calls that the runner has been asked about.
    submitted: Recent<()>,
}

/// Decides the form of a request's reply.
#[derive(Debug)]
enum RequestKind {
    Hook,
    Permission,
    /// With the question, which its answer has to restate.
    Question(Json),
}

impl Gate {
    pub fn new(policy: &Policy, input: &mut Input) -> Self {
        if policy.gates() {
            let hook = json!({ "hookCallbackIds": ["gate"], "timeout": HOOK_TIMEOUT_SECONDS });
            let request = json!({ "subtype": "initialize", "hooks": { "PreToolUse": [hook] } });
            input.push(&json!({ "type": "control_request", "request_id": "gate", "request": request }));
        }
        Self::default()
    }

    pub fn has_submitted(&self, call: &str) -> bool {
        self.submitted.contains(call)
    }

    pub fn on_request(&mut self, line: ControlRequest<'_>, input: &mut Input, emit: Emit<'_>) {
        let id = line.request_id.0;
        let has_room = !self.open.is_full();
        match line.request.subtype.as_str() {
            "hook_callback" if has_room => self.on_hook(id, line.request, input, emit),
            "can_use_tool" if has_room => self.on_permission(id, line.request, input, emit),
            // Left unanswered, the request would hold the turn for ever.
            other => {
                let error = format!("shotclock does not handle `{other}`");
                respond(json!({ "subtype": "error", "request_id": id, "error": error }), input);
            }
        }
    }

    fn on_hook(&mut self, id: String, body: RequestBody<'_>, input: &mut Input, emit: Emit<'_>) {
        let hook = HookInput::of(body.input);
        let tool = hook.tool_name.0;
        if tool == QUESTION_TOOL {
            // The question comes again as a permission request, which can carry the answer.
            succeed(&id, json!({}), input);
            return;
        }
        let call = body.tool_use_id.map(|call| call.0);
        let arguments = call_input(hook.tool_input);
        let subject = subject_of(&tool, &arguments, hook.cwd);
        self.submit(RequestKind::Hook, Request { id, call, tool, input: arguments, subject }, emit);
    }

    fn on_permission(&mut self, id: String, body: RequestBody<'_>, input: &mut Input, emit: Emit<'_>) {
        let tool = body.tool_name.0;
        let call = body.tool_use_id.map(|call| call.0);
        let arguments = call_input(body.input);
        if tool == QUESTION_TOOL {
            let kind = RequestKind::Question(arguments.clone());
            self.submit(kind, Request { id, call, tool, input: arguments, subject: Subject::Question }, emit);
        } else if call.as_deref().is_some_and(|call| self.has_submitted(call)) {
            // The call has got past the hook, so the runner has allowed it.
            succeed(&id, json!({ "behavior": "allow" }), input);
        } else {
            let subject = subject_of(&tool, &arguments, None);
            self.submit(RequestKind::Permission, Request { id, call, tool, input: arguments, subject }, emit);
        }
    }

    fn submit(&mut self, kind: RequestKind, request: Request, emit: Emit<'_>) {
        if let Some(call) = &request.call {
            self.submitted.set(call, ());
        }
        self.open.insert(&request, kind);
        emit(AgentEvent::Asked(request).into());
    }

    pub fn on_withdrawal(&mut self, request: String, emit: Emit<'_>) {
        self.open.withdraw(request, emit);
    }

    pub fn on_call_end(&mut self, call: &str) {
        self.open.forget_call(call);
    }

    pub fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) {
        let Some(kind) = self.open.remove(request) else { return };
        let response = match (kind, reply) {
            (RequestKind::Hook, Reply::Allow) => hook_response("allow", ""),
            (RequestKind::Hook, Reply::Defer) => hook_response("defer", ""),
            (RequestKind::Hook, Reply::Deny(reason) | Reply::Answer(reason)) => hook_response("deny", reason),
            (RequestKind::Question(question), Reply::Answer(answer)) => {
                json!({ "behavior": "allow", "updatedInput": with_answers(&question, answer) })
            }
            (_, Reply::Allow) => json!({ "behavior": "allow" }),
            (_, Reply::Deny(reason) | Reply::Answer(reason)) => {
                json!({ "behavior": "deny", "message": reason })
            }
            // Only a hook can defer a call.
            (_, Reply::Defer) => return,
        };
        succeed(request, response, input);
    }
}

fn subject_of(tool: &str, input: &Json, dir: Option<String>) -> Subject {
    let scope = match tool {
        "Bash" | "Monitor" => RuleScope::Shell,
        "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => RuleScope::Edit,
        "Read" | "Grep" | "Glob" => RuleScope::Read,
        "WebFetch" | "WebSearch" => RuleScope::Fetch,
        _ => RuleScope::Tool,
    };
    match subject(scope, input) {
        Subject::Shell { command, .. } => Subject::Shell { command, dir },
        other => other,
    }
}

fn hook_response(decision: &str, reason: &str) -> Value {
    json!({
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": decision,
            "permissionDecisionReason": reason,
        },
    })
}

/// The input of a question, with `answer` to each of its parts.
fn with_answers(question: &Json, answer: &str) -> Value {
    let mut input: Map<String, Value> = serde_json::from_str(question.as_str()).unwrap_or_default();
    let mut answers = Map::new();
    if let Some(Value::Array(parts)) = input.get("questions") {
        for text in parts.iter().filter_map(|part| part["question"].as_str()) {
            answers.insert(text.into(), answer.into());
        }
    }
    input.insert("answers".into(), answers.into());
    input.into()
}

fn succeed(request: &str, response: Value, input: &mut Input) {
    respond(json!({ "subtype": "success", "request_id": request, "response": response }), input);
}

fn respond(response: Value, input: &mut Input) {
    input.push(&json!({ "type": "control_response", "response": response }));
}

//! Claude Code's requests for permission.
//!
//! It does not ask about calls that it thinks harmless, or that its settings allow. A pre-tool hook sees
//! them all, so a job that has rules goes by that.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use shotclock_core::agent::{AgentEvent, Json, Reply, Request, Subject};
use shotclock_core::approval::{Policy, RuleScope};

use super::wire::ControlRequest;
use crate::Emit;
use crate::json::{Name, call_input};
use crate::lines::Input;
use crate::tables::{OpenRequests, Recent};
use crate::translate::{subject, tell};

const QUESTION: &str = "AskUserQuestion";
/// The longest that a timer of JavaScript's can be. A hook that times out cancels its call.
const HOOK_SECONDS: u32 = 2_000_000;

#[derive(Debug, Default)]
pub(super) struct Gate {
    open: OpenRequests<Open>,
    /// The latest calls that have been ruled on.
    ruled: Recent<()>,
}

#[derive(Debug)]
enum Open {
    Hook,
    Permission,
    /// An answer has to restate its question.
    Question(Json),
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct HookInput<'a> {
    tool_name: Name,
    tool_input: Option<&'a RawValue>,
    cwd: Option<String>,
}

impl Gate {
    pub fn new(policy: &Policy, input: &mut Input) -> Self {
        if policy.gates() {
            let hooks = json!({ "PreToolUse": [{ "hookCallbackIds": ["gate"], "timeout": HOOK_SECONDS }] });
            input.push(&json!({ "type": "control_request", "request_id": "gate", "request": { "subtype": "initialize", "hooks": hooks } }));
        }
        Self::default()
    }

    pub fn has_ruled_on(&self, call: &str) -> bool {
        self.ruled.contains(call)
    }

    pub fn on_withdrawal(&mut self, request: String, emit: Emit<'_>) {
        self.open.remove(&request);
        tell(emit, AgentEvent::Withdrawn { request });
    }

    pub fn on_call_end(&mut self, call: &str) {
        self.open.forget_call(call);
    }

    pub fn on_request(
        &mut self,
        ControlRequest { request_id, request }: ControlRequest<'_>,
        input: &mut Input,
        emit: Emit<'_>,
    ) {
        let (id, call) = (request_id.0, request.tool_use_id.map(|id| id.0));
        let (is_hook, asked) = match request.subtype.0.as_str() {
            "hook_callback" if !self.open.is_full() => (
                true,
                request.input.and_then(|input| serde_json::from_str(input.get()).ok()).unwrap_or_default(),
            ),
            "can_use_tool" if !self.open.is_full() => {
                (false, HookInput { tool_name: request.tool_name, tool_input: request.input, cwd: None })
            }
            // Left unanswered, it would hold the turn for ever.
            other => {
                return respond(
                    json!({ "subtype": "error", "request_id": id, "error": format!("shotclock does not handle `{other}`") }),
                    input,
                );
            }
        };
        let (tool, arguments) = (asked.tool_name.0, call_input(asked.tool_input.unwrap_or(RawValue::NULL)));
        let (open, subject) = match (is_hook, tool == QUESTION) {
            // It comes again as a request that can carry the answer.
            (true, true) => return succeed(&id, json!({}), input),
            (false, true) => (Open::Question(arguments.clone()), Subject::Question),
            (false, false) if call.as_ref().is_some_and(|call| self.has_ruled_on(call)) => {
                return succeed(&id, json!({ "behavior": "allow" }), input);
            }
            (false, false) => (Open::Permission, subject_of(&tool, &arguments, None)),
            (true, false) => (Open::Hook, subject_of(&tool, &arguments, asked.cwd)),
        };
        if let Some(call) = &call {
            self.ruled.insert(call.clone(), ());
        }
        self.open.insert(id.clone(), call.clone(), open);
        tell(emit, AgentEvent::Asked(Request { id, call, tool, input: arguments, subject }));
    }

    pub fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) {
        let by_hook = |decision, reason: &str| json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason } });
        let response = match (self.open.remove(request), reply) {
            (None, _) | (Some(Open::Permission | Open::Question(_)), Reply::Defer) => return,
            (Some(Open::Hook), Reply::Allow) => by_hook("allow", ""),
            (Some(Open::Hook), Reply::Defer) => by_hook("defer", ""),
            (Some(Open::Hook), Reply::Deny(words) | Reply::Answer(words)) => by_hook("deny", words),
            (Some(Open::Question(question)), Reply::Answer(answer)) => {
                json!({ "behavior": "allow", "updatedInput": answered(&question, answer) })
            }
            (Some(_), Reply::Allow) => json!({ "behavior": "allow" }),
            (Some(_), Reply::Deny(words) | Reply::Answer(words)) => {
                json!({ "behavior": "deny", "message": words })
            }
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

/// The input of a question, with `answer` to each of its parts.
fn answered(question: &Json, answer: &str) -> Value {
    let mut input: serde_json::Map<String, Value> =
        serde_json::from_str(question.as_str()).unwrap_or_default();
    let parts = input.get("questions").and_then(Value::as_array).into_iter().flatten();
    let answers = parts.filter_map(|part| Some((part["question"].as_str()?, answer))).collect();
    input.insert("answers".into(), answers);
    input.into()
}

fn succeed(request: &str, response: Value, input: &mut Input) {
    respond(json!({ "subtype": "success", "request_id": request, "response": response }), input);
}

fn respond(response: Value, input: &mut Input) {
    input.push(&json!({ "type": "control_response", "response": response }));
}

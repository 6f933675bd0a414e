//! What Codex asks of its client.

use serde_json::{Value, json};
use shotclock_core::agent::{AgentEvent, Json, Reply, Request, Subject};

use super::activity::Activity;
use super::shell::unwrap_shell;
use super::wire::{Identified, Params};
use crate::adapter::Emit;
use crate::json::Items;
use crate::lines::Input;
use crate::rpc;
use crate::tables::OpenRequests;

/// The requests that wait for the runner's reply.
#[derive(Debug, Default)]
pub(super) struct Requests {
    open: OpenRequests<Results>,
}

/// The two results that a request can be given.
#[derive(Debug)]
struct Results {
    /// For a question, this has a slot for each answer.
    allow: Value,
    deny: Value,
}

/// A request of Codex's, in the runner's terms.
struct Translation {
    tool: &'static str,
    input: Json,
    subject: Subject,
    results: Results,
}

impl Requests {
    pub fn on_request(
        &mut self,
        id: String,
        method: &str,
        params: Params<'_>,
        activity: &mut Activity,
        input: &mut Input,
        emit: Emit<'_>,
    ) {
        let call = Some(params.item_id.as_str().to_owned());
        let translation = if self.open.is_full() { None } else { translate(method, params, activity) };
        let Some(Translation { tool, input: arguments, subject, results }) = translation else {
            rpc::refuse(&id, input);
            return;
        };
        let request = Request { id, call, tool: tool.into(), input: arguments, subject };
        self.open.insert(&request, results);
        emit(AgentEvent::Asked(request).into());
    }

    pub fn on_withdrawal(&mut self, request: String, emit: Emit<'_>) {
        self.open.withdraw(request, emit);
    }

    pub fn on_call_end(&mut self, call: &str) {
        self.open.forget_call(call);
    }

    pub fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) {
        let Some(results) = self.open.remove(request) else { return };
        let result = match reply {
            Reply::Allow => results.allow,
            Reply::Answer(answer) => fill_answers(results.allow, answer),
            Reply::Deny(_) | Reply::Defer => results.deny,
        };
        input.push(&json!({ "id": rpc::response_id(request), "result": result }));
    }
}

/// `None` for a method that the runner has no reply to.
fn translate(method: &str, params: Params<'_>, activity: &mut Activity) -> Option<Translation> {
    match method {
        "item/commandExecution/requestApproval" => Some(command_request(params)),
        "item/fileChange/requestApproval" => Some(patch_request(activity.take_patch(&params.item_id.0))),
        "item/permissions/requestApproval" => Some(permissions_request(&params)),
        "mcpServer/elicitation/request" => Some(elicitation(&params)),
        "item/tool/requestUserInput" => Some(question(&params)),
        _ => None,
    }
}

fn decisions() -> Results {
    Results { allow: json!({ "decision": "accept" }), deny: json!({ "decision": "decline" }) }
}

fn command_request(params: Params<'_>) -> Translation {
    let command = unwrap_shell(params.command.unwrap_or_default());
    Translation {
        tool: "shell",
        input: Json::of(&json!({ "command": command, "cwd": params.cwd })),
        subject: Subject::Shell { command, dir: params.cwd },
        results: decisions(),
    }
}

fn patch_request(patch: Option<Json>) -> Translation {
    let patch = patch.unwrap_or_else(|| Json::of(&Value::Null));
    let subject = Subject::Edit(paths_in(&patch));
    Translation { tool: "apply_patch", input: patch, subject, results: decisions() }
}

fn permissions_request(params: &Params<'_>) -> Translation {
    let wanted = json!({ "permissions": params.permissions });
    Translation {
        tool: "request_permissions",
        input: Json::of(&wanted),
        subject: Subject::Other,
        results: Results { allow: wanted, deny: json!({ "permissions": {} }) },
    }
}

fn elicitation(params: &Params<'_>) -> Translation {
    Translation {
        tool: "mcp",
        input: Json::of(&json!({ "description": params.message })),
        subject: Subject::Other,
        results: Results {
            allow: json!({ "action": "accept", "content": {} }),
            deny: json!({ "action": "decline" }),
        },
    }
}

fn question(params: &Params<'_>) -> Translation {
    let parts: Items<Identified> = match params.questions {
        Some(list) => serde_json::from_str(list.get()).unwrap_or_default(),
        None => Items::default(),
    };
    let slots: Value = parts.0.into_iter().map(|part| (part.id.0, Value::Null)).collect();
    Translation {
        tool: "request_user_input",
        input: Json::of(&json!({ "questions": params.questions })),
        subject: Subject::Question,
        results: Results { allow: json!({ "answers": slots }), deny: json!({ "answers": {} }) },
    }
}

/// Gives `answer` to each part of a question.
fn fill_answers(mut result: Value, answer: &str) -> Value {
    if let Some(Value::Object(slots)) = result.get_mut("answers") {
        for slot in slots.values_mut() {
            *slot = json!({ "answers": [answer] });
        }
    }
    result
}

/// Each path that a patch changes, or moves a file to.
fn paths_in(patch: &Json) -> Vec<String> {
    let patch: Value = serde_json::from_str(patch.as_str()).unwrap_or_default();
    let Some(changes) = patch["changes"].as_array() else { return Vec::new() };
    let paths = changes.iter().flat_map(|change| [&change["path"], &change["kind"]["move_path"]]);
    paths.filter_map(Value::as_str).map(String::from).collect()
}

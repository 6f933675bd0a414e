//! What Codex asks of its client.

use serde_json::{Value, json};
use shotclock_core::agent::{AgentEvent, Json, Reply, Request, Subject};

use super::items::Items;
use super::shell::without_its_shell;
use super::wire::{Identified, Params};
use crate::Emit;
use crate::json::{Few, as_id};
use crate::lines::Input;
use crate::tables::OpenRequests;
use crate::translate::{refuse, tell};

/// How to say yes and no to each open request. A question's answers are filled in later.
#[derive(Debug, Default)]
pub(super) struct Requests(OpenRequests<[Value; 2]>);

impl Requests {
    pub fn on_request(
        &mut self,
        id: String,
        method: &str,
        params: Params<'_>,
        items: &mut Items,
        input: &mut Input,
        emit: Emit<'_>,
    ) {
        let decisions = || [json!({ "decision": "accept" }), json!({ "decision": "decline" })];
        let (tool, arguments, subject, answers) = match method {
            _ if self.0.is_full() => return refuse(&id, input),
            "item/commandExecution/requestApproval" => {
                let command = without_its_shell(params.command.unwrap_or_default());
                let arguments = Json::of(&json!({ "command": command, "cwd": params.cwd }));
                ("shell", arguments, Subject::Shell { command, dir: params.cwd }, decisions())
            }
            "item/fileChange/requestApproval" => {
                let patch = items.take_patch(&params.item_id.0).unwrap_or(Json::of(&Value::Null));
                let paths = paths_in(&patch);
                ("apply_patch", patch, Subject::Edit(paths), decisions())
            }
            "item/permissions/requestApproval" => {
                let wanted = json!({ "permissions": params.permissions });
                (
                    "request_permissions",
                    Json::of(&wanted),
                    Subject::Other,
                    [wanted, json!({ "permissions": {} })],
                )
            }
            "mcpServer/elicitation/request" => {
                let answers = [json!({ "action": "accept", "content": {} }), json!({ "action": "decline" })];
                ("mcp", Json::of(&json!({ "description": params.message })), Subject::Other, answers)
            }
            "item/tool/requestUserInput" => {
                let questions: Few<Identified> = params
                    .questions
                    .and_then(|list| serde_json::from_str(list.get()).ok())
                    .unwrap_or_default();
                let slots: Value =
                    questions.0.into_iter().map(|question| (question.id.0, Value::Null)).collect();
                let answers = [json!({ "answers": slots }), json!({ "answers": {} })];
                (
                    "request_user_input",
                    Json::of(&json!({ "questions": params.questions })),
                    Subject::Question,
                    answers,
                )
            }
            _ => return refuse(&id, input),
        };
        self.0.insert(id.clone(), Some(params.item_id.0.to_string()), answers);
        tell(
            emit,
            AgentEvent::Asked(Request {
                id,
                call: Some(params.item_id.0.into()),
                tool: tool.into(),
                input: arguments,
                subject,
            }),
        );
    }

    pub fn on_withdrawal(&mut self, request: String, emit: Emit<'_>) {
        self.0.remove(&request);
        tell(emit, AgentEvent::Withdrawn { request });
    }

    pub fn on_call_end(&mut self, call: &str) {
        self.0.forget_call(call);
    }

    pub fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) {
        let Some([mut yes, no]) = self.0.remove(request) else { return };
        if let (Reply::Answer(answer), Some(slots)) =
            (reply, yes.get_mut("answers").and_then(Value::as_object_mut))
        {
            slots.values_mut().for_each(|slot| *slot = json!({ "answers": [answer] }));
        }
        let result = if matches!(reply, Reply::Allow | Reply::Answer(_)) { yes } else { no };
        input.push(&json!({ "id": as_id(request), "result": result }));
    }
}

fn paths_in(patch: &Json) -> Vec<String> {
    let patch: Value = serde_json::from_str(patch.as_str()).unwrap_or_default();
    let paths = patch["changes"]
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(|change| [&change["path"], &change["kind"]["move_path"]]);
    paths.filter_map(|path| Some(path.as_str()?.to_owned())).collect()
}

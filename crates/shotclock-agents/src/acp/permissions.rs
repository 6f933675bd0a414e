//! An ACP agent's requests for permission.

use serde_json::json;
use shotclock_core::agent::{AgentEvent, Reply, Request, Subject};
use shotclock_core::approval::RuleScope;

use super::wire::{Params, PermissionOption, Update};
use crate::adapter::Emit;
use crate::lines::Input;
use crate::rpc;
use crate::tables::OpenRequests;
use crate::translate::subject;

/// The requests that wait for the runner's reply.
#[derive(Debug, Default)]
pub(super) struct Permissions {
    open: OpenRequests<OptionIds>,
}

/// The ids of the options that allow and deny a call, where the agent offers them.
#[derive(Debug)]
struct OptionIds {
    allow: Option<String>,
    deny: Option<String>,
}

impl Permissions {
    pub fn is_full(&self) -> bool {
        self.open.is_full()
    }

    pub fn on_request(&mut self, id: String, params: Params<'_>, emit: Emit<'_>) {
        // Each agent has its own ids, but the kinds are the protocol's.
        let options = OptionIds {
            allow: first_option(&params.options.0, ["allow_once", "allow_always"]),
            deny: first_option(&params.options.0, ["reject_once", "reject_always"]),
        };
        let request = request_for(id, params.update);
        self.open.insert(&request, options);
        emit(AgentEvent::Asked(request).into());
    }

    pub fn on_withdrawal(&mut self, request: String, emit: Emit<'_>) {
        self.open.withdraw(request, emit);
    }

    pub fn on_call_end(&mut self, call: &str) {
        self.open.forget_call(call);
    }

    /// Returns whether the request was open.
    pub fn reply(&mut self, request: &str, reply: &Reply, input: &mut Input) -> bool {
        let Some(options) = self.open.remove(request) else { return false };
        let option = if *reply == Reply::Allow { options.allow } else { options.deny };
        let outcome = match option {
            Some(option) => json!({ "outcome": "selected", "optionId": option }),
            None => json!({ "outcome": "cancelled" }),
        };
        let id = rpc::response_id(request);
        input.push(&json!({ "jsonrpc": "2.0", "id": id, "result": { "outcome": outcome } }));
        true
    }
}

/// The id of an option of the first of `kinds` that is offered.
fn first_option(options: &[PermissionOption], kinds: [&str; 2]) -> Option<String> {
    let option = kinds.into_iter().find_map(|kind| options.iter().find(|option| option.kind.0 == kind))?;
    Some(option.option_id.0.clone())
}

fn request_for(id: String, call: Update<'_>) -> Request {
    let tool = call.tool();
    let input = call.input();
    let scope = match call.kind.as_str() {
        "execute" => RuleScope::Shell,
        "edit" | "delete" | "move" => RuleScope::Edit,
        "read" | "search" => RuleScope::Read,
        "fetch" => RuleScope::Fetch,
        // The agent has left the kind out, or does not know it.
        _ if input.as_str().contains("\"command\":") => RuleScope::Shell,
        _ => RuleScope::Tool,
    };
    let mut subject = subject(scope, &input);
    if let Subject::Edit(paths) | Subject::Read(paths) = &mut subject {
        paths.extend(call.locations.0.into_iter().map(|location| location.path));
    }
    Request { id, call: Some(call.tool_call_id.0), tool, input, subject }
}

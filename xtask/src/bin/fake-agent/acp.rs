//! The Agent Client Protocol, version 1.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use crate::turn::{self, Dialect};
use crate::{prompt_text, send};

const SESSION: &str = "ses_00000000000000000000000001";

pub fn handle(message: &Value, out: &mut impl Write) -> Result<()> {
    let Some(id) = message.get("id") else { return Ok(()) };
    let Some(method) = message["method"].as_str() else { return Ok(()) };
    let result = match method {
        "initialize" => json!({"protocolVersion": 1, "agentCapabilities": {}, "authMethods": []}),
        "session/new" => json!({"sessionId": SESSION}),
        "session/prompt" => {
            turn::play(prompt_text(&message["params"]["prompt"]), &Acp, out)?;
            json!({"stopReason": "end_turn"})
        }
        _ => {
            let error = json!({"code": -32601, "message": "Method not found"});
            return send(out, &json!({"jsonrpc": "2.0", "id": id, "error": error}));
        }
    };
    send(out, &json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

struct Acp;

fn update(update: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": SESSION, "update": update}})
}

impl Dialect for Acp {
    fn text(&self, text: &str) -> Value {
        update(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}))
    }

    fn call(&self, id: &str, command: &str) -> Value {
        update(json!({
            "sessionUpdate": "tool_call", "toolCallId": id, "title": "bash", "kind": "execute",
            "status": "pending", "rawInput": {"command": command},
        }))
    }

    fn result(&self, id: &str, output: &str) -> Value {
        update(json!({
            "sessionUpdate": "tool_call_update", "toolCallId": id, "status": "completed",
            "content": [{"type": "content", "content": {"type": "text", "text": output}}],
        }))
    }
}

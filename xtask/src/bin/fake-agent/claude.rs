//! Claude Code's stream-json, with the fields and the order of lines of version 2.1.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};
use xtask::SERIAL;

use crate::turn::{self, Dialect};
use crate::{prompt_text, send};

const MODEL: &str = "claude-fake";
const MESSAGE_ID: &str = "msg_000000000001";
const TIMESTAMP: &str = "2026-01-01T00:00:00.000Z";

pub fn handle(message: &Value, out: &mut impl Write) -> Result<()> {
    match message["type"].as_str() {
        Some("user") => Claude::new().turn(message, out),
        Some("control_request") => {
            let id = &message["request_id"];
            let response = if message["request"]["subtype"] == "initialize" {
                json!({"subtype": "success", "request_id": id, "response": {"commands": [], "models": []}})
            } else {
                json!({"subtype": "error", "request_id": id, "error": "Unsupported control request"})
            };
            send(out, &json!({"type": "control_response", "response": response}))
        }
        _ => Ok(()),
    }
}

struct Claude {
    session: String,
}

impl Claude {
    fn new() -> Self {
        let chosen = std::env::args().skip_while(|arg| arg != "--session-id").nth(1);
        Self { session: chosen.unwrap_or_else(|| "11111111-1111-4111-8111-111111111111".into()) }
    }

    fn turn(&self, message: &Value, out: &mut impl Write) -> Result<()> {
        let uuid = &message["uuid"];
        let state =
            |state| self.line(json!({"type": "system", "subtype": "session_state_changed", "state": state}));
        let lifecycle =
            |state| self.line(json!({"type": "command_lifecycle", "command_uuid": uuid, "state": state}));
        let opening = [
            state("running"),
            lifecycle("queued"),
            lifecycle("started"),
            self.line(json!({"type": "system", "subtype": "init", "model": MODEL, "tools": ["Bash"]})),
            self.event(json!({"type": "message_start", "message": assistant_message(json!([]))})),
            self.event(json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}})),
        ];
        for line in &opening {
            send(out, line)?;
        }
        turn::play(prompt_text(&message["message"]["content"]), self, out)?;
        let closing = [
            self.event(json!({"type": "content_block_stop", "index": 0})),
            self.event(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10}})),
            self.event(json!({"type": "message_stop"})),
            self.line(json!({
                "type": "result", "subtype": "success", "is_error": false, "result": "done", "num_turns": 1,
                "stop_reason": "end_turn", "terminal_reason": "completed", "permission_denials": [],
                "total_cost_usd": 0.001, "usage": {"input_tokens": 100, "output_tokens": 10},
                "modelUsage": {MODEL: {
                    "inputTokens": 100, "outputTokens": 10, "cacheReadInputTokens": 0,
                    "cacheCreationInputTokens": 0, "costUSD": 0.001,
                }},
                "user_message_uuids": Vec::from_iter(uuid.as_str()),
            })),
            lifecycle("completed"),
            state("idle"),
        ];
        for line in &closing {
            send(out, line)?;
        }
        Ok(())
    }

    fn line(&self, mut fields: Value) -> Value {
        fields["session_id"] = self.session.as_str().into();
        fields["uuid"] = format!("{SERIAL}-0000-4000-8000-000000000000").into();
        fields
    }

    fn event(&self, event: Value) -> Value {
        self.line(json!({"type": "stream_event", "event": event, "parent_tool_use_id": null, "api_message_id": MESSAGE_ID}))
    }

    fn message(&self, role: &str, message: Value) -> Value {
        self.line(
            json!({"type": role, "message": message, "parent_tool_use_id": null, "timestamp": TIMESTAMP}),
        )
    }
}

fn assistant_message(content: Value) -> Value {
    json!({
        "id": MESSAGE_ID, "type": "message", "role": "assistant", "model": MODEL, "content": content,
        "stop_reason": null, "stop_sequence": null, "usage": {"input_tokens": 100, "output_tokens": 1},
    })
}

impl Dialect for Claude {
    fn text(&self, text: &str) -> Value {
        self.event(
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
        )
    }

    fn call(&self, id: &str, command: &str) -> Value {
        let block = json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}});
        self.message("assistant", assistant_message(json!([block])))
    }

    fn result(&self, id: &str, output: &str) -> Value {
        let block = json!({"tool_use_id": id, "type": "tool_result", "content": output, "is_error": false});
        self.message("user", json!({"role": "user", "content": [block]}))
    }
}

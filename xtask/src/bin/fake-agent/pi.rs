//! pi's rpc mode.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use crate::turn::{self, Dialect};
use crate::{prompt_text, send};

pub fn handle(message: &Value, out: &mut impl Write) -> Result<()> {
    send(
        out,
        &json!({"type": "response", "command": message["type"], "success": true, "data": {"sessionId": "session"}}),
    )?;
    if message["type"] == "prompt" {
        turn::play(prompt_text(&message["message"]), &Pi, out)?;
        send(out, &json!({"type": "agent_settled", "aborted": false}))?;
    }
    Ok(())
}

struct Pi;

impl Dialect for Pi {
    fn text(&self, text: &str) -> Value {
        let cost = json!({"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0});
        let usage = json!({"input": 100, "output": 10, "cacheRead": 20, "cacheWrite": 0, "totalTokens": 130, "cost": cost});
        json!({"type": "message_update", "usage": usage, "assistantMessageEvent": {"type": "text_delta", "contentIndex": 0, "delta": text}})
    }

    fn call(&self, id: &str, command: &str) -> Value {
        json!({"type": "tool_execution_start", "toolCallId": id, "toolName": "bash", "args": {"command": command}})
    }

    fn result(&self, id: &str, output: &str) -> Value {
        let result = json!({"content": [{"type": "text", "text": output}]});
        json!({"type": "tool_execution_end", "toolCallId": id, "toolName": "bash", "result": result, "isError": false})
    }
}

//! The protocol of `codex app-server`.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use crate::turn::{self, Dialect};
use crate::{prompt_text, send};

const THREAD: &str = "01a2cf8b-a8ed-7811-94c1-9a8384197981";

pub fn handle(message: &Value, out: &mut impl Write) -> Result<()> {
    let Some(id) = message.get("id") else { return Ok(()) };
    send(out, &json!({"id": id, "result": {"thread": {"id": THREAD}}}))?;
    if message["method"] == "turn/start" {
        turn::play(prompt_text(&message["params"]["input"]), &Codex, out)?;
        send(out, &notice("turn/completed", json!({"turn": {"status": "completed"}})))?;
    }
    Ok(())
}

struct Codex;

fn notice(method: &str, mut params: Value) -> Value {
    params["threadId"] = THREAD.into();
    params["turnId"] = THREAD.into();
    json!({"method": method, "params": params, "emittedAtMs": 1_798_755_633_000_u64})
}

impl Dialect for Codex {
    fn text(&self, text: &str) -> Value {
        notice("item/agentMessage/delta", json!({"itemId": "msg_1", "delta": text}))
    }

    fn call(&self, id: &str, command: &str) -> Value {
        let command = format!("/bin/bash -c '{command}'");
        let item = json!({"type": "commandExecution", "id": id, "command": command, "cwd": "/work", "status": "inProgress"});
        notice("item/started", json!({"item": item}))
    }

    fn result(&self, id: &str, output: &str) -> Value {
        let item = json!({"type": "commandExecution", "id": id, "status": "completed", "aggregatedOutput": output, "exitCode": 0});
        notice("item/completed", json!({"item": item}))
    }
}

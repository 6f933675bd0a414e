//! Requests that wait for a person, and the rules that say which do.

mod rules;
mod shell;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use self::rules::{Policy, Rule, RuleScope, Ruling, Stance};
use crate::agent::{Json, Request, Subject, describe_call};
use crate::command::CommandError;
use crate::text::{list_some, printable};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: String,
    pub tool: String,
    #[schemars(with = "Value")]
    pub input: Json,
    pub is_question: bool,
    /// The rule that asked.
    pub why: String,
    /// The same for the same call, when the agent makes it again.
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Deny {
        reason: Option<String>,
    },
    Answer {
        answer: String,
    },
    /// Nobody decided: the agent stopped asking.
    Withdrawn,
}

impl Approval {
    pub fn new(number: usize, request: &Request, why: String) -> Self {
        let Request { tool, input, subject, .. } = request.clone();
        Self {
            id: id_of(number),
            tool,
            input,
            is_question: subject == Subject::Question,
            why,
            key: key_of(request),
        }
    }

    /// All of its input. What a screen would hide is spelt out, since a person signs for it.
    pub fn in_full(&self) -> String {
        let input: Value = serde_json::from_str(self.input.as_str()).unwrap_or_default();
        let field = |(name, value): (&String, &Value)| match value.as_str() {
            Some(text) if text.contains('\n') => format!("{name}:\n{text}"),
            Some(text) => format!("{name}: {text}"),
            None => format!("{name}: {value:#}"),
        };
        let text = input.as_object().map_or(self.input.as_str().into(), |fields| {
            fields.iter().map(field).collect::<Vec<_>>().join("\n")
        });
        let is_hidden = |c: char| !"\n\t".contains(c) && printable(c.encode_utf8(&mut [0; 4])).is_empty();
        text.chars().flat_map(|c| if is_hidden(c) { c.escape_unicode().collect() } else { vec![c] }).collect()
    }

    pub fn describe(&self) -> String {
        describe_call(&self.tool, self.input.as_str())
    }
}

pub(crate) fn id_of(number: usize) -> String {
    format!("a{number}")
}

pub(crate) fn key_of(request: &Request) -> String {
    let canonical = match &request.subject {
        Subject::Shell { command, dir } => serde_json::json!(["shell", command.trim(), dir]),
        _ => {
            let mut input: Value = serde_json::from_str(request.input.as_str())
                .unwrap_or_else(|_| request.input.as_str().into());
            input.sort_all_objects();
            serde_json::json!([request.tool, input])
        }
    };
    const_hex::encode(&Sha256::digest(canonical.to_string())[..16])
}

/// Which of `pending` a person's decision is for. `asked` is how many requests the run has had.
pub fn choose(
    pending: &[&Approval],
    asked: usize,
    id: Option<&str>,
    decision: &Decision,
) -> Result<usize, CommandError> {
    let index = match (id, pending.len()) {
        (None, 0) => return Err(CommandError::NothingPending),
        (None, 1) => 0,
        (None, _) => {
            let all = list_some(
                pending.iter().map(|approval| format!("{} ({})", approval.id, approval.describe())),
            );
            return Err(CommandError::SeveralPending { pending: all });
        }
        (Some(id), _) => pending.iter().position(|approval| approval.id == id).ok_or_else(|| {
            let is_known = (1..=asked).any(|number| id_of(number) == id);
            if is_known {
                CommandError::AlreadyDecided { id: id.into() }
            } else {
                CommandError::NoSuchRequest { id: id.into() }
            }
        })?,
    };
    let Approval { id, is_question, .. } = pending[index];
    match (decision, is_question) {
        (Decision::Allow, true) => Err(CommandError::IsAQuestion { id: id.clone() }),
        (Decision::Answer { .. }, false) => Err(CommandError::NotAQuestion { id: id.clone() }),
        _ => Ok(index),
    }
}

//! Requests that wait for a person, and the rules that say which do.

mod ruling;
mod shell;
mod targets;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use self::ruling::Ruling;
use crate::agent::{Json, Request, Subject, describe_call};
pub use crate::job::{Policy, Rule, RuleScope, Stance};
use crate::text::spell_out_hidden;

/// A call or a question that is put to a person.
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

/// What has become of an [`Approval`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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

/// A question as Claude Code and Codex put it.
#[derive(Debug, Deserialize)]
pub struct MultipleChoice {
    pub question: String,
    pub options: Vec<Choice>,
}

#[derive(Debug, Deserialize)]
pub struct Choice {
    pub label: String,
    #[serde(default)]
    pub description: String,
}

impl Decision {
    /// Such as `denied: too risky`.
    pub fn describe(&self) -> String {
        match self {
            Self::Allow => "approved".into(),
            Self::Deny { reason: None } => "denied".into(),
            Self::Deny { reason: Some(reason) } => format!("denied: {reason}"),
            Self::Answer { answer } => format!("answered: {answer}"),
            Self::Withdrawn => "withdrawn".into(),
        }
    }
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

    /// The whole input. What a screen would hide is spelt out, since a person approves it by this text.
    pub fn in_full(&self) -> String {
        let input: Value = serde_json::from_str(self.input.as_str()).unwrap_or_default();
        let Some(fields) = input.as_object() else { return spell_out_hidden(self.input.as_str()) };
        let mut lines: Vec<_> = fields.iter().map(|(name, value)| describe_field(name, value)).collect();
        // An edit reads from its old text to its new.
        lines.sort_by_key(|line| line.starts_with("new"));
        spell_out_hidden(&lines.join("\n"))
    }

    /// The question and the answers that it offers, if there is only one question.
    pub fn multiple_choice(&self) -> Option<MultipleChoice> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Input {
            questions: [MultipleChoice; 1],
        }
        let Input { questions: [question] } = serde_json::from_str(self.input.as_str()).ok()?;
        (self.is_question && !question.options.is_empty()).then_some(question)
    }

    pub fn describe(&self) -> String {
        describe_call(&self.tool, self.input.as_str())
    }
}

fn describe_field(name: &str, value: &Value) -> String {
    match value.as_str() {
        Some(text) if text.contains('\n') => format!("{name}:\n{text}"),
        Some(text) => format!("{name}: {text}"),
        None => format!("{name}: {value:#}"),
    }
}

/// The id of a run's request, counted from 1.
pub(crate) fn id_of(number: usize) -> String {
    format!("a{number}")
}

/// A digest that is the same whenever the agent makes the same call.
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

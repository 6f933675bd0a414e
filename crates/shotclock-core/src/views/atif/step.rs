//! One step of a trajectory. The format refuses unknown keys, so what it has no field for goes in an `extra`.

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::agent::{Call, CallResult, Json};
use crate::usage::Usage;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Source {
    System,
    User,
    Agent,
}

/// A message to the agent, one answer of the model's with its calls and their results, or an act of the runner's.
#[derive(Debug, Serialize)]
pub struct Step {
    pub(super) step_id: u64,
    timestamp: Timestamp,
    pub(super) source: Source,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) model_name: Option<String>,
    pub(super) message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) reasoning_content: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Observation::is_empty")]
    pub(super) observation: Observation,
    #[serde(rename = "metrics", skip_serializing_if = "is_nothing", serialize_with = "as_metrics")]
    pub(super) usage: Usage,
    #[serde(skip_serializing_if = "Value::is_null")]
    extra: Value,
}

impl Step {
    pub(super) fn new(source: Source, timestamp: Timestamp, message: &str, extra: Value) -> Self {
        Self {
            step_id: 0,
            timestamp,
            source,
            model_name: None,
            message: message.into(),
            reasoning_content: String::new(),
            tool_calls: Vec::new(),
            observation: Observation::default(),
            usage: Usage::default(),
            extra,
        }
    }

    pub(super) fn awaits_a_result(&self) -> bool {
        self.tool_calls.iter().any(|call| call.is_open)
    }

    /// Whether every call has returned, so that what the model does next is another answer.
    pub(super) fn is_answered(&self) -> bool {
        !self.tool_calls.is_empty() && !self.awaits_a_result()
    }

    /// The place for what has come of the call `id`.
    pub(super) fn result_of(&mut self, id: &str) -> &mut CallOutcome {
        let results = &mut self.observation.results;
        match results.iter().position(|result| result.source_call_id.as_deref() == Some(id)) {
            Some(index) => &mut results[index],
            None => {
                results.push_mut(CallOutcome { source_call_id: Some(id.into()), ..CallOutcome::default() })
            }
        }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct ToolCall {
    pub tool_call_id: String,
    function_name: String,
    pub arguments: Json,
    #[serde(skip)]
    pub is_open: bool,
}

impl ToolCall {
    pub fn of(call: &Call) -> Self {
        let mut arguments = call.input.portable();
        // The format takes only an object.
        if !arguments.as_str().starts_with('{') {
            arguments = Json::spliced(&[r#"{"input":"#, arguments.as_str(), "}"]);
        }
        Self { tool_call_id: call.id.clone(), function_name: call.tool.clone(), arguments, is_open: true }
    }
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Observation {
    pub results: Vec<CallOutcome>,
}

impl Observation {
    fn is_empty(&self) -> bool {
        self.results.is_empty()
    }
}

#[derive(Debug, Default, Serialize)]
pub(super) struct CallOutcome {
    #[serde(skip_serializing_if = "Option::is_none")]
    source_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    subagent_trajectory_ref: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    extra: Value,
}

impl CallOutcome {
    pub fn fill(&mut self, result: &CallResult) {
        self.content = Some(result.output.clone());
        self.extra = json!({ "failed": result.failed });
    }

    pub fn refer_to(&mut self, subagent: &str) {
        self.subagent_trajectory_ref = json!([{ "trajectory_id": subagent }]);
    }
}

/// Usage in the format's terms. What nobody has reported is absent.
#[derive(Debug, Default, Serialize)]
pub(super) struct Metrics {
    /// With those that were read from the cache or written to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Value::is_null")]
    extra: Value,
}

impl Metrics {
    pub fn of(usage: Usage) -> Self {
        let mut metrics = Self { cost_usd: usage.cost_usd, ..Self::default() };
        if prompt_tokens(usage) > 0 || usage.output_tokens > 0 {
            metrics.prompt_tokens = Some(prompt_tokens(usage));
            metrics.completion_tokens = Some(usage.output_tokens);
            metrics.cached_tokens = Some(usage.cache_read_tokens);
        }
        if usage.cache_write_tokens > 0 {
            metrics.extra = json!({ "cache_write_tokens": usage.cache_write_tokens });
        }
        metrics
    }
}

pub(super) fn prompt_tokens(usage: Usage) -> u64 {
    usage.input_tokens.saturating_add(usage.cache_read_tokens).saturating_add(usage.cache_write_tokens)
}

fn is_nothing(usage: &Usage) -> bool {
    *usage == Usage::default()
}

fn as_metrics<S: Serializer>(usage: &Usage, serializer: S) -> Result<S::Ok, S::Error> {
    Metrics::of(*usage).serialize(serializer)
}

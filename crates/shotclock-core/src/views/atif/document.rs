//! The fields of a trajectory beside its steps.

use serde::Serialize;
use serde_json::{Value, json};

use super::step::Metrics;
use crate::views::record::Record;

const SCHEMA_VERSION: &str = "ATIF-v1.8";

/// A trajectory, less `steps` and `subagent_trajectories`.
#[derive(Debug, Serialize)]
pub struct Trajectory {
    schema_version: &'static str,
    session_id: String,
    trajectory_id: String,
    agent: Agent,
    #[serde(skip_serializing_if = "Option::is_none")]
    final_metrics: Option<FinalMetrics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra: Option<Value>,
}

#[derive(Debug, Serialize)]
struct Agent {
    name: String,
    /// The format needs one, and a journal has none.
    version: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_name: Option<String>,
}

#[derive(Debug, Serialize)]
struct FinalMetrics {
    #[serde(skip_serializing_if = "Option::is_none")]
    total_prompt_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_cached_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_cost_usd: Option<f64>,
    total_steps: u64,
}

impl Trajectory {
    pub fn of_run(record: &Record, total_steps: u64) -> Self {
        let total = Metrics::of(record.usage);
        let final_metrics = FinalMetrics {
            total_prompt_tokens: total.prompt_tokens,
            total_completion_tokens: total.completion_tokens,
            total_cached_tokens: total.cached_tokens,
            total_cost_usd: total.cost_usd.filter(|_| record.is_cost_known()),
            total_steps,
        };
        let extra = json!({
            "name": record.name, "state": record.state, "outcome": record.outcome, "reason": record.reason,
            "iterations": record.iterations, "session_id": record.session_id,
        });
        let mut trajectory = Self::of_subagent(record, &record.run);
        trajectory.agent.model_name = record.model.clone();
        Self { final_metrics: Some(final_metrics), extra: Some(extra), ..trajectory }
    }

    /// A subagent's model is not known, and its usage is part of the run's.
    pub fn of_subagent(record: &Record, id: &str) -> Self {
        let name = record.agent.map_or_else(|| "unknown".into(), |kind| kind.to_string());
        Self {
            schema_version: SCHEMA_VERSION,
            session_id: record.run.clone(),
            trajectory_id: id.into(),
            agent: Agent { name, version: "unknown", model_name: None },
            final_metrics: None,
            extra: None,
        }
    }
}

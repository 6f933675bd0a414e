//! Naming the end of a run whose pod cannot. Nothing here does I/O.

use std::fmt::Display;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use shotclock_core::outcome::{Ending, Outcome, Reason};
use shotclock_core::text::{one_line, tail};

/// A pod that is still there this long after its grace period is on a node that has gone.
const NODE_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);
const MAX_MESSAGE_BYTES: usize = 600;
/// The kubelet gives every eviction one reason. Its messages have these words for the limit of a pod, a container and a volume.
const STORAGE_EVICTIONS: [&str; 3] = [
    "ephemeral local storage usage exceeds",
    "exceeded its local ephemeral storage limit",
    "Usage of EmptyDir volume",
];

/// How far a run's pod has come, by the server's own records.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    Starting,
    /// The pod has not reported within the time that it had to start.
    Overdue,
    Reporting,
}

/// What the cluster shows of one launch.
pub(super) struct Observation<'a> {
    pub job: Option<&'a Value>,
    pub pod: Option<&'a Value>,
    pub progress: Progress,
}

impl Observation<'_> {
    /// `None` while the pod may yet end the run itself.
    pub fn diagnose(&self, now: Timestamp) -> Option<Ending> {
        if self.progress == Progress::Reporting
            && let Some(ending) = self.pod.and_then(passed_limit)
        {
            return Some(ending);
        }
        let message = match self.pod {
            Some(pod) => self.fault_of_pod(pod, now)?,
            None => self.fault_without_pod()?,
        };
        let reason = if self.progress == Progress::Reporting { Reason::Lost } else { Reason::Spawn };
        Some(Ending::runner_error(reason, message))
    }

    fn fault_of_pod(&self, pod: &Value, now: Timestamp) -> Option<String> {
        // A sidecar keeps a pod running after its runner has stopped.
        if has_finished(pod) || runner_state(pod)["terminated"].is_object() {
            let cause = why_stopped(pod).unwrap_or("Kubernetes gave no reason".into());
            return Some(format!("the pod stopped ({cause})"));
        }
        if deletion_time(pod).is_some_and(|deleted| now.duration_since(deleted) > NODE_TIMEOUT) {
            return Some("the pod's node stopped answering".into());
        }
        if self.progress != Progress::Overdue {
            return None;
        }
        let fallback = "it runs, but has not reached the server; check --link-url and the network policy";
        Some(did_not_start(why_waiting(pod).as_deref().unwrap_or(fallback)))
    }

    fn fault_without_pod(&self) -> Option<String> {
        let Some(job) = self.job else {
            return Some("the run's Job was deleted".into());
        };
        if self.progress == Progress::Reporting || condition(job, "Failed", "True").is_some() {
            return Some("the pod was deleted".into());
        }
        if self.progress != Progress::Overdue {
            return None;
        }
        Some(did_not_start(
            "the Job has made no pod; look at its events, the namespace's quota and its pod security level",
        ))
    }
}

/// The ending of a pod that was stopped for what it used itself, and not because its node was short.
fn passed_limit(pod: &Value) -> Option<Ending> {
    let status = &pod["status"];
    let message = status["message"].as_str().unwrap_or_default();
    let (reason, resource) = if status["reason"] == "Evicted" {
        let is_for_storage = STORAGE_EVICTIONS.iter().any(|words| message.contains(words));
        is_for_storage.then_some((Reason::Disk, "storage"))?
    } else if runner_state(pod)["terminated"]["reason"] == "OOMKilled" {
        (Reason::Memory, "memory")
    } else {
        return None;
    };
    let message = format!("the pod ran out of {resource} ({})", why_stopped(pod)?);
    Some(Ending::at_limit(Outcome::OverBudget, reason, message))
}

/// The ending of a run whose Job the cluster never accepted.
pub(super) fn job_not_made(error: &impl Display) -> Ending {
    Ending::runner_error(Reason::Spawn, format!("the run's Job could not be made: {error}"))
}

pub(super) fn has_finished(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

fn did_not_start(cause: &str) -> String {
    format!("the pod did not start within --pod-start-timeout ({cause})")
}

fn why_stopped(pod: &Value) -> Option<String> {
    if let Some(cause) = describe(&pod["status"]) {
        return Some(cause);
    }
    if let Some(cause) = condition(pod, "DisruptionTarget", "True").and_then(describe) {
        return Some(cause);
    }
    let exit = &runner_state(pod)["terminated"];
    Some(format!("exit code {}, {}", exit["exitCode"], describe(exit)?))
}

fn why_waiting(pod: &Value) -> Option<String> {
    let unscheduled = condition(pod, "PodScheduled", "False").and_then(describe);
    unscheduled.or_else(|| describe(&runner_state(pod)["waiting"]))
}

fn deletion_time(pod: &Value) -> Option<Timestamp> {
    pod["metadata"]["deletionTimestamp"].as_str()?.parse().ok()
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    let conditions = object["status"]["conditions"].as_array()?;
    conditions.iter().find(|condition| condition["type"] == kind && condition["status"] == status)
}

/// The reason and the message of a state, as in `Evicted: The node was low on memory`.
fn describe(state: &Value) -> Option<String> {
    let reason = state["reason"].as_str()?;
    let Some(message) = state["message"].as_str() else {
        return Some(reason.into());
    };
    Some(format!("{reason}: {}", one_line(tail(message, MAX_MESSAGE_BYTES), MAX_MESSAGE_BYTES)))
}

/// The state of the pod's first container, or null.
fn runner_state(pod: &Value) -> &Value {
    let name = &pod["spec"]["containers"][0]["name"];
    if let Some(statuses) = pod["status"]["containerStatuses"].as_array()
        && let Some(status) = statuses.iter().find(|status| status["name"] == *name)
    {
        return &status["state"];
    }
    &Value::Null
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn diagnosis_of(job: Option<&Value>, pod: Option<&Value>, progress: Progress) -> Option<String> {
        let ending = Observation { job, pod, progress }.diagnose(Timestamp::UNIX_EPOCH)?;
        Some(format!("{}: {}", ending.reason?, ending.message))
    }

    fn with_pod(status: &Value, progress: Progress) -> Option<String> {
        let pod = json!({ "spec": { "containers": [{ "name": "run" }] }, "status": status });
        diagnosis_of(Some(&json!({})), Some(&pod), progress)
    }

    #[test]
    fn each_way_of_losing_a_pod_is_named() {
        let evicted =
            json!({ "phase": "Failed", "reason": "Evicted", "message": "The node was low on memory" });
        assert_eq!(
            with_pod(&evicted, Progress::Reporting).unwrap(),
            "lost: the pod stopped (Evicted: The node was low on memory)"
        );

        let runner =
            json!({ "name": "run", "state": { "terminated": { "exitCode": 137, "reason": "OOMKilled" } } });
        let killed_beside_a_sidecar = json!({ "phase": "Running", "containerStatuses": [runner] });
        assert_eq!(
            with_pod(&killed_beside_a_sidecar, Progress::Reporting).unwrap(),
            "memory: the pod ran out of memory (exit code 137, OOMKilled)"
        );

        let condition = json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable" });
        let unscheduled = json!({ "phase": "Pending", "conditions": [condition] });
        assert_eq!(with_pod(&unscheduled, Progress::Starting), None);
        assert_eq!(
            with_pod(&unscheduled, Progress::Overdue).unwrap(),
            "spawn: the pod did not start within --pod-start-timeout (Unschedulable)"
        );

        assert_eq!(with_pod(&json!({ "phase": "Running" }), Progress::Reporting), None);
    }

    #[test]
    fn only_an_eviction_for_the_pods_own_storage_is_over_its_budget() {
        for (message, reason) in [
            ("Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ", "disk"),
            (r#"Container run exceeded its local ephemeral storage limit "1Gi". "#, "disk"),
            (r#"Usage of EmptyDir volume "tmp" exceeds the limit "1Gi". "#, "disk"),
            ("The node was low on resource: ephemeral-storage. ", "lost"),
        ] {
            let evicted = json!({ "phase": "Failed", "reason": "Evicted", "message": message });
            let diagnosis = with_pod(&evicted, Progress::Reporting).unwrap();
            assert!(diagnosis.starts_with(reason) && diagnosis.contains(message.trim()), "{diagnosis}");
        }
    }

    #[test]
    fn a_missing_pod_is_a_fault_unless_it_is_still_to_be_made() {
        let job = json!({});
        assert_eq!(diagnosis_of(Some(&job), None, Progress::Starting), None);
        assert!(
            diagnosis_of(Some(&job), None, Progress::Overdue).unwrap().contains("the Job has made no pod")
        );
        assert_eq!(diagnosis_of(Some(&job), None, Progress::Reporting).unwrap(), "lost: the pod was deleted");
        assert_eq!(diagnosis_of(None, None, Progress::Starting).unwrap(), "spawn: the run's Job was deleted");
    }
}

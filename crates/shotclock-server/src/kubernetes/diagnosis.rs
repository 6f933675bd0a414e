//! Naming the end of a run whose pod cannot.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::text::{one_line, tail};

/// After its grace period, a pod that is still there is on a node that has gone.
const VANISHED_NODE: SignedDuration = SignedDuration::from_secs(30);

pub(super) struct Sighting<'a> {
    pub job: Option<&'a Value>,
    pub pod: Option<&'a Value>,
    /// The pod has begun to report.
    pub has_started: bool,
    pub is_late_to_start: bool,
}

pub(super) fn has_finished(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    object["status"]["conditions"]
        .as_array()?
        .iter()
        .find(|condition| condition["type"] == kind && condition["status"] == status)
}

/// `Evicted: The node was low on memory`.
fn account(state: &Value) -> Option<String> {
    let reason = state["reason"].as_str()?;
    Some(
        state["message"]
            .as_str()
            .map_or(reason.into(), |message| format!("{reason}: {}", one_line(tail(message, 600), 600))),
    )
}

fn state_of_the_runner(pod: &Value) -> &Value {
    let statuses = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
    let mut own = statuses.filter(|status| status["name"] == pod["spec"]["containers"][0]["name"]);
    own.next().map_or(&Value::Null, |status| &status["state"])
}

/// `None` while the pod may yet end the run itself.
pub(super) fn diagnose(
    Sighting { job, pod, has_started, is_late_to_start }: &Sighting<'_>,
    now: Timestamp,
) -> Option<Ending> {
    let (seen, state) = (pod.unwrap_or(&Value::Null), state_of_the_runner(pod.unwrap_or(&Value::Null)));
    let deleted =
        seen["metadata"]["deletionTimestamp"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    let cause = match (job, pod) {
        (_, Some(pod)) if has_finished(pod) || state["terminated"].is_object() => {
            let exit = &state["terminated"];
            let of_the_runner = || Some(format!("exit code {}, {}", exit["exitCode"], account(exit)?));
            let cause = account(&pod["status"])
                .or_else(|| account(condition(pod, "DisruptionTarget", "True")?))
                .or_else(of_the_runner);
            format!("the pod stopped ({})", cause.unwrap_or("Kubernetes gave no reason".into()))
        }
        (_, Some(_)) if deleted.is_some_and(|deleted| now.duration_since(deleted) > VANISHED_NODE) => {
            "the pod's node stopped answering".into()
        }
        (None, None) => "the run's Job was deleted".into(),
        (Some(job), None) if *has_started || condition(job, "Failed", "True").is_some() => {
            "the pod was deleted".into()
        }
        _ if *is_late_to_start && !has_started => {
            let cause = condition(seen, "PodScheduled", "False")
                .and_then(account)
                .or_else(|| account(&state["waiting"]));
            let cause = cause.unwrap_or(match pod {
                Some(_) => "it runs, but has not reached the server; check --link-url and the network policy".into(),
                None => "the Job has made no pod; look at its events, the namespace's quota and its pod security level".into(),
            });
            format!("the pod did not start within --pod-start-timeout ({cause})")
        }
        _ => return None,
    };
    Some(Ending::runner_error(if *has_started { Reason::Lost } else { Reason::Spawn }, cause))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn told(status: Value, has_started: bool, is_late_to_start: bool) -> Option<String> {
        let pod = json!({ "spec": { "containers": [{ "name": "run" }] }, "status": status });
        let ending = diagnose(
            &Sighting { job: Some(&json!({})), pod: Some(&pod), has_started, is_late_to_start },
            Timestamp::UNIX_EPOCH,
        )?;
        Some(format!("{}: {}", ending.reason?, ending.message))
    }

    #[test]
    fn each_way_of_losing_a_pod_is_named() {
        let evicted =
            json!({ "phase": "Failed", "reason": "Evicted", "message": "The node was low on memory" });
        assert_eq!(
            told(evicted, true, false).unwrap(),
            "lost: the pod stopped (Evicted: The node was low on memory)"
        );
        // A sidecar keeps the pod running.
        let killed = json!({ "phase": "Running", "containerStatuses": [{ "name": "run", "state": { "terminated": { "exitCode": 137, "reason": "OOMKilled" } } }] });
        assert_eq!(told(killed, true, false).unwrap(), "lost: the pod stopped (exit code 137, OOMKilled)");
        let unplaced = json!({ "phase": "Pending", "conditions": [{ "type": "PodScheduled", "status": "False", "reason": "Unschedulable" }] });
        assert_eq!(told(unplaced.clone(), false, false), None);
        assert_eq!(
            told(unplaced, false, true).unwrap(),
            "spawn: the pod did not start within --pod-start-timeout (Unschedulable)"
        );
        assert_eq!(told(json!({ "phase": "Running" }), true, true), None);
    }
}

//! The Job for one run, from the operator's pod template.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use shotclock_client::TOKEN_VARIABLE;
use shotclock_core::job::Limits;
use shotclock_store::text_file;

use super::error::TemplateError;
use super::resources;

pub(super) const SERVER_LABEL: &str = "shotclock/server";
pub(super) const LAUNCH_LABEL: &str = "shotclock/launch";
pub(super) const RUN_ANNOTATION: &str = "shotclock/run";
const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
/// The same in every pod, since a session and its workspace know their own paths.
const HOME: &str = "/var/lib/shotclock";
const HOME_VOLUME: &str = "shotclock-home";
/// The time that a pod gets after `limits.grace`, for the patch, the hooks and the last upload.
const SHUTDOWN_MARGIN: Duration = Duration::from_secs(60);

/// A `PodTemplateSpec`, whose first container runs shotclock.
pub(super) struct Template(Value);

/// What differs from one Job to the next.
pub(super) struct JobParams<'a> {
    pub server_id: &'a str,
    pub name: &'a str,
    pub run: &'a str,
    pub link_url: &'a str,
    pub token: &'a str,
    pub deadline: Duration,
    pub limits: &'a Limits,
}

impl Template {
    /// Reads a PodTemplate or a Pod.
    pub fn read(path: &Path) -> Result<Self, TemplateError> {
        let text = text_file::read(path, text_file::MAX_JOB_BYTES)?;
        let document: Value =
            serde_saphyr::from_str(&text).map_err(|error| TemplateError::Yaml(error.into()))?;
        let template = document.get("template").unwrap_or(&document);
        let spec = &template["spec"];
        if !spec["containers"][0]["image"].is_string() {
            return Err(TemplateError::NoImage);
        }
        let labels = template["metadata"]["labels"].as_object().cloned().unwrap_or_default();
        let annotations = template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        Ok(Self(json!({ "metadata": { "labels": labels, "annotations": annotations }, "spec": spec })))
    }

    pub fn job(&self, params: &JobParams<'_>) -> Value {
        let mut pod = self.0.clone();
        add_metadata(&mut pod["metadata"], params);
        complete_pod_spec(&mut pod["spec"], params);
        complete_container(&mut pod["spec"]["containers"][0], params);

        let mut metadata = json!({ "name": params.name });
        add_metadata(&mut metadata, params);
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": metadata,
            // Kubernetes must not retry: only the runner knows what is worth another attempt.
            "spec": { "backoffLimit": 0, "activeDeadlineSeconds": params.deadline.as_secs(), "template": pod },
        })
    }
}

fn add_metadata(metadata: &mut Value, params: &JobParams<'_>) {
    metadata["labels"][MANAGED_BY_LABEL] = json!("shotclock");
    metadata["labels"][SERVER_LABEL] = json!(params.server_id);
    metadata["labels"][LAUNCH_LABEL] = json!(params.name);
    metadata["annotations"][RUN_ANNOTATION] = json!(params.run);
}

fn complete_pod_spec(spec: &mut Value, params: &JobParams<'_>) {
    spec["restartPolicy"] = json!("Never");
    set_default(&mut spec["automountServiceAccountToken"], json!(false));
    set_default(&mut spec["enableServiceLinks"], json!(false));
    set_default(
        &mut spec["terminationGracePeriodSeconds"],
        json!((params.limits.grace.0 + SHUTDOWN_MARGIN).as_secs()),
    );
    let volumes = spec["volumes"].as_array();
    let has_home = volumes.is_some_and(|volumes| volumes.iter().any(|volume| volume["name"] == HOME_VOLUME));
    if !has_home {
        push(&mut spec["volumes"], json!({ "name": HOME_VOLUME, "emptyDir": {} }));
    }
}

fn complete_container(container: &mut Value, params: &JobParams<'_>) {
    set_default(&mut container["command"], json!(["shotclock"]));
    container["args"] = json!(["run", "--report-to", params.link_url, "--queued", params.run]);
    resources::apply_limits(container, params.limits);
    container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
    push(&mut container["volumeMounts"], json!({ "name": HOME_VOLUME, "mountPath": HOME }));
    push(&mut container["env"], json!({ "name": "SHOTCLOCK_HOME", "value": HOME }));
    push(&mut container["env"], json!({ "name": TOKEN_VARIABLE, "value": params.token }));
}

fn set_default(field: &mut Value, value: Value) {
    if field.is_null() {
        *field = value;
    }
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_template_asks_autoscalers_to_leave_each_pod_alone() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/kubernetes/pod-template.yaml");
        let job = Template::read(&path).unwrap().job(&JobParams {
            server_id: "server",
            name: "launch",
            run: "run",
            link_url: "http://server",
            token: "made-up",
            deadline: Duration::from_secs(60),
            limits: &Limits::default(),
        });
        let annotations = &job["spec"]["template"]["metadata"]["annotations"];
        assert_eq!(annotations["karpenter.sh/do-not-disrupt"], "true");
        assert_eq!(annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], "false");
    }
}

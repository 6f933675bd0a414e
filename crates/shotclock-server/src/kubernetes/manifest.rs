//! The Job for one run, from the operator's pod template.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use shotclock_client::TOKEN_VARIABLE;
use shotclock_store::text_file;

pub(super) const SERVER_LABEL: &str = "shotclock/server";
pub(super) const LAUNCH_LABEL: &str = "shotclock/launch";
pub(super) const RUN_ANNOTATION: &str = "shotclock/run";
/// The same in every pod, since a session and its workspace know their own paths.
const HOME: &str = "/var/lib/shotclock";
const VOLUME: &str = "shotclock-home";
/// After `limits.grace`, for the patch, the hooks and the last upload.
const FAREWELL: Duration = Duration::from_secs(60);

/// A `PodTemplateSpec`, whose first container runs shotclock.
pub(super) struct Template(Value);

pub(super) struct Particulars<'a> {
    pub server: &'a str,
    pub launch: &'a str,
    pub run: &'a str,
    pub link_url: &'a str,
    pub token: &'a str,
    pub deadline: Duration,
    pub grace: Duration,
}

impl Template {
    pub fn read(path: &Path) -> Result<Self, String> {
        let parsed = text_file::read(path, text_file::JOB_BYTES)
            .map_err(|error| error.to_string())
            .and_then(|text| Self::parse(&text));
        parsed.map_err(|problem| format!("cannot use the pod template {}: {problem}", path.display()))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let whole: Value = serde_saphyr::from_str(text).map_err(|error| error.to_string())?;
        let template = whole.get("template").unwrap_or(&whole);
        let (metadata, spec) = (&template["metadata"], &template["spec"]);
        if !spec["containers"][0]["image"].is_string() {
            return Err("it has no spec.containers[0].image; give a PodTemplate, or a Pod".into());
        }
        let map = |name: &str| metadata[name].as_object().cloned().unwrap_or_default();
        Ok(Self(
            json!({ "metadata": { "labels": map("labels"), "annotations": map("annotations") }, "spec": spec }),
        ))
    }

    pub fn job(
        &self,
        Particulars { server, launch, run, link_url, token, deadline, grace }: &Particulars<'_>,
    ) -> Value {
        let mut pod = self.0.clone();
        let labels = json!({ "app.kubernetes.io/managed-by": "shotclock", SERVER_LABEL: server, LAUNCH_LABEL: launch });
        labels
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| pod["metadata"]["labels"][name] = value.clone());
        pod["metadata"]["annotations"][RUN_ANNOTATION] = json!(run);

        let spec = &mut pod["spec"];
        spec["restartPolicy"] = json!("Never");
        unless_set(&mut spec["automountServiceAccountToken"], json!(false));
        unless_set(&mut spec["enableServiceLinks"], json!(false));
        unless_set(&mut spec["terminationGracePeriodSeconds"], json!((*grace + FAREWELL).as_secs()));
        if !spec["volumes"]
            .as_array()
            .is_some_and(|volumes| volumes.iter().any(|volume| volume["name"] == VOLUME))
        {
            push(&mut spec["volumes"], json!({ "name": VOLUME, "emptyDir": {} }));
        }

        let container = &mut spec["containers"][0];
        unless_set(&mut container["command"], json!(["shotclock"]));
        container["args"] = json!(["run", "--report-to", link_url, "--queued", run]);
        container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
        push(&mut container["volumeMounts"], json!({ "name": VOLUME, "mountPath": HOME }));
        push(&mut container["env"], json!({ "name": "SHOTCLOCK_HOME", "value": HOME }));
        push(&mut container["env"], json!({ "name": TOKEN_VARIABLE, "value": token }));
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": { "name": launch, "labels": labels, "annotations": { RUN_ANNOTATION: run } },
            // Kubernetes must not retry: only the runner knows what is worth another attempt.
            "spec": { "backoffLimit": 0, "activeDeadlineSeconds": deadline.as_secs(), "template": pod },
        })
    }
}

fn unless_set(field: &mut Value, value: Value) {
    if field.is_null() {
        *field = value;
    }
}

fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}

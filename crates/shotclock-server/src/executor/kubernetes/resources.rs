//! A job's limits as its container's. Those are set higher, so that the runner comes first and names the offender.

use serde_json::{Value, json};
use shotclock_core::job::Limits;

const MEMORY: &str = "memory";
const STORAGE: &str = "ephemeral-storage";
/// For the runner itself, and for what a tree can take between two readings.
const MEMORY_MARGIN_BYTES: u64 = 512 << 20;
/// For the clone and its copies, unless the template requests storage.
const WORKSPACE_BYTES: u64 = 4 << 30;

/// Kubernetes has no limit on one pod's processes, so the runner alone keeps that one.
pub(super) fn apply_limits(container: &mut Value, limits: &Limits) {
    if let Some(memory) = limits.memory {
        lower_limit(container, MEMORY, memory.0.saturating_add(MEMORY_MARGIN_BYTES));
    }
    if let Some(disk) = limits.disk {
        let workspace = bytes_of(&container["resources"]["requests"][STORAGE]).unwrap_or(WORKSPACE_BYTES);
        lower_limit(container, STORAGE, disk.0.saturating_add(limits.output.0).saturating_add(workspace));
    }
}

/// The template's limit is the operator's, so no job may raise it. One that cannot be read here is left alone.
fn lower_limit(container: &mut Value, name: &str, bytes: u64) {
    let is_higher = |quantity: &Value| bytes_of(quantity).is_some_and(|theirs| theirs > bytes);
    let limit = &container["resources"]["limits"][name];
    if !limit.is_null() && !is_higher(limit) {
        return;
    }
    // The API server refuses a request that is above its limit.
    let lowers_request = is_higher(&container["resources"]["requests"][name]);
    let quantity = json!(format!("{}Mi", bytes.div_ceil(1 << 20)));
    let resources = &mut container["resources"];
    if lowers_request {
        resources["requests"][name] = quantity.clone();
    }
    if is_table(resources) && is_table(&resources["limits"]) {
        resources["limits"][name] = quantity;
    }
}

/// Whether a field can be set in `value`. The API server says what is wrong with a template where it cannot.
fn is_table(value: &Value) -> bool {
    value.is_object() || value.is_null()
}

/// Reads a quantity, such as `4Gi`, `1.5G` or `129e6`.
fn bytes_of(quantity: &Value) -> Option<u64> {
    if let Some(number) = quantity.as_f64() {
        return Some(number as u64);
    }
    let text = quantity.as_str()?;
    let number = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[number.len()..];
    let base: f64 = if suffix.ends_with('i') { 1024.0 } else { 1000.0 };
    let power = match suffix {
        "m" => -1,
        "" => 0,
        "k" | "Ki" => 1,
        "M" | "Mi" => 2,
        "G" | "Gi" => 3,
        "T" | "Ti" => 4,
        "P" | "Pi" => 5,
        "E" | "Ei" => 6,
        _ => return None,
    };
    Some((number.parse::<f64>().ok()? * base.powi(power)).round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resources_for(template: &Value, memory: Option<&str>, disk: Option<&str>) -> Value {
        let size = |text: &str| text.parse().unwrap();
        let limits = Limits { memory: memory.map(size), disk: disk.map(size), ..Limits::default() };
        let mut container = json!({ "resources": template });
        apply_limits(&mut container, &limits);
        container["resources"].take()
    }

    #[test]
    fn a_pod_gets_the_jobs_limits_and_room_for_the_runner() {
        assert_eq!(
            resources_for(&Value::Null, Some("1GiB"), Some("2GiB")),
            json!({ "limits": { "memory": "1536Mi", "ephemeral-storage": "7168Mi" } })
        );
        let template = json!({ "requests": { "ephemeral-storage": "10Gi" } });
        assert_eq!(
            resources_for(&template, None, Some("2GiB"))["limits"],
            json!({ "ephemeral-storage": "13312Mi" })
        );
    }

    #[test]
    fn a_job_can_lower_the_templates_limit_but_not_raise_it() {
        let template = json!({ "requests": { "cpu": 1, "memory": "1Gi" }, "limits": { "memory": "4Gi" } });
        assert_eq!(resources_for(&template, None, None), template);
        assert_eq!(resources_for(&template, Some("8GiB"), None), template);
        assert_eq!(
            resources_for(&template, Some("256MiB"), None),
            json!({ "requests": { "cpu": 1, "memory": "768Mi" }, "limits": { "memory": "768Mi" } })
        );
    }

    #[test]
    fn a_malformed_template_is_left_for_the_api_server_to_refuse() {
        for template in [json!("large"), json!({ "limits": [] }), json!({ "limits": { "memory": "lots" } })] {
            assert_eq!(resources_for(&template, Some("1GiB"), None), template);
        }
    }

    #[test]
    fn every_form_of_a_quantity_is_read() {
        for quantity in [
            json!(128_000),
            json!("128000"),
            json!("128k"),
            json!("125Ki"),
            json!("0.128M"),
            json!("128e3"),
            json!("128000000m"),
        ] {
            assert_eq!(bytes_of(&quantity), Some(128_000), "{quantity}");
        }
    }
}

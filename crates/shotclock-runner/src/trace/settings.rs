//! The standard `OTEL_` variables.

use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use shotclock_client::http::Client;
use shotclock_client::setting;

const USUAL_ENDPOINT: &str = "http://localhost:4318";

pub(super) struct Settings {
    pub collector: Client,
    pub is_json: bool,
    pub resource: Vec<(String, String)>,
    pub captures_content: bool,
    pub heeds_the_parent: bool,
}

fn variable(name: &str) -> Option<String> {
    setting(&format!("OTEL_{name}"))
}

fn word(name: &str) -> String {
    variable(name).unwrap_or_default().to_ascii_lowercase()
}

/// The setting for traces, or else that for every signal.
fn of_the_exporter(name: &str) -> Option<String> {
    variable(&format!("EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("EXPORTER_OTLP_{name}")))
}

fn pairs(list: Option<String>) -> Vec<(String, String)> {
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = list.iter().flat_map(|list| list.split(',')).filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (decoded(key), decoded(value))).collect()
}

impl Settings {
    pub fn from_env() -> Result<Option<Self>, String> {
        let exporters = word("TRACES_EXPORTER");
        let is_wanted = match exporters.as_str() {
            "" => of_the_exporter("ENDPOINT").is_some(),
            named => named.split(',').any(|name| name.trim() == "otlp"),
        };
        if !is_wanted || word("SDK_DISABLED") == "true" || word("TRACES_SAMPLER") == "always_off" {
            return Ok(None);
        }
        let is_json = match of_the_exporter("PROTOCOL").unwrap_or_default().to_ascii_lowercase().as_str() {
            "" | "http/protobuf" => false,
            "http/json" => true,
            other => {
                return Err(format!(
                    "OTLP over {other} is not supported; use http/protobuf, usually on port 4318"
                ));
            }
        };
        let url = variable("EXPORTER_OTLP_TRACES_ENDPOINT").unwrap_or_else(|| {
            format!(
                "{}/v1/traces",
                of_the_exporter("ENDPOINT").as_deref().unwrap_or(USUAL_ENDPOINT).trim_end_matches('/')
            )
        });
        let millis =
            of_the_exporter("TIMEOUT").and_then(|text| text.parse().ok()).filter(|millis| *millis > 0);
        let authority = of_the_exporter("CERTIFICATE");
        let collector = Client::new(
            &url,
            Duration::from_millis(millis.unwrap_or(10_000)),
            authority.as_deref().map(Path::new),
        )?;
        let collector = pairs(of_the_exporter("HEADERS"))
            .iter()
            .try_fold(collector, |client, (name, value)| client.with_header(name, value))?;

        let mut resource = pairs(variable("RESOURCE_ATTRIBUTES"));
        let listed = resource.extract_if(.., |(key, _)| key == "service.name").last().map(|(_, name)| name);
        resource
            .push(("service.name".into(), variable("SERVICE_NAME").or(listed).unwrap_or("shotclock".into())));
        Ok(Some(Self {
            collector,
            is_json,
            resource,
            captures_content: matches!(
                word("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").as_str(),
                "true" | "span_only" | "span_and_event"
            ),
            heeds_the_parent: word("TRACES_SAMPLER") != "always_on",
        }))
    }
}

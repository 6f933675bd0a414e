//! The standard `OTEL_` variables.

use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use shotclock_client::http::{self, Client};
use shotclock_client::setting;

const USUAL_ENDPOINT: &str = "http://localhost:4318";
const USUAL_TIMEOUT: Duration = Duration::from_secs(10);

/// Why a run cannot be traced.
#[derive(Debug, thiserror::Error)]
pub(in crate::export) enum TraceError {
    #[error("OTLP over {0} is not supported; use http/protobuf, usually on port 4318")]
    Protocol(String),
    #[error(transparent)]
    Collector(#[from] http::SetupError),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
}

pub(super) enum Encoding {
    Protobuf,
    Json,
}

pub(super) struct Settings {
    pub collector: Client,
    pub encoding: Encoding,
    pub resource: Vec<(String, String)>,
    /// Whether spans hold prompts, answers and the inputs and outputs of tools.
    pub captures_content: bool,
    /// Whether a run is left out if its parent span is not sampled.
    pub follows_parent: bool,
}

impl Settings {
    /// `None` unless the environment asks for traces.
    pub fn from_env() -> Result<Option<Self>, TraceError> {
        if !traces_are_wanted() {
            return Ok(None);
        }
        let protocol = exporter_variable("PROTOCOL").unwrap_or_default().to_ascii_lowercase();
        let encoding = match protocol.as_str() {
            "" | "http/protobuf" => Encoding::Protobuf,
            "http/json" => Encoding::Json,
            _ => return Err(TraceError::Protocol(protocol)),
        };
        let capture = word("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        Ok(Some(Self {
            collector: collector()?,
            encoding,
            resource: resource(),
            captures_content: matches!(capture.as_str(), "true" | "span_only" | "span_and_event"),
            follows_parent: word("TRACES_SAMPLER") != "always_on",
        }))
    }
}

fn traces_are_wanted() -> bool {
    if word("SDK_DISABLED") == "true" || word("TRACES_SAMPLER") == "always_off" {
        return false;
    }
    match word("TRACES_EXPORTER").as_str() {
        "" => exporter_variable("ENDPOINT").is_some(),
        exporters => exporters.split(',').any(|name| name.trim() == "otlp"),
    }
}

fn collector() -> Result<Client, http::SetupError> {
    let url = variable("EXPORTER_OTLP_TRACES_ENDPOINT").unwrap_or_else(|| {
        let base = variable("EXPORTER_OTLP_ENDPOINT").unwrap_or(USUAL_ENDPOINT.into());
        format!("{}/v1/traces", base.trim_end_matches('/'))
    });
    let timeout = match exporter_variable("TIMEOUT").and_then(|text| text.parse().ok()) {
        Some(millis @ 1..) => Duration::from_millis(millis),
        _ => USUAL_TIMEOUT,
    };
    let authority = exporter_variable("CERTIFICATE");
    let mut client = Client::new(&url, timeout, authority.as_deref().map(Path::new))?;
    for (name, value) in pairs(exporter_variable("HEADERS")) {
        client = client.header(&name, &value)?;
    }
    Ok(client)
}

fn resource() -> Vec<(String, String)> {
    let mut resource = Vec::new();
    let mut service = "shotclock".to_owned();
    for (key, value) in pairs(variable("RESOURCE_ATTRIBUTES")) {
        if key == "service.name" {
            service = value;
        } else {
            resource.push((key, value));
        }
    }
    resource.push(("service.name".into(), variable("SERVICE_NAME").unwrap_or(service)));
    resource
}

fn variable(name: &str) -> Option<String> {
    setting(&format!("OTEL_{name}"))
}

fn word(name: &str) -> String {
    variable(name).unwrap_or_default().to_ascii_lowercase()
}

/// The exporter's setting for traces, or else that for every signal.
fn exporter_variable(name: &str) -> Option<String> {
    variable(&format!("EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("EXPORTER_OTLP_{name}")))
}

/// Reads `key=value,key=value`, where both may be percent-encoded.
fn pairs(list: Option<String>) -> Vec<(String, String)> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let mut pairs = Vec::new();
    for pair in list.unwrap_or_default().split(',') {
        if let Some((key, value)) = pair.split_once('=') {
            pairs.push((decode(key), decode(value)));
        }
    }
    pairs
}

//! OpenTelemetry traces, built from the journal and sent over OTLP/HTTP.

mod conventions;
mod settings;

use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use shotclock_core::job::Job;
use shotclock_store::{RunFolder, Tail, lines_of};

use self::conventions::Tracer;
use self::settings::Settings;
use crate::follower::{Cue, Follower};

/// The most by which a dead collector delays the runner's exit.
const PATIENCE: Duration = Duration::from_secs(3);
const BATCH_INTERVAL: Duration = Duration::from_secs(1);
const BATCH_BYTES: u64 = 256 << 10;
const ATTEMPTS: u32 = 4;

/// `None` unless the environment asks for traces. Only spans that end after the entry `from` are sent.
pub(crate) fn start(folder: &RunFolder, job: &Job, from: u64) -> Result<Option<Follower>, String> {
    let Some(settings) = Settings::from_env()? else { return Ok(None) };
    let mut tail = Tail::after(folder, 0).map_err(|error| error.to_string())?;
    let mut tracer = Tracer::new(&settings, job.agent.model.clone(), from);
    Ok(Some(Follower::start("the trace is incomplete", PATIENCE, move |cue| {
        loop {
            let is_last = cue.is_last();
            while let Some(lines) = tail.read(BATCH_BYTES).ok().filter(|lines| !lines.is_empty()) {
                let mut spans = Vec::new();
                lines_of(&lines)
                    .flat_map(serde_json::from_slice)
                    .for_each(|entry| tracer.apply(&entry, &mut spans));
                if !spans.is_empty() {
                    export(&settings, spans, cue);
                }
            }
            if is_last {
                return;
            }
            cue.await_more(BATCH_INTERVAL, || tail.has_more());
        }
    })))
}

fn export(settings: &Settings, spans: Vec<Span>, cue: &Cue) {
    let request =
        ExportTraceServiceRequest { resource_spans: vec![conventions::batch(&settings.resource, spans)] };
    let (media_type, body) = match settings.is_json {
        true => ("application/json", serde_json::to_vec(&request).unwrap_or_default()),
        false => ("application/x-protobuf", request.encode_to_vec()),
    };
    for attempt in 1..=ATTEMPTS {
        let Err(error) = settings.collector.call("POST", "", media_type, &body) else { return };
        if error.is_final() || cue.is_last() || attempt == ATTEMPTS {
            return cue.set_trouble(Some(error.to_string()));
        }
        cue.pause(BATCH_INTERVAL * attempt);
    }
}

/// `text`, if it is a W3C `traceparent`.
pub fn parent(text: &str) -> Option<String> {
    conventions::Parent::parse(text).map(|_| text.trim().to_ascii_lowercase())
}

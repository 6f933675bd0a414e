//! Following the journal, and sending each span once it has ended.

use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use shotclock_core::job::Job;
use shotclock_store::{RunFolder, Tail, entries_of};

use super::attributes::Attributes;
use super::conventions::Tracer;
use super::settings::{Encoding, Settings, TraceError};
use crate::export::follower::{Follower, Progress};

/// The most by which a dead collector delays the runner's exit.
const LINGER: Duration = Duration::from_secs(3);
const BATCH_INTERVAL: Duration = Duration::from_secs(1);
const BATCH_BYTES: u64 = 256 << 10;
const ATTEMPTS: u32 = 4;

/// `None` unless the environment asks for traces. Only spans that end at the entry `from` or later are sent.
pub(in crate::export) fn start(
    folder: &RunFolder,
    job: &Job,
    from: u64,
) -> Result<Option<Follower>, TraceError> {
    let Some(settings) = Settings::from_env()? else { return Ok(None) };
    let tail = Tail::after(folder, 0)?;
    let tracer = Tracer::new(&settings, job.agent.model.clone(), from);
    let mut exporter = Exporter { settings, tail, tracer };
    Ok(Some(Follower::start("the trace is incomplete", LINGER, move |progress| {
        if let Err(error) = exporter.follow(progress) {
            progress.fail(error);
        }
    })))
}

struct Exporter {
    settings: Settings,
    tail: Tail,
    tracer: Tracer,
}

impl Exporter {
    fn follow(&mut self, progress: &Progress) -> shotclock_store::Result<()> {
        loop {
            let is_complete = progress.journal_is_complete();
            self.catch_up(progress)?;
            if is_complete {
                return Ok(());
            }
            progress.wait_for_more(BATCH_INTERVAL, || self.tail.has_more());
        }
    }

    fn catch_up(&mut self, progress: &Progress) -> shotclock_store::Result<()> {
        loop {
            let lines = self.tail.read(BATCH_BYTES)?;
            if lines.is_empty() {
                return Ok(());
            }
            let mut spans = Vec::new();
            for entry in entries_of(&lines) {
                self.tracer.apply(&entry?, &mut spans);
            }
            if !spans.is_empty() {
                self.send(spans, progress);
            }
        }
    }

    /// Spans that the collector will not take are dropped, so that later ones still get their chance.
    fn send(&self, spans: Vec<Span>, progress: &Progress) {
        let request = self.request(spans);
        let (media_type, body) = match self.settings.encoding {
            Encoding::Json => ("application/json", serde_json::to_vec(&request).unwrap_or_default()),
            Encoding::Protobuf => ("application/x-protobuf", request.encode_to_vec()),
        };
        for attempt in 1..=ATTEMPTS {
            let Err(error) = self.settings.collector.call("POST", "", media_type, &body) else { return };
            if error.is_final() || progress.journal_is_complete() || attempt == ATTEMPTS {
                progress.fail(error);
                return;
            }
            progress.sleep(BATCH_INTERVAL * attempt);
        }
    }

    fn request(&self, spans: Vec<Span>) -> ExportTraceServiceRequest {
        let mut attributes = Attributes::default();
        for (key, value) in &self.settings.resource {
            attributes.text(key, Some(value));
        }
        let scope = InstrumentationScope {
            name: "shotclock".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..InstrumentationScope::default()
        };
        let batch = ResourceSpans {
            resource: Some(Resource { attributes: attributes.0, ..Resource::default() }),
            scope_spans: vec![ScopeSpans { scope: Some(scope), spans, ..ScopeSpans::default() }],
            ..ResourceSpans::default()
        };
        ExportTraceServiceRequest { resource_spans: vec![batch] }
    }
}

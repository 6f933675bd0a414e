//! Spans under the names of the GenAI conventions, which are still in development and so are all here.

use jiff::Timestamp;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{self as otlp, ResourceSpans, ScopeSpans, Status, span, status};
use ring::digest::{SHA256, digest};
use serde_json::json;
use shotclock_core::job::Kind;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::text::{head, one_line};
use shotclock_core::views::record::Fold;
use shotclock_core::views::span::{Span, SpanId, SpanKind, Spans};

use super::settings::Settings;

const CONTENT_BYTES: usize = 4096;

pub(super) struct Parent {
    trace: [u8; 16],
    span: [u8; 8],
    is_sampled: bool,
}

impl Parent {
    pub fn parse(text: &str) -> Option<Self> {
        let ["00", trace, span, flags] = text.trim().split('-').collect::<Vec<_>>()[..] else { return None };
        let (trace, span) = (const_hex::decode_to_array(trace).ok()?, const_hex::decode_to_array(span).ok()?);
        let [flags] = const_hex::decode_to_array(flags).ok()?;
        (trace != [0; 16] && span != [0; 8]).then_some(Self { trace, span, is_sampled: flags & 1 == 1 })
    }
}

#[derive(Default)]
struct Attributes(Vec<KeyValue>);

impl Attributes {
    fn add(&mut self, key: &str, value: Value) {
        self.0.push(KeyValue {
            key: key.into(),
            value: Some(AnyValue { value: Some(value) }),
            ..KeyValue::default()
        });
    }

    fn text(&mut self, key: &str, text: Option<impl ToString>) {
        text.into_iter().for_each(|text| self.add(key, Value::StringValue(text.to_string())));
    }

    fn count(&mut self, key: &str, count: u64) {
        self.add(key, Value::IntValue(count.try_into().unwrap_or(i64::MAX)));
    }
}

pub(super) fn batch(resource: &[(String, String)], spans: Vec<otlp::Span>) -> ResourceSpans {
    let mut attributes = Attributes::default();
    resource.iter().for_each(|(key, value)| attributes.text(key, Some(value)));
    let scope = InstrumentationScope {
        name: "shotclock".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..Default::default()
    };
    ResourceSpans {
        resource: Some(Resource { attributes: attributes.0, ..Resource::default() }),
        scope_spans: vec![ScopeSpans { scope: Some(scope), spans, ..ScopeSpans::default() }],
        ..ResourceSpans::default()
    }
}

pub(super) struct Tracer {
    fold: Fold,
    spans: Spans,
    parent: Option<Parent>,
    model: Option<String>,
    from: u64,
    captures_content: bool,
    heeds_the_parent: bool,
}

impl Tracer {
    pub fn new(settings: &Settings, model: Option<String>, from: u64) -> Self {
        let (Settings { captures_content, heeds_the_parent, .. }, (fold, spans, parent)) =
            (settings, Default::default());
        Self {
            fold,
            spans,
            parent,
            model,
            from,
            captures_content: *captures_content,
            heeds_the_parent: *heeds_the_parent,
        }
    }

    pub fn apply(&mut self, entry: &Entry, ended: &mut Vec<otlp::Span>) {
        if let Event::RunStarted(start) = &entry.event {
            self.parent = start.traceparent.as_deref().and_then(Parent::parse);
        }
        self.fold.apply(entry);
        let mut closed = Vec::new();
        self.spans.apply(entry, &mut |span| closed.push(span));
        let is_sampled =
            !self.heeds_the_parent || self.parent.as_ref().is_none_or(|parent| parent.is_sampled);
        if entry.seq >= self.from && is_sampled {
            ended.extend(closed.iter().filter_map(|span| self.describe(span, entry)));
        }
    }

    /// Ids follow from the journal, so that every runner of a run adds to the same trace.
    fn id(&self, of: Option<SpanId>, bytes: usize) -> Vec<u8> {
        let record = self.fold.so_far();
        digest(&SHA256, format!("{} {} {of:?}", record.run, record.started).as_bytes()).as_ref()[..bytes]
            .into()
    }

    /// `last` is the entry that has ended the span.
    fn describe(&self, span: &Span, last: &Entry) -> Option<otlp::Span> {
        let mut attributes = Attributes::default();
        attributes.text("shotclock.run", Some(&self.fold.so_far().run));
        let name = match span.kind {
            SpanKind::Run => self.describe_run(&mut attributes),
            SpanKind::Iteration => {
                attributes.count("shotclock.iteration", span.name.parse().unwrap_or(0));
                "iteration".into()
            }
            SpanKind::Turn => self.describe_turn(span, last, &mut attributes),
            SpanKind::Tool => self.describe_call(span, last, &mut attributes),
            SpanKind::Check => {
                if let Event::Validation(validation) = &last.event {
                    attributes.add("shotclock.check.passed", Value::BoolValue(validation.passed));
                    attributes.text("shotclock.check.step", validation.check);
                    attributes.text("shotclock.check.feedback", self.content(validation.message.as_deref()));
                }
                "check".into()
            }
            SpanKind::Person | SpanKind::Quota | SpanKind::Provider | SpanKind::Queue => {
                format!("wait {}", span.kind)
            }
            SpanKind::Model | SpanKind::Task => return None,
        };
        let error = match &last.event {
            Event::RunEnded(_) => self.fold.so_far().status(),
            Event::TurnEnded { failure: Some(failure), .. } => failure.reason.to_string(),
            _ => "_OTHER".into(),
        };
        attributes.text("error.type", span.failed.then_some(error));
        let nanos = |time: Timestamp| time.as_nanosecond().try_into().unwrap_or(0);
        let inbound = self.parent.as_ref();
        Some(otlp::Span {
            trace_id: inbound.map_or_else(|| self.id(None, 16), |parent| parent.trace.into()),
            span_id: self.id(Some((span.kind, span.seq)), 8),
            parent_span_id: match span.parent.or(last.event.takes_up().then_some((SpanKind::Run, last.seq))) {
                parent @ Some(_) => self.id(parent, 8),
                None => inbound.map(|parent| parent.span.into()).unwrap_or_default(),
            },
            name,
            kind: span::SpanKind::Internal.into(),
            start_time_unix_nano: nanos(span.start),
            end_time_unix_nano: nanos(last.time),
            attributes: attributes.0,
            status: span
                .failed
                .then(|| Status { code: status::StatusCode::Error.into(), ..Status::default() }),
            ..otlp::Span::default()
        })
    }

    fn describe_run(&self, attributes: &mut Attributes) -> String {
        let record = self.fold.so_far();
        attributes.text("gen_ai.operation.name", Some("invoke_workflow"));
        attributes.text("gen_ai.workflow.name", record.name.as_ref());
        attributes.text("shotclock.state", Some(record.state));
        attributes.text("shotclock.outcome", record.outcome);
        attributes.text("shotclock.reason", record.reason);
        attributes.text("shotclock.stopped_by", record.stopped_by);
        record
            .usage
            .cost_usd
            .into_iter()
            .for_each(|cost| attributes.add("shotclock.cost_usd", Value::DoubleValue(cost)));
        format!("invoke_workflow {}", record.name.as_deref().unwrap_or("shotclock"))
    }

    /// Tokens are on turns alone, so that a sum over a trace counts each once.
    fn describe_turn(&self, span: &Span, last: &Entry, attributes: &mut Attributes) -> String {
        let (record, usage) = (self.fold.so_far(), span.usage);
        let provider = match record.agent {
            Some(Kind::Claude | Kind::ClaudeAcp) => "anthropic",
            Some(Kind::Codex) => "openai",
            Some(Kind::Gemini) => "gcp.gemini",
            _ => self
                .model
                .as_ref()
                .and_then(|model| model.split_once('/'))
                .map_or("unknown", |(provider, _)| provider),
        };
        attributes.text("gen_ai.operation.name", Some("invoke_agent"));
        attributes.text("gen_ai.provider.name", Some(provider));
        attributes.text("gen_ai.agent.name", record.agent);
        attributes.text("gen_ai.conversation.id", record.session_id.as_ref());
        attributes.text("gen_ai.request.model", self.model.as_ref());
        // The conventions count cached tokens as input too.
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        attributes.count("gen_ai.usage.input_tokens", usage.input_tokens.saturating_add(cached));
        attributes.count("gen_ai.usage.output_tokens", usage.output_tokens);
        attributes.count("gen_ai.usage.cache_read.input_tokens", usage.cache_read_tokens);
        attributes.count("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens);
        let said = if let Event::TurnEnded { text, .. } = &last.event { text.as_deref() } else { None };
        for (key, role, text) in [
            ("gen_ai.input.messages", "user", Some(&*span.detail)),
            ("gen_ai.output.messages", "assistant", said),
        ] {
            let message = |text| json!([{ "role": role, "parts": [{ "type": "text", "content": text }] }]);
            attributes.text(key, self.content(text).map(message));
        }
        format!("invoke_agent {}", record.agent.map(|kind| kind.to_string()).unwrap_or_default())
    }

    fn describe_call(&self, span: &Span, last: &Entry, attributes: &mut Attributes) -> String {
        let output = if let Event::ToolEnded(result) = &last.event { Some(&*result.output) } else { None };
        attributes.text("gen_ai.operation.name", Some("execute_tool"));
        attributes.text("gen_ai.tool.name", Some(&span.name));
        attributes.text("gen_ai.tool.call.id", Some(&span.id));
        attributes.text("gen_ai.tool.call.arguments", self.content(Some(&span.detail)));
        attributes.text("gen_ai.tool.call.result", self.content(output));
        format!("execute_tool {}", one_line(&span.name, 80))
    }

    fn content<'a>(&self, text: Option<&'a str>) -> Option<&'a str> {
        text.filter(|text| self.captures_content && !text.is_empty()).map(|text| head(text, CONTENT_BYTES))
    }
}

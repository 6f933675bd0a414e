//! Spans under the names of the GenAI conventions, which are still in development and so are all here.

use jiff::Timestamp;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::{self as otlp, Status, span, status};
use ring::digest::{SHA256, digest};
use serde_json::json;
use shotclock_core::job::Kind;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::text::{head, one_line};
use shotclock_core::usage::Usage;
use shotclock_core::views::record::Fold;
use shotclock_core::views::span::{Span, SpanId, SpanKind, Spans};

use super::attributes::Attributes;
use super::parent::Parent;
use super::settings::Settings;

const CONTENT_BYTES: usize = 4096;

/// Turns a journal's entries into spans.
pub(super) struct Tracer {
    fold: Fold,
    spans: Spans,
    parent: Option<Parent>,
    model: Option<String>,
    /// Spans that ended before this entry were sent by an earlier runner.
    from: u64,
    captures_content: bool,
    follows_parent: bool,
}

impl Tracer {
    pub fn new(settings: &Settings, model: Option<String>, from: u64) -> Self {
        Self {
            fold: Fold::default(),
            spans: Spans::default(),
            parent: None,
            model,
            from,
            captures_content: settings.captures_content,
            follows_parent: settings.follows_parent,
        }
    }

    pub fn apply(&mut self, entry: &Entry, ended: &mut Vec<otlp::Span>) {
        if let Event::RunStarted(start) = &entry.event {
            self.parent = start.traceparent.as_deref().and_then(Parent::parse);
        }
        self.fold.apply(entry);
        let mut closed = Vec::new();
        self.spans.apply(entry, &mut |span| closed.push(span));
        let is_sampled = !self.follows_parent || self.parent.as_ref().is_none_or(|parent| parent.is_sampled);
        if entry.seq >= self.from && is_sampled {
            ended.extend(closed.iter().filter_map(|span| self.describe(span, entry)));
        }
        if let Event::AttemptStarted(start) = &entry.event {
            self.model.clone_from(&start.model);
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
            SpanKind::Attempt if self.fold.so_far().attempts.len() > 1 => {
                if let Some(cost) = span.usage.cost_usd {
                    attributes.add("shotclock.attempt.cost_usd", Value::DoubleValue(cost));
                }
                format!("attempt {}", span.name)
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
            SpanKind::Review => self.describe_review(span, &mut attributes),
            SpanKind::Person | SpanKind::Quota | SpanKind::Provider | SpanKind::Queue => {
                format!("wait {}", span.kind)
            }
            SpanKind::Attempt | SpanKind::Model | SpanKind::Task => return None,
        };
        let error = match &last.event {
            Event::RunEnded(_) => self.fold.so_far().status(),
            Event::AttemptStarted(start) if let Some(ending) = &start.after => {
                ending.outcome.with_reason(ending.reason)
            }
            Event::TurnEnded { failure: Some(failure), .. } => failure.reason.to_string(),
            _ => "_OTHER".into(),
        };
        attributes.text("error.type", span.failed.then_some(error));
        let nanos = |time: Timestamp| time.as_nanosecond().try_into().unwrap_or(0);
        let trace_id = match &self.parent {
            Some(parent) => parent.trace.into(),
            None => self.id(None, 16),
        };
        let mut status = None;
        if span.failed {
            status = Some(Status { code: status::StatusCode::Error.into(), ..Status::default() });
        }
        Some(otlp::Span {
            trace_id,
            span_id: self.id(Some((span.kind, span.seq)), 8),
            parent_span_id: self.parent_id(span, last),
            name,
            kind: span::SpanKind::Internal.into(),
            start_time_unix_nano: nanos(span.start),
            end_time_unix_nano: nanos(last.time),
            attributes: attributes.0,
            status,
            ..otlp::Span::default()
        })
    }

    /// A wait between two runners belongs to the second, whose start is the entry that has ended it.
    fn parent_id(&self, span: &Span, last: &Entry) -> Vec<u8> {
        if span.parent.is_some() {
            return self.id(span.parent, 8);
        }
        if last.event.takes_up() {
            return self.id(Some((SpanKind::Run, last.seq)), 8);
        }
        match &self.parent {
            Some(parent) => parent.span.into(),
            None => Vec::new(),
        }
    }

    fn describe_run(&self, attributes: &mut Attributes) -> String {
        let record = self.fold.so_far();
        attributes.text("gen_ai.operation.name", Some("invoke_workflow"));
        attributes.text("gen_ai.workflow.name", record.name.as_ref());
        attributes.text("shotclock.state", Some(record.state));
        attributes.text("shotclock.outcome", record.outcome);
        attributes.text("shotclock.reason", record.reason);
        attributes.text("shotclock.stopped_by", record.stopped_by);
        if let Some(cost) = record.usage.cost_usd {
            attributes.add("shotclock.cost_usd", Value::DoubleValue(cost));
            attributes.add("shotclock.cost_is_partial", Value::BoolValue(record.cost_is_partial));
        }
        format!("invoke_workflow {}", record.name.as_deref().unwrap_or("shotclock"))
    }

    /// Tokens are on turns and reviews alone, so that a sum over a trace counts each once.
    fn describe_turn(&self, span: &Span, last: &Entry, attributes: &mut Attributes) -> String {
        let record = self.fold.so_far();
        let provider = match record.agent {
            Some(Kind::Claude | Kind::ClaudeAcp) => "anthropic",
            Some(Kind::Codex) => "openai",
            Some(Kind::Gemini) => "gcp.gemini",
            _ => match self.model.as_ref().and_then(|model| model.split_once('/')) {
                Some((provider, _)) => provider,
                None => "unknown",
            },
        };
        attributes.text("gen_ai.operation.name", Some("invoke_agent"));
        attributes.text("gen_ai.provider.name", Some(provider));
        attributes.text("gen_ai.agent.name", record.agent);
        attributes.text("gen_ai.conversation.id", record.session_id.as_ref());
        attributes.text("gen_ai.request.model", self.model.as_ref());
        describe_usage(span.usage, attributes);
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

    fn describe_review(&self, span: &Span, attributes: &mut Attributes) -> String {
        let review = self.fold.so_far().reviews.last();
        attributes.text("gen_ai.operation.name", Some("invoke_agent"));
        attributes.text("gen_ai.agent.name", Some(&span.name));
        attributes.text("gen_ai.request.model", review.and_then(|review| review.model.as_ref()));
        attributes.text("shotclock.review.verdict", review.and_then(|review| review.verdict));
        if let Some(cost) = span.usage.cost_usd {
            attributes.add("shotclock.review.cost_usd", Value::DoubleValue(cost));
        }
        describe_usage(span.usage, attributes);
        format!("review {}", span.name)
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

fn describe_usage(usage: Usage, attributes: &mut Attributes) {
    // The conventions count cached tokens as input too.
    let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
    attributes.count("gen_ai.usage.input_tokens", usage.input_tokens.saturating_add(cached));
    attributes.count("gen_ai.usage.output_tokens", usage.output_tokens);
    attributes.count("gen_ai.usage.cache_read.input_tokens", usage.cache_read_tokens);
    attributes.count("gen_ai.usage.cache_write.input_tokens", usage.cache_write_tokens);
}

//! OpenTelemetry traces, decoded with the official OTLP types.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use shotclock_testkit::server::{Server, request_of, respond};
use shotclock_testkit::{Api, Scratch, eventually};

use crate::{run, scratch, script};

const PARENT: &str = "00-01010101010101010101010101010101-0202020202020202-01";

struct Collector {
    server: Server,
    requests: Arc<Mutex<Vec<ExportTraceServiceRequest>>>,
}

impl Collector {
    fn start() -> Self {
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let theirs = requests.clone();
        let server = Server::start(move |client| {
            let (head, body) = request_of(&client);
            theirs.lock().unwrap().push(if head.contains("content-type: application/x-protobuf") {
                ExportTraceServiceRequest::decode(&*body).unwrap()
            } else {
                serde_json::from_slice(&body).unwrap()
            });
            respond(client, "");
            head
        });
        Self { server, requests }
    }

    fn heard_by(&self, scratch: Scratch) -> Scratch {
        scratch.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{}/", self.server.port))
    }

    fn spans(&self) -> Vec<Span> {
        let batches =
            self.requests.lock().unwrap().clone().into_iter().flat_map(|request| request.resource_spans);
        let mut spans: Vec<_> =
            batches.flat_map(|batch| batch.scope_spans).flat_map(|scope| scope.spans).collect();
        spans.sort_by_key(|span| span.start_time_unix_nano);
        spans
    }
}

fn attribute(attributes: &[KeyValue], key: &str) -> Option<Value> {
    attributes.iter().find(|pair| pair.key == key)?.value.clone()?.value
}

/// Each span's name after its parents', with a `!` for an error.
fn tree(spans: &[Span]) -> Vec<String> {
    let path = |span| {
        let lineage = std::iter::successors(Some(span), |child: &&Span| {
            spans.iter().find(|other| other.span_id == child.parent_span_id)
        });
        let names: Vec<_> = lineage
            .map(|span| format!("{}{}", span.name, if span.status.is_some() { "!" } else { "" }))
            .collect();
        names.into_iter().rev().collect::<Vec<_>>().join(" > ")
    };
    let mut paths: Vec<_> = spans.iter().map(path).collect();
    paths.sort();
    paths
}

fn retried() -> Scratch {
    let first = format!(
        "{}, {{ usage = {{ input_tokens = 5, cache_read_tokens = 2, cache_write_tokens = 3 }} }}",
        run("echo private; false")
    );
    script("name = 'fix'\nvalidate.command = 'test -e fixed'", &[&first, &run("touch fixed")])
}

#[test]
fn a_run_is_a_tree_of_spans_under_its_parent_with_no_content() {
    let collector = Collector::start();
    let scratch = collector
        .heard_by(retried())
        .env("TRACEPARENT", PARENT)
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b")
        .env("OTEL_SERVICE_NAME", "ci");
    assert_eq!(scratch.run().ended("succeeded").record["warnings"], serde_json::json!([]));

    let spans = collector.spans();
    let expected = [
        "",
        " > iteration",
        " > iteration > check",
        " > iteration > invoke_agent script",
        " > iteration > invoke_agent script > execute_tool shell",
        " > iteration!",
        " > iteration! > check!",
        " > iteration! > invoke_agent script",
        " > iteration! > invoke_agent script > execute_tool shell!",
    ];
    assert_eq!(tree(&spans), expected.map(|rest| format!("invoke_workflow fix{rest}")));
    assert!(
        spans
            .iter()
            .all(|span| span.trace_id == [1; 16] && span.start_time_unix_nano <= span.end_time_unix_nano)
    );
    let named = |name: &str| spans.iter().find(|span| span.name.starts_with(name)).unwrap();
    assert_eq!(named("invoke_workflow").parent_span_id, [2; 8]);
    for (name, count) in
        [("input_tokens", 10), ("cache_read.input_tokens", 2), ("cache_write.input_tokens", 3)]
    {
        let found = attribute(&named("invoke_agent").attributes, &format!("gen_ai.usage.{name}"));
        assert_eq!(found, Some(Value::IntValue(count)), "{name}");
    }
    assert!(!["private", "the task"].iter().any(|content| format!("{spans:?}").contains(content)));

    let resource = collector.requests.lock().unwrap()[0].resource_spans[0].resource.clone().unwrap();
    assert_eq!(attribute(&resource.attributes, "service.name"), Some(Value::StringValue("ci".into())));
    assert!(
        collector
            .server
            .seen()
            .iter()
            .all(|head| head.starts_with("POST /v1/traces ") && head.contains("x-team: a b"))
    );
}

#[test]
fn content_is_sent_when_asked_for_but_redacted_and_json_is_an_option() {
    let collector = Collector::start();
    let scratch = collector
        .heard_by(script("env.pass = ['MY_TOKEN']", &[&run("echo seen $MY_TOKEN")]))
        .env("MY_TOKEN", "made-up-secret");
    scratch
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
        .env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "TRUE")
        .run()
        .ended("succeeded");
    let call = collector.spans().into_iter().find(|span| span.name == "execute_tool shell").unwrap();
    assert_eq!(
        attribute(&call.attributes, "gen_ai.tool.call.result"),
        Some(Value::StringValue("seen [redacted]\n".into()))
    );
}

#[test]
fn a_served_run_that_is_resumed_stays_in_the_trace_of_its_request() {
    let collector = Collector::start();
    let scratch = collector.heard_by(scratch());
    let server = scratch.serve(&[]);
    let path = server
        .with("traceparent", PARENT)
        .submit(&Api::job(&["{ fail = { message = 'no' } }", "{ say = 'yes' }"]));
    server.ended(&path, "agent_error/failed");
    server.post(&format!("{path}/resume"), "").is(200);
    let roots =
        || tree(&collector.spans()).into_iter().filter(|path| !path.contains('>')).collect::<Vec<_>>();
    eventually("both runners have sent theirs", || {
        tree(&collector.spans())
            .iter()
            .filter(|path| path.ends_with("> wait queue") && path.starts_with("invoke_w"))
            .count()
            == 2
    });
    assert_eq!(roots(), ["invoke_workflow shotclock", "invoke_workflow shotclock!"]);
    assert!(collector.spans().iter().all(|span| span.trace_id == [1; 16]));
}

#[test]
fn a_collector_that_never_answers_or_cannot_be_used_costs_only_a_warning() {
    let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
    // With a timeout far beyond the test's patience.
    let with = |name, value| {
        let scratch =
            retried().env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", deaf.local_addr().unwrap()));
        scratch.env(name, value).run().ended("succeeded")
    };
    assert!(with("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000").warned("the trace is incomplete"));
    assert!(with("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").warned("use http/protobuf"));
    for (name, value) in [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("TRACEPARENT", &PARENT.replace("02-01", "02-00")),
    ] {
        assert!(!with(name, value).warned("trace"), "{name}");
    }
}

#[test]
fn a_review_is_a_span_in_its_check_with_its_own_cost() {
    let collector = Collector::start();
    let steps = r#"{ report = '{"verdict": "pass"}' }, { usage = { input_tokens = 5, cost_usd = 0.25 } }"#;
    collector.heard_by(script("review = {}", &[steps])).run().ended("succeeded");
    let spans = collector.spans();
    assert!(tree(&spans).iter().any(|path| path.ends_with("iteration > check > review script")), "{spans:?}");
    let review = spans.iter().find(|span| span.name == "review script").unwrap();
    assert_eq!(attribute(&review.attributes, "shotclock.review.cost_usd"), Some(Value::DoubleValue(0.25)));
    assert_eq!(attribute(&review.attributes, "gen_ai.usage.input_tokens"), Some(Value::IntValue(5)));
}

#[test]
fn a_park_is_no_error_and_its_wait_is_a_span() {
    let collector = Collector::start();
    let call = run("true");
    let scratch =
        collector.heard_by(script("approvals = { ask = ['shell'], park_after = '1ms' }", &[&call, &call]));
    scratch.run().parked();
    scratch.must(&["approve", "last"]);
    scratch.wait().ended("succeeded");
    let spans = collector.spans();
    let events = scratch.wait().journal();
    let resumed: jiff::Timestamp =
        events.iter().find(|event| event["type"] == "run_resumed").unwrap()["time"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
    assert!(
        spans.iter().any(|span| span.name == "wait person"
            && i128::from(span.end_time_unix_nano) == resumed.as_nanosecond())
    );
    assert!(spans.iter().all(|span| span.status.is_none()), "{:?}", tree(&spans));
}

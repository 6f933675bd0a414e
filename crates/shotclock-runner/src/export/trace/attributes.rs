//! Building the attributes of a span or a resource.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};

#[derive(Default)]
pub(super) struct Attributes(pub Vec<KeyValue>);

impl Attributes {
    pub fn add(&mut self, key: &str, value: Value) {
        let value = Some(AnyValue { value: Some(value) });
        self.0.push(KeyValue { key: key.into(), value, ..KeyValue::default() });
    }

    /// An attribute that has no text is left out.
    pub fn text(&mut self, key: &str, text: Option<impl ToString>) {
        if let Some(text) = text {
            self.add(key, Value::StringValue(text.to_string()));
        }
    }

    pub fn count(&mut self, key: &str, count: u64) {
        self.add(key, Value::IntValue(count.try_into().unwrap_or(i64::MAX)));
    }
}

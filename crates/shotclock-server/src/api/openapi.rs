//! Describing routes, and the OpenAPI document that follows from that.

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, MethodRouter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::Shared;
use crate::access::Need;
use crate::problem::{self, Problem};

type Shape = fn(&mut SchemaGenerator) -> Schema;

pub(super) struct Operation {
    method: Method,
    pub path: &'static str,
    name: &'static str,
    summary: &'static str,
    pub need: Option<Need>,
    pub handler: MethodRouter<Shared>,
    query: Option<Shape>,
    headers: Vec<&'static str>,
    /// With whether it is required.
    body: Option<(Shape, bool)>,
    takes_toml: bool,
    answer: Answer,
}

enum Answer {
    Nothing,
    Json { status: u16, shape: Shape },
    Stream(&'static [&'static str]),
}

impl Operation {
    pub fn new(method: Method, path: &'static str, name: &'static str, summary: &'static str) -> Self {
        let (need, handler, query, headers, body, takes_toml) = Default::default();
        Self {
            method,
            path,
            name,
            summary,
            need,
            handler,
            query,
            headers,
            body,
            takes_toml,
            answer: Answer::Nothing,
        }
    }

    pub fn needs(self, need: Need) -> Self {
        Self { need: Some(need), ..self }
    }

    pub fn by<T: 'static>(self, handler: impl Handler<T, Shared>) -> Self {
        let filter =
            MethodFilter::try_from(self.method.clone()).expect("the table has only standard methods");
        Self { handler: on(filter, handler), ..self }
    }

    pub fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(T::json_schema), ..self }
    }

    pub fn header(mut self, name: &'static str) -> Self {
        self.headers.push(name);
        self
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some((SchemaGenerator::subschema_for::<T>, true)), ..self }
    }

    pub fn may_take<T: JsonSchema>(self) -> Self {
        Self { body: Some((SchemaGenerator::subschema_for::<T>, false)), ..self }
    }

    pub fn or_toml(self) -> Self {
        Self { takes_toml: true, ..self }
    }

    pub fn gives<T: JsonSchema>(self) -> Self {
        Self { answer: Answer::Json { status: 200, shape: SchemaGenerator::subschema_for::<T> }, ..self }
    }

    pub fn creates<T: JsonSchema>(self) -> Self {
        Self { answer: Answer::Json { status: 201, shape: SchemaGenerator::subschema_for::<T> }, ..self }
    }

    pub fn streams(self, media_types: &'static [&'static str]) -> Self {
        Self { answer: Answer::Stream(media_types), ..self }
    }

    fn parameters(&self, requests: &mut SchemaGenerator) -> Vec<Value> {
        let text = || json!({ "type": "string" });
        let in_path = self
            .path
            .split('/')
            .filter_map(|part| part.strip_prefix('{')?.trim_start_matches('*').strip_suffix('}'));
        let in_path =
            in_path.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": text() }));
        let headers =
            self.headers.iter().map(|name| json!({ "name": name, "in": "header", "schema": text() }));
        let query = self.query.map(|shape| shape(requests).to_value()).unwrap_or_default();
        let query = query["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
            json!({ "name": name, "in": "query", "description": schema["description"].as_str().unwrap_or(name), "schema": without_null(schema) })
        });
        in_path.chain(query).chain(headers).collect()
    }

    fn describe(&self, requests: &mut SchemaGenerator, answers: &mut SchemaGenerator) -> Value {
        let (status, content) = match self.answer {
            Answer::Nothing => (204, json!({})),
            Answer::Json { status, shape } => {
                (status, json!({ "application/json": { "schema": shape(answers) } }))
            }
            Answer::Stream(media_types) => {
                (200, media_types.iter().map(|media_type| (*media_type, json!({}))).collect())
            }
        };
        let problem = json!({ problem::MEDIA_TYPE: { "schema": answers.subschema_for::<Problem>() } });
        let mut described = json!({
            "operationId": self.name,
            "summary": self.summary,
            "parameters": self.parameters(requests),
            "security": self.need.iter().map(|_| json!({ "token": [] })).collect::<Value>(),
            "responses": {
                status.to_string(): { "description": "Done", "content": content },
                "default": { "description": "What went wrong", "content": problem },
            },
        });
        if let Some((shape, is_required)) = self.body {
            described["requestBody"] = json!({ "required": is_required, "content": { "application/json": { "schema": shape(requests) } } });
        }
        if self.takes_toml {
            described["requestBody"]["content"]["application/toml"] = json!({});
        }
        described
    }
}

/// A parameter is left out where a field would be null.
fn without_null(schema: &Value) -> Value {
    let mut schema = schema["anyOf"].get(0).unwrap_or(schema).clone();
    if let Some(first) = schema["type"].get(0).cloned() {
        schema["type"] = first;
    }
    schema
}

pub(super) fn document(operations: &[Operation]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut requests, mut answers) =
        (settings.clone().into_generator(), settings.for_serialize().into_generator());
    let mut paths = json!({});
    for operation in operations {
        paths[operation.path.replace('*', "")][operation.method.as_str().to_lowercase()] =
            operation.describe(&mut requests, &mut answers);
    }
    let schemas: Map<_, _> =
        answers.take_definitions(true).into_iter().chain(requests.take_definitions(true)).collect();
    json!({
        "openapi": "3.1.0",
        "info": { "title": "shotclock", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "components": { "schemas": schemas, "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
    })
}

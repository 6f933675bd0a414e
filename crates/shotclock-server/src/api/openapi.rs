//! Describing routes, and the OpenAPI document that follows from that.

use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::routing::{MethodFilter, MethodRouter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::access::Privilege;
use crate::http::problem::{self, Problem};
use crate::http::state::SharedApp;

type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

/// One route: its handler, who may call it, and what it takes and returns.
pub(super) struct Operation {
    pub path: &'static str,
    pub handler: MethodRouter<SharedApp>,
    /// `None` for a route that needs no token.
    pub privilege: Option<Privilege>,
    method: Method,
    id: &'static str,
    summary: &'static str,
    query: Option<SchemaFn>,
    headers: Vec<&'static str>,
    body: Option<RequestBody>,
    accepts_toml: bool,
    success: Success,
}

/// The JSON that a route takes.
struct RequestBody {
    schema: SchemaFn,
    is_required: bool,
}

/// What a route answers when all goes well.
enum Success {
    NoContent,
    Json { status: StatusCode, schema: SchemaFn },
    Stream { media_types: &'static [&'static str] },
}

/// A type's schema differs with whether it is read or written, so each direction has its own generator.
struct Generators {
    requests: SchemaGenerator,
    responses: SchemaGenerator,
}

impl Operation {
    pub fn new<T: 'static>(method: Method, path: &'static str, handler: impl Handler<T, SharedApp>) -> Self {
        let filter = MethodFilter::try_from(method.clone()).expect("the table has only standard methods");
        Self {
            path,
            handler: on(filter, handler),
            privilege: None,
            method,
            id: "",
            summary: "",
            query: None,
            headers: Vec::new(),
            body: None,
            accepts_toml: false,
            success: Success::NoContent,
        }
    }

    pub fn named(self, id: &'static str, summary: &'static str) -> Self {
        Self { id, summary, ..self }
    }

    pub fn needs(self, privilege: Privilege) -> Self {
        Self { privilege: Some(privilege), ..self }
    }

    pub fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(T::json_schema), ..self }
    }

    pub fn header(mut self, name: &'static str) -> Self {
        self.headers.push(name);
        self
    }

    pub fn body<T: JsonSchema>(self) -> Self {
        let body = RequestBody { schema: SchemaGenerator::subschema_for::<T>, is_required: true };
        Self { body: Some(body), ..self }
    }

    pub fn optional_body<T: JsonSchema>(self) -> Self {
        let body = RequestBody { schema: SchemaGenerator::subschema_for::<T>, is_required: false };
        Self { body: Some(body), ..self }
    }

    pub fn or_toml(self) -> Self {
        Self { accepts_toml: true, ..self }
    }

    pub fn returns<T: JsonSchema>(self) -> Self {
        let success = Success::Json { status: StatusCode::OK, schema: SchemaGenerator::subschema_for::<T> };
        Self { success, ..self }
    }

    pub fn creates<T: JsonSchema>(self) -> Self {
        let success =
            Success::Json { status: StatusCode::CREATED, schema: SchemaGenerator::subschema_for::<T> };
        Self { success, ..self }
    }

    pub fn streams(self, media_types: &'static [&'static str]) -> Self {
        Self { success: Success::Stream { media_types }, ..self }
    }

    fn describe(&self, generators: &mut Generators) -> Value {
        let security = if self.privilege.is_some() { json!([{ "token": [] }]) } else { json!([]) };
        let mut description = json!({
            "operationId": self.id,
            "summary": self.summary,
            "parameters": self.describe_parameters(&mut generators.requests),
            "security": security,
            "responses": self.describe_responses(&mut generators.responses),
        });
        if let Some(body) = &self.body {
            let mut content =
                json!({ "application/json": { "schema": (body.schema)(&mut generators.requests) } });
            if self.accepts_toml {
                content["application/toml"] = json!({});
            }
            description["requestBody"] = json!({ "required": body.is_required, "content": content });
        }
        description
    }

    fn describe_parameters(&self, generator: &mut SchemaGenerator) -> Vec<Value> {
        let string = json!({ "type": "string" });
        let mut parameters = Vec::new();
        for name in self.path.split('/').filter_map(parameter_name) {
            parameters.push(json!({ "name": name, "in": "path", "required": true, "schema": string }));
        }
        if let Some(query) = self.query
            && let Some(properties) = query(generator).to_value()["properties"].as_object()
        {
            for (name, schema) in properties {
                let description = schema["description"].as_str().unwrap_or(name);
                let schema = without_null(schema);
                parameters.push(
                    json!({ "name": name, "in": "query", "description": description, "schema": schema }),
                );
            }
        }
        for name in &self.headers {
            parameters.push(json!({ "name": name, "in": "header", "schema": string }));
        }
        parameters
    }

    fn describe_responses(&self, generator: &mut SchemaGenerator) -> Value {
        let (status, content) = match self.success {
            Success::NoContent => (StatusCode::NO_CONTENT, json!({})),
            Success::Json { status, schema } => {
                (status, json!({ "application/json": { "schema": schema(generator) } }))
            }
            Success::Stream { media_types } => {
                (StatusCode::OK, media_types.iter().map(|media_type| (*media_type, json!({}))).collect())
            }
        };
        let problem = json!({ problem::MEDIA_TYPE: { "schema": generator.subschema_for::<Problem>() } });
        json!({
            status.as_str(): { "description": "Done", "content": content },
            "default": { "description": "What went wrong", "content": problem },
        })
    }
}

/// The name in a segment such as `{id}` or `{*path}`.
fn parameter_name(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.trim_start_matches('*').strip_suffix('}')
}

/// A query parameter is left out where a field would be null.
fn without_null(schema: &Value) -> Value {
    let mut schema = schema["anyOf"].get(0).unwrap_or(schema).clone();
    if let Some(first) = schema["type"].get(0).cloned() {
        schema["type"] = first;
    }
    schema
}

pub(super) fn document(operations: &[Operation]) -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let mut generators = Generators {
        requests: settings.clone().into_generator(),
        responses: settings.for_serialize().into_generator(),
    };
    let mut paths = json!({});
    for operation in operations {
        let path = operation.path.replace('*', "");
        let method = operation.method.as_str().to_lowercase();
        paths[path][method] = operation.describe(&mut generators);
    }
    let mut schemas: Map<_, _> = generators.responses.take_definitions(true);
    schemas.extend(generators.requests.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": { "title": "shotclock", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

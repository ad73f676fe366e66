//! The OpenAPI document, made from the routes. What they name is in `components.json`.

use schemars::JsonSchema;
use serde_json::{Value, json};

use super::{Exchange, Reply, Response, Route, route};
use crate::catalog::{KINDS, Kind};
use crate::definition::describe::{any_of, replace_references, schema_of};
use crate::pipeline::step::{self, AnyStep};

const BASE_PATH: &str = "/api/v5/plugin_api/emqx_agent";

pub const ROUTES: &[Route] =
    &[route!(GET "/openapi.json", openapi, "Get this API's OpenAPI document")];

/// What a route reads and answers. That of the five routes of a definition follows from their paths.
pub struct Signature {
    query: &'static [&'static str],
    body: Option<fn() -> Value>,
    answer: Option<&'static str>,
    is_paged: bool,
}

impl Signature {
    pub const PLAIN: Self = Self { query: &[], body: None, answer: None, is_paged: false };
}

impl Route {
    /// Its query parameters, each one of the components' `parameters`.
    pub(super) const fn query(mut self, names: &'static [&'static str]) -> Self {
        self.signature.query = names;
        self
    }

    pub(super) const fn takes<Body: JsonSchema>(mut self) -> Self {
        self.signature.body = Some(schema_of::<Body>);
        self
    }

    /// It answers with one of the components' `schemas`.
    pub(super) const fn gives(mut self, schema: &'static str) -> Self {
        self.signature.answer = Some(schema);
        self
    }

    /// It takes `limit` and `cursor`, and answers with a page of these.
    pub(super) const fn lists(mut self, schema: &'static str) -> Self {
        self.signature.is_paged = true;
        self.gives(schema)
    }
}

async fn openapi(_: Exchange) -> Reply {
    let mut components: Value =
        serde_json::from_str(include_str!("components.json")).expect("it is JSON");
    let mut paths = json!({});
    for route in super::ROUTES.iter().copied().flatten() {
        paths[route.path][route.method.to_lowercase()] =
            operation(route, &components["parameters"]);
    }
    let schemas = &mut components["schemas"];
    schemas["Step"] = any_of(step::schemas());
    for kind in KINDS {
        schemas[kind.noun] = (kind.schema)();
        schemas["Setup"]["properties"][kind.folder] = list_of(kind.noun);
    }
    replace_references(schemas, AnyStep::REFERENCE, &component("Step"));
    Response::ok(&json!({
        "openapi": "3.1.0",
        "info": {"title": "MQTT Agent", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": BASE_PATH}],
        "security": [{"apiKey": []}, {"dashboardToken": []}],
        "paths": paths,
        "components": components,
    }))
}

fn operation(route: &Route, known_parameters: &Value) -> Value {
    let Signature { query, body, answer, is_paged } = route.signature;
    let segments: Vec<_> = route.path.split('/').skip(1).collect();
    let names = segments.iter().filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<_> = names
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
        .collect();
    let is_item = parameters.len() == segments.len() - 1;
    let paging = ["limit", "cursor"].iter().filter(|_| is_paged);
    parameters.extend(query.iter().chain(paging).map(|name| known_parameters[name].clone()));

    let kind = KINDS.iter().find(|kind| is_item && kind.folder == segments[0]);
    let (request, status, answer) = match (route.method, kind, &segments[..]) {
        ("DELETE", ..) => (None, "204", None),
        ("GET", Some(Kind { noun, .. }), [_]) => (None, "200", Some(list_of(noun))),
        ("GET", Some(kind), _) => (None, "200", Some(component(kind.noun))),
        ("POST", Some(kind), _) => {
            (Some(component(kind.noun)), "201", Some(json!({"type": "object"})))
        }
        ("PUT", Some(kind), _) => (Some(component(kind.noun)), "200", Some(component(kind.noun))),
        ("POST", _, ["import"]) => (Some(component("Setup")), "200", answer.map(component)),
        _ => (body.map(|of| of()), "2XX", answer.map(if is_paged { page_of } else { component })),
    };

    let content = |schema| json!({"application/json": {"schema": schema}});
    let mut success = json!({"description": "Success"});
    if let Some(answer) = answer {
        success["content"] = content(answer);
    }
    let name = route.path.replace(['{', '}'], "").replace(['/', '.', '-'], "_");
    let mut operation = json!({
        "operationId": route.method.to_lowercase() + &name,
        "summary": route.summary,
        "tags": [segments[0]],
        "parameters": parameters,
        "responses": {
            status: success,
            "default": {"description": "Refused or failed", "content": content(component("Error"))},
        },
    });
    if let Some(request) = request {
        operation["requestBody"] = json!({"content": content(request)});
    }
    operation
}

fn component(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn list_of(name: &str) -> Value {
    json!({"type": "array", "items": component(name)})
}

fn page_of(name: &str) -> Value {
    let properties = json!({"data": list_of(name), "cursor": {"type": ["string", "null"]}});
    json!({"type": "object", "properties": properties, "required": ["data", "cursor"]})
}

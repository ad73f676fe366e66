//! The API's description of itself.

use serde_json::{Value, json};

use super::{Exchange, Reply, Response, Route, route};
use crate::catalog::{KINDS, Kind};
use crate::definition::describe::{any_of, replace_references};
use crate::pipeline::step::{self, AnyStep};
use crate::tool;

const BASE_PATH: &str = "/api/v5/plugin_api/emqx_agent";

pub const ROUTES: &[Route] = &[
    route!(GET "/schemas", schemas, "Get the JSON Schema of each tool, step and other definition"),
    route!(GET "/openapi.json", openapi, "Get this API's OpenAPI document"),
];

/// Each schema stands alone: one that holds steps carries their schema in its `$defs`.
async fn schemas(_: Exchange) -> Reply {
    let (any_step, reference) = (any_of(step::schemas()), json!({"$ref": AnyStep::REFERENCE}));
    let complete = |(name, mut schema): (String, Value)| {
        if replace_references(&mut schema, AnyStep::REFERENCE, &reference) {
            schema["$defs"]["step"] = any_step.clone();
        }
        (name, schema)
    };
    let mut schemas = json!({"tools": tool::schemas()});
    schemas["steps"] = step::schemas().into_iter().map(complete).collect();
    let plain_kinds = KINDS.iter().filter(|kind| kind.folder != "tools");
    for (name, schema) in
        plain_kinds.map(|kind| complete((kind.noun.to_lowercase(), (kind.schema)())))
    {
        schemas[name] = schema;
    }
    Response::ok(&schemas)
}

async fn openapi(_: Exchange) -> Reply {
    let mut paths = json!({});
    for route in super::ROUTES.iter().copied().flatten() {
        paths[route.path][route.method.to_lowercase()] = operation(route);
    }
    let lists = KINDS.iter().map(|kind| (kind.folder, list_of(kind))).collect::<Value>();
    let text = json!({"type": "string"});
    let mut schemas = json!({
        "Step": any_of(step::schemas()),
        "Setup": {"type": "object", "properties": lists},
        "Error": {
            "type": "object",
            "properties": {"code": text, "message": text, "field": text},
            "required": ["code", "message"],
        },
    });
    for kind in KINDS {
        schemas[kind.noun] = (kind.schema)();
    }
    replace_references(&mut schemas, AnyStep::REFERENCE, &component("Step"));
    let logins = json!({
        "apiKey": {"type": "http", "scheme": "basic"},
        "dashboardToken": {"type": "http", "scheme": "bearer"},
    });
    Response::ok(&json!({
        "openapi": "3.1.0",
        "info": {"title": "MQTT Agent", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": BASE_PATH}],
        "security": [{"apiKey": []}, {"dashboardToken": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": logins},
    }))
}

fn operation(route: &Route) -> Value {
    let segments: Vec<_> = route.path.split('/').skip(1).collect();
    let names = segments.iter().filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<_> = names
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
        .collect();
    let kind = KINDS.iter().find(|kind| kind.folder == segments[0]);
    let is_item = parameters.len() == segments.len() - 1;
    let object = || Some(json!({"type": "object"}));
    let (request, status, answer) = match (route.method, kind.filter(|_| is_item), &segments[..]) {
        ("GET", Some(kind), [_]) => (None, "200", Some(list_of(kind))),
        ("GET", Some(kind), _) => (None, "200", Some(component(kind.noun))),
        ("POST", Some(kind), _) => (Some(component(kind.noun)), "201", object()),
        ("PUT", Some(kind), _) => (Some(component(kind.noun)), "200", Some(component(kind.noun))),
        ("GET", _, ["export"]) => (None, "200", Some(component("Setup"))),
        ("POST", _, ["import"]) => {
            parameters
                .push(json!({"name": "dry_run", "in": "query", "schema": {"type": "boolean"}}));
            (Some(component("Setup")), "200", object())
        }
        ("DELETE", ..) => (None, "204", None),
        ("GET", ..) => (None, "2XX", None),
        _ => (object(), "2XX", None),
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

fn list_of(kind: &Kind) -> Value {
    json!({"type": "array", "items": component(kind.noun)})
}

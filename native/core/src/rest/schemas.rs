//! The JSON Schemas of definitions.

use serde_json::{Value, json};

use super::{Exchange, Reply, Response, Route, route};
use crate::catalog::KINDS;
use crate::definition::describe::{any_of, replace_references};
use crate::pipeline::step::{self, AnyStep};
use crate::tool;

pub const ROUTES: &[Route] = &[
    route!(GET "/schemas", schemas, "Get the JSON Schema of each tool, step and other definition"),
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

//! The five requests that are the same for each kind of definition.

use serde_json::{Value, json};

use super::{Exchange, Reply, Response, Route, route};
use crate::catalog::Definition;
use crate::definition::Document;
use crate::device::DeviceAgent;
use crate::pipeline::Pipeline;
use crate::tool::Instance;

pub const ROUTES: &[Route] = &[
    route!(GET "/tools", list::<Instance>, "List the tools"),
    route!(POST "/tools", create::<Instance>, "Create a tool"),
    route!(GET "/tools/{type}/{id}", show::<Instance>, "Get a tool"),
    route!(PUT "/tools/{type}/{id}", replace::<Instance>, "Replace a tool"),
    route!(DELETE "/tools/{type}/{id}", delete::<Instance>, "Delete a tool that no pipeline uses"),
    route!(GET "/pipelines", list::<Pipeline>, "List the pipelines"),
    route!(POST "/pipelines", create_pipeline, "Create a pipeline, or replace it unless ?overwrite=false").query(&["overwrite"]),
    route!(GET "/pipelines/{id}", show::<Pipeline>, "Get a pipeline"),
    route!(PUT "/pipelines/{id}", replace::<Pipeline>, "Replace a pipeline"),
    route!(DELETE "/pipelines/{id}", delete::<Pipeline>, "Delete a pipeline that is not active"),
    route!(GET "/agents", list::<DeviceAgent>, "List the agents that devices talk to"),
    route!(POST "/agents", create::<DeviceAgent>, "Create an agent"),
    route!(GET "/agents/{id}", show::<DeviceAgent>, "Get an agent"),
    route!(PUT "/agents/{id}", replace::<DeviceAgent>, "Replace an agent"),
    route!(DELETE "/agents/{id}", delete::<DeviceAgent>, "Delete an agent, and end its sessions"),
];

pub async fn list<T: Definition>(exchange: Exchange) -> Reply {
    let catalog = exchange.engine.definitions.refresh().await?;
    Response::ok(
        &catalog.list::<T>().into_iter().map(|entry| entry.versioned()).collect::<Vec<_>>(),
    )
}

pub async fn show<T: Definition>(exchange: Exchange) -> Reply {
    Response::ok(
        &exchange.engine.definitions.refresh().await?.get::<T>(&exchange.key())?.versioned(),
    )
}

pub async fn create<T: Definition>(exchange: Exchange) -> Reply {
    let document = exchange.body()?;
    exchange.edit(|draft| draft.create::<T>(document.clone())).await?;
    Ok(Response::json(201, &json!({})))
}

async fn create_pipeline(exchange: Exchange) -> Reply {
    if exchange.query("overwrite")? == Some(false) {
        return create::<Pipeline>(exchange).await;
    }
    let document = exchange.body()?;
    exchange.edit(|draft| draft.put::<Pipeline>(document.clone())).await?;
    Ok(Response::json(201, &json!({})))
}

pub async fn replace<T: Definition>(exchange: Exchange) -> Reply {
    let mut document: Document = exchange.body()?;
    let from_path = T::KEY_FIELDS.iter().zip(&exchange.params);
    document
        .extend(from_path.map(|(field, param)| ((*field).to_owned(), Value::from(param.as_str()))));
    let replaced = exchange.edit(|draft| {
        draft.catalog.get::<T>(&exchange.key())?.check_version(&document)?;
        draft.put::<T>(document.clone())
    });
    Response::ok(&replaced.await?.versioned())
}

pub async fn delete<T: Definition>(exchange: Exchange) -> Reply {
    exchange.edit(|draft| draft.delete::<T>(&exchange.key())).await?;
    Response::no_content()
}

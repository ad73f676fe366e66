//! `--example`: sets up `examples/overheat.json`, and says how to try it.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use emqx_agent_core::rest;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::typed;
use crate::http::{Api, PLUGIN_API};

#[derive(Deserialize)]
struct Example {
    tool: Value,
    pipeline: Value,
    /// Appended to the pipeline when there is a model.
    model_step: Value,
    event: Value,
}

/// Replaces what an earlier start set up. Returns the instructions.
pub async fn set_up(api: &Api, mqtt: SocketAddr, origin: &str) -> Result<String> {
    let Example { tool, mut pipeline, mut model_step, event } =
        serde_json::from_str(include_str!("../../../examples/overheat.json"))?;
    let model_note = match variable("OPENAI_API_KEY") {
        None => "Set OPENAI_API_KEY to add a step in which a model gives advice.".to_owned(),
        Some(key) => {
            let name = text(&model_step["provider_name"]);
            let provider =
                json!({"name": name, "api_key": key, "base_url": variable("OPENAI_BASE_URL")});
            api.host.providers.delete(name.to_owned()).await?;
            api.host.providers.add(typed(provider)?).await?;
            if let Some(model) = variable("OPENAI_MODEL") {
                model_step["model"] = model.into();
            }
            let note = format!("Then {} sends a second alert, with advice.", model_step["model"]);
            if let Some(steps) = pipeline["steps"].as_array_mut() {
                steps.push(model_step);
            }
            note
        }
    };
    let id = text(&pipeline["pipeline_id"]);
    save(api, &["tools", text(&tool["type"]), text(&tool["id"])], &tool).await?;
    save(api, &["pipelines", id], &pipeline).await?;

    let server = format!("-h {} -p {}", mqtt.ip(), mqtt.port());
    let (prefix, trigger) = (text(&tool["topic_prefix"]), text(&pipeline["trigger"]["topic"]));
    let credentials = match api.key.file() {
        Some(file) => {
            let file = std::path::absolute(file)?.display().to_string();
            format!("$(cat '{}')", file.replace('\'', r"'\''"))
        }
        None => "$EMQX_API_CREDS".to_owned(),
    };
    Ok(format!(
        "
The pipeline {id} sends an alert when a line overheats.
{model_note}

Watch the alerts and the runs:
  mosquitto_sub {server} -v -t '{prefix}#' -t '$pipe/{id}/#'

Send an event:
  mosquitto_pub {server} -q 1 -t '{trigger}' -m '{event}'

Or start a run through REST, and get its result:
  curl -u \"{credentials}\" -H 'content-type: application/json' \\
    -d '{{\"event\":{event}}}' \\
    {origin}{PLUGIN_API}/pipelines/{id}/trigger
"
    ))
}

/// Replaces the definition at `path`, or creates it in its collection.
async fn save(api: &Api, path: &[&str], definition: &Value) -> Result<()> {
    let call = |method: &str, path: &[&str], body| {
        api.agent.rest(rest::Request {
            method: method.to_owned(),
            path: path.iter().map(ToString::to_string).collect(),
            query: Vec::new(),
            headers: vec![("content-type".to_owned(), "application/json".to_owned())],
            body,
            user: api.user(),
        })
    };
    let body = rest::Body::Json(definition.clone());
    let answer = match call("GET", path, rest::Body::Bytes(Default::default())).await.status {
        200 => call("PUT", path, body).await,
        _ => call("POST", &path[..1], body).await,
    };
    ensure!(answer.status < 300, "{}: {}", path.join("/"), String::from_utf8_lossy(&answer.body));
    Ok(())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

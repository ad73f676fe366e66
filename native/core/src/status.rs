//! Whether connections and tools work now. Every node looks for itself, and the worst decides.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::catalog::Entry;
use crate::cluster::Question;
use crate::connection::Connection;
use crate::engine::Engine;
use crate::fault::Fault;
use crate::tool::Instance;

/// Within the time in which a peer must answer.
const TOOL_PATIENCE: Duration = Duration::from_millis(3500);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    #[serde(rename = "status")]
    pub state: State,
    /// The cause, and where possible what to do about it.
    pub error: Option<String>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Connected,
    Stopped,
    Connecting,
    Disconnected,
    Failed,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Subject {
    Connections,
    Tools,
}

/// By the key of the definition.
pub type Statuses = BTreeMap<Arc<str>, Status>;

#[derive(Serialize, Deserialize)]
struct Survey {
    node: Arc<str>,
    statuses: Statuses,
}

impl State {
    pub fn because(self, cause: String) -> Status {
        Status { state: self, error: Some(cause) }
    }
}

impl From<State> for Status {
    fn from(state: State) -> Self {
        Self { state, error: None }
    }
}

pub async fn of_cluster(engine: &Arc<Engine>, subject: Subject) -> Result<Statuses, Fault> {
    Ok(worst(&engine.cluster.survey(engine, Question::Statuses(subject)).await?))
}

/// Checks every definition at once.
pub async fn of_node(engine: &Engine, subject: Subject) -> Result<Value, Fault> {
    let catalog = engine.definitions.refresh().await?;
    let statuses = match subject {
        Subject::Connections => join_all(catalog.connections.values().map(of_connection)).await,
        Subject::Tools => join_all(catalog.tools.values().map(|tool| of_tool(engine, tool))).await,
    };
    Ok(json!(Survey { node: engine.cluster.node.clone(), statuses: Statuses::from_iter(statuses) }))
}

async fn of_connection(connection: &Arc<Entry<Connection>>) -> (Arc<str>, Status) {
    (connection.id.clone(), connection.status().await)
}

async fn of_tool(engine: &Engine, instance: &Instance) -> (Arc<str>, Status) {
    let status = match tokio::time::timeout(TOOL_PATIENCE, instance.tool.status(engine)).await {
        Ok(Ok(())) => State::Running.into(),
        Ok(Err(cause)) => State::Failed.because(cause),
        Err(_) => State::Failed
            .because(format!("what the tool uses did not answer within {TOOL_PATIENCE:?}")),
    };
    (instance.reference.clone(), status)
}

/// The definitions are those of the first survey. A cause that only some nodes have names one.
fn worst(surveys: &[Survey]) -> Statuses {
    let decide = |key: &Arc<str>| {
        let all = surveys.iter().filter_map(|it| Some((&it.node, it.statuses.get(key)?)));
        let (node, worst) = all.clone().max_by_key(|(_, status)| status.state)?;
        let mut status = worst.clone();
        if all.clone().any(|(_, other)| other != worst) {
            status.error = status.error.map(|cause| format!("on node {node}: {cause}"));
        }
        Some((key.clone(), status))
    };
    surveys.iter().take(1).flat_map(|own| own.statuses.keys()).filter_map(decide).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(nodes: [(&str, Status); 2]) -> Status {
        let survey = |(node, status): (&str, Status)| Survey {
            node: node.into(),
            statuses: [("db".into(), status)].into(),
        };
        worst(&nodes.map(survey))["db"].clone()
    }

    #[test]
    fn the_worst_node_decides_and_is_named_if_others_differ() {
        let down = || State::Disconnected.because("refused".into());
        assert_eq!(verdict([("a", down()), ("b", down())]), down());
        assert_eq!(
            verdict([("a", State::Connected.into()), ("b", down())]),
            State::Disconnected.because("on node b: refused".into())
        );
    }
}

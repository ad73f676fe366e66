//! The counts of all nodes together, as `GET /status` and `emqx ctl agent status` show them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::cluster::Question;
use crate::engine::Engine;
use crate::fault::Fault;

const COLUMNS: [&str; 6] = ["running", "waiting", "parked", "completed", "failed", "refused"];
const MAX_ROWS: usize = 20;

type Counts = BTreeMap<String, u64>;

#[derive(Serialize)]
pub struct Summary {
    version: &'static str,
    nodes: Vec<Node>,
    pipelines: BTreeMap<String, Counts>,
}

#[derive(Serialize, Deserialize)]
struct Node {
    node: String,
    problem: Option<String>,
    #[serde(skip_serializing)]
    pipelines: BTreeMap<String, Counts>,
}

impl Summary {
    pub async fn of_cluster(engine: &Arc<Engine>) -> Result<Self, Fault> {
        let mut nodes: Vec<Node> = engine.cluster.survey(engine, Question::RunCounts).await?;
        let mut pipelines = BTreeMap::<String, Counts>::new();
        for (id, counts) in nodes.iter_mut().flat_map(|node| std::mem::take(&mut node.pipelines)) {
            add(pipelines.entry(id).or_default(), &counts);
        }
        Ok(Self { version: env!("CARGO_PKG_VERSION"), nodes, pipelines })
    }

    pub fn to_text(&self, catalog: &Catalog) -> String {
        let Catalog { pipelines, tools, connections, agents, .. } = catalog;
        let active = pipelines.values().filter(|pipeline| pipeline.active).count();
        let mut lines = vec![format!("MQTT Agent {}", self.version)];
        lines.extend(self.nodes.iter().map(|Node { node, problem, .. }| {
            format!("Node {node}: {}", problem.as_deref().unwrap_or("healthy"))
        }));
        lines.push(format!(
            "Pipelines: {} ({active} active), tools: {}, connections: {}, agents: {}\n",
            pipelines.len(),
            tools.len(),
            connections.len(),
            agents.len()
        ));
        lines.extend(self.table(catalog));
        lines.join("\n") + "\n"
    }

    /// Those in trouble come first, then the busiest.
    fn table(&self, catalog: &Catalog) -> Vec<String> {
        let is_defined = |(id, _): &(&String, _)| catalog.pipelines.contains_key(id.as_str());
        let mut rows: Vec<_> = self.pipelines.iter().filter(is_defined).collect();
        rows.sort_by_key(|(_, counts)| {
            Reverse(["refused", "failed", "received"].map(|name| counts.get(name)))
        });
        let mut total = Counts::new();
        rows.iter().for_each(|(_, counts)| add(&mut total, counts));

        let line = |cells: [String; 6], name: &str| {
            format!("{}  {name}", cells.map(|cell| format!("{cell:>9}")).join(" "))
        };
        let row = |counts: &Counts, name: &str| {
            line(COLUMNS.map(|column| counts.get(column).unwrap_or(&0).to_string()), name)
        };
        let mut lines =
            vec![line(COLUMNS.map(str::to_uppercase), "PIPELINE"), row(&total, "(all)")];
        lines.extend(rows.iter().take(MAX_ROWS).map(|(id, counts)| row(counts, id)));
        if rows.len() > MAX_ROWS {
            lines.push(format!("and {} more, which GET /status has", rows.len() - MAX_ROWS));
        }
        lines
    }
}

fn add(sums: &mut Counts, counts: &Counts) {
    counts.iter().for_each(|(name, count)| *sums.entry(name.clone()).or_default() += count);
}

//! Tools: narrowly scoped actions. A type is one module with one configuration struct, named once
//! in [`TYPES`]. Every caller reaches a tool through [`invoke`].

mod answer;
pub mod approval;
mod caller;
pub mod cap;
pub mod direct;
mod functions;
mod http;
mod image_fetch;
pub mod invocations;
mod invoke;
pub mod mcp;
mod meta;
mod outgoing;
mod postgresql;
mod publish;
pub mod replies;
mod request;
mod stream;
mod topic_prefix;
pub mod web;

use std::num::NonZeroU64;
use std::sync::Arc;

use async_trait::async_trait;
use emqx_agent_llm::Image;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use caller::Caller;
pub use functions::Functions;
use invoke::too_large;
pub use invoke::{Call, invoke};
pub use meta::is_meta;

use crate::catalog::{Catalog, Definition, Entry, Shelf};
use crate::data::{self, Schema, images};
use crate::definition::{
    Document, Invalid, Variant, check_id, describe, parse_variant, variant_schemas,
};
use crate::engine::Engine;
use crate::fault::Fault;
use crate::metrics::{Calls, Handle};

const TYPES: &[Variant<Box<dyn Tool>>] = &[
    Variant::of::<publish::Publish>(),
    Variant::of::<request::Request>(),
    Variant::of::<http::Http>(),
    Variant::of::<image_fetch::ImageFetch>(),
    Variant::of::<mcp::Mcp>(),
    Variant::of::<postgresql::PostgresqlQuery>(),
    Variant::of::<stream::StreamWrite>(),
    Variant::of::<stream::StreamRead>(),
    Variant::of::<stream::StreamDel>(),
    Variant::of::<stream::KvWrite>(),
    Variant::of::<stream::KvRead>(),
    Variant::of::<stream::KvReadAll>(),
    Variant::of::<stream::KvDel>(),
    Variant::of::<stream::KvClear>(),
    Variant::of::<meta::Editing<meta::tools::Create>>(),
    Variant::of::<meta::Editing<meta::tools::Update>>(),
    Variant::of::<meta::Editing<meta::tools::Delete>>(),
    Variant::of::<meta::Querying<meta::queries::Tools>>(),
    Variant::of::<meta::Editing<meta::pipelines::Create>>(),
    Variant::of::<meta::Editing<meta::pipelines::Update>>(),
    Variant::of::<meta::Editing<meta::pipelines::Delete>>(),
    Variant::of::<meta::Querying<meta::queries::Pipelines>>(),
    Variant::of::<meta::Editing<meta::steps::Insert>>(),
    Variant::of::<meta::Editing<meta::steps::Update>>(),
    Variant::of::<meta::Editing<meta::steps::Delete>>(),
    Variant::of::<meta::Querying<meta::queries::Providers>>(),
    Variant::of::<meta::Querying<meta::queries::Connections>>(),
];

/// The start of the Response Topics on which devices answer.
pub const REPLY_PREFIX: &str = "$cap/tmp/response/";

/// A configured tool's behaviour.
#[async_trait]
pub trait Tool: Send + Sync {
    /// What arguments must satisfy before [`Tool::call`] sees them.
    fn arguments(&self) -> &Arc<Schema>;

    /// The schema that a model is shown.
    async fn parameters(&self, _engine: &Engine) -> Box<RawValue> {
        self.arguments().text().to_owned()
    }

    /// Tells a model what the tool is confined to. It follows the tool's `desc`.
    fn scope(&self) -> String;

    fn reach(&self) -> Reach;

    /// The id of the connection that it uses.
    fn connection(&self) -> Option<&str> {
        None
    }

    /// Whether a call could work now; if not, the cause and what to do about it. It has no effect,
    /// and is dropped when it runs out of time.
    async fn status(&self, _engine: &Engine) -> Result<(), String> {
        Ok(())
    }

    /// The tool's own limit on this call, given its `timeout_ms`. The caller's applies too.
    fn timeout_ms(&self, configured: Option<u64>, _args: &Value) -> Option<u64> {
        configured
    }

    /// Is dropped when it runs out of time.
    async fn call(&self, call: &Call<'_>, args: Value) -> Result<Output, Fault>;
}

/// What a call can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// It changes nothing, so it can be repeated.
    Reads,
    /// It acts on the world.
    Acts,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    #[serde(with = "data::value_as_text")]
    pub result: Value,
    pub attachments: Vec<Image>,
}

pub type Outcome = Result<Arc<Output>, Fault>;

impl From<Value> for Output {
    fn from(result: Value) -> Self {
        Self { result, attachments: Vec::new() }
    }
}

impl Output {
    /// `{status, result}`, and `attachments` if there are any.
    pub fn to_json(&self) -> Value {
        let mut response = json!({"status": "ok"});
        response["result"] = self.result.clone();
        if !self.attachments.is_empty() {
            response["attachments"] = self.attachments.iter().map(images::to_attachment).collect();
        }
        response
    }
}

pub fn outcome_to_json(outcome: &Outcome) -> Value {
    outcome.as_ref().map_or_else(Fault::to_json, |output| output.to_json())
}

/// The JSON Schema of each type, by name.
pub fn schemas() -> Document {
    variant_schemas::<Common, _>(TYPES)
}

/// The fields that every tool has.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Common {
    /// The tool's name among those of its type. Steps refer to it as `type@id`.
    pub id: String,
    /// What the tool is for. Models read this.
    #[serde(default)]
    pub desc: String,
    /// The longest that a call may take. Without it the caller's limit applies, or else 30 seconds.
    pub timeout_ms: Option<NonZeroU64>,
    /// Whether a call that a crash cut off may be repeated, under the same idempotency key.
    pub idempotent: Option<bool>,
    approval: Option<approval::ApprovalConfig>,
}

impl Common {
    const FIELDS: &[&str] = &["id", "desc", "timeout_ms", "idempotent", "approval"];
}

/// A tool as a user configured it.
pub struct Instance {
    pub type_name: &'static str,
    /// `type@id`.
    pub reference: Arc<str>,
    pub common: Common,
    pub tool: Box<dyn Tool>,
    pub meters: Handle<Calls>,
    approval: Option<approval::Policy>,
}

impl Instance {
    /// A tool that no user has defined. `common` holds the fields that every tool has.
    pub fn unlisted(
        type_name: &'static str,
        common: Value,
        tool: Box<dyn Tool>,
    ) -> Result<Arc<Entry<Self>>, Invalid> {
        let common: Common = crate::definition::parse(crate::definition::object(common)?)?;
        let reference = format!("{type_name}@{}", common.id).into();
        Ok(Entry::unsaved(
            Self { type_name, reference, common, tool, meters: Handle::default(), approval: None },
            Document::new(),
        ))
    }

    pub fn description(&self) -> String {
        format!("{}\n{}", self.common.desc, self.tool.scope()).trim().to_owned()
    }
}

impl Definition for Instance {
    const FOLDER: &'static str = "tools";
    const NOUN: &'static str = "Tool";
    const KEY_FIELDS: &[&str] = &["type", "id"];

    fn compile(document: Document) -> Result<(Self, Document), Invalid> {
        let parsed = parse_variant::<Common, _>(document, Common::FIELDS, TYPES)?;
        check_id("id", &parsed.common.id)?;
        let reference = format!("{}@{}", parsed.type_name, parsed.common.id).into();
        let approval =
            parsed.common.approval.as_ref().map(|approval| approval.compile()).transpose()?;
        Ok((
            Self {
                type_name: parsed.type_name,
                reference,
                common: parsed.common,
                tool: parsed.built,
                meters: Handle::default(),
                approval,
            },
            parsed.document,
        ))
    }

    fn schema() -> Value {
        describe::any_of(schemas())
    }

    fn key(&self) -> Arc<str> {
        self.reference.clone()
    }

    fn shelf(catalog: &Catalog) -> &Shelf<Self> {
        &catalog.tools
    }

    fn shelf_mut(catalog: &mut Catalog) -> &mut Shelf<Self> {
        &mut catalog.tools
    }

    fn reindex(_: &mut Catalog, old: Option<&Arc<Entry<Self>>>, new: Option<&Arc<Entry<Self>>>) {
        if let Some(new) = new {
            new.meters.or_share(|| old.map(|old| old.meters.get().clone()));
        }
    }

    fn obstacle(&self, catalog: &Catalog) -> Option<String> {
        let used_in = |kind, mut users: Vec<&str>| {
            users.sort_unstable();
            (!users.is_empty()).then(|| format!("Tool is used in {kind}(s): {}", users.join(", ")))
        };
        let pipelines = catalog.pipelines.values().filter(|it| it.uses(&self.reference));
        let agents = catalog.agents.values().filter(|it| it.tools.contains(&self.reference));
        used_in("pipeline", pipelines.map(|pipeline| &*pipeline.id).collect())
            .or_else(|| used_in("agent", agents.map(|agent| &*agent.id).collect()))
    }
}

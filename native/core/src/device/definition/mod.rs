//! An agent as a user defines it.

mod data_topic;
mod devices;
mod services;

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use emqx_agent_llm::Options;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

pub use data_topic::DataTopic;
pub use devices::{Callback, Device, Directory};
pub use services::{Mcp, Rtc, SAMPLE_RATES, Speech};

use crate::catalog::{Catalog, Definition, Entry, Shelf};
use crate::definition::secret::Holder;
use crate::definition::{self, Document, Invalid, Lines, check_id};
use crate::hearing::Initials;
use crate::model::Target;
use crate::session::{self, Limits};
use crate::tool;

/// A model that devices talk to on `$agent/{id}/{clientId}`, each in a conversation of its own.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentConfig {
    /// The `agentId` in its topics.
    id: String,
    /// What the agent is for.
    desc: Option<String>,
    /// One of EMQX's AI providers.
    provider_name: String,
    model: String,
    /// Where a conversation goes on, in this order, when a provider fails.
    fallbacks: Option<Vec<Target>>,
    /// The system prompt.
    instructions: Lines,
    /// The tools that the model may call, as `type@id`. Meta-tools are not for devices.
    #[serde(default)]
    tools: Vec<Arc<str>>,
    #[serde(default)]
    budget: Budget,
    /// Where devices report, such as `plant/{deviceId}/state`. The latest JSON on each topic is
    /// context for the next turn of the device's client.
    #[serde(default)]
    data_topics: Vec<String>,
    /// Which devices belong to which client. Without it, each client is its own device.
    devices: Option<devices::Source>,
    speech: Option<Speech>,
    rtc: Option<Rtc>,
    /// With `true` or an object, the tools that a client's devices announce by MCP over MQTT become
    /// tools of its conversation.
    mcp: Option<services::McpSource>,
    /// The longest reply, in tokens.
    #[serde(default = "session::default_max_tokens")]
    max_tokens: NonZeroU32,
    /// The history is summarised as it nears this many tokens.
    #[serde(default = "session::default_max_total_tokens")]
    max_total_tokens: NonZeroU32,
    /// A turn fails if this many model calls give no answer.
    #[serde(default = "session::default_max_iterations")]
    max_iterations: NonZeroU32,
    /// The longest that one turn may take.
    #[serde(default = "default_timeout_ms")]
    timeout_ms: NonZeroU64,
    temperature: Option<Number>,
    /// As the provider names it, such as `low` or `high`.
    reasoning_effort: Option<String>,
    /// Further fields for the provider's request.
    extra: Option<Map<String, Value>>,
}

/// What each client may spend.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Input and output tokens in one period. Speech and live voice count as tokens too.
    pub tokens: u64,
    /// A period starts with the first call after the last one ended.
    pub period_ms: NonZeroU64,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            tokens: 500_000,
            period_ms: const { NonZeroU64::new(86_400_000).expect("not zero") },
        }
    }
}

fn default_timeout_ms() -> NonZeroU64 {
    const { NonZeroU64::new(180_000).expect("not zero") }
}

pub struct DeviceAgent {
    pub id: Arc<str>,
    pub targets: Vec<Target>,
    pub instructions: Arc<str>,
    pub tools: Vec<Arc<str>>,
    pub options: Options,
    pub limits: Limits,
    pub timeout_ms: u64,
    pub budget: Budget,
    pub data_topics: Vec<DataTopic>,
    pub directory: Directory,
    pub speech: Option<Speech>,
    pub rtc: Option<Rtc>,
    pub mcp: Option<Mcp>,
}

impl Definition for DeviceAgent {
    const FOLDER: &'static str = "agents";
    const NOUN: &'static str = "Agent";
    const KEY_FIELDS: &[&str] = &["id"];
    const SECRETS: &[Holder] = &[
        Holder::Url("devices.url"),
        Holder::Headers("devices.headers"),
        Holder::Text("rtc.app_key"),
        Holder::Text("rtc.access_key"),
        Holder::Text("rtc.secret_key"),
        Holder::Tree("rtc.config"),
        Holder::Tree("rtc.Config"),
    ];

    fn compile(document: Document) -> Result<(Self, Document), Invalid> {
        let config: AgentConfig = definition::parse(document)?;
        let document = definition::to_document(&config);
        check_id("id", &config.id)?;
        if let Some(index) = config.tools.iter().position(|tool| tool::is_meta(tool)) {
            let problem = "a meta-tool is for operators, and any device can talk to an agent";
            return Err(Invalid::new(problem).at(index).within("tools"));
        }
        let within = |field| move |invalid: Invalid| invalid.within(field);
        config.speech.iter().try_for_each(Speech::check).map_err(within("speech"))?;
        config.rtc.iter().try_for_each(Rtc::check).map_err(within("rtc"))?;
        let first = Target { provider_name: config.provider_name, model: config.model };
        let agent = Self {
            id: config.id.into(),
            targets: Target::chain(first, &config.fallbacks.unwrap_or_default())?,
            instructions: config.instructions.join().into(),
            tools: config.tools,
            options: Options {
                max_tokens: Some(config.max_tokens.get()),
                temperature: config.temperature,
                tool_choice: None,
                reasoning_effort: config.reasoning_effort,
                extra: config.extra.unwrap_or_default(),
            },
            limits: Limits {
                max_total_tokens: config.max_total_tokens.get(),
                max_iterations: config.max_iterations.get(),
                ..Limits::default()
            },
            timeout_ms: config.timeout_ms.get(),
            budget: config.budget,
            data_topics: DataTopic::compile_all(&config.data_topics)
                .map_err(within("data_topics"))?,
            directory: Directory::compile(config.devices).map_err(within("devices"))?,
            speech: config.speech,
            rtc: config.rtc,
            mcp: Mcp::compile(config.mcp).map_err(within("mcp"))?,
        };
        Ok((agent, document))
    }

    fn schema() -> Value {
        definition::describe::schema_of::<AgentConfig>()
    }

    fn key(&self) -> Arc<str> {
        self.id.clone()
    }

    fn shelf(catalog: &Catalog) -> &Shelf<Self> {
        &catalog.agents
    }

    fn shelf_mut(catalog: &mut Catalog) -> &mut Shelf<Self> {
        &mut catalog.agents
    }

    fn check_references(&self, catalog: &Catalog) -> Result<(), Invalid> {
        self.tools.iter().enumerate().try_for_each(|(index, reference)| {
            catalog.check_tool(reference).map_err(|invalid| invalid.at(index).within("tools"))
        })
    }

    fn obstacle(&self, _catalog: &Catalog) -> Option<String> {
        None
    }

    fn reindex(
        catalog: &mut Catalog,
        old: Option<&Arc<Entry<Self>>>,
        new: Option<&Arc<Entry<Self>>>,
    ) {
        if let Some(old) = old {
            for topic in &old.data_topics {
                catalog.data_topics.remove(&topic.filter, |(agent, _)| agent.id == old.id);
            }
        }
        if let Some(new) = new {
            for topic in &new.data_topics {
                catalog.data_topics.insert(&topic.filter, (new.clone(), topic.clone()));
                catalog.initials = catalog.initials.with(Initials::of(&topic.filter));
            }
        }
    }
}

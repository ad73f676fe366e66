//! What an agent needs for speech, live voice and its devices' own tools.

use std::num::NonZeroU64;
use std::ops::RangeInclusive;

use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::definition::{self, Invalid};

pub const SAMPLE_RATES: RangeInclusive<u32> = 8000..=48_000;

/// Answers `voiceTalk` through OpenAI-compatible speech endpoints.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Speech {
    /// The AI provider that has `/audio/transcriptions` and `/audio/speech`.
    pub provider_name: String,
    /// Such as `whisper-1`.
    pub transcription_model: String,
    /// Such as `tts-1`. Without it, speech is answered in text alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speech_model: Option<String>,
    #[serde(default = "text::voice")]
    pub voice: String,
    /// The provider that has `/audio/speech`, if it is another one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speech_provider_name: Option<String>,
    /// The language that is spoken to the agent, such as `en`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    /// The sample rate of the PCM that `/audio/speech` returns. WAV names its own.
    #[serde(default = "number::<24_000>")]
    pub source_sample_rate: u32,
    /// The longest clip that is sent to a client.
    #[serde(default = "number::<1000>")]
    pub clip_ms: u32,
}

/// Answers `startVoiceChat` with a cloud bot on Volcengine RTC.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rtc {
    /// The RTC application's AppId.
    pub app_id: String,
    /// Its AppKey, which signs the tokens.
    pub app_key: String,
    /// The account's access key, which with `secret_key` signs the OpenAPI calls.
    pub access_key: String,
    pub secret_key: String,
    /// `Config` of StartVoiceChat. The agent's instructions become the first of its
    /// `LLMConfig.SystemMessages`.
    #[serde(alias = "Config")]
    pub config: Map<String, Value>,
    /// What the bot says when the client joins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub welcome_message: Option<String>,
    /// The start of each room's id. A codec's name, such as `OPUS`, can select the audio format.
    #[serde(default)]
    pub room_prefix: String,
    /// A chat is stopped after this long.
    #[serde(default = "number::<1_800_000>")]
    pub max_duration_ms: u32,
    #[serde(default = "text::url")]
    pub url: String,
    #[serde(default = "text::region")]
    pub region: String,
    /// The version of the OpenAPI.
    #[serde(default = "text::version")]
    pub version: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct McpSource(#[schemars(with = "Mcp", extend("type" = ["boolean", "object"]))] Value);

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub struct Mcp {
    /// The one server whose tools count, for a device that has no `toolType`. Without it all of the
    /// device's servers do, except one named `sda-…` for another agent.
    #[serde(alias = "toolType", alias = "tool_type")]
    pub server_name: Option<String>,
    /// The longest that a call may take.
    pub timeout_ms: NonZeroU64,
    /// Sends arguments as `{"kwargs": …}`, as the ESP32 library wants them.
    pub nest_in_kwargs: bool,
}

fn number<const DEFAULT: u32>() -> u32 {
    DEFAULT
}

mod text {
    pub fn voice() -> String {
        "alloy".into()
    }

    pub fn url() -> String {
        "https://rtc.volcengineapi.com".into()
    }

    pub fn region() -> String {
        "cn-north-1".into()
    }

    pub fn version() -> String {
        "2024-12-01".into()
    }
}

impl Speech {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        require("provider_name", !self.provider_name.trim().is_empty(), "must not be empty")?;
        let has_model = !self.transcription_model.trim().is_empty();
        require("transcription_model", has_model, "must not be empty")?;
        let is_rate = SAMPLE_RATES.contains(&self.source_sample_rate);
        require("source_sample_rate", is_rate, "must be from 8000 to 48000")?;
        require("clip_ms", (20..=5000).contains(&self.clip_ms), "must be from 20 to 5000")
    }
}

impl Rtc {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        let is_name = |name: &str| {
            name.len() <= 64
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        };
        let is_app_id = self.app_id.len() == 24 && is_name(&self.app_id);
        require("app_id", is_app_id, "must be the application's 24 characters")?;
        let keys = [
            ("app_key", &self.app_key),
            ("access_key", &self.access_key),
            ("secret_key", &self.secret_key),
        ];
        for (field, key) in keys {
            let is_key = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
            require(field, is_key, "must not be empty or hold spaces")?;
        }
        let names = [
            ("room_prefix", &self.room_prefix),
            ("region", &self.region),
            ("version", &self.version),
        ];
        for (field, name) in names {
            require(field, is_name(name), "must be at most 64 letters, digits, _, - and .")?;
        }
        let llm = self.config.get("LLMConfig");
        require("config.LLMConfig", llm.is_none_or(Value::is_object), "must be a JSON object")?;
        let messages = llm.and_then(|llm| llm.get("SystemMessages"));
        let are_listed = messages.is_none_or(Value::is_array);
        require("config.LLMConfig.SystemMessages", are_listed, "must be a list")?;
        require("max_duration_ms", self.max_duration_ms > 0, "must be at least 1")?;
        let url = http_url("url", &self.url)?;
        let is_origin = url.as_str() == format!("{}/", url.origin().ascii_serialization());
        require("url", is_origin, "must have only a scheme, a host and a port")
    }
}

impl Default for Mcp {
    fn default() -> Self {
        let timeout_ms = const { NonZeroU64::new(60_000).expect("not zero") };
        Self { server_name: None, timeout_ms, nest_in_kwargs: false }
    }
}

impl Mcp {
    pub(super) fn compile(source: Option<McpSource>) -> Result<Option<Self>, Invalid> {
        match source.map(|source| source.0) {
            None => Ok(None),
            Some(Value::Bool(is_on)) => Ok(is_on.then(Self::default)),
            Some(Value::Object(fields)) => definition::parse(fields).map(Some),
            Some(_) => Err(Invalid::new("must be true, false or a JSON object")),
        }
    }
}

pub(super) fn http_url(field: &str, url: &str) -> Result<Url, Invalid> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Invalid::field(field, "must be an http or https URL"))
}

fn require(field: &str, holds: bool, problem: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::field(field, problem)) }
}

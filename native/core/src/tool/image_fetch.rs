//! `image__fetch`.

use std::sync::Arc;

use async_trait::async_trait;
use emqx_agent_llm::Image;
use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::web::UrlPrefix;
use super::{Call, Output, Reach, Tool};
use crate::data::{Schema, images};
use crate::definition::{Config, Invalid};
use crate::fault::{Code, Fault};

const IMAGE_ID: &str = ".url";

/// Shows a model the image at a URL under a fixed prefix. The model's provider downloads it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImageFetch {
    /// The origin and the path prefix that the `url` argument cannot leave.
    url: String,
}

struct Gallery {
    prefix: UrlPrefix,
    arguments: Arc<Schema>,
}

impl Config<Box<dyn Tool>> for ImageFetch {
    const TYPE: &'static str = "image__fetch";

    fn build(&mut self) -> Result<Box<dyn Tool>, Invalid> {
        let arguments = Schema::compile(&json!({
            "type": "object",
            "properties": {"url": {"type": "string", "description": "The whole URL of the image."}},
            "required": ["url"],
            "additionalProperties": false,
        }))?;
        Ok(Box::new(Gallery { prefix: UrlPrefix::new(&self.url)?.0, arguments: arguments.into() }))
    }
}

#[async_trait]
impl Tool for Gallery {
    fn arguments(&self) -> &Arc<Schema> {
        &self.arguments
    }

    fn scope(&self) -> String {
        format!("Shows you the image at a URL under {}.", self.prefix)
    }

    fn reach(&self) -> Reach {
        Reach::Reads
    }

    async fn call(&self, _call: &Call<'_>, args: Value) -> Result<Output, Fault> {
        let given = Url::parse(args["url"].as_str().unwrap_or_default()).map_err(|error| {
            Code::InvalidArguments
                .because(format!("invalid_image_url: {error}; it must start with {}", self.prefix))
        })?;
        let url = self.prefix.admit(&given)?;
        Ok(Output {
            result: json!({"url": self.prefix.conceal(&url), "image": images::placeholder(IMAGE_ID)}),
            attachments: vec![Image::at_url(IMAGE_ID, url.as_str())],
        })
    }
}

//! Reads what an endpoint or a device answered, and takes the images out of it.

use emqx_agent_llm::Image;
use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Output;
use crate::data::{self, images};
use crate::fault::{Code, Fault};

const ROOT: &str = ".";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PayloadType {
    /// An answer that is not JSON, an image or empty is an error.
    Json,
    /// The answer is never parsed: it is text, an image, or else `{"base64": …}`.
    Binary,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ResultShape {
    /// The answer itself. Over HTTP, any status but 2xx is an error.
    #[default]
    Body,
    /// `{payload}` from a device. Over HTTP `{body, status_code, headers}`, whatever the status and
    /// with no redirect followed.
    Full,
}

/// Declares a tool's configuration, and adds the fields that say how its answers are read. serde's
/// `flatten` would leave their names out of errors.
macro_rules! with_answer_fields {
    ($(#[$attribute:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        $(#[$attribute])*
        pub struct $name {
            $($fields)*
            /// How to read the answer. Without it, its content type decides, or else its content.
            payload_type: Option<$crate::tool::answer::PayloadType>,
            /// Whether every image in the answer becomes an attachment.
            #[serde(default = "crate::tool::answer::discovers_by_default")]
            autodiscover_images: bool,
            /// The places in the answer whose images become attachments, such as `.frame.photo`.
            #[serde(default)]
            images: Vec<String>,
            #[serde(default)]
            result_shape: $crate::tool::answer::ResultShape,
        }

        impl $name {
            fn reader(&self) -> AnswerReader {
                AnswerReader::new(self.payload_type, self.autodiscover_images, &self.images)
            }
        }
    };
}
pub(super) use with_answer_fields;

pub fn discovers_by_default() -> bool {
    true
}

pub struct AnswerReader {
    payload_type: Option<PayloadType>,
    discovers: bool,
    /// The id of each listed place, and its JSON Pointer.
    places: Vec<(String, String)>,
}

impl AnswerReader {
    /// A place may lack its first dot, or start with `$` as the paths of steps do.
    pub fn new(payload_type: Option<PayloadType>, discovers: bool, places: &[String]) -> Self {
        let place = |given: &String| {
            let given = given.trim();
            let steps = given.strip_prefix("$.").or(given.strip_prefix('.')).unwrap_or(given);
            let keys = steps.split_terminator('.');
            let pointer = keys.map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1")));
            (format!(".{steps}"), pointer.collect())
        };
        Self { payload_type, discovers, places: places.iter().map(place).collect() }
    }

    /// An empty answer is `null`.
    pub fn read(&self, body: &[u8], content_type: Option<&str>) -> Result<Output, Fault> {
        if body.is_empty() {
            return Ok(Value::Null.into());
        }
        if let Some(image) = self.as_image(body, content_type) {
            return Ok(Output { result: images::placeholder(ROOT), attachments: vec![image] });
        }
        let mut result = self.decode(body, content_type.and_then(|text| text.parse().ok()))?;
        let listed = self.places.iter();
        let mut attachments: Vec<Image> = listed
            .filter_map(|(id, pointer)| images::take(result.pointer_mut(pointer)?, id))
            .collect();
        if self.discovers {
            attachments.extend(images::discover(&mut result));
        }
        attachments.sort_by(|one, other| one.id.cmp(&other.id));
        Ok(Output { result, attachments })
    }

    fn as_image(&self, body: &[u8], content_type: Option<&str>) -> Option<Image> {
        if let Some(declared) = content_type.and_then(images::image_type) {
            return (!body.starts_with(b"data:"))
                .then(|| images::from_bytes(ROOT, &declared, body));
        }
        let is_wanted = self.discovers || self.places.iter().any(|(id, _)| id == ROOT);
        let shown = images::type_by_signature(body).filter(|_| is_wanted)?;
        Some(images::from_bytes(ROOT, shown, body))
    }

    fn decode(&self, body: &[u8], media: Option<Mime>) -> Result<Value, Fault> {
        let is_json =
            |media: &Mime| [Some(media.subtype()), media.suffix()].contains(&Some(mime::JSON));
        match (self.payload_type, &media) {
            (Some(PayloadType::Json), _) => parse(body),
            (None, Some(media)) if is_json(media) => parse(body),
            (_, Some(media)) if media.type_() == mime::TEXT => {
                let label = media.get_param(mime::CHARSET);
                let encoding =
                    label.and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
                Ok(encoding.unwrap_or(UTF_8).decode(body).0.into())
            }
            (Some(PayloadType::Binary), _) => Ok(data::from_plain_payload(body)),
            (None, _) => data::from_payload(body),
        }
    }
}

fn parse(body: &[u8]) -> Result<Value, Fault> {
    emqx_agent_json::parse(body).map_err(|error| {
        let code = if emqx_agent_json::is_too_deep(&error) {
            Code::NestingTooDeep
        } else {
            Code::ToolFailed
        };
        code.because(format!("invalid_json_response: the answer is not JSON: {error}"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

    #[test]
    fn the_content_type_decides_and_else_the_content() {
        let cases: [(&[u8], _, _); 7] = [
            (b"42", Some("application/problem+json; charset=utf-8"), json!(42)),
            (b"42", Some("text/plain"), json!("42")),
            (b"21 \xb0C", Some("Text/Plain; charset=\"ISO-8859-1\""), json!("21 °C")),
            (b"42", None, json!(42)),
            (b"\xff\x00", Some("application/octet-stream"), json!({"base64": "/wA="})),
            (b"", Some("application/json"), json!(null)),
            (PNG, Some("no type at all"), json!("Image .")),
        ];
        for (body, content_type, result) in cases {
            let output = AnswerReader::new(None, true, &[]).read(body, content_type).unwrap();
            assert_eq!(output.result, result);
        }
    }

    #[test]
    fn payload_type_overrules_the_content_type() {
        let read = |given, body, content_type| {
            AnswerReader::new(Some(given), true, &[]).read(body, Some(content_type))
        };
        assert_eq!(read(PayloadType::Json, b"[1]", "text/plain").unwrap().result, json!([1]));
        assert_eq!(read(PayloadType::Binary, b"[1]", "application/json").unwrap().result, "[1]");
        assert!(read(PayloadType::Json, b"fine", "text/plain").is_err());
    }

    #[test]
    fn without_discovery_only_listed_places_give_images() {
        let uri = "data:image/png;base64,AAAA";
        let body = json!({"z": uri, "a/b": [uri, uri], "n": 1}).to_string();
        let places = ["$.z", "a/b.1", ".n", ".missing.0", ".z"].map(String::from);
        let output = AnswerReader::new(None, false, &places).read(body.as_bytes(), None).unwrap();
        assert_eq!(output.result, json!({"z": "Image .z", "a/b": [uri, "Image .a/b.1"], "n": 1}));
        let ids: Vec<_> = output.attachments.iter().map(|image| &image.id).collect();
        assert_eq!(ids, [".a/b.1", ".z"]);

        let images = |places| {
            AnswerReader::new(None, false, places).read(PNG, None).unwrap().attachments.len()
        };
        let root = [".".to_owned()];
        assert_eq!((images(&[]), images(&root)), (0, 1));
    }
}

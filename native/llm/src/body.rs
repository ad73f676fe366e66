//! Writes a request's JSON in one pass, into one buffer.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::corrections::{Fix, Quirks};
use crate::transcript::{Content, Turn};
use crate::{Image, ImageSource, Request, ToolSpec, schema};

/// What `extra` cannot set. Only one choice is read, so `n` would pay for answers that nobody sees.
const RESERVED: [&str; 8] =
    ["model", "messages", "input", "system", "instructions", "tools", "stream", "n"];

pub struct Body(Vec<u8>);

/// Top-level fields other than the model, the tools and the conversation.
#[derive(Default)]
pub struct Settings(Map<String, Value>);

impl Settings {
    pub fn set(&mut self, name: &str, value: Option<impl Into<Value>>) {
        self.0.extend(value.map(|value| (name.to_owned(), value.into())));
    }
}

impl Body {
    /// Opens the request, with room for all of it, so that an image is copied only once.
    pub fn new(request: &Request, turns: &[Turn]) -> Self {
        let mut body = Self(Vec::with_capacity(capacity(request, turns)));
        body.raw("{").field("model", request.model).field("stream", &true);
        body
    }

    /// Appends JSON syntax as it is.
    pub fn raw(&mut self, json: &str) -> &mut Self {
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    /// Like [`Self::raw`], after a comma unless it is the first thing in its list or object.
    pub fn next(&mut self, json: &str) -> &mut Self {
        if !matches!(self.0.last(), Some(b'[' | b'{')) {
            self.0.push(b',');
        }
        self.raw(json)
    }

    pub fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.0, value).expect("JSON values can be written to memory");
        self
    }

    pub fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        self.next("").value(name).raw(":").value(value)
    }

    pub fn optional(&mut self, name: &str, value: Option<impl Serialize>) -> &mut Self {
        match value {
            Some(value) => self.field(name, &value),
            None => self,
        }
    }

    /// Appends the image's URL or data URI.
    pub fn image_url(&mut self, image: &Image) -> &mut Self {
        match &image.source {
            ImageSource::Inline { mime_type, base64 } => {
                let opening = format!("data:{};base64,", media_type(mime_type));
                self.value(&opening).reopen("\"").raw(base64).raw("\"")
            }
            ImageSource::Url(url) => self.value(url),
        }
    }

    /// Takes back the `closing` that was just written.
    pub fn reopen(&mut self, closing: &str) -> &mut Self {
        debug_assert!(self.0.ends_with(closing.as_bytes()));
        self.0.truncate(self.0.len() - closing.len());
        self
    }

    /// Appends the text and the images to an open list of parts. Blank text is left out.
    pub fn parts(
        &mut self,
        content: Content,
        text_type: &str,
        write_image: fn(&mut Self, &Image),
    ) -> &mut Self {
        let caption = if content.images.is_empty() { String::new() } else { content.caption() };
        for text in [content.text, &caption].into_iter().filter(|text| !text.trim().is_empty()) {
            self.next("{").field("type", text_type).field("text", text).raw("}");
        }
        content.images.iter().for_each(|image| write_image(self, image));
        self
    }

    /// Appends a plain string or, when there are images, a list of parts.
    pub fn content(
        &mut self,
        content: Content,
        text_type: &str,
        write_image: fn(&mut Self, &Image),
    ) -> &mut Self {
        match content.images {
            [] => self.value(content.text),
            _ => self.raw("[").parts(content, text_type, write_image).raw("]"),
        }
    }

    /// Writes `tools`, if there are any. Each stands between `opening` and `closing`.
    pub fn tools(
        &mut self,
        tools: &[ToolSpec],
        quirks: Quirks,
        [opening, schema_field, closing]: [&str; 3],
    ) {
        if tools.is_empty() {
            return;
        }
        let omitted = quirks.omitted_keywords();
        self.next(r#""tools":["#);
        for tool in tools {
            self.next(opening).field("name", &tool.name);
            self.optional("description", Some(&tool.description).filter(|text| !text.is_empty()));
            self.next("")
                .value(schema_field)
                .raw(":")
                .raw(&schema::parameters(tool, &omitted, quirks.has(Fix::SimplifySchemas)))
                .raw(closing);
        }
        self.raw("]");
    }

    /// Closes the request with the settings, as `extra` and the quirks amend them.
    pub fn finish(
        mut self,
        Settings(mut settings): Settings,
        request: &Request,
        quirks: Quirks,
    ) -> Vec<u8> {
        for (name, value) in
            request.options.extra.iter().filter(|(name, _)| !RESERVED.contains(&name.as_str()))
        {
            match (settings.get_mut(name), value) {
                (Some(Value::Object(ours)), Value::Object(theirs)) if name != "tool_choice" => {
                    ours.extend(theirs.clone())
                }
                _ => drop(settings.insert(name.clone(), value.clone())),
            }
        }
        for (name, value) in &settings {
            let lacks_tools = request.tools.is_empty()
                && matches!(name.as_str(), "tool_choice" | "parallel_tool_calls");
            if !(value.is_null() || lacks_tools || quirks.omits_field(name)) {
                self.field(name, value);
            }
        }
        self.raw("}");
        self.0
    }
}

/// Cameras often say `image/jpg`, which providers refuse.
pub fn media_type(mime_type: &str) -> &str {
    if mime_type == "image/jpg" { "image/jpeg" } else { mime_type }
}

fn capacity(request: &Request, turns: &[Turn]) -> usize {
    const SYNTAX: usize = 192;
    let text = |text: &str| SYNTAX + text.len() + text.len() / 4;
    let image = |image: &Image| text(&image.id) + image.bytes();
    let content =
        |content: &Content| text(content.text) + content.images.iter().map(image).sum::<usize>();
    let turns = turns.iter().map(|turn| match turn {
        Turn::User(said) => content(said),
        Turn::Assistant(answer) => {
            let calls =
                answer.calls.iter().map(|call| text(call.arguments) + content(&call.result));
            text(answer.text) + answer.echo.map_or(0, text) + calls.sum::<usize>()
        }
    });
    let tools =
        request.tools.iter().map(|tool| text(&tool.description) + tool.parameters.get().len());
    2 * SYNTAX + text(request.instructions) + turns.chain(tools).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::adapter::Adapter;
    use crate::anthropic::Messages;
    use crate::openai::Chat;
    use crate::openai_response::Responses;
    use crate::{Dialect, Options};

    #[test]
    fn the_buffer_that_holds_an_image_never_grows() {
        let images = [Image::inline(".photo", "image/png", "A".repeat(500_000))];
        let turns = [Turn::User(Content { text: r#"{"photo":"Image .photo"}"#, images: &images })];
        let options = &Options { max_tokens: Some(2048), ..Options::default() };
        let request = Request {
            model: "m",
            instructions: "Look.",
            messages: &[],
            tools: &[],
            options,
            idle_timeout: Duration::MAX,
        };
        for write in [Chat::write, Responses::write, Messages::write] {
            let body = write(&request, &turns, Quirks { dialect: &Dialect::default(), fixes: &[] });
            assert_eq!(body.capacity(), capacity(&request, &turns));
        }
    }
}

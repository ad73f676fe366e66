//! Takes images out of JSON, so that they reach a model as images and never as text.

use std::ops::Range;

use base64::Engine as _;
use base64::engine::Simd;
use base64::engine::general_purpose::PAD;
use emqx_agent_llm::{Image, ImageSource};
use serde_json::{Value, json};

/// Replaces each string that is wholly an image's data URI by `Image <id>`, and returns the images.
pub fn discover(value: &mut Value) -> Vec<Image> {
    let mut images = Vec::new();
    if may_hold_image(value) {
        discover_at(value, &mut String::new(), &mut images);
    }
    images
}

/// Far cheaper than naming each place.
fn may_hold_image(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(may_hold_image),
        Value::Object(fields) => fields.values().any(may_hold_image),
        Value::String(text) => text.starts_with("data:"),
        _ => false,
    }
}

fn discover_at(value: &mut Value, place: &mut String, images: &mut Vec<Image>) {
    let mut descend = |step: &str, inner: &mut Value| {
        let length = place.len();
        place.extend([".", step]);
        discover_at(inner, place, images);
        place.truncate(length);
    };
    match value {
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| descend(&index.to_string(), item))
        }
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| descend(key, field)),
        _ => images.extend(take(value, if place.is_empty() { "." } else { place })),
    }
}

/// Takes the image out of `value`, if it is a data URI.
pub fn take(value: &mut Value, id: &str) -> Option<Image> {
    let image = from_data_uri(id, value.as_str()?)?;
    *value = placeholder(id);
    Some(image)
}

/// What stands in JSON for an image that was taken out.
pub fn placeholder(id: &str) -> Value {
    format!("Image {id}").into()
}

fn from_data_uri(id: &str, uri: &str) -> Option<Image> {
    let (mime_type, data) = uri.strip_prefix("data:")?.split_once(',')?;
    from_base64(id, mime_type.strip_suffix(";base64")?, data)
}

/// `data` may be wrapped into lines. It is not decoded: the provider judges it.
pub fn from_base64(id: &str, content_type: &str, data: &str) -> Option<Image> {
    let mime_type = image_type(content_type)?;
    let base64 = if is_one_word(data) {
        data.to_owned()
    } else {
        Some(data.lines().map(str::trim).collect::<String>()).filter(|data| is_one_word(data))?
    };
    Some(Image::inline(id, &mime_type, base64))
}

pub fn from_bytes(id: &str, mime_type: &str, bytes: &[u8]) -> Image {
    // `encode` would first fill the whole text with zeros.
    let mut base64 = String::with_capacity(bytes.len().div_ceil(3) * 4);
    Simd::standard(PAD).encode_string(bytes, &mut base64);
    Image::inline(id, mime_type, base64)
}

/// The media type in lower case and without parameters, if it is that of an image.
pub fn image_type(content_type: &str) -> Option<String> {
    let mime_type = content_type.split(';').next()?.trim().to_ascii_lowercase();
    let subtype = mime_type.strip_prefix("image/").filter(|subtype| !subtype.is_empty())?;
    let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
    subtype.bytes().all(is_fit).then_some(mime_type)
}

/// The media type that the first bytes of a file show.
pub fn type_by_signature(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// Whether `data` holds no space, and nothing that JSON escapes.
fn is_one_word(data: &str) -> bool {
    // A fold has no early exit, so it compiles to vector instructions.
    let is_fit = |byte: u8| byte.is_ascii_graphic() & (byte != b'"') & (byte != b'\\');
    !data.is_empty() && data.bytes().fold(true, |all, byte| all & is_fit(byte))
}

fn is_base64(data: &[u8]) -> bool {
    // A fold has no early exit, so it compiles to vector instructions.
    !data.is_empty() && data.iter().fold(true, |all, byte| all & is_digit(*byte))
}

fn is_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() | (byte == b'+') | (byte == b'/') | (byte == b'=')
}

/// Where `bytes` holds nothing but base64 for at least `min_length` bytes, which must be over 1.
pub fn stretches_of_base64(bytes: &[u8], min_length: usize) -> Vec<Range<usize>> {
    let digits =
        |bytes: &mut dyn Iterator<Item = &u8>| bytes.take_while(|byte| is_digit(**byte)).count();
    // Each such stretch holds a whole block.
    let block = min_length / 2;
    let (mut stretches, mut start) = (Vec::new(), 0);
    while start + block <= bytes.len() {
        let blocks =
            bytes[start..].chunks_exact(block).take_while(|block| is_base64(block)).count();
        let end = start + blocks * block;
        if blocks > 0 {
            let before = digits(&mut bytes[..start].iter().rev());
            stretches.push(start - before..end + digits(&mut bytes[end..].iter()));
        }
        start = end + block;
    }
    stretches.retain(|stretch| stretch.len() >= min_length);
    stretches
}

pub fn to_attachment(image: &Image) -> Value {
    match &image.source {
        ImageSource::Inline { mime_type, base64 } => {
            json!({"id": image.id, "type": "image", "mime_type": mime_type, "data": base64})
        }
        ImageSource::Url(url) => json!({"id": image.id, "type": "image", "url": url}),
    }
}

pub fn from_attachment(attachment: &Value) -> Option<Image> {
    let field = |name| attachment.get(name)?.as_str();
    let id = field("id").unwrap_or(".");
    match field("url") {
        Some(url) if url.starts_with("https://") || url.starts_with("http://") => {
            Some(Image::at_url(id, url))
        }
        Some(uri) => from_data_uri(id, uri),
        None => from_base64(id, field("mime_type")?, field("data")?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_are_found_at_any_depth() {
        let mut value = json!({"shots": [{"url": "data:image/PNG;base64,AAAA\nBB=="}], "note": "data:text/plain;base64,AA"});
        let images = discover(&mut value);
        assert_eq!(
            value,
            json!({"shots": [{"url": "Image .shots.0.url"}], "note": "data:text/plain;base64,AA"})
        );
        let expected = json!({"id": ".shots.0.url", "type": "image", "mime_type": "image/png", "data": "AAAABB=="});
        assert_eq!(images.iter().map(to_attachment).collect::<Vec<_>>(), [expected]);
    }

    #[test]
    fn text_that_only_starts_as_a_data_uri_stays_text() {
        for text in [
            "data:image/png;base64,AAAA was sent",
            "data:image/png;base64,AA\"",
            "data:image/;base64,AA",
        ] {
            assert_eq!(discover(&mut text.into()), []);
        }
    }

    #[test]
    fn an_attachment_is_read_back_in_either_form() {
        for image in
            [from_bytes(".", "image/png", b"ABC"), Image::at_url(".url", "https://example.com/a")]
        {
            assert_eq!(from_attachment(&to_attachment(&image)), Some(image));
        }
        assert_eq!(from_attachment(&json!({"url": "file:///a.png"})), None);
    }
}

//! Takes images out of JSON, so that they reach a model as images and never as text.

use std::ops::Range;

use emqx_agent_llm::Image;
use serde_json::{Value, json};

/// Replaces each string that is wholly an image's data URI by `Image <id>`, and returns the images.
pub fn discover(value: &mut Value) -> Vec<Image> {
    let mut images = Vec::new();
    discover_at(value, &mut String::new(), &mut images);
    images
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
    let (mime_type, data) = value.as_str()?.strip_prefix("data:")?.split_once(',')?;
    let image = image(id, mime_type.strip_suffix(";base64")?, data)?;
    *value = format!("Image {id}").into();
    Some(image)
}

/// `data` may be wrapped into lines.
fn image(id: &str, mime_type: &str, data: &str) -> Option<Image> {
    let mime_type = mime_type.split(';').next()?.to_ascii_lowercase();
    let subtype = mime_type.strip_prefix("image/")?;
    if subtype.is_empty()
        || !subtype.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    {
        return None;
    }
    let base64 = if is_base64(data) {
        data.into()
    } else {
        Some(data.split_ascii_whitespace().collect::<String>())
            .filter(|data| is_base64(data))?
            .into()
    };
    Some(Image { id: id.to_owned(), mime_type, base64 })
}

fn is_base64(data: impl AsRef<[u8]>) -> bool {
    let data = data.as_ref();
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
    json!({"id": image.id, "type": "image", "mime_type": image.mime_type, "data": image.base64})
}

pub fn from_attachment(attachment: &Value) -> Option<Image> {
    let field = |name| attachment.get(name)?.as_str();
    image(field("id").unwrap_or("."), field("mime_type")?, field("data")?)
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
}

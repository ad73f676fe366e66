//! An MCP tool's answer as one of our results.

use rmcp::model::{CallToolResult, ContentBlock};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::data::images;
use crate::definition::has_private_key;
use crate::fault::{Code, Fault};
use crate::tool::Output;
use crate::tool::web::Secrets;

/// Reads a server's JSON as one of rmcp's types, whose values go straight to serde_json.
pub fn decode<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    if has_private_key(&emqx_agent_json::parse(text).map_err(|error| error.to_string())?) {
        return Err("a key starts with $serde_json::".into());
    }
    serde_json::from_slice(text).map_err(|error| error.to_string())
}

/// The result is the structured content, else the only block, else the list of blocks.
pub fn read(answer: CallToolResult, secrets: &Secrets) -> Result<Output, Fault> {
    if answer.is_error == Some(true) {
        let texts = answer.content.iter().filter_map(|block| Some(&*block.as_text()?.text));
        let said = secrets.quote(&texts.collect::<Vec<_>>().join("\n"));
        return Err(Code::ToolFailed.because(format!("the MCP tool failed: {said}")));
    }
    let (mut attachments, is_list) = (Vec::new(), answer.content.len() > 1);
    let mut blocks = Vec::new();
    for (index, block) in answer.content.into_iter().enumerate() {
        let id = if is_list { format!(".{index}") } else { ".".into() };
        if let ContentBlock::Image(content) = &block
            && let Some(image) = images::from_base64(&id, &content.mime_type, &content.data)
        {
            attachments.push(image);
            blocks.push(images::placeholder(&id));
        } else if answer.structured_content.is_none() {
            blocks.push(to_value(block));
        }
    }
    let mut result = match answer.structured_content {
        Some(structured) => structured,
        None if is_list => blocks.into(),
        None => blocks.pop().unwrap_or_default(),
    };
    attachments.extend(images::discover(&mut result));
    secrets.hide_in(&mut result);
    Ok(Output { result, attachments })
}

/// Text that is a JSON object or list is read as one.
fn to_value(block: ContentBlock) -> Value {
    match block {
        ContentBlock::Text(content) => {
            let parsed = emqx_agent_json::parse(content.text.as_bytes()).ok();
            parsed
                .filter(|value| value.is_object() || value.is_array())
                .unwrap_or(content.text.into())
        }
        other => serde_json::to_value(other).unwrap_or_default(),
    }
}

//! Reads Responses events.
//!
//! An item can be described four times: when it is added, by deltas, when it is done, and in the
//! last event. Gateways leave out any of these, so each fills in what the others have not.

use std::collections::HashSet;

use serde_json::value::RawValue;

use super::Responses;
use crate::adapter::Source;
use crate::draft::Draft;
use crate::loose::{Json, objects};
use crate::{Failure, classify, limits};

objects! {
    pub struct Event {
        r#type: Json,
        output_index: Json,
        item_id: Json,
        item: Json,
        delta: Json,
        text: Json,
        arguments: Json,
        response: Json,
        error: Json,
    }

    struct Response { status: Json, output: Json, usage: Json, error: Json, incomplete_details: Details }

    struct Details { reason: Json }

    struct WireItem {
        r#type: Json,
        id: Json,
        call_id: Json,
        name: Json,
        arguments: Json,
        content: Json,
        phase: Json,
        encrypted_content: Json,
    }

    struct WirePart { r#type: Json, text: Json, refusal: Json }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Message,
    Call,
    Reasoning,
}

#[derive(Default)]
pub struct Item {
    pub kind: Kind,
    pub id: String,
    pub call_id: String,
    pub name: String,
    pub phase: String,
    /// A message's text, or a call's arguments.
    pub text: String,
    /// A reasoning item in its final form, if it has encrypted content and so can be replayed.
    pub sealed: Option<Box<RawValue>>,
    index: Option<u64>,
    has_refused: bool,
    is_done: bool,
}

impl Responses {
    pub(super) fn read_event(
        &mut self,
        event: &Event,
        source: Source,
        draft: &mut Draft,
    ) -> Result<(), Failure> {
        let stated_type = event.r#type.text();
        let name =
            if stated_type.is_empty() { source.name.unwrap_or_default() } else { &stated_type };
        if name == "error" || name == "response.error" || event.error.is_filled() {
            return Err(classify::in_reply(source.data));
        }
        let index = event.output_index.count();
        let item_id = event.item_id.text();
        match name.strip_prefix("response.").unwrap_or(name) {
            "output_text.delta" => {
                self.item(Kind::Message, index, &item_id)?.add_text(&event.delta.text(), draft)
            }
            "output_text.done" => {
                self.item(Kind::Message, index, &item_id)?.complete_text(&event.text.text(), draft)
            }
            "refusal.delta" => {
                self.item(Kind::Message, index, &item_id)?.has_refused = true;
                draft.add_refusal(&event.delta.text())
            }
            "function_call_arguments.delta" => {
                let call = self.item(Kind::Call, index, &item_id)?;
                draft.keep(&event.delta.text_or_source()).map(|piece| call.text.push_str(piece))
            }
            "function_call_arguments.done" => {
                replace(&mut self.item(Kind::Call, index, &item_id)?.text, event.arguments, draft)
            }
            "output_item.added" => self.read_item(event.item, index, false, draft),
            "output_item.done" => self.read_item(event.item, index, true, draft),
            ending @ ("completed" | "done" | "incomplete" | "failed" | "cancelled") => {
                self.read_response(&event.response.object(), ending, draft)
            }
            // A reply that was not streamed is the response itself.
            "" | "message" | "response" => {
                let response: Response = serde_json::from_str(source.data).unwrap_or_default();
                let is_pending = matches!(&*response.status.text(), "queued" | "in_progress");
                if is_pending || !response.output.is_present() {
                    Ok(())
                } else {
                    self.read_response(&response, "completed", draft)
                }
            }
            _ => Ok(()),
        }
    }

    /// The item that an event is about. Some gateways change ids, and others repeat indexes.
    fn item(&mut self, kind: Kind, index: Option<u64>, id: &str) -> Result<&mut Item, Failure> {
        let latest = |fits: &dyn Fn(&Item) -> bool| {
            self.items.iter().rposition(|item| item.kind == kind && fits(item))
        };
        let has_index =
            |item: &Item| index.is_none() || item.index.is_none() || item.index == index;
        let has_id = |item: &Item| !id.is_empty() && item.id == id;
        let known = latest(&|item| has_id(item) && has_index(item))
            .or_else(|| latest(&has_id))
            .or_else(|| latest(&has_index));
        self.known_or_new(
            known,
            Item { kind, index, id: id.chars().take(256).collect(), ..Item::default() },
        )
    }

    fn known_or_new(&mut self, known: Option<usize>, new: Item) -> Result<&mut Item, Failure> {
        let position = known.unwrap_or(self.items.len());
        if known.is_none() {
            limits::PARTS.check(position + 1)?;
            self.items.push(new);
        }
        Ok(&mut self.items[position])
    }

    fn read_item(
        &mut self,
        source: Json,
        index: Option<u64>,
        is_done: bool,
        draft: &mut Draft,
    ) -> Result<(), Failure> {
        let wire: WireItem = source.object();
        let Some(kind) = wire.kind() else { return Ok(()) };
        let (id, call_id) = (wire.id.text(), wire.call_id.text());
        let is_same = |item: &Item| match kind {
            Kind::Call if !call_id.is_empty() && !item.call_id.is_empty() => {
                item.call_id == call_id && (item.index == index || item.id == id)
            }
            _ => !id.is_empty() && item.id == id,
        };
        let is_awaited = |item: &Item| {
            is_done
                && !item.is_done
                && (index.is_none() || item.index.is_none() || item.index == index)
        };
        let of_kind = || self.items.iter().enumerate().filter(|(_, item)| item.kind == kind);
        let known = of_kind()
            .rfind(|(_, item)| is_same(item))
            .or_else(|| of_kind().rfind(|(_, item)| is_awaited(item)));
        let item = self.known_or_new(
            known.map(|(position, _)| position),
            Item { kind, index, ..Item::default() },
        )?;
        item.describe(&wire, draft)?;
        if is_done { item.complete(&wire, source, draft) } else { Ok(()) }
    }

    fn read_response(
        &mut self,
        response: &Response,
        ending: &str,
        draft: &mut Draft,
    ) -> Result<(), Failure> {
        if response.error.is_filled() {
            return Err(classify::in_reply(response.error.source()));
        }
        let listed: HashSet<_> = response
            .output
            .items()
            .map(|item| item.object::<WireItem>().call_id.text())
            .filter(|id| !id.is_empty())
            .collect();
        let mut unmatched: Vec<usize> = (0..self.items.len()).collect();
        for source in response.output.items() {
            let wire: WireItem = source.object();
            let Some(kind) = wire.kind() else { continue };
            // Ids may differ from those of the stream, and a call must not be counted twice.
            let call_id = wire.call_id.text();
            let first = |fits: &dyn Fn(&Item) -> bool| {
                unmatched
                    .iter()
                    .position(|&at| self.items[at].kind == kind && fits(&self.items[at]))
            };
            let known = first(&|item| item.call_id == call_id)
                .or_else(|| first(&|item| kind != Kind::Call || !listed.contains(&*item.call_id)));
            let item = self.known_or_new(
                known.map(|at| unmatched.remove(at)),
                Item { kind, ..Item::default() },
            )?;
            if !item.is_done || (kind == Kind::Reasoning && item.sealed.is_none()) {
                item.describe(&wire, draft)?;
                item.complete(&wire, source, draft)?;
            }
        }
        draft.tally.update(response.usage);
        draft.stop_for(&response.incomplete_details.reason.text())?;
        draft.stop_for(&response.status.text())?;
        draft.stop_for(ending)?;
        draft.close();
        Ok(())
    }
}

impl WireItem<'_> {
    fn kind(&self) -> Option<Kind> {
        match &*self.r#type.text() {
            "message" => Some(Kind::Message),
            "function_call" => Some(Kind::Call),
            "reasoning" => Some(Kind::Reasoning),
            _ => None,
        }
    }
}

impl Item {
    fn describe(&mut self, wire: &WireItem, draft: &mut Draft) -> Result<(), Failure> {
        replace(&mut self.id, wire.id, draft)?;
        replace(&mut self.call_id, wire.call_id, draft)?;
        replace(&mut self.name, wire.name, draft)?;
        replace(&mut self.phase, wire.phase, draft)?;
        // `{}` here is a placeholder, which deltas would be appended to.
        if self.kind == Kind::Call && wire.arguments.text_or_source() != "{}" {
            replace(&mut self.text, wire.arguments, draft)?;
        }
        Ok(())
    }

    fn complete(
        &mut self,
        wire: &WireItem,
        source: Json,
        draft: &mut Draft,
    ) -> Result<(), Failure> {
        self.is_done = true;
        if self.kind == Kind::Reasoning && wire.encrypted_content.is_filled() {
            draft.keep(source.source())?;
            self.sealed = source.to_raw();
        }
        if self.kind != Kind::Message {
            return Ok(());
        }
        let mut text = String::new();
        for source in wire.content.items() {
            let part: WirePart = source.object();
            match &*part.r#type.text() {
                "" | "text" | "output_text" => text.push_str(&part.text.or(source).text()),
                "refusal" if !self.has_refused => draft.add_refusal(&part.refusal.text())?,
                _ => {}
            }
        }
        self.complete_text(&text, draft)
    }

    fn add_text(&mut self, piece: &str, draft: &mut Draft) -> Result<(), Failure> {
        draft.add_text(piece).map(|()| self.text.push_str(piece))
    }

    /// Adds what the deltas left out of `whole`.
    fn complete_text(&mut self, whole: &str, draft: &mut Draft) -> Result<(), Failure> {
        self.add_text(whole.strip_prefix(self.text.as_str()).unwrap_or_default(), draft)
    }
}

/// An empty value erases nothing.
fn replace(kept: &mut String, value: Json, draft: &mut Draft) -> Result<(), Failure> {
    let value = value.text_or_source();
    if !value.is_empty() && *kept != value {
        draft.keep(&value)?.clone_into(kept);
    }
    Ok(())
}

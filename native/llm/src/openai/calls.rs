//! Joins fragments into tool calls.
//!
//! Neither `index` nor `id` can be trusted alone: servers leave each out, repeat it across calls
//! or change it within one. Where the signs conflict, fragments are joined as they came, which
//! gives arguments that fail validation rather than a call that the model did not make.

use serde_json::value::RawValue;

use crate::draft::Draft;
use crate::loose::{Json, objects};
use crate::{Failure, ToolCall, limits};

objects! {
    pub struct Fragment { index: Json, id: Json, function: Function, name: Json, arguments: Json, extra_content: Json }

    pub struct Function { name: Json, arguments: Json }
}

#[derive(Default)]
pub struct Calls(Vec<Pending>);

#[derive(Default)]
struct Pending {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    nesting: Nesting,
    extra: Option<Box<RawValue>>,
}

/// A fragment, decoded. An empty string is an absent field.
struct Piece<'a> {
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    arguments: &'a str,
}

impl Calls {
    pub fn add(
        &mut self,
        index: Option<u64>,
        fragment: &Fragment,
        draft: &mut Draft,
    ) -> Result<(), Failure> {
        let id = fragment.id.text_or_source();
        let name = fragment.function.name.or(fragment.name).text();
        let arguments = fragment.function.arguments.or(fragment.arguments).text_or_source();
        let piece = Piece { index, id: &id, name: name.trim(), arguments: &arguments };
        // A signature may come alone, under an index that no call has.
        let is_bare = piece.id.is_empty() && piece.name.is_empty() && piece.arguments.is_empty();
        if is_bare && !fragment.extra_content.is_filled() {
            return Ok(());
        }
        let owner = self.owner(&piece).or(self.0.len().checked_sub(1).filter(|_| is_bare));
        let position = owner.unwrap_or_else(|| {
            self.0.push(Pending { index, ..Pending::default() });
            self.0.len() - 1
        });
        limits::CALLS.check(self.0.len())?;
        let call = &mut self.0[position];
        if fragment.extra_content.is_filled() {
            draft.keep(fragment.extra_content.source())?;
            call.extra = fragment.extra_content.to_raw();
        }
        call.extend(&piece, draft)
    }

    /// The call that `piece` continues, or `None` if it opens one.
    fn owner(&self, piece: &Piece) -> Option<usize> {
        let latest = |fits: &dyn Fn(&Pending) -> bool| self.0.iter().rposition(fits);
        let has_index = |call: &Pending| {
            piece.index.is_none() || call.index.is_none() || call.index == piece.index
        };
        let has_id = |call: &Pending| !piece.id.is_empty() && call.id == piece.id;
        let position = latest(&|call| has_index(call) && has_id(call))
            .or_else(|| {
                latest(&|call| has_id(call) && piece.name.is_empty())
                    .filter(|_| latest(&has_index).is_none())
            })
            .or_else(|| latest(&|call| piece.index.is_some() && call.index == piece.index))
            .or_else(|| latest(&has_index))?;
        (!self.0[position].is_followed_by(piece)).then_some(position)
    }

    pub fn finish(self) -> (Vec<ToolCall>, Vec<Option<Box<RawValue>>>) {
        let calls =
            self.0.into_iter().filter_map(|Pending { id, mut name, arguments, extra, .. }| {
                // Kimi names the function only in an id such as `functions.open_valve:0`.
                if name.is_empty()
                    && let Some((named, _)) =
                        id.strip_prefix("functions.").and_then(|rest| rest.rsplit_once(':'))
                {
                    name = named.to_owned();
                }
                (!name.is_empty() || !arguments.is_empty())
                    .then_some((ToolCall { id, name, arguments }, extra))
            });
        calls.unzip()
    }
}

impl Pending {
    /// Whether `piece` is the start of the next call.
    fn is_followed_by(&self, piece: &Piece) -> bool {
        let has_new_id = !piece.id.is_empty() && !self.id.is_empty() && piece.id != self.id;
        if piece.name.is_empty() || self.name.is_empty() {
            // Some servers make up an id for every fragment.
            return has_new_id && (self.nesting.is_closed() || piece.id.starts_with("functions."));
        }
        if piece.name != self.name {
            // A name can come in pieces, but only ahead of the arguments.
            return has_new_id
                || !self.arguments.is_empty()
                || (piece.index.is_none() && piece.id.is_empty());
        }
        let opens_arguments =
            self.nesting.is_closed() && piece.arguments.trim_start().starts_with('{');
        let amends_this_call =
            !self.id.is_empty() && (self.arguments == piece.arguments || self.arguments == "{}");
        has_new_id || (opens_arguments && !amends_this_call)
    }

    fn extend(&mut self, piece: &Piece, draft: &mut Draft) -> Result<(), Failure> {
        if self.id.is_empty() {
            self.id.push_str(draft.keep(piece.id)?);
        }
        let name = piece.name.strip_prefix(self.name.as_str()).unwrap_or(piece.name);
        self.name.push_str(draft.keep(name)?);

        if self.nesting.is_closed() {
            if piece.arguments == self.arguments || piece.arguments == "{}" {
                return Ok(());
            }
            // Gateways to Anthropic pass on its placeholder before the real arguments.
            if self.arguments == "{}" && piece.arguments.starts_with('{') {
                self.arguments.clear();
            }
        }
        self.arguments.push_str(draft.keep(piece.arguments)?);
        self.nesting.advance(piece.arguments);
        Ok(())
    }
}

/// Follows the braces of JSON text as it grows, so that it never has to be parsed again.
#[derive(Default)]
struct Nesting {
    has_opened: bool,
    depth: usize,
    in_string: bool,
    in_escape: bool,
}

impl Nesting {
    fn advance(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if self.in_escape => self.in_escape = false,
                b'\\' => self.in_escape = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => (self.has_opened, self.depth) = (true, self.depth + 1),
                b'}' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    fn is_closed(&self) -> bool {
        self.has_opened && self.depth == 0
    }
}

//! Turns the bytes of a successful response into a reply. It does no I/O.

use std::mem;
use std::num::NonZeroUsize;

use sse_core::{SseDecoder, SseEvent};

use self::mould::Mould;
use crate::adapter::{Adapter, Source};
use crate::draft::Draft;
use crate::{Failure, Provider, Reply, Request, classify, limits};

mod mould;
#[cfg(test)]
mod tests;

pub struct Reader<'a, A> {
    adapter: A,
    pub draft: Draft<'a>,
    framing: Framing,
    error_line: ErrorLine,
    mould: Option<Mould>,
    received_bytes: usize,
    /// The start of the body, until an event shows that it is not some error page.
    opening: Option<Vec<u8>>,
}

/// Told from the first byte that counts: servers get both `stream` and the content type wrong.
enum Framing {
    Undecided,
    Whole(Vec<u8>),
    Events(SseDecoder),
}

/// Watches for a line such as `error: {…}`, by which some servers report a failure. It is no field
/// of server-sent events, so their decoder skips it.
#[derive(Default)]
struct ErrorLine {
    /// The current line, as long as it can be one.
    text: Vec<u8>,
    is_ruled_out: bool,
}

impl ErrorLine {
    const FIELD: &[u8] = b"error:";

    /// `piece` holds no line break but at its end.
    fn watch(&mut self, piece: &[u8]) -> Result<(), Failure> {
        let awaited = Self::FIELD.iter().skip(self.text.len());
        self.is_ruled_out |= awaited.zip(piece).any(|(awaited, byte)| awaited != byte);
        if !self.is_ruled_out {
            self.text.extend(piece.iter().take(limits::ERROR_BYTES - self.text.len()));
        }
        if piece.last().is_some_and(is_line_break) {
            let Self { text, .. } = mem::take(self);
            if let Some(report) = text.strip_prefix(Self::FIELD) {
                return Err(classify::in_reply(String::from_utf8_lossy(report).trim()));
            }
        }
        Ok(())
    }
}

fn is_line_break(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

impl<'a, A: Adapter> Reader<'a, A> {
    pub fn new(on_text: &'a mut (dyn FnMut(&str) + Send)) -> Self {
        let draft = Draft::new(on_text);
        Self {
            adapter: A::default(),
            draft,
            framing: Framing::Undecided,
            error_line: ErrorLine::default(),
            mould: None,
            received_bytes: 0,
            opening: Some(Vec::new()),
        }
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> Result<(), Failure> {
        self.received_bytes += bytes.len();
        limits::RESPONSE_BYTES.check(self.received_bytes)?;
        if let Framing::Undecided = self.framing {
            let is_padding =
                |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
            let Some(start) = bytes.iter().position(|byte| !is_padding(byte)) else {
                return Ok(());
            };
            bytes = &bytes[start..];
            self.framing = match bytes[0] {
                b'{' | b'[' => Framing::Whole(Vec::new()),
                _ => Framing::Events(SseDecoder::with_limit(EVENT_BYTES)),
            };
        }
        if let Framing::Whole(body) = &mut self.framing {
            limits::EVENT_BYTES.check(body.len() + bytes.len())?;
            body.extend_from_slice(bytes);
            return Ok(());
        }
        self.read_events(bytes, false)?;
        if let Some(opening) = &mut self.opening {
            opening.extend(bytes.iter().take(limits::ERROR_BYTES - opening.len()));
        }
        Ok(())
    }

    /// Call at the end of the body. `interruption` is why it ended, if not by the server's choice.
    pub fn finish(
        mut self,
        interruption: Option<Failure>,
        provider: &Provider,
        request: &Request,
    ) -> Result<Reply, Failure> {
        // A last event counts even without its blank line.
        self.read_events(b"\n\n", true)?;
        if let Framing::Whole(body) = mem::replace(&mut self.framing, Framing::Undecided) {
            self.read_data(Source { name: None, data: &String::from_utf8_lossy(&body) }, true)?;
            // Well-formed JSON that is no reply may be an error in a shape of the server's own.
            self.opening = self.opening.is_none().then_some(body);
        }
        if !self.draft.is_whole() {
            if let Some(failure) = interruption {
                return Err(failure);
            }
            if let Some(opening) = self.opening.filter(|opening| !opening.is_empty()) {
                return Err(classify::not_a_reply(&String::from_utf8_lossy(&opening)));
            }
        }
        self.draft.finish(self.adapter.finish(), provider, request)
    }

    fn read_events(&mut self, mut bytes: &[u8], is_last: bool) -> Result<(), Failure> {
        while !(bytes.is_empty() || self.draft.closed) {
            let end = memchr::memchr2(b'\n', b'\r', bytes).map_or(bytes.len(), |at| at + 1);
            let piece;
            (piece, bytes) = bytes.split_at(end);
            self.error_line.watch(piece)?;
            self.decode(piece, is_last)?;
        }
        Ok(())
    }

    fn decode(&mut self, mut bytes: &[u8], is_last: bool) -> Result<(), Failure> {
        while !self.draft.closed
            && let Framing::Events(decoder) = &mut self.framing
            && let Some(event) = decoder.next(&mut bytes)
        {
            if let SseEvent::Message(message) = event.map_err(|_| limits::EVENT_BYTES.exceeded())? {
                self.read_data(
                    Source { name: Some(&message.event), data: message.data.trim() },
                    is_last,
                )?;
            }
        }
        Ok(())
    }

    fn read_data(&mut self, source: Source, is_last: bool) -> Result<(), Failure> {
        let Source { name, data } = source;
        if name == Some("error") {
            return Err(classify::in_reply(data));
        }
        if data == "[DONE]" {
            self.draft.closed = true;
            if A::ENDS_WITH_DONE && self.opening.is_none() {
                self.draft.close();
            }
            return Ok(());
        }
        if let Some(text) = self.mould.as_ref().and_then(|mould| mould.text_in(data)) {
            return self.draft.add_text(text);
        }
        let error = match serde_json::from_str(data) {
            Ok(event) => {
                self.opening = None;
                if let Some(text) = A::mere_text(&event) {
                    self.mould.get_or_insert_default().take_from(data, text.source());
                }
                return self.adapter.read(event, source, &mut self.draft);
            }
            Err(error) => error,
        };
        if data.contains('\n') && error.is_syntax() {
            // Events with no blank line between them arrive as one. Indented lines are not events.
            for line in data.lines().filter(|line| !line.starts_with([' ', '\t'])) {
                if !self.draft.closed {
                    self.read_data(Source { name: Some("message"), data: line.trim() }, false)?;
                }
            }
            return Ok(());
        }
        // Noise such as `ping` is skipped, but not a damaged event: without one fragment, the
        // arguments `{"level":100}` can become `{"level":10}`. A cut last event is simply missing.
        let is_object = data
            .strip_prefix('{')
            .is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with('"'));
        if is_object && !is_last {
            return Err(Failure::unavailable(format!("the provider sent damaged JSON: {error}")));
        }
        Ok(())
    }
}

const EVENT_BYTES: NonZeroUsize =
    NonZeroUsize::new(limits::EVENT_BYTES.most).expect("the limit is not zero");

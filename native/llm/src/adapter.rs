//! What differs between provider types.

use reqwest::RequestBuilder;

use crate::corrections::Quirks;
use crate::draft::Draft;
use crate::loose::{Json, Object};
use crate::transcript::Turn;
use crate::{Failure, Provider, Request, ToolCall, http};

/// One wire API. A value of the type holds what has been read of one reply.
pub trait Adapter: Default + Send {
    const DEFAULT_BASE_URL: &str;
    const PATH: &str;
    /// Whether two turns may use the same call id.
    const ALLOWS_REPEATED_IDS: bool;
    /// Whether `[DONE]` by itself says that the reply is whole.
    const ENDS_WITH_DONE: bool;

    /// One event of a stream, or a whole reply.
    type Event<'a>: Object<'a>;

    fn authorize(post: RequestBuilder, provider: &Provider) -> Result<RequestBuilder, Failure> {
        http::with_key(post, "authorization", "Bearer ", provider)
    }

    fn write(request: &Request, turns: &[Turn], quirks: Quirks) -> Vec<u8>;

    fn read(
        &mut self,
        event: Self::Event<'_>,
        source: Source,
        draft: &mut Draft,
    ) -> Result<(), Failure>;

    /// The event's string of text, if after one such event a further one would only add its text
    /// to the draft.
    fn mere_text<'a>(_event: &Self::Event<'a>) -> Option<Json<'a>> {
        None
    }

    /// The calls as the provider gave them, and the parts of the echo.
    fn finish(self) -> (Vec<ToolCall>, Option<String>);
}

/// Where an event came from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The name of the server-sent event; `None` when the event is the whole body.
    pub name: Option<&'a str>,
    pub data: &'a str,
}

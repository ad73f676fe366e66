//! A question to the shell, and its answer.

use emqx_agent_core::host::{HostError, StreamError, WriteError};
use parking_lot::Mutex;
use rustler::{Atom, Encoder, LocalPid, NifResult, OwnedEnv, Resource, ResourceArc, Term};
use tokio::sync::oneshot;

use crate::term::{Owned, Text, atoms};

struct Call(Mutex<Option<oneshot::Sender<Owned>>>);

#[rustler::resource_impl]
impl Resource for Call {}

/// An error that the shell can name with an atom, besides describing one in text.
pub trait Failure: From<HostError> {
    fn named(_name: Atom) -> Option<Self> {
        None
    }
}

impl Failure for HostError {}

impl Failure for WriteError {
    fn named(name: Atom) -> Option<Self> {
        (name == atoms::condition_failed()).then_some(Self::ConditionFailed)
    }
}

impl Failure for StreamError {
    fn named(name: Atom) -> Option<Self> {
        let missing = (name == atoms::not_found()).then_some(Self::NotFound);
        missing.or((name == atoms::disabled()).then_some(Self::Disabled))
    }
}

/// Sends `{call, Call, Request}` to `host`, and reads the `Value` of its `{ok, Value}`.
pub async fn call<T, E: Failure>(
    host: LocalPid,
    request: impl Encoder,
    read: impl FnOnce(Term) -> NifResult<T>,
) -> Result<T, E> {
    let (sender, receiver) = oneshot::channel();
    let call = ResourceArc::new(Call(Mutex::new(Some(sender))));
    let _ = OwnedEnv::new().send_and_clear(&host, |_| (atoms::call(), call, request));
    let failure = |text: &str| E::from(HostError(text.to_owned()));
    let answer = receiver.await.map_err(|_| failure("the plugin is stopping"))?;
    answer
        .read(|answer| {
            let (tag, value): (Atom, Term) = answer.decode()?;
            if tag == atoms::ok() {
                return read(value).map(Ok);
            }
            let text: Text = value.decode()?;
            Ok(Err(value.decode().ok().and_then(E::named).unwrap_or_else(|| failure(&text.0))))
        })
        .unwrap_or_else(|_| Err(failure("EMQX gave an answer of an unknown form")))
}

/// The answer is read on the thread that asked.
#[rustler::nif]
fn reply(call: ResourceArc<Call>, answer: Owned) -> Atom {
    if let Some(sender) = call.0.lock().take() {
        let _ = sender.send(answer);
    }
    atoms::ok()
}

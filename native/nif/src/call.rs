//! A question to the shell, and its answer.

use emqx_agent_core::host::{HostError, StreamError, WriteError};
use parking_lot::Mutex;
use rustler::env::SavedTerm;
use rustler::{Atom, Encoder, LocalPid, NifResult, OwnedEnv, Resource, ResourceArc, Term};
use tokio::sync::oneshot;

use crate::term::{Text, atoms};

struct Call(Mutex<Option<oneshot::Sender<(OwnedEnv, SavedTerm)>>>);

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
    let (env, answer) = receiver.await.map_err(|_| failure("the plugin is stopping"))?;
    env.run(|env| {
        let (tag, value): (Atom, Term) = answer.load(env).decode()?;
        if tag == atoms::ok() {
            return read(value).map(Ok);
        }
        let text: Text = value.decode()?;
        Ok(Err(value.decode().ok().and_then(E::named).unwrap_or_else(|| failure(&text.0))))
    })
    .unwrap_or_else(|_| Err(failure("EMQX gave an answer of an unknown form")))
}

/// Large binaries are shared, not copied, and the answer is read on the thread that asked.
#[rustler::nif]
fn reply(call: ResourceArc<Call>, answer: Term) -> Atom {
    if let Some(sender) = call.0.lock().take() {
        let env = OwnedEnv::new();
        let answer = env.save(answer);
        let _ = sender.send((env, answer));
    }
    atoms::ok()
}

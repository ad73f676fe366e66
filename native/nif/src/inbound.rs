//! What the broker tells the agent. Each function returns within microseconds, unless it is marked
//! dirty, and does nothing once the agent has stopped.

use emqx_agent_core::host::{Message, Provenance};
use emqx_agent_core::{Agent, Interest, Reader, Verdict};
use rustler::{Atom, Binary, Encoder, Env, NifResult, Term};
use tokio::sync::oneshot;

use crate::access::sender_standing;
use crate::instance::{Handle, Instance};
use crate::term::{Maybe, Owned, Text, atoms};
use crate::ticket::Ticket;
use crate::{json, message, ticket};

/// Without a payload, the topic alone decides.
#[rustler::nif]
fn screen(instance: &Instance, topic: Text, payload: Term) -> Atom {
    let payload = Binary::from_term(payload).ok();
    match instance.with_agent(|agent| agent.screen(&topic.0, payload.as_deref())) {
        None | Some(Interest::None) => atoms::ignored(),
        Some(Interest::TurnedDown) => atoms::taken(),
        Some(Interest::Wanted) => atoms::wanted(),
    }
}

#[rustler::nif]
fn accept_small<'a>(
    instance: &Instance,
    message: Term<'a>,
    provenance: (Term<'a>, u64),
    previous: Maybe<Ticket>,
) -> NifResult<Term<'a>> {
    accept(instance, message, provenance, previous.0)
}

#[rustler::nif(schedule = "DirtyCpu")]
fn accept_large<'a>(
    instance: &Instance,
    message: Term<'a>,
    provenance: (Term<'a>, u64),
    previous: Maybe<Ticket>,
) -> NifResult<Term<'a>> {
    accept(instance, message, provenance, previous.0)
}

fn accept<'a>(
    instance: &Instance,
    message: Term<'a>,
    (sender, link): (Term<'a>, u64),
    previous: Option<Ticket>,
) -> NifResult<Term<'a>> {
    let env = message.get_env();
    let answer = instance.with_agent(|agent| {
        let provenance =
            Provenance { standing: sender_standing(agent, sender)?, link: link.into() };
        let (message, mut issued) = (message::decode(message, provenance)?, None);
        instance.pace.count(1);
        if let Some(reader) = agent.reader_for(&message) {
            return read_apart(env, instance, reader, message, previous);
        }
        let verdict = agent.accept(message, || {
            let (ticket, receipt) = ticket::issue(env.pid(), previous);
            issued = Some(ticket);
            receipt
        });
        Ok(encode(env, verdict, issued))
    });
    answer.unwrap_or_else(|| Ok(encode(env, Verdict::Ignored, None)))
}

/// Gives `{reading, Tag}`, and later sends the caller `{Tag, Verdict}`.
fn read_apart<'a>(
    env: Env<'a>,
    instance: &Instance,
    reader: Reader,
    message: Message,
    previous: Option<Ticket>,
) -> NifResult<Term<'a>> {
    let (caller, tag) = (env.pid(), env.make_ref().encode(env));
    let saved: Owned = tag.decode()?;
    instance.tasks.spawn(async move {
        let (issued, mut ticket) = oneshot::channel();
        let receipt = move || {
            let (ticket, receipt) = ticket::issue(caller, previous);
            let _ = issued.send(ticket);
            receipt
        };
        let verdict = reader.accept(message, receipt).await;
        let _ = saved.read(|tag| {
            let env = tag.get_env();
            env.send(&caller, (tag, encode(env, verdict, ticket.try_recv().ok())))
        });
    });
    Ok((atoms::reading(), tag).encode(env))
}

fn encode(env: Env, verdict: Verdict, ticket: Option<Ticket>) -> Term {
    match verdict {
        Verdict::Ignored => atoms::ignored().encode(env),
        Verdict::Taken => atoms::taken().encode(env),
        Verdict::Pending => (atoms::pending(), ticket).encode(env),
        Verdict::Refused => atoms::refused().encode(env),
        Verdict::Forbidden => atoms::forbidden().encode(env),
    }
}

/// `fields` is four levels deep at most, but a client's properties can make it large.
#[rustler::nif(schedule = "DirtyCpu")]
fn client_event(instance: Handle, topic: Text, fields: Term, client: Term) -> NifResult<Atom> {
    let fields = json::from_term(fields).map_err(|_| rustler::Error::BadArg)?;
    let told = instance.with_agent(|agent| {
        sender_standing(agent, client).map(|it| agent.client_event(&topic.0, &fields, it))
    });
    told.transpose().map(|_| atoms::ok())
}

fn tell(instance: &Handle, news: impl FnOnce(&Agent)) -> Atom {
    instance.with_agent(news);
    atoms::ok()
}

#[rustler::nif]
fn resume(instance: Handle) -> Atom {
    tell(&instance, Agent::resume)
}

#[rustler::nif]
fn definitions_changed(instance: Handle) -> Atom {
    tell(&instance, Agent::definitions_changed)
}

#[rustler::nif(schedule = "DirtyCpu")]
fn set_listeners(instance: Handle, filters: Vec<Text>) -> Atom {
    let filters: Vec<String> = filters.into_iter().map(String::from).collect();
    tell(&instance, |agent| agent.set_listeners(&filters))
}

#[rustler::nif]
fn add_listener(instance: Handle, filter: Text) -> Atom {
    tell(&instance, |agent| agent.add_listener(&filter.0))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn set_peers(instance: Handle, peers: Vec<Text>) -> Atom {
    tell(&instance, |agent| agent.set_peers(peers.into_iter().map(String::from).collect()))
}

#[rustler::nif]
fn small_peer_message(instance: Handle, peer: Text, message: Binary) -> Atom {
    tell(&instance, |agent| agent.peer_message(&peer.0, &message))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn large_peer_message(instance: Handle, peer: Text, message: Binary) -> Atom {
    tell(&instance, |agent| agent.peer_message(&peer.0, &message))
}

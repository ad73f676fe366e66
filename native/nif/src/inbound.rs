//! What the broker tells the agent. Each function returns within microseconds, unless it is marked
//! dirty, and does nothing once the agent has stopped.

use emqx_agent_core::host::{Message, Provenance};
use emqx_agent_core::{Agent, Interest, Reader, Verdict};
use rustler::{Atom, Binary, Encoder, Env, NifResult, ResourceArc, Term};

use crate::access::sender_standing;
use crate::instance::Handle;
use crate::term::{Owned, Text, atoms};
use crate::ticket::Ticket;
use crate::{json, message, ticket};

#[rustler::nif]
fn wants(instance: Handle, topic: Text) -> bool {
    instance.with_agent(|agent| agent.wants(&topic.0)).unwrap_or_default()
}

#[rustler::nif]
fn screen(instance: Handle, topic: Text, payload: Term) -> Atom {
    let payload = Binary::from_term(payload).ok();
    match instance.with_agent(|agent| agent.screen(&topic.0, payload.as_deref())) {
        None | Some(Interest::None) => atoms::ignored(),
        Some(Interest::TurnedDown) => atoms::taken(),
        Some(Interest::Wanted) => atoms::wanted(),
    }
}

#[rustler::nif]
fn accept_small<'a>(
    env: Env<'a>,
    instance: Handle,
    message: Term<'a>,
    sender: Term<'a>,
    link: u64,
) -> NifResult<Term<'a>> {
    accept(env, &instance, message, sender, link)
}

#[rustler::nif(schedule = "DirtyCpu")]
fn accept_large<'a>(
    env: Env<'a>,
    instance: Handle,
    message: Term<'a>,
    sender: Term<'a>,
    link: u64,
) -> NifResult<Term<'a>> {
    accept(env, &instance, message, sender, link)
}

fn accept<'a>(
    env: Env<'a>,
    instance: &Handle,
    message: Term<'a>,
    sender: Term<'a>,
    link: u64,
) -> NifResult<Term<'a>> {
    let answer = instance.with_agent(|agent| {
        let provenance =
            Provenance { standing: sender_standing(agent, sender)?, link: link.into() };
        let (message, mut issued) = (message::decode(message, provenance)?, None);
        instance.pace.count(1);
        if let Some(reader) = agent.reader_for(&message) {
            return read_apart(env, instance, reader, message);
        }
        let verdict = agent.accept(message, || {
            let (ticket, receipt) = ticket::issue();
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
    instance: &Handle,
    reader: Reader,
    message: Message,
) -> NifResult<Term<'a>> {
    let (caller, tag) = (env.pid(), env.make_ref().encode(env));
    let saved: Owned = tag.decode()?;
    instance.tasks.spawn(async move {
        let (ticket, receipt) = ticket::issue();
        let verdict = reader.accept(message, receipt).await;
        let _ = saved.read(|tag| {
            tag.get_env().send(&caller, (tag, encode(tag.get_env(), verdict, Some(ticket))))
        });
    });
    Ok((atoms::reading(), tag).encode(env))
}

fn encode(env: Env, verdict: Verdict, ticket: Option<ResourceArc<Ticket>>) -> Term {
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

#[rustler::nif]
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

//! What the broker tells the agent. Each function returns within microseconds, unless it is marked
//! dirty, and does nothing once the agent has stopped.

use emqx_agent_core::host::Provenance;
use emqx_agent_core::{Agent, Verdict};
use rustler::{Atom, Binary, Encoder, Env, NifResult, Term};

use crate::access::sender_standing;
use crate::instance::Handle;
use crate::term::{Text, atoms, bytes};
use crate::{json, message, ticket};

#[rustler::nif]
fn wants(instance: Handle, topic: Text) -> bool {
    instance.with_agent(|agent| agent.wants(&topic.0)).unwrap_or_default()
}

#[rustler::nif]
fn accept<'a>(
    env: Env<'a>,
    instance: Handle,
    message: Term<'a>,
    sender: Term<'a>,
    depth: u16,
) -> NifResult<Term<'a>> {
    let mut issued = None;
    let verdict = instance.with_agent(|agent| {
        let provenance = Provenance { standing: sender_standing(agent, sender)?, depth };
        let message = message::decode(message, provenance)?;
        instance.pace.count_arrival();
        NifResult::Ok(agent.accept(message, || {
            let (ticket, receipt) = ticket::issue();
            issued = Some(ticket);
            receipt
        }))
    });
    Ok(match verdict.transpose()?.unwrap_or(Verdict::Ignored) {
        Verdict::Ignored => atoms::ignored().encode(env),
        Verdict::Taken => atoms::taken().encode(env),
        Verdict::Pending => (atoms::pending(), issued).encode(env),
        Verdict::Refused => atoms::refused().encode(env),
        Verdict::Forbidden => atoms::forbidden().encode(env),
    })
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
fn peer_message(instance: Handle, peer: Text, message: Binary) -> Atom {
    tell(&instance, |agent| agent.peer_message(&peer.0, bytes(message)))
}

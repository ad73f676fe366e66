//! Who a sender is, and what a client may do.

use emqx_agent_core::host::Standing;
use emqx_agent_core::{Action, Agent, Client};
use rustler::{Atom, NifResult, Term};

use crate::instance::Handle;
use crate::message::{address, standing_atom};
use crate::term::{Maybe, Text, atoms};

/// `{Id, Username, IsSuperuser, IsAuthenticated, TcpAddress}`
type ClientTerm<'a> = (Text<'a>, Maybe<Text<'a>>, bool, bool, Term<'a>);

fn client_standing(agent: &Agent, client: &ClientTerm) -> Standing {
    let (id, username, is_superuser, is_authenticated, tcp_address) = client;
    agent.standing(Client {
        id: &id.0,
        username: username.0.as_ref().map(|name| &*name.0),
        is_superuser: *is_superuser,
        is_authenticated: *is_authenticated,
        tcp_address: address(*tcp_address),
    })
}

/// A sender is a client, or a standing that is already settled.
pub fn sender_standing(agent: &Agent, sender: Term) -> NifResult<Standing> {
    Ok(match sender.is_atom() {
        true if atoms::operator() == sender => Standing::Operator,
        true => Standing::Device,
        false => client_standing(agent, &sender.decode()?),
    })
}

#[rustler::nif]
fn standing(instance: Handle, sender: Term) -> NifResult<Atom> {
    let standing = instance.with_agent(|agent| sender_standing(agent, sender));
    Ok(standing_atom(standing.transpose()?.unwrap_or_default()))
}

#[rustler::nif]
fn permits(instance: Handle, client: ClientTerm, action: Atom, topic: Text) -> bool {
    let action = if action == atoms::publish() { Action::Publish } else { Action::Subscribe };
    let permits = |agent: &Agent| {
        agent.permits(&client.0.0, client_standing(agent, &client), action, &topic.0)
    };
    instance.with_agent(permits).unwrap_or(true)
}

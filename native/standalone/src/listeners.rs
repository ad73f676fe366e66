//! Keeps the agent informed of who could see its `$` topics: subscriptions and streams.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use emqx_agent_core::Agent;
use parking_lot::Mutex;
use rmqtt::types::{ClientId, Id};

use crate::streams::Streams;

pub struct Listeners {
    agent: Arc<Agent>,
    streams: Arc<Streams>,
    /// Locked while the agent is told, so that an older list never replaces a newer one.
    sessions: Mutex<HashMap<ClientId, Session>>,
}

struct Session {
    /// The connection that holds the session now.
    owner: Id,
    filters: HashSet<String>,
}

impl Listeners {
    pub fn new(agent: Arc<Agent>, streams: Arc<Streams>) -> Self {
        let listeners = Self { agent, streams, sessions: Mutex::default() };
        listeners.streams_changed();
        listeners
    }

    pub fn streams_changed(&self) {
        self.change(|_| true);
    }

    pub fn subscribed(&self, client: &Id, filter: &str) {
        if filter.starts_with('$') {
            let mut sessions = self.sessions.lock();
            let fresh = || Session { owner: client.clone(), filters: HashSet::new() };
            let session = sessions.entry(client.client_id.clone()).or_insert_with(fresh);
            session.filters.insert(filter.to_owned());
            self.agent.add_listener(filter);
        }
    }

    pub fn unsubscribed(&self, client: &Id, filter: &str) {
        self.change(|sessions| {
            sessions.get_mut(&client.client_id).is_some_and(|it| it.filters.remove(filter))
        });
    }

    /// A new connection takes over the session with its client id, or discards it.
    pub fn connected(&self, client: &Id, resumed: bool) {
        self.change(|sessions| match sessions.get_mut(&client.client_id) {
            Some(session) if resumed => {
                session.owner = client.clone();
                false
            }
            _ => sessions.remove(&client.client_id).is_some(),
        });
    }

    pub fn session_ended(&self, client: &Id) {
        self.change(|sessions| {
            sessions.get(&client.client_id).is_some_and(|session| session.owner == *client)
                && sessions.remove(&client.client_id).is_some()
        });
    }

    /// Gives the agent the whole list if `change` says that it differs.
    fn change(&self, change: impl FnOnce(&mut HashMap<ClientId, Session>) -> bool) {
        let mut sessions = self.sessions.lock();
        if change(&mut sessions) {
            let mut filters = self.streams.filters();
            filters.extend(sessions.values().flat_map(|session| &session.filters).cloned());
            self.agent.set_listeners(&filters);
        }
    }
}

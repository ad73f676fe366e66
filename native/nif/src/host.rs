//! The core's [`Host`], served by the Erlang shell. `emqx_agent_host` answers the requests.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use emqx_agent_core::host::{
    Change, Condition, Confirmation, Host, HostError, Level, Provider, Publication, StreamError,
    StreamKind, StreamQuery, StreamRecord, Table, WebSocket, WriteError,
};
use rustler::{Atom, Binary, Error, LocalPid, NifResult, Term};
use serde_json::Value;

use crate::call::call;
use crate::json;
use crate::outbox::{Notice, Outbox};
use crate::provider::Readings;
use crate::term::{Bin, Maybe, Text, atoms, bytes};

pub struct Shell {
    pub outbox: Arc<Outbox>,
    pub providers: Readings,
}

impl Shell {
    fn pid(&self) -> LocalPid {
        self.outbox.processes.host
    }
}

#[async_trait]
impl Host for Shell {
    fn publish(&self, publication: Publication, confirmation: Confirmation) {
        self.outbox.publish(publication, confirmation);
    }

    async fn hear_only(&self, initials: &[u8]) -> Result<(), HostError> {
        call(self.pid(), (atoms::hear_only(), initials), done).await
    }

    async fn provider(&self, name: &str) -> Result<Option<Provider>, HostError> {
        self.providers.provider(self.pid(), name).await
    }

    async fn providers(&self) -> Result<Vec<Value>, HostError> {
        call(self.pid(), atoms::providers(), |answer| match json::from_term(answer) {
            Ok(Value::Array(providers)) => Ok(providers),
            _ => Err(Error::BadArg),
        })
        .await
    }

    async fn websockets(&self) -> Result<Vec<WebSocket>, HostError> {
        call(self.pid(), atoms::websockets(), |answer| {
            let listener = |(port, path, tls)| WebSocket { port, path, tls };
            Ok(answer.decode::<Vec<_>>()?.into_iter().map(listener).collect())
        })
        .await
    }

    async fn read(&self, table: Table, key: &str) -> Result<Option<Bytes>, HostError> {
        let read = |answer: Term| Ok(answer.decode::<Maybe<Binary>>()?.0.map(bytes));
        call(self.pid(), (atoms::read(), table_atom(table), key), read).await
    }

    async fn scan(
        &self,
        table: Table,
        prefix: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(String, Bytes)>, HostError> {
        call(self.pid(), (atoms::scan(), table_atom(table), prefix, after, limit), |answer| {
            let records: Vec<(String, Binary)> = answer.decode()?;
            Ok(records.into_iter().map(|(key, value)| (key, bytes(value))).collect())
        })
        .await
    }

    async fn write(
        &self,
        table: Table,
        condition: Option<Condition>,
        changes: Vec<Change>,
    ) -> Result<(), WriteError> {
        let condition = Maybe(condition.as_ref().map(|held| entry(&held.key, &held.value)));
        let changes: Vec<_> = changes.iter().map(|set| entry(&set.key, &set.value)).collect();
        call(self.pid(), (atoms::write(), table_atom(table), condition, changes), done).await
    }

    async fn retained(
        &self,
        filter: &str,
        limit: usize,
    ) -> Result<Vec<(String, String)>, HostError> {
        call(self.pid(), (atoms::retained(), filter, limit), |answer| {
            let found: Vec<(Text, Text)> = answer.decode()?;
            Ok(found.into_iter().map(|(topic, sender)| (topic.into(), sender.into())).collect())
        })
        .await
    }

    async fn stream_kind(&self, stream: &str) -> Result<StreamKind, StreamError> {
        call(self.pid(), (atoms::stream_kind(), stream), |is_last_value| {
            Ok(if is_last_value.decode()? { StreamKind::LastValue } else { StreamKind::Regular })
        })
        .await
    }

    async fn stream_write(
        &self,
        stream: &str,
        key: &str,
        payload: Bytes,
    ) -> Result<(), StreamError> {
        call(self.pid(), (atoms::stream_write(), stream, key, Bin(&payload)), done).await
    }

    async fn stream_read(
        &self,
        stream: &str,
        query: StreamQuery,
    ) -> Result<Vec<StreamRecord>, StreamError> {
        let StreamQuery { key, from_us, limit, max_bytes } = query;
        let request = (atoms::stream_read(), stream, Maybe(key), from_us, (limit, max_bytes));
        call(self.pid(), request, |answer| {
            let record = |(time_us, key, payload): (i64, Text, Binary)| StreamRecord {
                key: key.into(),
                time_us,
                payload: bytes(payload),
            };
            Ok(answer.decode::<Vec<_>>()?.into_iter().map(record).collect())
        })
        .await
    }

    async fn stream_delete(&self, stream: &str, key: Option<&str>) -> Result<(), StreamError> {
        call(self.pid(), (atoms::stream_delete(), stream, Maybe(key)), done).await
    }

    fn send_to_peer(&self, peer: &str, message: Bytes) {
        self.outbox.notice(Notice::Peer(peer.to_owned(), message));
    }

    fn log(&self, level: Level, event: &'static str, fields: Vec<(&'static str, String)>) {
        self.outbox.notice(Notice::Log(level, event, fields));
    }

    fn alarm(&self, name: &'static str, message: Option<String>) {
        self.outbox.notice(Notice::Alarm(name, message));
    }
}

fn done(_answer: Term) -> NifResult<()> {
    Ok(())
}

fn table_atom(table: Table) -> Atom {
    match table {
        Table::Definitions => atoms::definitions(),
        Table::State => atoms::state(),
    }
}

fn entry<'a>(key: &'a str, value: &'a Option<Bytes>) -> (&'a str, Maybe<Bin<'a>>) {
    (key, Maybe(value.as_deref().map(Bin)))
}

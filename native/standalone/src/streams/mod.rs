//! EMQX Streams in the embedded store: as REST manages them, as the broker records into them, and
//! as the agent's tools read and write them.

mod definition;
mod records;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use emqx_agent_core::host::{
    HostError, Message, StreamError, StreamKind, StreamQuery, StreamRecord,
};
use emqx_agent_core::topic::FilterIndex;
use emqx_agent_variform::Expression;
use fjall::Readable;
use serde_json::{Map, Value};
use tokio::sync::{Mutex, Notify};

pub use definition::{Config, Stream};

use crate::error::{ApiError, typed};
use crate::store::{self, Area, Store, Transaction, View};

const CONFIG_KEY: &str = "streams";
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

pub struct Streams {
    store: Store,
    recorders: ArcSwap<Recorders>,
    /// Held while `recorders` is rebuilt, so that an older list never replaces a newer one.
    rebuilding: Mutex<()>,
    /// Tells [`expire`] that there may be records again.
    written: Arc<Notify>,
}

#[derive(Default)]
struct Recorders {
    filters: Vec<String>,
    index: FilterIndex<Arc<Recorder>>,
}

/// A stream, as the broker needs it for each message.
pub struct Recorder {
    name: String,
    key: Expression,
}

impl Streams {
    pub async fn open(store: Store) -> Result<Self, HostError> {
        let (recorders, rebuilding, written) = Default::default();
        let streams = Self { store, recorders, rebuilding, written };
        tokio::spawn(expire(streams.store.clone(), streams.written.clone()));
        streams.rebuild_recorders().await?;
        Ok(streams)
    }

    pub async fn config(&self) -> Result<Config, HostError> {
        self.store.read(config).await
    }

    /// Replaces the given fields and keeps the others.
    pub async fn configure(&self, fields: Map<String, Value>) -> Result<(), ApiError> {
        let write = self.store.write(|transaction| {
            let mut merged: Map<_, _> =
                transaction.get_json(Area::Config, CONFIG_KEY)?.unwrap_or_default();
            merged.extend(fields);
            if !typed::<Config>(merged.clone())?.is_enabled() && count(transaction)? > 0 {
                return Err(ApiError::bad_request("enable: delete the existing streams first"));
            }
            Ok(transaction.set_json(Area::Config, CONFIG_KEY, &merged)?)
        });
        write.await
    }

    /// The streams whose name is above `after`, by name.
    pub async fn list(&self, after: String, limit: usize) -> Result<Vec<Stream>, ApiError> {
        let read = self.store.read(move |view| {
            require_enabled(view)?;
            Ok(all(view, &after)?.take(limit).collect::<Result<_, _>>()?)
        });
        read.await
    }

    pub async fn get(&self, name: String) -> Result<Stream, ApiError> {
        Ok(self.store.read(move |view| find(view, &name)).await?)
    }

    pub async fn create(&self, stream: Stream) -> Result<(), ApiError> {
        stream.check()?;
        let create = self.change(move |transaction| {
            require_enabled(transaction)?;
            if count(transaction)? >= config(transaction)?.max_stream_count {
                return Err(ApiError::refused("MAX_STREAM_COUNT_REACHED", "Too many streams"));
            }
            if transaction.get(Area::Streams, &stream.name)?.is_some() {
                return Err(ApiError::refused("ALREADY_EXISTS", "Message stream already exists"));
            }
            Ok(transaction.set_json(Area::Streams, &stream.name, &stream)?)
        });
        create.await
    }

    pub async fn update(&self, name: String, fields: Map<String, Value>) -> Result<(), ApiError> {
        let update = self.change(move |transaction| {
            let stream = find(transaction, &name)?.updated(fields)?;
            Ok(transaction.set_json(Area::Streams, &name, &stream)?)
        });
        update.await
    }

    pub async fn delete(&self, name: String) -> Result<(), ApiError> {
        let delete = self.change(move |transaction| {
            let stream = find(transaction, &name)?;
            records::delete(transaction, &stream, None, i64::MAX)?;
            Ok(transaction.set(Area::Streams, name.as_bytes(), None)?)
        });
        delete.await
    }

    pub fn filters(&self) -> Vec<String> {
        self.recorders.load().filters.clone()
    }

    pub fn recorders_of(&self, name: &str) -> Vec<Arc<Recorder>> {
        let mut found = Vec::new();
        self.recorders.load().index.for_each_match(name, |recorder| found.push(recorder.clone()));
        found
    }

    /// As in EMQX, a message that cannot be recorded is logged, and published all the same.
    pub async fn record(&self, recorders: &[Arc<Recorder>], message: &Message) {
        for Recorder { name, key } in recorders.iter().map(Arc::as_ref) {
            let recorded = match key.render(message) {
                Ok(key) => {
                    self.write(name, &String::from_utf8_lossy(&key), message.payload.clone()).await
                }
                Err(error) => Err(HostError(format!("key_expression: {error}")).into()),
            };
            if let Err(error) = recorded {
                log::warn!("message_not_recorded stream={name} cause={:?}", error.to_string());
            }
        }
    }

    pub async fn kind(&self, name: &str) -> Result<StreamKind, StreamError> {
        let name = name.to_owned();
        let stream = self.store.read(move |view| find(view, &name)).await?;
        Ok(if stream.is_lastvalue { StreamKind::LastValue } else { StreamKind::Regular })
    }

    pub async fn write(&self, name: &str, key: &str, payload: Bytes) -> Result<(), StreamError> {
        let key = key.to_owned();
        self.edit(name, move |into, stream| records::insert(into, stream, &key, &payload)).await?;
        self.written.notify_one();
        Ok(())
    }

    pub async fn read(
        &self,
        name: &str,
        query: StreamQuery,
    ) -> Result<Vec<StreamRecord>, StreamError> {
        let name = name.to_owned();
        self.store.read(move |view| Ok(records::read(view, &find(view, &name)?, &query)?)).await
    }

    pub async fn clear(&self, name: &str, key: Option<&str>) -> Result<(), StreamError> {
        let key = key.map(str::to_owned);
        self.edit(name, move |from, it| records::delete(from, it, key.as_deref(), i64::MAX)).await
    }

    async fn edit(
        &self,
        name: &str,
        edit: impl FnOnce(&mut Transaction, &Stream) -> Result<(), HostError> + Send + 'static,
    ) -> Result<(), StreamError> {
        let name = name.to_owned();
        let write = self.store.write(move |transaction| {
            let stream = find(transaction, &name)?;
            Ok(edit(transaction, &stream)?)
        });
        write.await
    }

    async fn change(
        &self,
        change: impl FnOnce(&mut Transaction) -> Result<(), ApiError> + Send + 'static,
    ) -> Result<(), ApiError> {
        self.store.write(change).await?;
        Ok(self.rebuild_recorders().await?)
    }

    async fn rebuild_recorders(&self) -> Result<(), HostError> {
        let _turn = self.rebuilding.lock().await;
        let streams = self.store.read(|view| all(view, "")?.collect::<Result<Vec<_>, _>>()).await?;
        let mut recorders = Recorders::default();
        for Stream { name, topic_filter, key_expression, .. } in streams {
            let key = Expression::compile(&key_expression).map_err(store::failed)?;
            recorders.index.insert(&topic_filter, Arc::new(Recorder { name, key }));
            recorders.filters.push(topic_filter);
        }
        self.recorders.store(Arc::new(recorders));
        Ok(())
    }
}

impl From<StreamError> for ApiError {
    fn from(error: StreamError) -> Self {
        match error {
            StreamError::Disabled => Self::unavailable("Not enabled"),
            StreamError::NotFound => Self::not_found("Message stream not found"),
            StreamError::Host(error) => error.into(),
        }
    }
}

/// Deletes the records of regular streams once they are older than the retention period.
async fn expire(store: Store, written: Arc<Notify>) {
    loop {
        match store.write(sweep).await {
            Ok(true) => {}
            Ok(false) => written.notified().await,
            Err(error) => log::warn!("streams_not_expired cause={:?}", error.0),
        }
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}

/// Returns whether records are left that will expire.
fn sweep(transaction: &mut Transaction) -> Result<bool, HostError> {
    let retention = config(transaction)?.regular_stream_retention_period.length.as_micros();
    let before = records::now_us().saturating_sub(retention.try_into().unwrap_or(i64::MAX));
    let mut has_more = false;
    for stream in all(transaction, "")?.collect::<Result<Vec<_>, _>>()? {
        if !stream.is_lastvalue {
            records::delete(transaction, &stream, None, before)?;
            has_more |= records::exist(transaction, &stream)?;
        }
    }
    Ok(has_more)
}

fn config(view: &View<impl Readable>) -> Result<Config, HostError> {
    Ok(view.get_json(Area::Config, CONFIG_KEY)?.unwrap_or_default())
}

fn require_enabled(view: &View<impl Readable>) -> Result<(), StreamError> {
    config(view)?.is_enabled().then_some(()).ok_or(StreamError::Disabled)
}

fn find(view: &View<impl Readable>, name: &str) -> Result<Stream, StreamError> {
    match view.get_json(Area::Streams, name)? {
        Some(stream) => Ok(stream),
        // Streams can be disabled only while there is none.
        None => require_enabled(view).and(Err(StreamError::NotFound)),
    }
}

fn all<R: Readable>(
    view: &View<R>,
    after: &str,
) -> Result<impl Iterator<Item = Result<Stream, HostError>> + use<R>, HostError> {
    let records = view.scan(Area::Streams, b"", after.as_bytes())?;
    Ok(records.map(|record| store::from_json(&record?.1)))
}

fn count(view: &View<impl Readable>) -> Result<usize, HostError> {
    Ok(view.scan(Area::Streams, b"", b"")?.count())
}

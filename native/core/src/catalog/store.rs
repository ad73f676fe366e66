//! Keeps this node's catalog equal to the cluster's stored definitions.
//!
//! Every save also replaces one record, the head, on condition that it is still the head that this
//! node's catalog reflects. Saves on different nodes therefore form one sequence, each checked
//! against all that came before it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};
use uuid::Uuid;

use super::{Catalog, Draft, Kind, Refusal};
use crate::connection::Connection;
use crate::device::DeviceAgent;
use crate::fault::{Code, Fault};
use crate::hearing::Hearing;
use crate::host::{Condition, Host, Level, Table, WriteError};
use crate::pipeline::Pipeline;
use crate::state;
use crate::tool::Instance;

const HEAD: &str = "head";
const MAX_ATTEMPTS: u32 = 50;

/// Every kind of definition. Each refers only to those before it.
pub const KINDS: &[Kind] = &[
    Kind::of::<Connection>(),
    Kind::of::<Instance>(),
    Kind::of::<Pipeline>(),
    Kind::of::<DeviceAgent>(),
];

pub struct Definitions {
    host: Arc<dyn Host>,
    catalog: ArcSwap<Catalog>,
    /// Is widened before a catalog is installed.
    pub hearing: Hearing,
    /// The stored head that `catalog` reflects. Its lock orders this node's saves and reloads.
    head: Mutex<Option<Bytes>>,
    changed: watch::Sender<()>,
}

#[derive(Serialize, Deserialize)]
struct Head {
    id: Uuid,
    previous: Option<Uuid>,
    /// The records that differ from those of the previous head.
    changed: Vec<String>,
}

impl Definitions {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self {
            hearing: Hearing::new(host.clone()),
            host,
            catalog: ArcSwap::default(),
            head: Mutex::default(),
            changed: Default::default(),
        }
    }

    /// For a quick look; use [`Self::snapshot`] to keep it across an `await`.
    pub fn current(&self) -> Guard<Arc<Catalog>> {
        self.catalog.load()
    }

    pub fn snapshot(&self) -> Arc<Catalog> {
        self.catalog.load_full()
    }

    /// Is marked as changed whenever the catalog has been replaced.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    fn install(&self, catalog: Catalog) {
        self.catalog.store(Arc::new(catalog));
        self.changed.send_replace(());
    }

    /// Catches up with changes made elsewhere.
    pub async fn refresh(&self) -> Result<Arc<Catalog>, Fault> {
        self.catch_up(&mut *self.head.lock().await).await?;
        Ok(self.snapshot())
    }

    /// Saves what `change` does to a draft. It is called again if another node saves first.
    pub async fn edit<R>(
        &self,
        author: &str,
        change: impl Fn(&mut Draft) -> Result<R, Refusal>,
    ) -> Result<R, Refusal> {
        let mut head = self.head.lock().await;
        for attempt in 0..MAX_ATTEMPTS {
            self.catch_up(&mut head).await?;
            let mut draft = Draft {
                catalog: Catalog::clone(&self.snapshot()),
                author,
                changes: BTreeMap::new(),
            };
            let outcome = change(&mut draft)?;
            if draft.changes.is_empty() {
                return Ok(outcome);
            }
            self.hearing.widen(draft.catalog.initials).await.map_err(Fault::from)?;
            let changed = draft.changes.keys().cloned().collect();
            let next = state::put(
                HEAD.into(),
                &Head { id: Uuid::new_v4(), previous: head_id(&head), changed },
            );
            let condition = Condition { key: HEAD.into(), value: head.clone() };
            let changes = draft.changes.into_values().chain([next.clone()]).collect();
            match self.host.write(Table::Definitions, Some(condition), changes).await {
                Ok(()) => {
                    *head = next.value;
                    self.install(draft.catalog);
                    return Ok(outcome);
                }
                Err(WriteError::ConditionFailed) => {
                    let pause = rand::random_range(0..=2 * u64::from(attempt));
                    tokio::time::sleep(std::time::Duration::from_millis(pause)).await;
                }
                Err(WriteError::Host(error)) => return Err(Fault::from(error).into()),
            }
        }
        Err(Code::Overloaded.because("other nodes keep changing the definitions; try again").into())
    }

    async fn catch_up(&self, known: &mut Option<Bytes>) -> Result<(), Fault> {
        let mut catalog = None;
        let mut reached = known.clone();
        // Reading takes several calls, so it is complete only once the head has stood still.
        loop {
            let stored = self.host.read(Table::Definitions, HEAD).await?;
            if stored == reached {
                break;
            }
            let catalog = catalog.get_or_insert_with(|| Catalog::clone(&self.snapshot()));
            let head =
                stored.as_ref().map(|bytes| state::decode::<Head>(HEAD, bytes)).transpose()?;
            match head.filter(|head| head.previous.is_some() && head.previous == head_id(&reached))
            {
                Some(head) => self.load_records(catalog, &head.changed).await?,
                None => self.load_all(catalog).await?,
            }
            reached = stored;
        }
        if let Some(catalog) = catalog {
            self.hearing.widen(catalog.initials).await?;
            self.install(catalog);
            *known = reached;
        }
        Ok(())
    }

    async fn load_records(&self, catalog: &mut Catalog, records: &[String]) -> Result<(), Fault> {
        for record in records {
            let (folder, key) = record.split_once('/').unwrap_or_default();
            if let Some(kind) = KINDS.iter().find(|kind| kind.folder == folder) {
                self.load(catalog, kind, key, self.host.read(Table::Definitions, record).await?);
            }
        }
        Ok(())
    }

    async fn load_all(&self, catalog: &mut Catalog) -> Result<(), Fault> {
        for kind in KINDS {
            let mut records: HashMap<_, _> =
                (kind.keys)(catalog).into_iter().map(|key| (key, None)).collect();
            let prefix = format!("{}/", kind.folder);
            state::scan(
                &*self.host,
                Table::Definitions,
                &prefix,
                String::new(),
                |record, bytes| {
                    records.insert(record[prefix.len()..].into(), Some(bytes));
                    true
                },
            )
            .await?;
            for (key, bytes) in records {
                self.load(catalog, kind, &key, bytes);
                tokio::task::consume_budget().await;
            }
        }
        Ok(())
    }

    /// A record that cannot be read is left in the store, and does not keep the others from loading.
    fn load(&self, catalog: &mut Catalog, kind: &Kind, key: &str, bytes: Option<Bytes>) {
        if let Err(reason) = (kind.load)(catalog, key, bytes) {
            let fields = vec![("definition", format!("{}/{key}", kind.folder)), ("reason", reason)];
            self.host.log(Level::Error, "definition_not_loaded", fields);
        }
    }
}

fn head_id(head: &Option<Bytes>) -> Option<Uuid> {
    Some(state::decode::<Head>(HEAD, head.as_ref()?).ok()?.id)
}

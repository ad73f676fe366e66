//! The parts of a running agent, which every task shares.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use crate::catalog::{Definitions, Entry};
use crate::cluster::Cluster;
use crate::device::{self, Devices};
use crate::fault::{Code, Fault, excerpt};
use crate::host::{Host, Message};
use crate::metrics::{self, Metrics, activity};
use crate::model::Models;
use crate::outbox::Outbox;
use crate::report::{OverloadAlarm, Reporter};
use crate::run::live::LiveTexts;
use crate::run::{Chains, History, Journal, Runs, Watches, flow};
use crate::session::{self, Sessions};
use crate::settings::Settings;
use crate::tool::Instance;
use crate::tool::approval::Approvals;
use crate::tool::invocations::Invocations;
use crate::tool::replies::Replies;
use crate::{Start, http};

const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
/// The memory that a client's request holds besides its payload.
const REQUEST_OVERHEAD_BYTES: u64 = 4096;

pub struct Engine {
    pub host: Arc<dyn Host>,
    pub definitions: Definitions,
    pub outbox: Outbox,
    pub runs: Runs,
    pub chains: Chains,
    pub history: Arc<History>,
    pub approvals: Approvals,
    pub watches: Watches,
    pub live_texts: LiveTexts,
    pub sessions: Sessions,
    pub models: Models,
    pub replies: Replies,
    /// Shared, so that its connections are pooled.
    pub http: reqwest::Client,
    pub devices: Devices,
    pub invocations: Invocations,
    pub cluster: Cluster,
    pub reporter: Arc<Reporter>,
    pub metrics: Metrics,
    pub overload: OverloadAlarm,
    settings: Arc<ArcSwap<Settings>>,
    runtime: Handle,
    /// What the clients' requests on `$cap` and `$sess` hold.
    request_bytes: Arc<AtomicU64>,
}

/// Room for one request of a client, until it is dropped.
pub struct Admission {
    bytes: u64,
    total: Arc<AtomicU64>,
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl Engine {
    pub async fn start(
        Start { host, node, data_dir, settings, runtime }: Start,
    ) -> Result<Arc<Self>, String> {
        let http = http::builder().build().map_err(|error| format!("no HTTP client: {error}"))?;
        let definitions = Definitions::new(host.clone());
        definitions
            .refresh()
            .await
            .map_err(|fault| format!("the definitions cannot be read: {fault}"))?;
        let reporter = Arc::new(Reporter::new(host.clone()));
        let history =
            History::new(data_dir.join("history"), reporter.clone(), settings.history.clone());
        let (journal, recovered) =
            Journal::open(Path::join(&data_dir, "journal"), host.clone(), history.clone())
                .map_err(|error| format!("no thread for the journal: {error}"))?;
        let engine = Arc::new(Self {
            definitions,
            outbox: Outbox::new(host.clone()),
            runs: Runs::new(journal),
            chains: Chains::default(),
            history,
            approvals: Approvals::default(),
            watches: Watches::default(),
            live_texts: LiveTexts::default(),
            sessions: Sessions::default(),
            models: Models::new(http.clone()),
            replies: Replies::default(),
            http,
            invocations: Invocations::default(),
            devices: Devices::default(),
            cluster: Cluster::new(node.into(), host.clone()),
            reporter,
            metrics: Metrics::default(),
            overload: OverloadAlarm::default(),
            settings: ArcSwap::from_pointee(settings).into(),
            request_bytes: Arc::default(),
            host,
            runtime,
        });
        activity::load(&engine).await;
        flow::attach(&engine);
        let owner = engine.clone();
        engine
            .spawn(async move { owner.runs.recover(&owner, recovered.await.unwrap_or_default()) });
        engine.spawn(engine.clone().sweep());
        engine.spawn(engine.history.clone().expire());
        engine.spawn(metrics::forget_deleted(engine.clone()));
        device::tend(&engine);
        Ok(engine)
    }

    /// Deletes what has expired. Nothing relies on this: expiry is also checked on reading.
    async fn sweep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.watches.sweep();
            self.devices.sweep(&self);
            if let Err(fault) =
                session::store::sweep(&self).await.and(self.models.budgets.sweep(&self).await)
            {
                self.reporter.warn("sweep_failed", || vec![("reason", fault.reason)]);
            }
        }
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.runtime.spawn(task).abort_handle()
    }

    pub fn settings(&self) -> Guard<Arc<Settings>> {
        self.settings.load()
    }

    /// For what the engine holds, and so cannot hold the engine.
    pub fn live_settings(&self) -> Arc<ArcSwap<Settings>> {
        self.settings.clone()
    }

    pub fn configure(&self, settings: Settings) {
        self.history.configure(settings.history.clone());
        self.settings.store(Arc::new(settings));
    }

    pub fn tool(&self, reference: &str) -> Result<Arc<Entry<Instance>>, Fault> {
        let missing = || {
            Code::ToolNotFound
                .because(format!("tool_not_found: there is no tool {}", excerpt(reference, 300)))
        };
        self.definitions.current().tools.get(reference).cloned().ok_or_else(missing)
    }

    pub fn admit_request(&self, message: &Message) -> Result<Admission, Fault> {
        self.find_room(message).inspect_err(|fault| self.metrics.refused_requests.add(fault.code))
    }

    fn find_room(&self, message: &Message) -> Result<Admission, Fault> {
        let (limits, size) = (&self.settings().limits, message.payload.len() as u64);
        if size > limits.max_payload_bytes {
            let reason = format!(
                "the payload is over limits.max_payload_bytes ({})",
                limits.max_payload_bytes
            );
            return Err(Code::PayloadTooLarge.because(reason));
        }
        let admission =
            Admission { bytes: size + REQUEST_OVERHEAD_BYTES, total: self.request_bytes.clone() };
        if self.request_bytes.fetch_add(admission.bytes, Ordering::Relaxed)
            > limits.max_waiting_bytes
        {
            return Err(Code::Overloaded
                .because("too many requests are under way (limits.max_waiting_bytes)"));
        }
        Ok(admission)
    }

    pub async fn await_no_requests(&self) {
        while self.request_bytes.load(Ordering::Relaxed) > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

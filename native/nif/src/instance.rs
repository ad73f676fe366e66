//! One start of the plugin: the runtime and the agent on it, owned by a resource.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use emqx_agent_core::settings::Settings;
use emqx_agent_core::{Agent, Pace, Start};
use parking_lot::Mutex;
use rustler::{Atom, Encoder, Env, OwnedEnv, Resource, ResourceArc, Term};
use tokio::runtime::{self, Runtime};

use crate::host::Shell;
use crate::json;
use crate::memory::Collector;
use crate::outbox::{Outbox, Processes};
use crate::provider::Readings;
use crate::term::{Maybe, Owned, Text, atoms, outcome};

/// A name lookup cannot be cancelled, and must not hold up the broker's shutdown.
const JOIN_TIMEOUT: Duration = Duration::from_secs(5);

/// A busy worker looks for I/O and sends its batches this often, in place of tokio's 61.
const TASKS_BETWEEN_POLLS: u32 = 512;

pub const NOT_RUNNING: &str = "the plugin is not running";

pub type Handle = ResourceArc<Instance>;

pub struct Instance {
    agent: ArcSwapOption<Agent>,
    runtime: Mutex<Option<Runtime>>,
    outbox: Arc<Outbox>,
    pub tasks: runtime::Handle,
    pub pace: Arc<Pace>,
}

#[rustler::resource_impl]
impl Resource for Instance {}

/// A panic in a NIF fails that call. It leaves none of these fields half changed.
impl std::panic::RefUnwindSafe for Instance {}

impl Instance {
    fn start(
        settings: Settings,
        node: String,
        data_dir: String,
        processes: Processes,
    ) -> Result<Self, String> {
        let (pace, collector) = (Arc::new(Pace::default()), Arc::new(Collector::default()));
        let (workers_pace, workers_collector) = (pace.clone(), collector.clone());
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(settings.threads())
            .thread_name("emqx-agent")
            .on_thread_park(move || {
                workers_collector.note_pause();
                workers_pace.before_waiting();
            })
            .event_interval(TASKS_BETWEEN_POLLS)
            .enable_all()
            .build()
            .map_err(|error| format!("cannot start the runtime: {error}"))?;
        let tasks = runtime.handle().clone();
        let outbox = Arc::new(Outbox::new(processes, pace.clone()));
        tasks.spawn(outbox.clone().run());
        tasks.spawn(collector.run());
        let agent = runtime.block_on(Agent::start(Start {
            host: Arc::new(Shell { outbox: outbox.clone(), providers: Readings::default() }),
            node,
            data_dir: data_dir.into(),
            settings,
            runtime: tasks.clone(),
        }))?;
        let (agent, runtime) = (ArcSwapOption::from_pointee(agent), Mutex::new(Some(runtime)));
        Ok(Self { agent, runtime, outbox, tasks, pace })
    }

    /// `None` once the agent has stopped.
    pub fn with_agent<T>(&self, action: impl FnOnce(&Agent) -> T) -> Option<T> {
        self.agent.load().as_deref().map(action)
    }

    pub fn running(&self) -> Option<Arc<Agent>> {
        self.agent.load_full()
    }

    /// The agent stays reachable while it drains: its runs still publish and await answers.
    fn stop(&self) {
        let Some(runtime) = self.runtime.lock().take() else { return };
        if let Some(agent) = self.running() {
            // As a task, so that a panic in it still lets the threads end.
            let _ = runtime.block_on(runtime.spawn(async move { agent.stop().await }));
        }
        self.agent.store(None);
        runtime.shutdown_timeout(JOIN_TIMEOUT);
        self.outbox.flush(&mut OwnedEnv::new());
    }
}

impl Drop for Instance {
    /// Only if the shell was killed before it could call `stop`. This may run on any scheduler.
    fn drop(&mut self) {
        if let (Some(runtime), Some(agent)) = (self.runtime.get_mut().take(), self.agent.swap(None))
        {
            let _ = std::thread::Builder::new().spawn(move || runtime.block_on(agent.stop()));
        }
    }
}

/// Runs `work` on a thread of its own, which unlike a scheduler has a full-sized stack and may send
/// from an owned environment. Call it from a dirty NIF: threads inherit their parent's CPU affinity,
/// and a normal scheduler is bound to one CPU.
pub fn off_scheduler<T: Send>(
    work: impl FnOnce() -> Result<T, String> + Send,
) -> Result<T, String> {
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .spawn_scoped(scope, work)
            .map_err(|error| format!("cannot start a thread: {error}"))?
            .join()
            .map_err(|_| "the agent panicked".to_owned())?
    })
}

fn settings(config: Owned) -> Result<Settings, String> {
    Settings::from_json(&config.read(json::from_term)?)
}

#[rustler::nif(schedule = "DirtyIo")]
fn start(config: Owned, node: Text, data_dir: String, shell: Processes) -> Result<Handle, String> {
    off_scheduler(|| Instance::start(settings(config)?, node.into(), data_dir, shell))
        .map(ResourceArc::new)
}

#[rustler::nif(schedule = "DirtyIo")]
fn stop(instance: Handle) -> Atom {
    let _ = off_scheduler(|| {
        instance.stop();
        Ok(())
    });
    atoms::ok()
}

/// Without an instance, only checks the configuration.
#[rustler::nif(schedule = "DirtyIo")]
fn configure(env: Env, instance: Maybe<Handle>, config: Owned) -> Term {
    let apply = |settings| {
        instance.0.and_then(|instance| instance.with_agent(|agent| agent.configure(settings)));
    };
    outcome(env, off_scheduler(|| settings(config).map(apply)))
}

#[rustler::nif]
fn health(env: Env, instance: Handle) -> Term {
    outcome(env, instance.with_agent(Agent::health).unwrap_or_else(|| Err(NOT_RUNNING.to_owned())))
}

#[rustler::nif(schedule = "DirtyIo")]
fn import_legacy(env: Env, instance: Handle, config: Owned) -> Result<Term, String> {
    let agent = instance.running().ok_or(NOT_RUNNING)?;
    let rest = off_scheduler(|| {
        let rest = instance.tasks.block_on(agent.import_legacy(&config.read(json::from_term)?))?;
        Ok(Owned::make(|env| Maybe(rest.map(|rest| json::to_term(env, &rest))).encode(env)))
    })?;
    Ok(rest.read(|rest| rest.in_env(env)))
}

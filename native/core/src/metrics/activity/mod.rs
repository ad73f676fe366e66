//! The overview's charts. While a pipeline has runs its meters are read every few seconds, and what
//! they gained goes into its [`Series`]. An idle agent has no timer for this.

mod series;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::series::Period;

use self::series::{Bar, Series};
use crate::clock::{self, Millis};
use crate::cluster::Question;
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::state;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(5);
/// About what a crash takes from the charts.
const SAVE_INTERVAL_MS: Millis = 600_000;

#[derive(Default)]
pub struct Activity {
    is_sampling: AtomicBool,
    tracks: Mutex<Tracks>,
}

#[derive(Default, Serialize, Deserialize)]
struct Tracks {
    by_pipeline: HashMap<Arc<str>, Track>,
    #[serde(skip)]
    unsaved_since: Option<Millis>,
}

#[derive(Default, Serialize, Deserialize)]
struct Track {
    /// Tells the pipeline from a deleted one of the same id.
    first_revision: Uuid,
    series: Series,
    /// The meters at the last sample.
    #[serde(skip)]
    totals: Bar,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Query {
    period: Period,
    since: Millis,
    /// Those whose bars are wanted.
    pipeline_ids: HashSet<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Charts {
    since: Millis,
    step_ms: Millis,
    /// Of all pipelines together.
    bars: Vec<Bar>,
    /// Those that did anything in the period.
    pipelines: BTreeMap<Arc<str>, Chart>,
}

#[derive(Default, Serialize, Deserialize)]
struct Chart {
    total: Bar,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    bars: Vec<Bar>,
}

/// Has the meters sampled from now on, until they stand still.
pub fn stir(engine: &Arc<Engine>) {
    let is_sampling = &engine.metrics.activity.is_sampling;
    if !is_sampling.load(Ordering::Relaxed) && !is_sampling.swap(true, Ordering::SeqCst) {
        engine.spawn(follow(engine.clone()));
    }
}

async fn follow(engine: Arc<Engine>) {
    tokio::time::sleep(SAMPLE_INTERVAL).await;
    // First, so that a run which this sample misses starts the next one.
    engine.metrics.activity.is_sampling.store(false, Ordering::SeqCst);
    if sample(&engine) {
        stir(&engine);
    }
    let unsaved_since = engine.metrics.activity.tracks.lock().unsaved_since;
    if unsaved_since.is_some_and(|since| clock::now() - since >= SAVE_INTERVAL_MS) {
        save(&engine).await;
    }
}

/// Returns whether there is more to come.
fn sample(engine: &Engine) -> bool {
    let mut tracks = engine.metrics.activity.tracks.lock();
    let (news, catalog, now) =
        (engine.runs.take_news(), engine.definitions.snapshot(), clock::now());
    let mut is_busy = false;
    for (id, counts) in news {
        let Some(pipeline) = catalog.pipelines.get(&id) else { continue };
        let (meters, mut failures) = (pipeline.meters.get(), pipeline.meters.get().failures.read());
        failures.remove(&Code::Cancelled);
        let totals = Bar {
            runs: meters.duration.count(),
            failures: failures.values().sum(),
            duration_ms: meters.duration.microseconds.get() / 1000,
            tokens: engine.metrics.models.tokens(&id),
            queue: counts.waiting,
        };
        let first_revision = pipeline.stamp.first_revision;
        let track = tracks.by_pipeline.entry(id).or_default();
        if track.first_revision != first_revision {
            *track = Track { first_revision, ..Track::default() };
        }
        let gained = totals.since(std::mem::replace(&mut track.totals, totals));
        if gained != Bar::default() {
            track.series.record(now, gained);
            tracks.unsaved_since.get_or_insert(now);
        }
        is_busy |= counts.running + counts.waiting > 0;
    }
    is_busy
}

/// Up to date, and without those of deleted pipelines.
fn current_tracks(engine: &Engine) -> MutexGuard<'_, Tracks> {
    sample(engine);
    let mut tracks = engine.metrics.activity.tracks.lock();
    let catalog = engine.definitions.current();
    tracks.by_pipeline.retain(|id, track| {
        catalog.pipelines.get(id).is_some_and(|it| it.stamp.first_revision == track.first_revision)
    });
    tracks
}

fn record_key(engine: &Engine) -> String {
    format!("activity/{}", engine.cluster.node)
}

pub async fn load(engine: &Engine) {
    match state::read(&*engine.host, &record_key(engine)).await {
        Ok(tracks) => *engine.metrics.activity.tracks.lock() = tracks.unwrap_or_default(),
        Err(fault) => engine.reporter.warn("charts_not_read", || vec![("reason", fault.reason)]),
    }
}

pub async fn save(engine: &Engine) {
    let change = {
        let mut tracks = current_tracks(engine);
        tracks.unsaved_since.take().map(|_| state::put(record_key(engine), &*tracks))
    };
    if let Some(change) = change
        && let Err(fault) = state::write(&*engine.host, vec![change]).await
    {
        engine.reporter.warn("charts_not_written", || vec![("reason", fault.reason)]);
    }
}

impl Charts {
    pub async fn of_cluster(
        engine: &Arc<Engine>,
        period: Period,
        pipeline_ids: HashSet<String>,
    ) -> Result<Self, Fault> {
        let query = Query { period, since: period.since(clock::now()), pipeline_ids };
        let mut nodes: Vec<Self> = engine.cluster.survey(engine, Question::Activity(query)).await?;
        let mut sum = nodes.pop().unwrap_or_default();
        for node in nodes {
            add_bars(&mut sum.bars, node.bars);
            for (id, chart) in node.pipelines {
                let sum = sum.pipelines.entry(id).or_default();
                sum.total.add(chart.total);
                add_bars(&mut sum.bars, chart.bars);
            }
        }
        Ok(sum)
    }

    pub fn of_node(engine: &Engine, Query { period, since, pipeline_ids }: Query) -> Self {
        let (step_ms, count) = period.shape();
        let empty = vec![Bar::default(); count as usize];
        let mut charts = Self { since, step_ms, bars: empty.clone(), pipelines: BTreeMap::new() };
        for (id, track) in &current_tracks(engine).by_pipeline {
            let bars = if pipeline_ids.contains(&**id) { empty.clone() } else { Vec::new() };
            let mut chart = Chart { total: Bar::default(), bars };
            for (place, bar) in track.series.bars(period, since) {
                charts.bars[place].add(bar);
                chart.bars.get_mut(place).into_iter().for_each(|own| *own = bar);
                chart.total.extend(bar);
            }
            if chart.total != Bar::default() {
                charts.pipelines.insert(id.clone(), chart);
            }
        }
        charts
    }
}

fn add_bars(sums: &mut Vec<Bar>, bars: Vec<Bar>) {
    sums.resize(sums.len().max(bars.len()), Bar::default());
    sums.iter_mut().zip(bars).for_each(|(sum, bar)| sum.add(bar));
}

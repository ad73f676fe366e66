//! What EMQX's Prometheus scrape and `emqx ctl` show of the agent.

use emqx_agent_core::{Agent, BOUNDS, Family, Sample, Value};
use rustler::{Encoder, Env, Term};

use crate::instance::{Handle, NOT_RUNNING, off_scheduler};
use crate::term::atoms;

#[rustler::nif(schedule = "DirtyCpu")]
fn metrics(env: Env, instance: Handle) -> Vec<Term> {
    let families = instance.with_agent(Agent::metrics).unwrap_or_default();
    families.iter().filter_map(|it| family(env, it)).collect()
}

fn family<'a>(env: Env<'a>, Family { name, help, samples }: &Family) -> Option<Term<'a>> {
    let kind = match samples.first()?.value {
        Value::Counter(_) => atoms::counter(),
        Value::Gauge(_) => atoms::gauge(),
        Value::Histogram { .. } => atoms::histogram(),
    };
    let samples: Vec<_> = samples.iter().map(|it| sample(env, it)).collect();
    Some((name, help, kind, samples).encode(env))
}

fn sample<'a>(env: Env<'a>, Sample { labels, value }: &Sample) -> Term<'a> {
    let labels: Vec<_> = labels.iter().map(|(name, text)| (*name, &**text)).collect();
    match value {
        Value::Counter(number) | Value::Gauge(number) => (labels, number).encode(env),
        Value::Histogram { buckets, count, sum } => {
            let bounds = BOUNDS.iter().map(|bound| bound.as_secs_f64().encode(env));
            let mut buckets: Vec<_> = bounds.zip(buckets).collect();
            buckets.push((atoms::infinity().encode(env), count));
            (labels, buckets, count, sum.as_secs_f64()).encode(env)
        }
    }
}

#[rustler::nif(schedule = "DirtyIo")]
fn summary(instance: Handle) -> Result<String, String> {
    let agent = instance.running().ok_or(NOT_RUNNING)?;
    // As a task, which a stop of the runtime cancels.
    let summary = instance.tasks.spawn(async move { agent.summary().await });
    off_scheduler(|| instance.tasks.block_on(summary).map_err(|_| NOT_RUNNING)?)
}

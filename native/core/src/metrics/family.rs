//! Metrics as they are at one moment, and as Prometheus reads them.

use std::sync::Arc;
use std::time::Duration;

use prometheus::{TextEncoder, proto};

/// A type cannot use `BOUNDS.len()`: an optimised build would find a cycle in evaluating it.
pub(super) const BOUNDED_BUCKETS: usize = 14;

/// The upper bounds of every histogram's buckets: from a publish to a long model loop.
pub const BOUNDS: [Duration; BOUNDED_BUCKETS] = {
    const fn ms(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }
    [
        ms(1),
        ms(5),
        ms(10),
        ms(25),
        ms(100),
        ms(250),
        ms(500),
        ms(1000),
        ms(2500),
        ms(5000),
        ms(10_000),
        ms(30_000),
        ms(60_000),
        ms(300_000),
    ]
};

/// A metric. It has at least one sample, and all are of one kind.
pub struct Family {
    pub name: &'static str,
    pub help: &'static str,
    pub samples: Vec<Sample>,
}

pub struct Sample {
    pub labels: Vec<(&'static str, Arc<str>)>,
    pub value: Value,
}

pub enum Value {
    Counter(u64),
    Gauge(u64),
    Histogram {
        /// For each of [`BOUNDS`], how many took at most that long.
        buckets: Box<[u64]>,
        count: u64,
        sum: Duration,
    },
}

/// In the text format, version 0.0.4.
pub fn to_text(families: Vec<Family>) -> prometheus::Result<String> {
    TextEncoder::new().encode_to_string(&Vec::from_iter(families.into_iter().map(to_model)))
}

fn to_model(Family { name, help, samples }: Family) -> proto::MetricFamily {
    let mut family = proto::MetricFamily::default();
    family.set_name(name.into());
    family.set_help(help.into());
    for Sample { labels, value } in samples {
        let mut metric = proto::Metric::from_label(labels.into_iter().map(label).collect());
        family.set_field_type(set_value(&mut metric, value));
        family.mut_metric().push(metric);
    }
    family
}

fn label((name, value): (&str, Arc<str>)) -> proto::LabelPair {
    let mut pair = proto::LabelPair::default();
    pair.set_name(name.into());
    pair.set_value(value.to_string());
    pair
}

fn set_value(metric: &mut proto::Metric, value: Value) -> proto::MetricType {
    match value {
        Value::Counter(count) => {
            let mut counter = proto::Counter::default();
            counter.set_value(count as f64);
            metric.set_counter(counter);
            proto::MetricType::COUNTER
        }
        Value::Gauge(level) => {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(level as f64);
            metric.set_gauge(gauge);
            proto::MetricType::GAUGE
        }
        Value::Histogram { buckets, count, sum } => {
            let mut histogram = proto::Histogram::default();
            histogram.set_bucket(BOUNDS.iter().zip(buckets).map(bucket).collect());
            histogram.set_sample_count(count);
            histogram.set_sample_sum(sum.as_secs_f64());
            metric.set_histogram(histogram);
            proto::MetricType::HISTOGRAM
        }
    }
}

fn bucket((bound, count): (&Duration, u64)) -> proto::Bucket {
    let mut bucket = proto::Bucket::default();
    bucket.set_upper_bound(bound.as_secs_f64());
    bucket.set_cumulative_count(count);
    bucket
}

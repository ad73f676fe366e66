use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::catalog::{Definition, Entry};
use crate::definition;
use crate::pipeline::Pipeline;

fn log(pipeline_id: &str, weight: u64) -> Arc<Log> {
    let document =
        definition::object(json!({"pipeline_id": pipeline_id, "trigger": {"topic": "a"}})).unwrap();
    let (pipeline, document) = Pipeline::compile(document).unwrap();
    Log::new(Uuid::now_v7(), Entry::unsaved(pipeline, document), weight)
}

fn small_limits() -> Limits {
    Limits {
        max_runs: 3,
        max_runs_per_pipeline: 2,
        max_waiting: 5,
        max_waiting_per_pipeline: 3,
        ..Limits::default()
    }
}

#[test]
fn a_stuck_pipeline_leaves_room_for_another() {
    let mut queue = Queue { is_open: true, ..Queue::default() };
    let verdicts: Vec<_> =
        (0..6).map(|_| queue.admit(&log("stuck", 1), false, &small_limits())).collect();
    assert_eq!(
        verdicts,
        [
            Ok(true),
            Ok(true),
            Ok(false),
            Ok(false),
            Ok(false),
            Err("limits.max_waiting_per_pipeline")
        ]
    );
    assert_eq!(queue.admit(&log("healthy", 1), false, &small_limits()), Ok(true));
}

#[test]
fn a_journaled_event_waits_outside_memory() {
    let (mut queue, limits) =
        (Queue::default(), Limits { max_waiting_bytes: 10_000, ..Limits::default() });
    assert_eq!(queue.admit(&log("p", 9000), false, &limits), Err("limits.max_waiting_bytes"));
    assert_eq!(queue.admit(&log("p", 9000), true, &limits), Ok(false));
}

#[test]
fn a_pipeline_is_news_until_its_runs_have_ended_and_only_then_can_be_forgotten() {
    let (mut queue, run) = (Queue { is_open: true, ..Queue::default() }, log("p", 1));
    queue.admit(&run, false, &small_limits()).unwrap();
    for _ in 0..2 {
        queue.forget(|_| true);
        assert_eq!(queue.take_news()[0].1.running, 1);
    }
    queue.end(run.iid, true);
    assert_eq!(queue.take_news()[0].1.completed, 1);
    assert!(queue.take_news().is_empty());
    queue.forget(|_| true);
    assert_eq!(queue.counts().count(), 0);
}

proptest! {
    #![proptest_config(crate::data::seeded())]

    #[test]
    fn the_counts_add_up_and_the_bounds_hold(moves in prop::collection::vec((0..5, "[ab]"), 0..60)) {
        let (mut queue, limits) = (Queue { is_open: true, ..Queue::default() }, small_limits());
        let (mut running, mut parked) = (Vec::new(), Vec::new());
        for (kind, pipeline_id) in moves {
            let new = log(&pipeline_id, 1);
            match kind {
                0 | 1 => running.extend((queue.admit(&new, kind == 1, &limits) == Ok(true)).then_some(new.iid)),
                2 => running.pop().into_iter().for_each(|iid| queue.end(iid, true)),
                3 => parked.extend(running.pop().inspect(|iid| queue.park(*iid))),
                _ => parked.pop().into_iter().for_each(|iid| queue.wake(iid)),
            }
            running.extend(std::iter::from_fn(|| queue.next(&limits)).map(|log| log.iid));
            prop_assert!(running.len() <= 3 && queue.running() == running.len() as u64);
            for (_, counts) in queue.counts() {
                prop_assert_eq!(counts.received, counts.started + counts.waiting + counts.refused);
                prop_assert_eq!(counts.started, counts.running + counts.parked + counts.completed);
                prop_assert!(counts.running <= 2 && (counts.waiting == 0 || counts.running == 2 || running.len() == 3));
            }
        }
    }
}

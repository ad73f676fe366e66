use std::collections::HashMap;
use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::catalog::Definition;
use crate::definition;
use crate::host::{Link, Message, Provenance, Standing};
use crate::pipeline::Pipeline;

#[derive(Default)]
struct Table {
    slots: HashMap<Slot, Event>,
    fates: Vec<Fate>,
    runs: Vec<(Millis, Event)>,
    now: Millis,
}

impl Desk for Table {
    fn put(&mut self, slot: Slot, event: Event) {
        assert!(self.slots.insert(slot, event).is_none());
    }

    fn take(&mut self, slot: Slot) -> Option<Event> {
        Some(self.slots.remove(&slot).unwrap())
    }

    fn count(&mut self, fate: Fate) {
        self.fates.push(fate);
    }

    fn start(&mut self, event: Event, _takes_a_place: bool) -> bool {
        self.runs.push((self.now, event));
        true
    }
}

/// A key on a fake clock.
#[derive(Default)]
struct Bench {
    key: Key,
    rules: Rules,
    table: Table,
    awake_since: Millis,
}

fn rules(mut trigger: Value, flow: Value) -> Rules {
    (trigger["topic"], trigger["when"]) = (json!("a"), json!("true"));
    let document = json!({"pipeline_id": "p", "trigger": trigger, "flow": flow});
    Pipeline::compile(definition::object(document).unwrap()).unwrap().0.flow.rules
}

fn event(number: usize, provenance: Provenance) -> Input {
    let (payload, timestamp) = (number.to_string().into(), number as Millis);
    let message = Message { payload, timestamp, provenance, ..Message::default() };
    Input::Event(Event::new(Arc::new(message), Value::Null))
}

impl Bench {
    fn new(trigger: Value, flow: Value) -> Self {
        Self { rules: rules(trigger, flow), ..Self::default() }
    }

    fn handle(&mut self, input: Input) {
        let moment =
            Moment { rules: &self.rules, now: self.table.now, awake_since: self.awake_since };
        self.key.handle(input, moment, &mut self.table);
    }

    fn due(&self) -> Option<Millis> {
        let Self { rules, awake_since, .. } = self;
        self.key.due(Moment { rules, now: self.table.now, awake_since: *awake_since })
    }

    fn until(&mut self, time: Millis) -> &mut Self {
        while let Some(due) = self.due().filter(|due| *due <= time) {
            let before = self.key.clone();
            self.table.now = self.table.now.max(due);
            self.handle(Input::Wake);
            assert_ne!(self.key, before, "a wake did nothing");
        }
        self.table.now = time;
        self
    }

    /// Each event's payload is its time.
    fn events_at(&mut self, times: impl IntoIterator<Item = usize>) -> &mut Self {
        for time in times {
            self.until(time as Millis).handle(event(time, Provenance::default()));
        }
        self
    }

    /// The time of each run, and its window, its batch or its event.
    fn runs(&self) -> Value {
        let shown = |Event { seed, .. }: &Event| {
            let merged = seed.extra.get("window").or(seed.extra.get("event")).cloned();
            merged.unwrap_or_else(|| json!(seed.message.timestamp))
        };
        self.table.runs.iter().map(|(at, event)| json!([at, shown(event)])).collect()
    }
}

#[test]
fn a_condition_that_holds_fires_once_until_it_has_cleared() {
    let mut bench = Bench::new(json!({"for_ms": 60}), json!({}));
    bench.events_at([10, 30]).until(50).handle(Input::Clear);
    bench.events_at([100, 150, 170, 400]).until(500).handle(Input::Clear);
    bench.events_at([600]).until(1000);
    assert_eq!(bench.runs(), json!([[160, [100, 150]], [660, [600]]]));
}

#[test]
fn a_window_keeps_its_latest_readings() {
    let mut bench = Bench::new(json!({"for_ms": 500}), json!({}));
    bench.events_at(1..=300).until(1000);
    assert_eq!(bench.runs(), json!([[501, (201..=300).collect::<Vec<_>>()]]));
}

#[test]
fn silence_fires_once_with_the_last_event() {
    let mut bench = Bench::new(json!({"silent_for_ms": 100}), json!({}));
    bench.events_at([10, 90, 500]).until(5000);
    assert_eq!(bench.runs(), json!([[190, 90], [600, 500]]));
}

#[test]
fn a_device_gets_time_to_report_after_downtime() {
    let mut bench = Bench::new(json!({"silent_for_ms": 100}), json!({}));
    bench.events_at([10]);
    (bench.table.now, bench.awake_since) = (1000, 1000);
    assert_eq!(bench.until(5000).runs(), json!([[1100, 10]]));
}

#[test]
fn debounce_runs_the_last_event_and_does_not_wait_for_ever() {
    let mut bench = Bench::new(json!({}), json!({"debounce_ms": 50, "debounce_max_ms": 100}));
    bench.events_at([10, 20, 200, 240, 280, 320]).until(1000);
    assert_eq!(bench.runs(), json!([[70, 20], [300, 280], [370, 320]]));
}

#[test]
fn a_batch_starts_when_it_is_full_or_has_waited() {
    let mut bench = Bench::new(json!({}), json!({"batch": {"max": 3, "wait_ms": 100}}));
    bench.events_at([1, 2, 3, 4, 50]).until(1000);
    assert_eq!(bench.runs(), json!([[3, [1, 2, 3]], [104, [4, 50]]]));
}

#[test]
fn a_batch_has_the_least_standing_and_the_greatest_depth() {
    let mut bench = Bench::new(json!({}), json!({"batch": {"max": 3, "wait_ms": 100}}));
    for (standing, depth) in
        [(Standing::Operator, 7), (Standing::Device, 0), (Standing::Operator, 1)]
    {
        bench.handle(event(
            1,
            Provenance { standing, link: Link { depth, chain: 9 - u32::from(depth) } },
        ));
    }
    let provenance = bench.table.runs[0].1.seed.message.provenance;
    assert_eq!(
        provenance,
        Provenance { standing: Standing::Device, link: Link { depth: 7, chain: 2 } }
    );
}

#[test]
fn dedupe_counts_from_the_event_that_it_let_through() {
    let mut bench = Bench::new(json!({}), json!({"key": "event", "dedupe_ms": 100}));
    assert_eq!(bench.events_at([10, 60, 109, 110]).runs(), json!([[10, 10], [110, 110]]));
}

#[test]
fn another_node_goes_on_with_a_batch() {
    let flow = json!({"batch": {"max": 9, "wait_ms": 100}});
    let [mut old, mut new] = [(); 2].map(|()| Bench::new(json!({}), flow.clone()));
    old.events_at([10, 20]);
    let handover = old.key.hand_over(&mut old.table);
    new.events_at([30]).handle(Input::Handover(Box::new(handover)));
    assert_eq!(new.until(1000).runs(), json!([[110, [10, 20, 30]]]));
    assert!(old.key == Key::default() && old.table.slots.is_empty());
}

fn any_rules() -> impl Strategy<Value = Rules> {
    let maybe = |most: u64| prop::option::of(1..most);
    (0..4, maybe(50), maybe(50), maybe(5), maybe(4), maybe(3)).prop_map(
        |(watch, dedupe, debounce, batch, throttle, concurrency)| {
            let trigger = match watch {
                0 => json!({"for_ms": 30}),
                1 => json!({"silent_for_ms": 30}),
                _ => json!({}),
            };
            let flow = json!({
                "dedupe_ms": dedupe,
                "debounce_ms": debounce,
                "batch": batch.map(|max| json!({"max": max, "wait_ms": 40})),
                "throttle": throttle.map(|limit| json!({"limit": limit, "period_ms": 60})),
                "concurrency": concurrency,
            });
            rules(trigger, flow)
        },
    )
}

proptest! {
    #![proptest_config(crate::data::seeded())]

    #[test]
    fn every_event_is_accounted_for_across_edits_and_the_key_expires(
        versions in [any_rules(), any_rules()],
        moves in prop::collection::vec((0..12, 0..25_i64), 0..60),
    ) {
        let (mut bench, mut events) = (Bench { rules: versions[0], ..Bench::default() }, 0);
        for (kind, pause) in moves {
            bench.until(bench.table.now + pause + 1);
            match kind {
                0 => bench.handle(Input::Clear),
                1 | 2 => bench.handle(Input::Ended),
                3 => bench.rules = versions[pause as usize % 2],
                4 => bench.rules = bench.rules.paused(),
                5 if !bench.key.is_busy() => {
                    let handover = bench.key.hand_over(&mut bench.table);
                    bench.handle(Input::Handover(Box::new(handover)));
                }
                _ => {
                    events += 1;
                    bench.handle(event(events / 2, Provenance::default()));
                }
            }
            bench.handle(Input::Wake);
            let Table { slots, fates, runs, .. } = &bench.table;
            prop_assert_eq!(events, slots.len() + fates.len() + runs.len());
            prop_assert_eq!(bench.key.held(), (slots.len() as u64, slots.values().map(|it| it.bytes).sum()));
        }
        bench.rules = Rules { concurrency: None, ..bench.rules };
        bench.handle(Input::Wake);
        bench.until(2 * EPISODE_MEMORY_MS as Millis);
        (0..bench.key.running).for_each(|_| bench.handle(Input::Ended));
        prop_assert_eq!(&bench.key, &Key::default());
        prop_assert_eq!(events, bench.table.fates.len() + bench.table.runs.len());
    }

    #[test]
    fn no_period_has_more_runs_than_the_throttle_allows(
        limit in 1..50_usize,
        pauses in prop::collection::vec(0..8_usize, 1..300),
    ) {
        let mut bench = Bench::new(json!({}), json!({"throttle": {"limit": limit, "period_ms": 320}}));
        bench.events_at(pauses.iter().scan(0, |time, pause| { *time += pause; Some(*time) }));
        let runs = &bench.table.runs;
        prop_assert!(runs.windows(limit + 1).all(|runs| runs[limit].0 - runs[0].0 >= 320));
        prop_assert!(runs.len() >= limit.min(pauses.len()) && bench.key.passed.len() <= 33);
    }

    #[test]
    fn runs_start_in_order_as_places_come_free(places in 1..4_usize, ends in prop::collection::vec(any::<bool>(), 0..60)) {
        let mut bench = Bench::new(json!({}), json!({"concurrency": places}));
        let (mut events, mut ended) = (0, 0);
        for is_end in ends {
            if is_end && ended < bench.table.runs.len() {
                ended += 1;
                bench.handle(Input::Ended);
            } else {
                bench.handle(event(events, Provenance::default()));
                events += 1;
            }
            let started = bench.table.runs.iter().map(|(_, it)| it.seed.message.timestamp as usize);
            prop_assert!(started.eq(0..events.min(ended + places)));
        }
    }
}

//! The library needs the Erlang VM to link, so this module is compiled by itself.

#[path = "../src/lanes.rs"]
mod lanes;

use std::collections::VecDeque;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use lanes::Lanes;

#[test]
fn a_few_messages_share_a_publisher_and_many_are_spread() {
    let mut lanes = Lanes::new(4);
    let chosen: Vec<usize> = (0..48).map(|lane| lanes.take(lane)).collect();
    assert_eq!(chosen, [[0; 12], [1; 12], [2; 12], [3; 12]].concat());
}

#[test]
fn a_blocked_publisher_gets_only_the_lane_that_it_holds() {
    let mut lanes = Lanes::new(4);
    let blocked = lanes.take(0);
    for lane in 1..100 {
        lanes.begin_round();
        assert_ne!(lanes.take(lane), blocked);
        lanes.release(lane);
    }
    assert_eq!(lanes.take(0), blocked);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1883),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_lane_is_published_in_order_however_publishers_take_turns(
        moves in prop::collection::vec((0..6_u32, 0..3_usize, any::<bool>()), 0..200),
    ) {
        let mut lanes = Lanes::new(3);
        let mut mailboxes = vec![VecDeque::new(); 3];
        let mut last_published = [None; 6];
        for (number, (lane, publisher, publishes)) in moves.into_iter().enumerate() {
            if !publishes {
                mailboxes[lanes.take(lane)].push_back((lane, number));
            } else if let Some((lane, number)) = mailboxes[publisher].pop_front() {
                prop_assert!(last_published[lane as usize].replace(number) < Some(number));
                lanes.release(lane);
                lanes.begin_round();
            }
        }
    }
}

use futures_util::FutureExt;

use super::*;

fn gate(limits: ProviderSettings, calls: &[(&'static str, u64)]) -> Gate<&'static str> {
    let mut gate = Gate::default();
    calls
        .iter()
        .for_each(|(payer, tokens)| gate.join(&limits, &Arc::from(*payer), *tokens, *payer));
    gate
}

#[test]
fn payers_take_turns() {
    let mut gate = gate(
        ProviderSettings { concurrency: 1, ..Default::default() },
        &[("a", 1), ("a", 1), ("a", 1), ("b", 1)],
    );
    let order = [(); 4].map(|()| {
        let (payer, number) = gate.next(0, |_| false).unwrap();
        assert_eq!(gate.next(0, |_| false), Err(None));
        gate.leave(number, Some(1));
        payer
    });
    assert_eq!(order, ["a", "b", "a", "a"]);
}

#[test]
fn no_minute_has_more_requests_than_the_limit() {
    let mut gate =
        gate(ProviderSettings { requests_per_minute: 2, ..Default::default() }, &[("a", 1); 3]);
    let outcomes = [0, 10, 20, 60_000].map(|now| gate.next(now, |_| false).map(drop));
    assert_eq!(outcomes, [Ok(()), Ok(()), Err(Some(60_000)), Ok(())]);
}

#[test]
fn tokens_that_a_call_did_not_spend_are_free_again() {
    let mut gate = gate(
        ProviderSettings { tokens_per_minute: 100, ..Default::default() },
        &[("a", 500), ("a", 60)],
    );
    let (_, number) = gate.next(0, |_| false).unwrap();
    assert_eq!(gate.next(1, |_| false), Err(Some(60_000)));
    gate.leave(number, Some(40));
    assert!(gate.next(2, |_| false).is_ok());
}

#[tokio::test]
async fn a_call_that_waits_is_let_in_when_the_minute_is_over() {
    let limits = ProviderSettings { requests_per_minute: 1, ..Default::default() };
    let (gates, payer) = (Arc::<Gates>::default(), Arc::from("a"));
    for _ in 0..3 {
        gates.enter(&limits, &payer, 1).await.unwrap().tokens = Some(1);
        gates.with(&limits.name, |gate| gate.recent[0].0 -= MINUTE_MS - 50);
    }
    assert_eq!(gates.with(&limits.name, |gate| gate.first_recent), Some(2));
}

#[tokio::test]
async fn a_large_call_that_gives_up_makes_way_for_a_small_one() {
    let limits = ProviderSettings { tokens_per_minute: 100, ..Default::default() };
    let (gates, payer) = (Arc::<Gates>::default(), Arc::from("a"));
    let _first = gates.enter(&limits, &payer, 50).await;
    let [mut large, mut small] =
        [80, 10].map(|tokens| gates.enter(&limits, &payer, tokens).boxed());
    assert!((&mut large).now_or_never().is_none() && (&mut small).now_or_never().is_none());
    drop(large);
    assert!(small.now_or_never().flatten().is_some());
}

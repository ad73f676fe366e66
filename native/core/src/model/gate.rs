//! Holds calls to a provider within its limits. Pipelines that are waiting take turns.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::clock::{self, Millis};
use crate::settings::ProviderSettings;

const MINUTE_MS: Millis = 60_000;

#[derive(Default)]
pub struct Gates(Mutex<HashMap<String, Gate<oneshot::Sender<Pass>>>>);

/// The right to make one call. Dropping it lets the next one in.
pub struct Pass {
    gates: Arc<Gates>,
    provider: String,
    number: u64,
    tokens: u64,
}

impl Gates {
    /// `tokens` is the most that the call can spend. `None` means that there is no limit.
    pub async fn enter(
        self: &Arc<Self>,
        limits: &ProviderSettings,
        payer: &Arc<str>,
        tokens: u64,
    ) -> Option<Pass> {
        if limits.concurrency == 0
            && limits.requests_per_minute == 0
            && limits.tokens_per_minute == 0
        {
            return None;
        }
        let (waiter, mut pass) = oneshot::channel();
        self.0.lock().entry(limits.name.clone()).or_default().join(limits, payer, tokens, waiter);
        // Each waiter is also a timer for the gate, which so needs no task of its own.
        loop {
            let look_again = self.admit(&limits.name).map_or(MINUTE_MS, |at| at - clock::now());
            let look_again =
                std::time::Duration::from_millis(look_again.clamp(1, 1000).unsigned_abs());
            if let Ok(pass) = tokio::time::timeout(look_again, &mut pass).await {
                return pass.ok();
            }
        }
    }

    /// Lets in whoever fits, and returns when time alone will make more room.
    fn admit(self: &Arc<Self>, provider: &str) -> Option<Millis> {
        loop {
            let next =
                self.0.lock().get_mut(provider)?.next(clock::now(), oneshot::Sender::is_closed);
            match next {
                // Sent outside the lock, because a pass that is not taken is dropped here.
                Ok((waiter, number, tokens)) => drop(waiter.send(Pass {
                    gates: self.clone(),
                    provider: provider.into(),
                    number,
                    tokens,
                })),
                Err(room_at) => return room_at,
            }
        }
    }
}

impl Pass {
    pub fn spent(mut self, tokens: u64) {
        self.tokens = tokens;
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.gates
            .0
            .lock()
            .get_mut(&self.provider)
            .into_iter()
            .for_each(|gate| gate.leave(self.number, self.tokens));
        self.gates.admit(&self.provider);
    }
}

type Line<W> = VecDeque<(W, u64)>;

/// A provider's line, as a plain state machine.
struct Gate<W> {
    limits: ProviderSettings,
    /// For each payer that is waiting, its calls and the tokens that each may spend.
    lines: VecDeque<(Arc<str>, Line<W>)>,
    in_flight: u32,
    /// The start and the tokens of each call of the last minute, oldest first.
    recent: VecDeque<(Millis, u64)>,
    recent_tokens: u64,
    /// The number of the oldest call in `recent`.
    first_recent: u64,
}

impl<W> Default for Gate<W> {
    fn default() -> Self {
        let (limits, lines, in_flight, recent, recent_tokens, first_recent) = Default::default();
        Self { limits, lines, in_flight, recent, recent_tokens, first_recent }
    }
}

impl<W> Gate<W> {
    fn join(&mut self, limits: &ProviderSettings, payer: &Arc<str>, tokens: u64, waiter: W) {
        self.limits.clone_from(limits);
        match self.lines.iter_mut().find(|(waiting, _)| waiting == payer) {
            Some((_, line)) => line.push_back((waiter, tokens)),
            None => self.lines.push_back((payer.clone(), [(waiter, tokens)].into())),
        }
    }

    /// The call whose turn it is, with its number and tokens; or else when time will make room.
    fn next(
        &mut self,
        now: Millis,
        has_left: impl Fn(&W) -> bool,
    ) -> Result<(W, u64, u64), Option<Millis>> {
        while let Some((_, tokens)) =
            self.recent.pop_front_if(|(started, _)| *started + MINUTE_MS <= now)
        {
            (self.recent_tokens, self.first_recent) =
                (self.recent_tokens - tokens, self.first_recent + 1);
        }
        self.lines.retain_mut(|(_, line)| {
            while line.pop_front_if(|(waiter, _)| has_left(waiter)).is_some() {}
            !line.is_empty()
        });
        let tokens = self.lines.front().and_then(|(_, line)| line.front()).ok_or(None)?.1;
        let exceeds = |used: u64, limit: u32| limit > 0 && used > limit.into();
        if exceeds(u64::from(self.in_flight) + 1, self.limits.concurrency) {
            return Err(None);
        }
        // A call that is over the limit by itself goes when nothing else has been spent.
        if exceeds(self.recent.len() as u64 + 1, self.limits.requests_per_minute)
            || (self.recent_tokens > 0
                && exceeds(self.recent_tokens + tokens, self.limits.tokens_per_minute))
        {
            return Err(self.recent.front().map(|(started, _)| started + MINUTE_MS));
        }
        let (payer, mut line) = self.lines.pop_front().ok_or(None)?;
        let (waiter, _) = line.pop_front().ok_or(None)?;
        self.lines.push_back((payer, line));
        self.recent.push_back((now, tokens));
        (self.in_flight, self.recent_tokens) = (self.in_flight + 1, self.recent_tokens + tokens);
        Ok((waiter, self.first_recent + self.recent.len() as u64 - 1, tokens))
    }

    fn leave(&mut self, number: u64, spent: u64) {
        self.in_flight -= 1;
        let index = number.checked_sub(self.first_recent);
        if let Some((_, tokens)) = index.and_then(|index| self.recent.get_mut(index as usize)) {
            let spent = spent.min(u32::MAX.into());
            self.recent_tokens = self.recent_tokens - std::mem::replace(tokens, spent) + spent;
        }
    }
}

#[cfg(test)]
mod tests {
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
            let (payer, number, _) = gate.next(0, |_| false).unwrap();
            assert_eq!(gate.next(0, |_| false), Err(None));
            gate.leave(number, 1);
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
        let (_, number, _) = gate.next(0, |_| false).unwrap();
        assert_eq!(gate.next(1, |_| false), Err(Some(60_000)));
        gate.leave(number, 40);
        assert!(gate.next(2, |_| false).is_ok());
    }
}

//! Remembers the models that keep failing, so that calls go straight to their fallbacks.

use std::collections::HashMap;

use emqx_agent_llm::Provider;
use parking_lot::Mutex;

use super::Target;
use crate::clock::Millis;
use crate::data::digest;

const FAILURES_TO_OPEN: u32 = 3;
const OPEN_MS: Millis = 30_000;

#[derive(Default)]
pub struct Breakers(Mutex<HashMap<Target, Streak>>);

struct Streak {
    /// Of the address and the key, since changing either deserves a fresh start.
    fingerprint: String,
    failures: u32,
    /// The latest failure, or the latest trial call.
    since: Millis,
}

fn fingerprint(provider: &Provider) -> String {
    digest(&[provider.base_url.as_bytes(), provider.api_key.as_bytes()])
}

impl Breakers {
    /// Once in a while it lets one call through, to see whether the model is back.
    pub fn is_open(&self, target: &Target, provider: &Provider, now: Millis) -> bool {
        let mut streaks = self.0.lock();
        let Some(streak) = streaks.get_mut(target) else { return false };
        if streak.failures < FAILURES_TO_OPEN || streak.fingerprint != fingerprint(provider) {
            return false;
        }
        let is_open = now - streak.since < OPEN_MS;
        if !is_open {
            streak.since = now;
        }
        is_open
    }

    pub fn failed(&self, target: &Target, provider: &Provider, now: Millis) {
        let (mut streaks, fingerprint) = (self.0.lock(), fingerprint(provider));
        streaks.retain(|_, streak| now - streak.since < 10 * OPEN_MS);
        let earlier = streaks
            .get(target)
            .filter(|streak| streak.fingerprint == fingerprint)
            .map_or(0, |streak| streak.failures);
        streaks.insert(
            target.clone(),
            Streak { fingerprint, failures: earlier.saturating_add(1), since: now },
        );
    }

    pub fn succeeded(&self, target: &Target) {
        self.0.lock().remove(target);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_model_is_skipped_until_its_trial_or_a_new_key() {
        let target = Target { provider_name: "p".into(), model: "m".into() };
        let (name, kind, base_url, anthropic_version) = Default::default();
        let provider = Provider { name, kind, base_url, api_key: "old".into(), anthropic_version };
        let breakers = Breakers::default();
        for _ in 0..3 {
            assert!(!breakers.is_open(&target, &provider, 0));
            breakers.failed(&target, &provider, 0);
        }
        assert!(!breakers.is_open(
            &target,
            &Provider { api_key: "new".into(), ..provider.clone() },
            1
        ));
        assert_eq!(
            [1, OPEN_MS, OPEN_MS].map(|now| breakers.is_open(&target, &provider, now)),
            [true, false, true]
        );
    }
}

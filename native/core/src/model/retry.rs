//! Whether and when a failed model call is tried again.

use std::time::Duration;

use emqx_agent_llm::{Failure, FailureKind};

use super::Target;
use crate::fault::{Code, Fault};

/// The pauses double from here: 6 seconds in all, at most.
const FIRST_PAUSE: Duration = Duration::from_millis(400);
const RETRIES: u32 = 4;
/// When the provider says how long to wait, it expects to serve the call.
const RETRIES_AS_TOLD: u32 = 8;
const LONGEST_TOLD_PAUSE: Duration = Duration::from_secs(120);
/// A fallback is a better bet than a long wait.
const RETRIES_BEFORE_FALLBACK: u32 = 1;
const LONGEST_PAUSE_BEFORE_FALLBACK: Duration = Duration::from_secs(3);

/// `jitter` is between 0 and 1.
pub fn pause(failure: &Failure, retries: u32, has_fallback: bool, jitter: f64) -> Option<Duration> {
    if !matches!(failure.kind, FailureKind::Unavailable | FailureKind::RateLimited) {
        return None;
    }
    let (pause, most_retries) = match failure.retry_after {
        Some(told) if told > LONGEST_TOLD_PAUSE => return None,
        Some(told) => (told + (told / 10).max(FIRST_PAUSE / 2).mul_f64(jitter), RETRIES_AS_TOLD),
        None => ((FIRST_PAUSE * (1 << retries.min(RETRIES))).mul_f64(1.0 - jitter / 2.0), RETRIES),
    };
    let is_worth_it = match has_fallback {
        true => retries < RETRIES_BEFORE_FALLBACK && pause <= LONGEST_PAUSE_BEFORE_FALLBACK,
        false => retries < most_retries,
    };
    is_worth_it.then_some(pause)
}

pub fn fault(target: &Target, failure: &Failure) -> Fault {
    let code = match failure.kind {
        FailureKind::Unavailable => Code::ProviderUnavailable,
        FailureKind::RateLimited => Code::ProviderRateLimited,
        FailureKind::Unauthorized => Code::ProviderUnauthorized,
        FailureKind::QuotaSpent => Code::ProviderQuotaSpent,
        FailureKind::ContextOverflow => Code::ContextOverflow,
        FailureKind::Rejected => Code::ProviderRejected,
    };
    code.because(format!("provider {} ({}): {failure}", target.provider_name, target.model))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(kind: FailureKind, retry_after_s: Option<u64>) -> Failure {
        Failure {
            kind,
            message: String::new(),
            retry_after: retry_after_s.map(Duration::from_secs),
        }
    }

    #[test]
    fn the_default_pauses_take_under_eight_seconds() {
        let pauses: Vec<_> = (0..)
            .map_while(|retries| {
                pause(&failure(FailureKind::Unavailable, None), retries, false, 0.0)
            })
            .collect();
        assert_eq!((pauses.len(), pauses.iter().sum()), (4, Duration::from_secs(6)));
    }

    #[test]
    fn a_told_pause_is_never_cut_short() {
        let limited = failure(FailureKind::RateLimited, Some(10));
        assert_eq!(pause(&limited, 0, false, 0.0), Some(Duration::from_secs(10)));
        assert_eq!(pause(&limited, 0, false, 1.0), Some(Duration::from_secs(11)));
        assert_eq!(pause(&limited, 0, true, 0.0), None);
    }

    #[test]
    fn what_cannot_succeed_is_not_retried() {
        for kind in [
            FailureKind::Unauthorized,
            FailureKind::QuotaSpent,
            FailureKind::Rejected,
            FailureKind::ContextOverflow,
        ] {
            assert_eq!(pause(&failure(kind, Some(1)), 0, false, 0.0), None);
        }
    }
}

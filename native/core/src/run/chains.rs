//! Stops runs that trigger each other without end.
//!
//! A limit on depth alone lets a loop that fans out make millions of runs first. What tells such a
//! loop from a large batch is that it *widens* at one depth after another, so the more often a chain
//! has widened, the fewer runs it may have.

use parking_lot::Mutex;
use quick_cache::unsync::Cache;

use crate::fault::{Code, Fault};
use crate::host::Link;
use crate::settings::Limits;

/// Those with a single run are forgotten first.
const REMEMBERED_CHAINS: usize = 16_384;
/// With this many, `max_chain_runs` applies as it is. Each one less allows ten times the runs.
const WIDENINGS_OF_A_LOOP: u32 = 5;

/// The chains that have lately had a run on this node.
pub struct Chains(Mutex<Cache<u32, Chain>>);

#[derive(Default)]
struct Chain {
    /// The runs at each depth, from 1 on.
    widths: Vec<u64>,
    is_cut: bool,
}

impl Default for Chains {
    fn default() -> Self {
        Self(Mutex::new(Cache::new(REMEMBERED_CHAINS)))
    }
}

impl Chains {
    /// Counts a run that is about to start, or says why it must not.
    pub fn extend(&self, Link { depth, chain }: Link, limits: &Limits) -> Result<(), Fault> {
        let stop = |cause: String| {
            Err(Code::ChainTooDeep
                .because(format!("{cause}; look for a pipeline that starts itself")))
        };
        if depth >= limits.max_chain_depth {
            return stop(format!(
                "{depth} runs have triggered each other (limits.max_chain_depth)"
            ));
        }
        let Some(level) = depth.checked_sub(1) else { return Ok(()) };
        let mut chains = self.0.lock();
        let known = chains.get_mut_or_insert_with(&chain, || Ok::<_, Fault>(Chain::default()))?;
        if known.is_none_or(|mut chain| chain.grow(level.into(), limits.max_chain_runs.into())) {
            return Ok(());
        }
        stop(format!(
            "a chain of runs that keeps fanning out is cut at depth {depth} (limits.max_chain_runs)"
        ))
    }
}

impl Chain {
    /// Returns whether it may have one more run at this level.
    fn grow(&mut self, level: usize, max_runs: u64) -> bool {
        self.widths.resize(self.widths.len().max(level + 1), 0);
        self.widths[level] += 1;
        let allowed = max_runs * 10u64.pow(WIDENINGS_OF_A_LOOP.saturating_sub(self.widenings()));
        self.is_cut |= self.widths.iter().sum::<u64>() > allowed;
        !self.is_cut
    }

    /// The depths that have half as many runs again as any before them. A lesser growth can be
    /// chance, in how a cluster shares the runs out.
    fn widenings(&self) -> u32 {
        let widen = |(count, widest): (u32, u64), width: &u64| {
            (count + u32::from(2 * width >= 3 * widest), widest.max(*width))
        };
        self.widths.iter().fold((0, 1), widen).0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many runs start, if each at a depth triggers that depth's number of further ones.
    fn started(fan_outs: &[u64]) -> u64 {
        let (chains, limits) = (Chains::default(), Limits::default());
        let (mut link, mut width, mut total) = (Link::default(), 1, 1);
        for fan_out in fan_outs {
            link = link.next(7);
            width = (0..width * fan_out).filter(|_| chains.extend(link, &limits).is_ok()).count()
                as u64;
            total += width;
        }
        assert_eq!(chains.extend(Link::default().next(8), &limits), Ok(()));
        total
    }

    #[test]
    fn a_loop_is_cut_early_however_it_fans_out() {
        assert_eq!(started(&[1; 20]), 16);
        assert_eq!([2, 3, 10].map(|fan_out| started(&[fan_out; 20])), [1001, 1001, 10_001]);
        assert!(started(&[4, 1].repeat(10)) <= 1500);
    }

    #[test]
    fn a_wide_batch_passes_through_any_number_of_stages() {
        assert_eq!(started(&[5000, 1, 1, 1, 1, 1, 1]), 35_001);
        assert_eq!(started(&[200, 200]), 40_201);
        assert_eq!(started(&[4, 5, 10, 10]), 2225);
    }

    #[test]
    fn a_stored_depth_reads_as_a_link() {
        let stored = postcard::to_stdvec(&300u16).unwrap();
        assert_eq!(postcard::from_bytes(&stored), Ok(Link { depth: 300, chain: 0 }));
    }
}

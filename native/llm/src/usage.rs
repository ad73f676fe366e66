//! Token counts, under the names of all three APIs, since gateways mix them.

use crate::Usage;
use crate::loose::{Json, objects};

objects! {
    struct Counts {
        prompt_tokens: Json,
        input_tokens: Json,
        completion_tokens: Json,
        output_tokens: Json,
        total_tokens: Json,
        prompt_tokens_details: Details,
        input_tokens_details: Details,
        prompt_cache_hit_tokens: Json,
        cache_read_input_tokens: Json,
        cache_creation_input_tokens: Json,
    }

    struct Details { cached_tokens: Json }
}

/// The latest of each count. Providers repeat running totals, so nothing is added up.
#[derive(Default)]
pub struct Tally {
    input: Option<u64>,
    output: Option<u64>,
    total: Option<u64>,
    cached: Option<u64>,
    /// Anthropic counts these two beside `input_tokens`, not within it.
    cache_read: Option<u64>,
    cache_written: Option<u64>,
}

impl Tally {
    pub fn update(&mut self, usage: Json) {
        if !usage.is_present() {
            return;
        }
        let counts: Counts = usage.object();
        note(&mut self.input, counts.prompt_tokens.or(counts.input_tokens));
        note(&mut self.output, counts.completion_tokens.or(counts.output_tokens));
        note(&mut self.total, counts.total_tokens);
        let cached = counts
            .prompt_tokens_details
            .cached_tokens
            .or(counts.input_tokens_details.cached_tokens);
        note(
            &mut self.cached,
            cached.or(counts.prompt_cache_hit_tokens).or(counts.cache_read_input_tokens),
        );
        if !counts.prompt_tokens.is_present() {
            note(&mut self.cache_read, counts.cache_read_input_tokens);
            note(&mut self.cache_written, counts.cache_creation_input_tokens);
        }
    }

    /// Whether the output stopped at `limit`. A server that went well past it did not apply it.
    pub fn stopped_at(&self, limit: u64) -> bool {
        const CLOSING_TOKENS: u64 = 8;
        self.output
            .is_some_and(|output| (limit..=limit.saturating_add(CLOSING_TOKENS)).contains(&output))
    }

    /// `None` when nothing, or only zeros, were reported. A missing half is derived or estimated.
    pub fn usage(
        &self,
        estimate_input: impl FnOnce() -> u64,
        estimated_output: u64,
    ) -> Option<Usage> {
        let input = self
            .input
            .map(|input| input + self.cache_read.unwrap_or(0) + self.cache_written.unwrap_or(0));
        let total = self.total.filter(|&total| total > 0);
        let (input, output) = match (input, self.output, total) {
            (None | Some(0), None | Some(0), None) => return None,
            // xAI leaves reasoning out of the output, but not out of the total.
            (Some(input), output, Some(total)) => {
                (input, output.unwrap_or(0).max(total.saturating_sub(input)))
            }
            (Some(input), output, None) => (input, output.unwrap_or(estimated_output)),
            (None, output, total) => {
                let output = output.unwrap_or(estimated_output.min(total.unwrap_or(0)));
                (total.map_or_else(estimate_input, |total| total.saturating_sub(output)), output)
            }
        };
        Some(Usage { input, cached: self.cached.unwrap_or(0).min(input), output })
    }
}

/// A zero is often a placeholder, so it replaces no earlier count.
fn note(slot: &mut Option<u64>, count: Json) {
    *slot = match count.count() {
        Some(0) => slot.or(Some(0)),
        count => count.or(*slot),
    };
}

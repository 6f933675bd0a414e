//! The sums of `usage` events.

use shotclock_core::usage::Usage;

/// A fold may round a cost at each step.
const COST_TOLERANCE_USD: f64 = 0.001;
const MAX_COST_USD: f64 = 1e9;

/// The four kinds of token and the cost, which are all that format 1 began with.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Totals {
    tokens: [u64; 4],
    cost_usd: Option<f64>,
}

impl Totals {
    pub fn add(&mut self, usage: &Usage) {
        for (total, more) in self.tokens.iter_mut().zip(tokens_of(usage)) {
            *total = total.saturating_add(more);
        }
        if let Some(more) = usage.cost_usd {
            self.cost_usd = Some((self.cost_usd.unwrap_or(0.0) + more).clamp(0.0, MAX_COST_USD));
        }
    }

    pub fn matches(&self, usage: &Usage) -> bool {
        let has_cost = match (self.cost_usd, usage.cost_usd) {
            (Some(total), Some(stated)) => (total - stated).abs() <= COST_TOLERANCE_USD,
            (total, stated) => total.is_none() && stated.is_none(),
        };
        has_cost && tokens_of(usage) == self.tokens
    }
}

fn tokens_of(usage: &Usage) -> [u64; 4] {
    [usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens]
}

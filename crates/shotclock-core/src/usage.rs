//! Tokens and money.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the model was asked for and what it cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    /// `None` when the agent reports no cost, which is not the same as free.
    pub cost_usd: Option<f64>,
}

/// Reads a stored [`Usage`], which may have the fields of a later release. A script's may not.
#[derive(Deserialize)]
#[serde(remote = "Usage")]
pub(crate) struct StoredUsage {
    #[serde(default)]
    input_tokens: u64,
    #[serde(default)]
    output_tokens: u64,
    #[serde(default)]
    cache_read_tokens: u64,
    #[serde(default)]
    cache_write_tokens: u64,
    cost_usd: Option<f64>,
}

impl Usage {
    /// Nothing but this many tokens of output.
    pub fn of_output(output_tokens: u64) -> Self {
        Self { output_tokens, ..Self::default() }
    }

    /// The tokens that `limits.tokens` counts: all but cache reads.
    pub fn counted_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens).saturating_add(self.cache_write_tokens)
    }

    /// `12k tokens in`, and so on for each kind that was used.
    pub fn describe_tokens(&self) -> impl Iterator<Item = String> {
        let tokens = [
            (self.input_tokens, "in"),
            (self.output_tokens, "out"),
            (self.cache_read_tokens.saturating_add(self.cache_write_tokens), "cached"),
        ];
        tokens.into_iter().filter(|(number, _)| *number > 0).map(|(number, kind)| match number {
            0..10_000 => format!("{number} tokens {kind}"),
            10_000..1_000_000 => format!("{}k tokens {kind}", number / 1000),
            _ => format!("{:.1}M tokens {kind}", number as f64 / 1e6),
        })
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add, |a, b| a + b)
    }

    /// What was added since `earlier`. No figure goes below zero.
    pub fn since(self, earlier: Self) -> Self {
        let growth = self.combine(earlier, u64::saturating_sub, |a, b| (a - b).max(0.0));
        Self { cost_usd: self.cost_usd.and(growth.cost_usd), ..growth }
    }

    /// The larger of each figure.
    pub fn max(self, other: Self) -> Self {
        self.combine(other, u64::max, f64::max)
    }

    fn combine(self, other: Self, tokens: fn(u64, u64) -> u64, cost: fn(f64, f64) -> f64) -> Self {
        // Rounding keeps 0.25 - 0.1 from reading 0.15000000000000002.
        let rounded = |dollars: f64| (dollars.clamp(0.0, 1e9) * 1e9).round() / 1e9;
        Self {
            input_tokens: tokens(self.input_tokens, other.input_tokens),
            output_tokens: tokens(self.output_tokens, other.output_tokens),
            cache_read_tokens: tokens(self.cache_read_tokens, other.cache_read_tokens),
            cache_write_tokens: tokens(self.cache_write_tokens, other.cache_write_tokens),
            cost_usd: match (self.cost_usd, other.cost_usd) {
                (Some(a), Some(b)) => Some(rounded(cost(a, b))),
                (a, b) => a.or(b).map(rounded),
            },
        }
    }
}

/// Dollars, with enough digits to tell a small sum from nothing.
pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.1 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

/// [`dollars`], marked as the least that was spent if some of the cost is unknown.
pub fn describe_cost(amount: f64, is_partial: bool) -> String {
    if is_partial { format!("≥{}", dollars(amount)) } else { dollars(amount) }
}

//! The count of one process's usage. The tokens are the gateway's, and the prices the agent's.

use shotclock_core::usage::Usage;

/// What a token of each kind costs beside one of input, as near as the providers agree.
const OUTPUT_WEIGHT: f64 = 5.0;
const CACHE_READ_WEIGHT: f64 = 0.1;
const CACHE_WRITE_WEIGHT: f64 = 1.25;

#[derive(Debug, Default)]
pub(super) struct Meter {
    /// Whether tokens that the agent never reports get a cost from those that it does.
    estimates_cost: bool,
    at_gateway: Usage,
    from_agent: Usage,
    /// The tokens of the answers that the agent has had time to report, if they were its own.
    settled: Usage,
    /// Those of the answer that has closed last, which it has not.
    latest: Usage,
    /// What a token of input costs, going by the agent's figures.
    rate: Option<f64>,
    reported: Usage,
    /// An estimate of the output tokens that the open answers have not stated yet.
    unstated: u64,
}

impl Meter {
    pub fn new(estimates_cost: bool) -> Self {
        Self { estimates_cost, ..Self::default() }
    }

    pub fn on_tokens(&mut self, tokens: Usage) {
        self.at_gateway = self.at_gateway.plus(tokens);
    }

    /// One answer's share of the unstated output has gone from `before` to `now`.
    pub fn on_unstated(&mut self, before: u64, now: u64) {
        self.unstated = self.unstated.saturating_sub(before).saturating_add(now);
    }

    /// The output that the open answers have not stated yet, with its likely cost.
    pub fn unstated(&self) -> Usage {
        let tokens = Usage::of_output(self.unstated);
        let rate = self.rate.filter(|_| self.unstated > 0);
        Usage { cost_usd: rate.map(|rate| weight_of(tokens) * rate), ..tokens }
    }

    pub fn on_answer_closed(&mut self, tokens: Usage) {
        self.settle();
        self.latest = tokens;
    }

    /// The agent has reported all that it will of the answers so far.
    pub fn settle(&mut self) {
        self.settled = self.settled.plus(std::mem::take(&mut self.latest));
    }

    pub fn on_agents_usage(&mut self, usage: Usage) {
        self.from_agent = self.from_agent.plus(usage);
        let weight = weight_of(self.from_agent);
        if usage.cost_usd.is_some_and(|cost| cost > 0.0) && weight > 0.0 {
            self.rate = self.from_agent.cost_usd.map(|cost| cost / weight);
        }
    }

    /// The tokens that the agent has never reported, such as those of a tool's own requests, with their likely cost.
    pub fn estimate(&self) -> Option<Usage> {
        let rate = self.rate.filter(|_| self.estimates_cost)?;
        let tokens = self.settled.since(self.from_agent);
        let weight = weight_of(tokens);
        (weight > 0.0).then_some(Usage { cost_usd: Some(weight * rate), ..tokens })
    }

    /// The usage that has not been taken before.
    pub fn take_growth(&mut self) -> Option<Usage> {
        let estimated = self.estimate().and_then(|estimate| estimate.cost_usd).unwrap_or(0.0);
        let cost_usd = self.from_agent.cost_usd.map(|cost| cost + estimated);
        // The gateway counts nothing of a format that it does not know. Only the output shows that it has missed an
        // answer, since some agents count cached tokens as input too.
        let has_missed_some = self.at_gateway == Usage::default()
            || self.from_agent.output_tokens > self.at_gateway.output_tokens;
        let tokens = if has_missed_some { self.from_agent } else { self.at_gateway };
        let total = self.reported.max(Usage { cost_usd, ..tokens });
        let before = std::mem::replace(&mut self.reported, total);
        let mut growth = total.since(before);
        if total.cost_usd == before.cost_usd {
            growth.cost_usd = None;
        }
        (total != before).then_some(growth)
    }
}

fn weight_of(tokens: Usage) -> f64 {
    tokens.input_tokens as f64
        + tokens.output_tokens as f64 * OUTPUT_WEIGHT
        + tokens.cache_read_tokens as f64 * CACHE_READ_WEIGHT
        + tokens.cache_write_tokens as f64 * CACHE_WRITE_WEIGHT
}

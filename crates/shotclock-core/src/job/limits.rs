//! The `[limits]` of a job.

use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::time::{Allowance, Period};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub total: Period,
    pub iteration: Allowance,
    pub first_byte: Allowance,
    pub idle: Allowance,
    pub tool: Allowance,
    pub background: Allowance,
    pub provider: Allowance,
    pub wrap_up: Allowance,
    pub grace: Period,
    pub recoveries: u32,
    pub wait_for_quota: Allowance,
    pub cost_usd: Option<f64>,
    pub tokens: Option<u64>,
    /// Zero turns the rule off.
    pub repeats: u32,
    #[serde(serialize_with = "exact_size")]
    #[schemars(with = "String")]
    pub output: ByteSize,
}

impl Default for Limits {
    /// The defaults that do not depend on other keys.
    fn default() -> Self {
        let minutes = |minutes| Allowance(Some(Duration::from_mins(minutes)));
        Self {
            total: Period(Duration::from_mins(45)),
            iteration: Allowance(None),
            first_byte: minutes(2),
            idle: minutes(10),
            tool: minutes(30),
            background: minutes(30),
            provider: minutes(10),
            wrap_up: Allowance(None),
            grace: Period(Duration::from_secs(5)),
            recoveries: 0,
            wait_for_quota: Allowance(None),
            cost_usd: None,
            tokens: None,
            repeats: 20,
            output: ByteSize::gib(1),
        }
    }
}

impl Limits {
    pub(super) fn wraps_up_at_once(&self) -> bool {
        self.wrap_up.0.is_some_and(|wrap_up| wrap_up >= self.budget())
    }

    /// The time that the first iteration has.
    pub fn budget(&self) -> Duration {
        self.iteration.0.map_or(self.total.0, |iteration| iteration.min(self.total.0))
    }
}

/// `ByteSize` prints rounded, and a stored job must read back the same.
fn exact_size<S: Serializer>(size: &ByteSize, serializer: S) -> Result<S::Ok, S::Error> {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let (shift, unit) =
        units.into_iter().find(|(shift, _)| size.0.trailing_zeros() >= *shift).unwrap_or((0, "B"));
    serializer.collect_str(&format_args!("{}{unit}", size.0 >> shift))
}

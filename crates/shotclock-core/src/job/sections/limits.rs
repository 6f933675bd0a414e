//! The `[limits]` section.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Serializer;

use crate::job::keys::section;
use crate::job::kind::Ability;
use crate::time::{Allowance, Period};

section! {
    /// The `[limits]` section.
    pub struct Limits {
        /// The time for all iterations and their checks.
        #[key(above_zero)]
        pub total: Period = Period::minutes(45),
        /// The time for one iteration.
        #[key(above_zero)]
        pub iteration: Allowance = Allowance::OFF,
        /// The wait for a new process's first progress. By default it is off for `command`.
        #[key(above_zero)]
        pub first_byte: Allowance = Allowance::minutes(2),
        /// The longest silence from the model. By default it is off for `command`.
        #[key(above_zero, derived_from_total)]
        pub idle: Allowance = Allowance::minutes(10),
        /// The time for one tool call.
        #[key(needs(Ability::Tools), above_zero)]
        pub tool: Allowance = Allowance::minutes(30),
        /// The wait for background tasks that do no work.
        #[key(needs(Ability::Tools), above_zero)]
        pub background: Allowance = Allowance::minutes(30),
        /// The wait for a model API that keeps failing.
        #[key(needs(Ability::Session), above_zero)]
        pub provider: Allowance = Allowance::minutes(10),
        /// How long before the deadline the agent is told to finish.
        #[key(
            needs(Ability::Session),
            derived_from_total,
            defaults_to(r#"a tenth of the budget, at most `"5m"`"#)
        )]
        pub wrap_up: Allowance = Allowance::OFF,
        /// The time between SIGTERM and SIGKILL.
        pub grace: Period = Period(Duration::from_secs(5)),
        /// How often `idle` or `tool` interrupts the agent before it ends the run.
        #[key(needs(Ability::Session))]
        pub recoveries: u32 = 0,
        /// The wait for usage limits to reset.
        #[key(needs(Ability::Session))]
        pub wait_for_quota: Allowance = Allowance::OFF,
        /// The most that the run may cost.
        #[key(needs(Ability::Tokens), above_zero)]
        pub cost_usd: Option<f64> = None,
        /// The most tokens that the run may use, not counting cache reads.
        #[key(needs(Ability::Tokens), above_zero)]
        pub tokens: Option<u64> = None,
        /// Identical calls in a row with identical results. `0` turns it off; `1` is refused.
        #[key(needs(Ability::Tools))]
        pub repeats: u32 = 20,
        /// The size of the journal and the logs.
        #[serde(serialize_with = "exact_size")]
        #[schemars(with = "String")]
        #[key(above_zero)]
        pub output: ByteSize = ByteSize::gib(1),
        /// The memory of all the run's processes together, its checks included.
        #[serde(serialize_with = "exact_size_if_set")]
        #[schemars(with = "Option<String>")]
        #[key(above_zero)]
        pub memory: Option<ByteSize> = None,
        /// The most processes that the run may have at once.
        #[key(above_zero)]
        pub processes: Option<u32> = None,
        /// The disk space that the run may add.
        #[serde(serialize_with = "exact_size_if_set")]
        #[schemars(with = "Option<String>")]
        #[key(above_zero)]
        pub disk: Option<ByteSize> = None,
    }
}

impl Limits {
    /// Whether there is a cap on cost or on tokens.
    pub fn caps_spending(&self) -> bool {
        self.cost_usd.is_some() || self.tokens.is_some()
    }

    /// Whether the agent would be told to wrap up as soon as it starts.
    pub(in crate::job) fn wraps_up_at_once(&self) -> bool {
        self.wrap_up.0.is_some_and(|wrap_up| wrap_up >= self.budget())
    }

    /// The time that the first iteration has.
    pub fn budget(&self) -> Duration {
        match self.iteration.0 {
            Some(iteration) => iteration.min(self.total.0),
            None => self.total.0,
        }
    }
}

/// `ByteSize` prints rounded, and a stored job must read back the same.
fn exact_size<S: Serializer>(size: &ByteSize, serializer: S) -> Result<S::Ok, S::Error> {
    let bytes = size.0;
    for (unit_bytes, unit) in [(bytesize::GIB, "GiB"), (bytesize::MIB, "MiB"), (bytesize::KIB, "KiB")] {
        if bytes.is_multiple_of(unit_bytes) {
            return serializer.collect_str(&format_args!("{}{unit}", bytes / unit_bytes));
        }
    }
    serializer.collect_str(&format_args!("{bytes}B"))
}

fn exact_size_if_set<S: Serializer>(size: &Option<ByteSize>, serializer: S) -> Result<S::Ok, S::Error> {
    match size {
        Some(size) => exact_size(size, serializer),
        None => serializer.serialize_none(),
    }
}

//! The keys of `[approvals]`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::keys::{Setting, Shape, section};
use crate::job::kind::Ability;
use crate::job::rule::Rule;
use crate::time::{Allowance, Period};

section! {
    /// Which of the agent's calls run, wait for a person or are refused.
    pub struct Policy {
        /// `allow`, `ask` or `deny`, for a call that no rule matches.
        pub default: Stance = Stance::Allow,
        /// Rules for calls that run unasked.
        #[schemars(with = "Vec<String>")]
        #[key(needs(Ability::Tools))]
        pub allow: Vec<Rule> = Vec::new(),
        /// Rules for calls that wait for a person, such as `"shell(git push *)"`.
        #[schemars(with = "Vec<String>")]
        #[key(needs(Ability::Tools))]
        pub ask: Vec<Rule> = Vec::new(),
        /// Rules for calls that are refused.
        #[schemars(with = "Vec<String>")]
        #[key(needs(Ability::Tools))]
        pub deny: Vec<Rule> = Vec::new(),
        /// The wait after which the run parks. Can be `"off"`.
        pub park_after: Allowance = Allowance::minutes(10),
        /// All of the run's waits for a person.
        pub expires: Period = Period(Duration::from_hours(7 * 24)),
    }
}

impl Policy {
    /// Whether anything but "yes" can be the answer, so that the agent has to submit its calls.
    pub fn gates(&self) -> bool {
        self.default != Stance::Allow || !self.ask.is_empty() || !self.deny.is_empty()
    }

    pub fn expects_a_person(&self) -> bool {
        self.default == Stance::Ask || !self.ask.is_empty()
    }
}

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stance {
    Allow,
    Ask,
    Deny,
}

impl Setting for Stance {
    const SHAPE: Shape = Shape::Word;
}

impl Setting for Rule {
    const SHAPE: Shape = Shape::Text;
}

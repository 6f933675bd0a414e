//! The `[notify]` section.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::keys::{Setting, Shape, section};
use crate::time::Period;

section! {
    /// The `[notify]` section.
    pub struct Notify {
        /// The webhook to post to. It is a secret, so write it as `${NAME}`.
        pub url: String,
        /// The variable that holds the key to sign each post with.
        pub secret_env: Option<String>,
        /// What to post about: `ended`, `approval` or both.
        #[serde(default = "every_occasion")]
        pub on: Vec<Occasion>,
        /// The time for one post, with its retries.
        #[serde(default = "usual_timeout")]
        #[key(above_zero)]
        pub timeout: Period,
    }
}

fn every_occasion() -> Vec<Occasion> {
    vec![Occasion::Ended, Occasion::Approval]
}

fn usual_timeout() -> Period {
    Period(std::time::Duration::from_secs(30))
}

/// What a notification is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Ended,
    Approval,
}

impl Setting for Occasion {
    const SHAPE: Shape = Shape::Word;
}

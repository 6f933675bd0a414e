//! The `[deliver]` section.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::keys::{Setting, Shape, section};
use crate::outcome::display_as_serialized;

section! {
    /// The `[deliver]` section.
    pub struct Deliver {
        /// When the change is applied to your folder: `success`, `always` or `never`.
        #[key(defaults_to(r#"`"success"`; with `[checkout]`, `"never"`"#))]
        pub apply: Option<Apply> = None,
        /// Paths and globs of ignored files that are part of the change, such as a build's output.
        pub include: Vec<String> = Vec::new(),
    }
}

/// When a run's change is applied to the user's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Apply {
    Success,
    Always,
    Never,
}

impl Setting for Apply {
    const SHAPE: Shape = Shape::Word;
}

display_as_serialized!(Apply);

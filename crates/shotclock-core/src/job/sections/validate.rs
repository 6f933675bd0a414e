//! The `[report]` and `[validate]` sections.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::keys::{Setting, Shape, section};
use crate::time::{Allowance, Period};

section! {
    /// The `[report]` section.
    pub struct Report {
        /// The report's name in the output folder.
        #[serde(default)]
        #[key(defaults_to(r#"`"report.md"`; with a schema, `"report.json"`"#))]
        pub file: PathBuf,
        /// A JSON Schema of at most 1 MiB. Each `$ref` must stay within the file, and together they may name
        /// 500 places.
        pub schema: Option<PathBuf>,
    }
}

impl Report {
    pub(in crate::job) const TEXT_FILE: &str = "report.md";
    pub(in crate::job) const JSON_FILE: &str = "report.json";
}

section! {
    /// The `[validate]` section.
    pub struct Validate {
        /// Text for `sh -c`. It runs in the sandbox, on a clean copy if the run is private, and must exit 0.
        pub command: Option<String> = None,
        /// A program of yours that runs on the host and must exit 0.
        pub script: Option<PathBuf> = None,
        /// Paths and globs that must not change. Any entry also protects the test runners' configuration.
        pub protect: Vec<String> = Vec::new(),
        /// Paths and globs that may change. A change elsewhere is a failed check.
        pub only: Vec<String> = Vec::new(),
        /// A later check, with files that the agent never sees.
        pub hidden: Option<Hidden> = None,
        /// Makes an empty change a failed check.
        pub require_change: bool = false,
        /// With `must_fail`, `validate.command` runs before the agent, and the run ends `skipped` if it passes.
        pub baseline: BaselineCheck = BaselineCheck::Off,
        /// Attempts in all. `1` means no retry.
        #[key(above_zero)]
        pub max_iterations: u32 = 3,
        /// The time for all the checks of one judgement.
        #[key(above_zero)]
        pub timeout: Period = Period::minutes(10),
        /// The least time with which a retry starts. Can be `"off"`.
        #[key(derived_from_total, defaults_to(r#"a tenth of `limits.total`, at most `"5m"`"#))]
        pub min_remaining: Allowance = Allowance::OFF,
    }
}

impl Validate {
    /// The shell text of the held-out check, if there is one.
    pub fn hidden_command(&self) -> Option<&str> {
        self.hidden.as_ref()?.command.as_deref().or(self.command.as_deref())
    }
}

section! {
    /// The `[validate.hidden]` section.
    pub struct Hidden {
        /// A folder outside the repository. What it holds is laid over the workspace in a clean copy.
        pub files: PathBuf,
        /// Text for `sh -c`, which must exit 0 there.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[key(defaults_to("`validate.command`"))]
        pub command: Option<String>,
    }
}

/// What `validate.command` must say of the workspace before the agent starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BaselineCheck {
    Off,
    MustFail,
}

impl Setting for BaselineCheck {
    const SHAPE: Shape = Shape::Word;
}

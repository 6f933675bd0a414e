//! The `[report]` and `[validate]` sections.

use std::path::PathBuf;

use crate::job::keys::section;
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
        /// Text for `sh -c`. It runs in the workspace, in the same sandbox as the agent, and must exit 0.
        pub command: Option<String> = None,
        /// A program of yours that runs on the host and must exit 0.
        pub script: Option<PathBuf> = None,
        /// Files and folders, relative to the workspace, that must not change. Patterns are not expanded.
        pub protect: Vec<PathBuf> = Vec::new(),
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

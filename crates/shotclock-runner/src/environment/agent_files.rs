//! The files through which the runner and the agent's shells reach each other.
//!
//! `left`, `check` and `give-up` work through these and not through the control socket, which belongs
//! to the operator.

use std::fmt::Write;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::fs::Dir;
use shotclock_agents::Content;
use shotclock_core::text::one_line;
use shotclock_sandbox::platform::monotonic_now;
use shotclock_store::{
    At, PrivateDir, Result, open_regular, output, remove_tree, text_file, write_atomically,
};

use crate::plan::variables::{OUTPUT_DIR, REPORT};
use crate::plan::{ReportRules, SCHEMA_BYTES};

const REASON_BYTES: usize = 2000;
/// Begins the line that has the deadline on the machine's monotonic clock, in milliseconds. The limits go by
/// that clock, which unlike the time of day does not jump when the machine wakes.
const MONOTONIC_DEADLINE: &str = "# monotonic deadline: ";

/// The agent's part of a run's private folder.
#[derive(Clone, Debug)]
pub struct AgentFiles {
    private: PrivateDir,
    report: PathBuf,
}

/// What `shotclock check` finds.
#[derive(Debug, PartialEq)]
pub enum ReportStatus {
    NotRequired,
    Valid,
    /// It says what is wrong.
    Invalid(String),
}

impl AgentFiles {
    pub(crate) fn new(private: PrivateDir, report_file: &Path) -> Self {
        Self { report: private.output().join(report_file), private }
    }

    /// The files of the run that this process is part of.
    pub fn of_this_run() -> Option<Self> {
        let output = PathBuf::from(std::env::var_os(OUTPUT_DIR)?);
        let private = PrivateDir::at(output.parent()?.into());
        let report = std::env::var_os(REPORT)?.into();
        private.notices().is_dir().then_some(Self { private, report })
    }

    pub(crate) fn report(&self) -> &Path {
        &self.report
    }

    /// The folder that is first on the agent's `PATH`.
    pub(crate) fn tools(&self) -> PathBuf {
        self.private.notices().join("bin")
    }

    /// What the agent's shells read at their start. Agents read it once, so it only points at the variables.
    pub(crate) fn shell_hook(&self) -> PathBuf {
        self.private.notices().join("shell-hook")
    }

    fn variables(&self) -> PathBuf {
        self.private.notices().join("variables")
    }

    /// The file is present when a report is required, and empty when that has no schema.
    fn report_schema(&self) -> PathBuf {
        self.private.notices().join("report-schema")
    }

    fn gave_up_note(&self) -> PathBuf {
        self.private.agent_home().join("gave-up")
    }

    pub(crate) fn set_up(&self, own_program: &Path, rules: Option<&ReportRules>) -> Result<()> {
        // An earlier runner may have left these.
        remove_tree(&self.private.notices())?;
        remove_tree(&self.gave_up_note())?;

        for folder in
            [self.tools(), self.private.output(), self.private.agent_home(), self.private.task_logs()]
        {
            fs::create_dir_all(&folder).at("create", &folder)?;
        }
        std::os::unix::fs::symlink(own_program, self.tools().join("shotclock")).at("fill", &self.tools())?;
        let variables = quoted(&self.variables().to_string_lossy());
        let hook = format!("if [ -r {variables} ]; then . {variables}; fi\n");
        fs::write(self.shell_hook(), hook).at("write", &self.shell_hook())?;
        if let Some(rules) = rules {
            let file = self.report_schema();
            fs::write(&file, rules.schema_text().unwrap_or_default()).at("write", &file)?;
        }
        Ok(())
    }

    /// Writes files into the agent's home.
    pub(crate) fn fill_home(&self, files: &[(PathBuf, Content)]) -> Result<()> {
        fill(&self.private.agent_home(), files)
    }

    /// Rewrites the variables that later shells see, and the time that is `left`.
    ///
    /// If that fails it returns a warning, unless the stale variables cannot be removed either.
    pub(crate) fn announce(&self, variables: &[(String, String)], left: Duration) -> Result<Option<String>> {
        let mut text = format!("{MONOTONIC_DEADLINE}{}\n", (monotonic_now() + left).as_millis());
        for (name, value) in variables {
            _ = writeln!(text, "export {name}={}", quoted(value));
        }
        let Err(error) = write_atomically(&self.variables(), text.as_bytes()) else { return Ok(None) };
        remove_tree(&self.variables())?;
        Ok(Some(format!("the agent's shells will not see the new deadline: {error}")))
    }

    /// The reason that the agent gave, if it has given up.
    pub(crate) fn gave_up(&self) -> Option<String> {
        let note = open_regular(&self.gave_up_note()).ok()?;
        let mut reason = Vec::new();
        note.take(2 * REASON_BYTES as u64).read_to_end(&mut reason).ok()?;
        Some(one_line(&String::from_utf8_lossy(&reason), REASON_BYTES))
    }

    /// Whether the agent has written its report or given up.
    pub(crate) fn is_concluded(&self) -> bool {
        output::is_written(&self.report) || self.gave_up().is_some()
    }

    /// `shotclock left`. It reads the file, since the caller's own variable may be out of date.
    pub fn time_left(&self) -> io::Result<Duration> {
        let text = fs::read_to_string(self.variables())?;
        let first_line = text.lines().next().unwrap_or_default();
        let millis = first_line.strip_prefix(MONOTONIC_DEADLINE).and_then(|millis| millis.parse().ok());
        let deadline = Duration::from_millis(millis.ok_or(io::ErrorKind::InvalidData)?);
        Ok(deadline.saturating_sub(monotonic_now()))
    }

    /// `shotclock check`.
    pub fn check_report(&self) -> ReportStatus {
        let schema = match text_file::read(&self.report_schema(), SCHEMA_BYTES) {
            Ok(schema) if schema.is_empty() => None,
            Ok(schema) => Some(schema),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return ReportStatus::NotRequired,
            Err(error) => return ReportStatus::Invalid(format!("cannot read the schema: {error}")),
        };
        let rules = match ReportRules::new(schema) {
            Ok(rules) => rules,
            Err(error) => return ReportStatus::Invalid(error.to_string()),
        };
        match rules.check(&self.report, &self.report) {
            Ok(_) => ReportStatus::Valid,
            Err(defect) => ReportStatus::Invalid(defect.to_string()),
        }
    }

    /// `shotclock give-up`.
    pub fn give_up(&self, reason: &str) -> Result<()> {
        write_atomically(&self.gave_up_note(), reason.as_bytes())
    }
}

pub(super) fn fill(home: &Path, files: &[(PathBuf, Content)]) -> Result<()> {
    for (path, content) in files {
        write_below(home, path, content).at("write", &home.join(path))?;
    }
    Ok(())
}

/// It goes through a handle on `home`, where an earlier process of the agent's may have left links.
fn write_below(home: &Path, path: &Path, content: &Content) -> io::Result<()> {
    let home = Dir::open_ambient_dir(home, cap_std::ambient_authority())?;
    home.create_dir_all(Path::new(".").join(path).with_file_name(""))?;
    if home.remove_file(path).is_err() {
        _ = home.remove_dir_all(path);
    }
    match content {
        Content::Text(text) => home.write(path, text),
        Content::Link(target) => home.symlink_contents(target, path),
    }
}

/// `text` as one word for a shell. Nothing that reaches this holds a NUL, the one thing that cannot be quoted.
pub(super) fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

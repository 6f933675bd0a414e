//! The files through which the runner and the agent's shells reach each other.
//!
//! `left`, `check` and `give-up` work through these and not through the control socket, which belongs
//! to the operator.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use jiff::Timestamp;
use shotclock_agents::Content;
use shotclock_core::text::one_line;
use shotclock_store::{At, open_regular, output, write_atomically};

use crate::env::{DEADLINE, OUTPUT_DIR, REPORT};
use crate::report::{ReportRules, SCHEMA_BYTES};
use shotclock_store::text_file;

const REASON_BYTES: usize = 2000;

#[derive(Clone, Debug)]
pub struct Desk {
    private: PathBuf,
    report: PathBuf,
}

impl Desk {
    pub(crate) fn new(private: &Path, report_file: &Path) -> Self {
        Self { private: private.into(), report: private.join("output").join(report_file) }
    }

    /// The desk of the run that this process is part of.
    pub fn of_this_run() -> Option<Self> {
        let output = PathBuf::from(std::env::var_os(OUTPUT_DIR)?);
        let desk = Self { private: output.parent()?.into(), report: std::env::var_os(REPORT)?.into() };
        desk.notices().is_dir().then_some(desk)
    }

    pub(crate) fn output(&self) -> PathBuf {
        self.private.join("output")
    }

    pub(crate) fn report(&self) -> &Path {
        &self.report
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.private.join("home")
    }

    pub(crate) fn task_logs(&self) -> PathBuf {
        self.private.join("tasks")
    }

    /// What the runner writes for the agent.
    pub(crate) fn notices(&self) -> PathBuf {
        self.private.join("notices")
    }

    pub(crate) fn tools(&self) -> PathBuf {
        self.notices().join("bin")
    }

    /// Agents read this once, so it only points at the file that is rewritten.
    pub(crate) fn shell_hook(&self) -> PathBuf {
        self.notices().join("shell-hook")
    }

    fn variables(&self) -> PathBuf {
        self.notices().join("variables")
    }

    /// Present when a report is required, and empty when it has no schema.
    fn report_rules(&self) -> PathBuf {
        self.notices().join("report-schema")
    }

    fn gave_up_note(&self) -> PathBuf {
        self.home().join("gave-up")
    }

    pub(crate) fn set_up(
        &self,
        own_program: &Path,
        rules: Option<&ReportRules>,
    ) -> shotclock_store::Result<()> {
        // What an earlier runner has left.
        [self.notices(), self.gave_up_note()]
            .iter()
            .try_for_each(|path| shotclock_store::remove_tree(path))?;
        for folder in [self.tools(), self.output(), self.home(), self.task_logs()] {
            fs::create_dir_all(&folder).at("create", &folder)?;
        }
        std::os::unix::fs::symlink(own_program, self.tools().join("shotclock")).at("fill", &self.tools())?;
        let variables = quoted(&self.variables().to_string_lossy());
        fs::write(self.shell_hook(), format!("if [ -r {variables} ]; then . {variables}; fi\n"))
            .at("write", &self.shell_hook())?;
        rules
            .map_or(Ok(()), |rules| fs::write(self.report_rules(), rules.schema_text().unwrap_or_default()))
            .at("write", &self.report_rules())
    }

    /// Through a handle on the home, where an earlier process of the agent's may have left links.
    pub(crate) fn furnish_home(&self, files: &[(PathBuf, Content)]) -> shotclock_store::Result<()> {
        let put = |path: &Path, content: &Content| {
            let home = Dir::open_ambient_dir(self.home(), cap_std::ambient_authority())?;
            home.create_dir_all(Path::new(".").join(path).with_file_name(""))?;
            _ = home.remove_file(path).or_else(|_| home.remove_dir_all(path));
            match content {
                Content::Text(text) => home.write(path, text),
                Content::Link(target) => home.symlink_contents(target, path),
            }
        };
        files.iter().try_for_each(|(path, content)| put(path, content).at("write", &self.home().join(path)))
    }

    /// Rewrites the variables that later shells see. If that fails, returns a warning, unless the stale
    /// ones cannot be removed either.
    pub(crate) fn announce(&self, variables: &[(String, String)]) -> shotclock_store::Result<Option<String>> {
        let exports: String =
            variables.iter().map(|(name, value)| format!("export {name}={}\n", quoted(value))).collect();
        let Err(error) = write_atomically(&self.variables(), exports.as_bytes()) else { return Ok(None) };
        shotclock_store::remove_tree(&self.variables())?;
        Ok(Some(format!("the agent's shells will not see the new deadline: {error}")))
    }

    pub(crate) fn gave_up(&self) -> Option<String> {
        let mut reason = Vec::new();
        open_regular(&self.gave_up_note())
            .ok()?
            .take(2 * REASON_BYTES as u64)
            .read_to_end(&mut reason)
            .ok()?;
        Some(one_line(&String::from_utf8_lossy(&reason), REASON_BYTES))
    }

    pub(crate) fn is_concluded(&self) -> bool {
        output::is_written(&self.report) || self.gave_up().is_some()
    }

    /// `shotclock left`. It reads the file, since the caller's own variable may be out of date.
    pub fn seconds_left(&self) -> io::Result<u64> {
        let variables = fs::read_to_string(self.variables())?;
        let deadline = variables.lines().rev().find_map(|line| {
            line.strip_prefix("export ")?.strip_prefix(DEADLINE)?.strip_prefix('=')?.parse().ok()
        });
        let deadline =
            Timestamp::from_second(deadline.ok_or(io::ErrorKind::InvalidData)?).map_err(io::Error::other)?;
        Ok(deadline.duration_since(Timestamp::now()).as_secs().try_into().unwrap_or(0))
    }

    /// `shotclock check`.
    pub fn check_report(&self) -> Result<&'static str, String> {
        let schema = match text_file::read(&self.report_rules(), SCHEMA_BYTES) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok("this job requires no report");
            }
            schema => schema.map_err(|error| format!("cannot read the schema: {error}"))?,
        };
        let rules = ReportRules::new(Some(schema).filter(|schema| !schema.is_empty()))?;
        rules.check(&self.report, &self.report).map(|_| "the report is valid").map_err(|(_, defect)| defect)
    }

    /// `shotclock give-up`.
    pub fn give_up(&self, reason: &str) -> shotclock_store::Result<()> {
        write_atomically(&self.gave_up_note(), reason.as_bytes())
    }
}

/// Nothing that reaches this holds a NUL, the one thing that cannot be quoted.
pub(crate) fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

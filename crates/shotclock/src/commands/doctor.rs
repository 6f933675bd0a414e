//! `shotclock doctor`.

use std::io::{self, Write};
use std::process::{Command, ExitCode, Stdio};

use anyhow::Result;
use shotclock_agents::{Vendor, profile};
use shotclock_core::job::{Ability, Kind, Mode};
use shotclock_core::text::one_line;
use shotclock_runner::{find_on_path, host_key, host_login, try_mode, usual_provider};
use shotclock_sandbox::cgroup::{Delegation, NotDelegated};
use shotclock_store::Home;

use crate::view::style::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, paint};
use crate::view::table::Table;
use crate::view::width_of;

/// The result of one check of the machine, or of a job.
pub(super) enum Finding {
    Fine(String),
    /// Some jobs cannot run, or this one may not do what is meant.
    Limited(String),
    /// No job can run, or this one cannot.
    Broken(String),
}

/// One line of the report.
pub(super) struct Check {
    subject: String,
    finding: Finding,
}

impl Check {
    pub fn new(subject: impl ToString, finding: Finding) -> Self {
        Self { subject: subject.to_string(), finding }
    }

    fn render(&self) -> String {
        let (style, mark, text) = match &self.finding {
            Finding::Fine(text) => (GOOD, "✓", text),
            Finding::Limited(text) => (WARN, "!", text),
            Finding::Broken(text) => (BAD, "✗", text),
        };
        let text = text.replace('\n', &format!("\n{:13}", ""));
        format!("{} {:<10} {text}", paint(style, mark), self.subject)
    }
}

pub fn doctor() -> Result<ExitCode> {
    let mut checks = vec![
        Check::new("runs", home()),
        Check::new("git", git()),
        Check::new("sandbox", sandbox(Mode::Full)),
        Check::new("", sandbox(Mode::Files)),
        Check::new("limits", limits()),
    ];
    checks.extend(check_agents());

    let code = print_checks("This machine", &checks)?;
    write!(anstream::stdout(), "\n{}", abilities().render(width_of(io::stdout())))?;
    Ok(code)
}

/// Returns the exit code that the checks call for.
pub(super) fn print_checks(heading: &str, checks: &[Check]) -> Result<ExitCode> {
    let mut stdout = anstream::stdout();
    writeln!(stdout, "{}", paint(BOLD, heading))?;
    for check in checks {
        writeln!(stdout, "{}", check.render())?;
    }
    let is_broken = checks.iter().any(|check| matches!(check.finding, Finding::Broken(_)));
    Ok(if is_broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Checks each agent on a thread of its own, since some take seconds to print their version.
fn check_agents() -> Vec<Check> {
    std::thread::scope(|scope| {
        let threads = Kind::ALL.map(|kind| scope.spawn(move || check_agent(kind)));
        threads.into_iter().flat_map(|thread| thread.join().unwrap_or_default()).collect()
    })
}

fn check_agent(kind: Kind) -> Vec<Check> {
    let Some(vendor) = profile(kind).vendor else { return Vec::new() };
    let mut checks = vec![Check::new(kind, installed(vendor))];
    // A missing login is not worth a line for an agent that is missing too.
    let login = login(vendor);
    if matches!(login, Finding::Fine(_)) || find_on_path(vendor.program).is_some() {
        checks.push(Check::new("  login", login));
    }
    checks
}

fn abilities() -> Table {
    let mut headings = vec!["AGENT".to_owned()];
    headings.extend(Kind::ALL.map(|kind| kind.to_string()));
    let mut table = Table::new(headings);
    for (ability, name) in Ability::ALL {
        let mut cells = vec![(PLAIN, name.to_owned())];
        for kind in Kind::ALL {
            cells.push(if kind.can(ability) { (GOOD, "yes".into()) } else { (DIM, "no".into()) });
        }
        table.row(cells);
    }
    table
}

fn home() -> Finding {
    match Home::locate().and_then(|home| home.check_writable().map(|()| home)) {
        Ok(home) => Finding::Fine(format!("kept in {}", home.path().display())),
        Err(error) => {
            Finding::Broken(format!("{error}; point SHOTCLOCK_HOME at a folder that you can write to"))
        }
    }
}

fn sandbox(mode: Mode) -> Finding {
    let gaps = if mode == Mode::Files { shotclock_sandbox::landlock_gaps() } else { Vec::new() };
    match try_mode(mode) {
        Ok(()) if gaps.is_empty() => Finding::Fine(format!("`{mode}` works")),
        Ok(()) => Finding::Limited(format!("`{mode}` works, but {}", gaps.join(", and "))),
        Err(error) => Finding::Limited(error.to_string()),
    }
}

fn limits() -> Finding {
    let sampled = "memory and processes are sampled";
    Finding::Fine(match Delegation::find() {
        Ok(delegation) => {
            format!("memory and processes are held by a cgroup in {}", delegation.folder().display())
        }
        Err(why @ NotDelegated::NotOurs(_)) => {
            let manager = if shotclock_sandbox::platform::is_root() { "" } else { "--user " };
            format!(
                "{sampled}, since {why}\nfor a cgroup, start it with `systemd-run {manager}--scope -p Delegate=yes`"
            )
        }
        Err(why) => format!("{sampled}, since {why}"),
    })
}

fn version_of(program: &str) -> Option<String> {
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| one_line(&String::from_utf8_lossy(&output.stdout), 80))
}

fn git() -> Finding {
    match version_of("git") {
        Some(version) => Finding::Fine(version),
        None => Finding::Limited("not found; [checkout] and changes.patch need it".into()),
    }
}

fn installed(vendor: &Vendor) -> Finding {
    match version_of(vendor.program) {
        Some(version) if version.contains(vendor.tested_version) => Finding::Fine(version),
        Some(version) => {
            Finding::Limited(format!("{version}; shotclock was tested with {}", vendor.tested_version))
        }
        None if find_on_path(vendor.program).is_some() => {
            Finding::Limited(format!("`{} --version` fails", vendor.program))
        }
        None => Finding::Limited(format!("not found; install it with `{}`", vendor.install())),
    }
}

fn login(vendor: &Vendor) -> Finding {
    let provider = vendor.provider.unwrap_or_else(usual_provider);
    if let Some((variable, _)) = host_key(provider) {
        return Finding::Fine(format!("the key in {variable}"));
    }
    if let Some(folder) = host_login(vendor) {
        return Finding::Fine(format!("your own, from {}", folder.display()));
    }
    let mut text = format!("none; export {}", provider.key_variables[0]);
    if vendor.login.is_some() {
        text += &format!(", or run `{}` and sign in", vendor.program);
    }
    Finding::Limited(text)
}

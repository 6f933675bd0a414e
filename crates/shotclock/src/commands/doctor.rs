//! `shotclock doctor`.

use std::io::{self, Write};
use std::process::{Command, ExitCode, Stdio};

use anyhow::Result;
use shotclock_agents::{Vendor, profile};
use shotclock_core::job::{Ability, Kind, Mode};
use shotclock_core::text::one_line;
use shotclock_runner::{find_on_path, host_key, host_login, try_mode, usual_provider};
use shotclock_store::Home;

use crate::view::style::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, paint};
use crate::view::table::Table;
use crate::view::width_of;

enum Finding {
    Fine(String),
    /// Some jobs cannot run.
    Lacking(String),
    /// No job can run.
    Broken(String),
}

pub fn doctor() -> Result<ExitCode> {
    let mut findings = vec![("runs", home()), ("git", git())];
    findings.extend([("sandbox", sandbox(Mode::Full)), ("", sandbox(Mode::Files))]);
    let vendors = Kind::ALL
        .into_iter()
        .filter_map(|kind| Some((kind.to_string(), profile(kind).vendor?)))
        .collect::<Vec<_>>();
    // Together, since some take seconds to print their version.
    std::thread::scope(|scope| {
        let looks: Vec<_> = vendors.iter().map(|(_, vendor)| scope.spawn(|| installed(vendor))).collect();
        for ((kind, vendor), look) in vendors.iter().zip(looks) {
            findings.extend(look.join().map(|finding| (kind.as_str(), finding)));
            let is_of_interest =
                |login: &Finding| matches!(login, Finding::Fine(_)) || find_on_path(vendor.program).is_some();
            findings.extend(Some(login(vendor)).filter(is_of_interest).map(|login| ("  login", login)));
        }
    });
    let mut stdout = anstream::stdout();
    writeln!(stdout, "{}", paint(BOLD, "This machine"))?;
    for (subject, finding) in &findings {
        let (style, mark, text) = match finding {
            Finding::Fine(text) => (GOOD, "✓", text),
            Finding::Lacking(text) => (WARN, "!", text),
            Finding::Broken(text) => (BAD, "✗", text),
        };
        writeln!(stdout, "{} {subject:<10} {text}", paint(style, mark))?;
    }

    let mut table =
        Table::new(["AGENT".to_owned()].into_iter().chain(Kind::ALL.map(|kind| kind.to_string())));
    for (ability, name) in Ability::ALL {
        let cells =
            Kind::ALL.map(|kind| if kind.can(ability) { (GOOD, "yes".into()) } else { (DIM, "no".into()) });
        table.row([(PLAIN, name.to_owned())].into_iter().chain(cells));
    }
    write!(stdout, "\n{}", table.render(width_of(io::stdout())))?;
    Ok(ExitCode::from(u8::from(findings.iter().any(|(_, finding)| matches!(finding, Finding::Broken(_))))))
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
        Ok(()) => Finding::Lacking(format!("`{mode}` works, but {}", gaps.join(", and "))),
        Err(problem) => Finding::Lacking(problem),
    }
}

fn version_of(program: &str) -> Option<String> {
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| one_line(&String::from_utf8_lossy(&output.stdout), 80))
}

fn git() -> Finding {
    version_of("git")
        .map_or(Finding::Lacking("not found; [checkout] and changes.patch need it".into()), Finding::Fine)
}

fn installed(vendor: &Vendor) -> Finding {
    match version_of(vendor.program) {
        Some(version) if version.contains(vendor.tested_version) => Finding::Fine(version),
        Some(version) => {
            Finding::Lacking(format!("{version}; shotclock was tested with {}", vendor.tested_version))
        }
        None if find_on_path(vendor.program).is_some() => {
            Finding::Lacking(format!("`{} --version` fails", vendor.program))
        }
        None => Finding::Lacking(format!("not found; install it with `{}`", vendor.install())),
    }
}

fn login(vendor: &Vendor) -> Finding {
    let provider = vendor.provider.unwrap_or_else(usual_provider);
    match (host_key(provider), host_login(vendor)) {
        (Some((name, _)), _) => Finding::Fine(format!("the key in {name}")),
        (None, Some(folder)) => Finding::Fine(format!("your own, from {}", folder.display())),
        (None, None) => {
            let or_sign_in =
                vendor.login.as_ref().map(|_| format!(", or run `{}` and sign in", vendor.program));
            Finding::Lacking(format!(
                "none; export {}{}",
                provider.key_variables[0],
                or_sign_in.unwrap_or_default()
            ))
        }
    }
}

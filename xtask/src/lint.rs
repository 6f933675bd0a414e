//! Linters for the languages that Cargo does not check.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::shell::{CommandExt, root};
use crate::tools;

pub fn run() -> Result<()> {
    shell_scripts()?;
    javascript()
}

fn shell_scripts() -> Result<()> {
    let tracked = Command::new("git").args(["ls-files", "-z"]).current_dir(root()).read()?;
    let scripts: Vec<_> =
        tracked.split_terminator('\0').filter(|file| is_shell(&root().join(file))).collect();
    eprintln!("shellcheck: {}", scripts.join(" "));
    Command::new(tools::shellcheck()?).arg("--").args(scripts).current_dir(root()).run()
}

fn is_shell(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let first_line = BufReader::new(file).lines().next().and_then(Result::ok).unwrap_or_default();
    let names_a_shell =
        first_line.split(['/', ' ']).any(|word| matches!(word, "sh" | "bash" | "dash" | "ksh"));
    path.extension().is_some_and(|extension| extension == "sh")
        || (first_line.starts_with("#!") && names_a_shell)
}

/// Checks the installed copy of the driver, because the SDK's types lie beside it there.
fn javascript() -> Result<()> {
    let linters = tools::npm("lint")?.join("node_modules/.bin");
    let peers = tools::npm("peers")?;
    let extension = root().join("crates/shotclock-agents/src/pi/gate.ts");
    eprintln!("tsc, oxlint: xtask/tools/peers and the extension for pi");
    tools::with_node(linters.join("tsc"))?
        .args(["--strict", "--noEmit"])
        .arg(&extension)
        .current_dir(root())
        .run()?;
    tools::with_node(linters.join("tsc"))?.args(["--checkJs", "--noEmit"]).current_dir(peers).run()?;
    let sources = root().join("xtask/tools/peers");
    tools::with_node(linters.join("oxlint"))?
        .args(["--deny-warnings", "-D", "suspicious", "."])
        .arg(extension)
        .current_dir(sources)
        .run()
}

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
    javascript()?;
    python()?;
    workflows()?;
    eprintln!("cargo deny: licences and bans");
    Command::new(tools::cargo_deny()?).args(["check", "licenses", "bans"]).current_dir(root()).run()
}

fn python() -> Result<()> {
    let environment = tools::model_tools()?;
    let run = |program: &str, args: &[&str]| {
        Command::new(environment.join("bin").join(program))
            .args(args)
            .env("VIRTUAL_ENV", &environment)
            .current_dir(root().join("xtask/tools/model"))
            .run()
    };
    eprintln!("ruff, ty: the model's converter");
    run("ruff", &["check", "--no-cache"])?;
    run("ruff", &["format", "--no-cache", "--diff"])?;
    run("ty", &["check", "--error-on-warning"])
}

fn workflows() -> Result<()> {
    let tracked = Command::new("git")
        .args(["ls-files", ".github/workflows", "*/workflow.yml"])
        .current_dir(root())
        .read()?;
    eprintln!("actionlint: {}", tracked.trim().replace('\n', " "));
    // With the action in this repository in its place, its inputs and outputs are checked too.
    let copies = root().join("target/workflows");
    std::fs::create_dir_all(&copies)?;
    let mut actionlint = Command::new(tools::actionlint()?);
    for file in tracked.lines() {
        let copy = copies.join(file.replace('/', "-"));
        let text = std::fs::read_to_string(root().join(file))?;
        std::fs::write(&copy, text.replace(concat!("OWNER/shotclock@v", env!("CARGO_PKG_VERSION")), "./"))?;
        actionlint.arg(copy);
    }
    actionlint.current_dir(root()).run()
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
    let script = root().join("crates/shotclock-server/assets/live.js");
    eprintln!("tsc, oxlint: xtask/tools, the extension for pi and the pages' script");
    let tsc = |args: &[&str], file: Option<&Path>, dir: &Path| {
        tools::with_node(linters.join("tsc"))?.arg("--noEmit").args(args).args(file).current_dir(dir).run()
    };
    tsc(&["--strict"], Some(&extension), root())?;
    let types = "crates/shotclock-server/assets/vendor/idiomorph.d.ts";
    tsc(
        &["--strict", "--allowJs", "--checkJs", "--target", "es2023", "--moduleDetection", "force", types],
        Some(&script),
        root(),
    )?;
    tsc(&["--checkJs"], None, &peers)?;
    tools::with_node(linters.join("oxlint"))?
        .args(["--deny-warnings", "-D", "suspicious", "."])
        .args([extension, script])
        .current_dir(root().join("xtask/tools"))
        .run()
}

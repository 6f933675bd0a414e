//! The test suites that need more than Rust.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::isolation::{self, User};
use crate::shell::{CommandExt, cargo_build, root};
use crate::tools;

/// The whole-run tests whose outcome could depend on who runs them.
const SANDBOX_TESTS: [&str; 7] =
    ["containment::", "gateway::", "git_guard::", "survivors::", "private::", "private_git::", "lives::"];

/// The tests of the target `agents` that root runs too. The rest are about protocols, whoever runs them.
const AGENT_TESTS_FOR_ROOT: [&str; 7] = [
    "claude::",
    "boundaries::",
    "toolchains::",
    "services::",
    "a_retry_is_the_next_turn",
    "nothing_survives_sigkill",
    "the_hosts_login_is_shared",
];

/// The tests of the target `agents` that `test-toolchains` runs.
const PROJECT_TESTS: &str = "projects::";

pub fn test_agents(args: &[OsString]) -> Result<()> {
    let others = tools::npm("agents")?;
    let python = tools::python()?;
    let wheels = tools::wheels()?;
    let harbor = tools::harbor()?;
    let postgres = tools::postgres()?;
    let node = tools::node()?;
    let path = [
        tools::claude()?,
        node.clone(),
        tools::uv()?,
        tools::native_program(&others, "opencode", "bin/opencode")?,
        tools::native_program(&others, "@sandbox-agent/cli", "bin/sandbox-agent")?,
        others.join("node_modules/.bin/codex"),
    ];
    let rustup = tools::rustup()?;
    let shotclock = debug_binary()?;
    let agents = cargo_build(&["--package", "xtask", "--test"], "agents")?;
    let needed = [root(), Path::new(env!("CARGO")), &shotclock, &rustup, &node];
    // Many of the tests wait for a clock.
    let threads = std::thread::available_parallelism()?.get() * 3 / 2;

    for user in [User::Root, User::Ordinary] {
        eprintln!("as {user}");
        let home = tempfile::tempdir()?;
        let run = |tests: &Path, args: &[OsString]| {
            isolation::command_as(user, &needed, tests, home.path(), &path)?
                .args(args)
                .envs([("SHOTCLOCK_BIN", &shotclock), ("RUSTUP", &rustup), ("PYTHON_WITH_PYTEST", &python)])
                .env("RUST_TEST_THREADS", threads.to_string())
                .env("WHEELS", &wheels)
                .env("HARBOR", &harbor)
                .env("POSTGRES", &postgres)
                .current_dir(root().join("xtask"))
                .run()
        };
        let for_root = AGENT_TESTS_FOR_ROOT.map(Into::into);
        let chosen = if user == User::Root && args.is_empty() { &for_root } else { args };
        run(&agents, &[&["--skip".into(), PROJECT_TESTS.into()], chosen].concat())?;
        // `cargo test` has run these as the caller.
        if user != User::caller() && args.is_empty() {
            let runs = cargo_build(&["--package", "shotclock", "--test"], "runs")?;
            run(&runs, &SANDBOX_TESTS.map(Into::into))?;
        }
    }
    Ok(())
}

pub fn test_model(args: &[OsString]) -> Result<()> {
    let others = tools::npm("agents")?;
    let path = [
        tools::claude()?,
        tools::node()?,
        tools::native_program(&others, "opencode", "bin/opencode")?,
        others.join("node_modules/.bin/codex"),
    ];
    let provided = [
        ("LLAMA_SERVER", tools::llama_server()?),
        ("MODEL_FILE", tools::small_model()?),
        ("SHOTCLOCK_BIN", debug_binary()?),
    ];
    let tests = cargo_build(&["--package", "xtask", "--test"], "model")?;
    let home = tempfile::tempdir()?;
    isolation::command(&tests, home.path(), &path)?.args(args).envs(provided).run()
}

pub fn test_toolchains(filters: &[OsString]) -> Result<()> {
    let node = tools::node()?;
    let rustup = tools::rustup()?;
    let shotclock = debug_binary()?;
    let packages = tools::npm("toolchains")?;
    let java = tools::java()?;
    let provided = [
        ("SHOTCLOCK_BIN", shotclock.clone()),
        ("NODE_PACKAGES", packages.join("node_modules")),
        ("POETRY_WHEELS", tools::poetry_wheels()?),
        ("BUN", tools::bun()?),
        ("DENO", tools::deno()?),
        ("RUBY", tools::ruby()?),
        ("PLAYWRIGHT", tools::npm("browser")?.join("node_modules/playwright-core")),
        ("CHROMIUM_FOLDER", tools::chromium_folder()?),
        ("JDK", java.join("lib/jvm")),
        ("MAVEN", java.join("opt/maven")),
        ("GRADLE", tools::gradle_home(&java)?),
        ("MAVEN_REPOSITORY", tools::maven_repository()?),
    ];
    let tests = cargo_build(&["--package", "xtask", "--test"], "agents")?;
    let needed = [root(), Path::new(env!("CARGO")), &shotclock, &rustup, &node];
    let home = tempfile::tempdir()?;
    let path = [node.clone(), tools::uv()?];
    let mut command = isolation::command_as(User::Ordinary, &needed, &tests, home.path(), &path)?;
    if filters.is_empty() {
        command.arg(PROJECT_TESTS);
    }
    for filter in filters {
        command.arg(format!("{PROJECT_TESTS}{}", filter.display()));
    }
    command.envs(tools::usual_toolchains()?).envs(provided).current_dir(root().join("xtask")).run()
}

pub fn test_browser(args: &[OsString]) -> Result<()> {
    let chromium = tools::chromium()?;
    let project = tools::npm("browser")?;
    let node = tools::node()?;
    let home = tempfile::tempdir()?;
    let screenshots = root().join("target/screenshots");
    let path = [tools::claude()?, node.clone(), tools::npm("agents")?.join("node_modules/.bin/pi")];
    isolation::command(&node, home.path(), &path)?
        // The files' servers have the same port.
        .args(["--test", "--test-reporter=spec", "--test-concurrency=1"])
        .args(args)
        .envs([("SHOTCLOCK_BIN", &debug_binary()?), ("CHROMIUM", &chromium), ("SCREENSHOTS", &screenshots)])
        .current_dir(project)
        .run()?;
    eprintln!("screenshots are in {}", screenshots.display());
    Ok(())
}

pub fn test_api() -> Result<()> {
    let tests = cargo_build(&["--package", "xtask", "--test"], "api")?;
    let home = tempfile::tempdir()?;
    isolation::command(&tests, home.path(), &[tools::schemathesis()?])?
        .env("SHOTCLOCK_BIN", debug_binary()?)
        .run()
}

pub fn debug_binary() -> Result<PathBuf> {
    cargo_build(&["--package", "shotclock", "--bin"], "shotclock")
}

pub fn storm(runs: u64, seed: u64) -> Result<()> {
    let tests = cargo_build(&["--package", "xtask", "--test"], "storm")?;
    eprintln!("a storm of {runs} runs, from the seed {seed}");
    // The storm gets mounts of its own, for disks that are small enough to fill.
    let mut unshare = Command::new("unshare");
    if User::caller() != User::Root {
        unshare.arg("--map-root-user");
    }
    unshare
        .arg("--mount")
        .arg(tests)
        .arg("--nocapture")
        .env("SHOTCLOCK_BIN", debug_binary()?)
        .envs([("STORM_RUNS", runs.to_string()), ("STORM_SEED", seed.to_string())])
        .run()
}

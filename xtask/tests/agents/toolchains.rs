//! Real toolchains under the user's home work in the sandbox with no settings, and stay as they were.

use shotclock_testkit::Scratch;
use shotclock_testkit::model::Step;
use shotclock_testkit::server::{Server, answer};
use xtask::installers::{copy_python, prepend_to_path, with_nvm, with_rustup};

use crate::{claude, projects};

/// The agent and its check run `test` and then `damage`, in each mode, after `install` has run on the host.
fn assert_works(install: impl Fn(Scratch) -> Scratch, test: &str, damage: &str) {
    for mode in ["full", "files"] {
        let text = format!("{test} && echo passed && {{ cd ${{PWD%/work}}/home; {damage}; true; }}");
        let settings =
            format!("sandbox.mode = '{mode}'\nvalidate.command = {text:?}\nvalidate.max_iterations = 1");
        let (scratch, model) = claude(&settings, [Step::bash(&text)]);
        let scratch = install(scratch);
        let listing = "find home -type f -printf '%p %s %T@\\n' | sort | sha256sum";
        let before = scratch.sh(listing);
        let ran = scratch.run().ended("succeeded");
        assert!(
            ran.tool_outputs()[0].lines().any(|line| line == "passed"),
            "{mode}: {:?}",
            ran.tool_outputs()
        );
        assert!(!model.requests()[1].contains("made-up-credential"));
        assert_eq!(scratch.sh(listing), before, "{mode}");
    }
}

#[test]
fn claude_code_fixes_real_projects() {
    projects::cargo::project().with_claude().assert_fixed_by(projects::cargo::FIX);
    projects::npm::project().with_claude().assert_fixed_by(projects::npm::FIX);
    projects::uv::project("uv run pytest -q").with_claude().assert_fixed_by(projects::uv::FIX);
}

#[test]
fn cargo_through_rustup_builds_from_the_hosts_downloads() {
    let install = |scratch: Scratch| {
        let scratch = with_rustup(scratch)
            .file("home/.cargo/credentials.toml", "[registry]\ntoken = 'made-up-credential'")
            .file("origin/Cargo.toml", "[package]\nname = 'origin'\nversion = '1.0.0'\nedition = '2021'")
            .file("origin/src/lib.rs", "pub const ONE: u8 = 1;")
            .file("work/src/lib.rs", "#[test] fn one() { assert_eq!(origin::ONE, 1); }");
        let dependency = format!("origin.git = 'file://{}'", scratch.path("origin").display());
        scratch.write(
            "work/Cargo.toml",
            format!("[package]\nname = 'x'\nedition = '2021'\n[dependencies]\n{dependency}"),
        );
        scratch.sh(
            "set -e; cd origin; git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm one
             cd ../work; cargo fetch; rm -rf ../origin",
        );
        scratch
    };
    assert_works(
        install,
        "cargo test -q",
        "cat .cargo/credentials.toml; rm -rf .cargo/git .cargo/bin .rustup/settings.toml",
    );
}

#[test]
fn npm_under_nvm_installs_from_the_hosts_cache() {
    let install = |scratch: Scratch| {
        let scratch = with_nvm(scratch)
            .file("home/.npmrc", "fund=false\naudit=false\n//example.com/:_authToken=made-up-credential")
            .file("package/package.json", r#"{"name": "one", "version": "1.0.0"}"#)
            .file("package/index.js", "module.exports = 1;")
            .file(
                "work/package.json",
                r#"{"scripts": {"test": "node -p 'require(`one`), process.execPath' | grep .nvm"}}"#,
            );
        scratch.sh("tar cf one.tar package");
        let archive = scratch.read("one.tar");
        let registry = Server::start(move |client| answer(client, &archive));
        scratch.sh(&format!(
            "cd work; npm install http://127.0.0.1:{}/one.tar && rm -r node_modules",
            registry.port
        ));
        scratch
    };
    assert_works(
        install,
        "npm ci --offline && npm test",
        "cat .npmrc ~/.npmrc; rm -rf .npm/_cacache .nvm/versions",
    );
}

/// A Python that has pytest in `~/.pyenv/versions/3`, and a test that passes only there.
fn with_pyenv(scratch: Scratch) -> Scratch {
    copy_python(&scratch, "home/.pyenv/versions/3");
    scratch.file("work/test_it.py", "import sys\ndef test_it():\n    assert '.pyenv' in sys.base_prefix")
}

#[test]
fn pytest_runs_through_shims_like_those_of_pyenv() {
    let install = |scratch: Scratch| {
        let shim = "exec $(dirname $0)/../versions/$(cat .python-version)/bin/python -m pytest \"$@\"";
        let scratch =
            with_pyenv(scratch).program("home/.pyenv/shims/pytest", shim).file("work/.python-version", "3");
        prepend_to_path(scratch, "home/.pyenv/shims")
    };
    assert_works(install, "pytest -q", "rm -rf .pyenv/versions/3/bin .pyenv/shims");
}

#[test]
fn pytest_runs_from_a_virtualenv_over_a_python_of_the_users_own() {
    for environment in ["home/.virtualenvs/x", "work/.venv"] {
        let install = |scratch: Scratch| {
            let scratch = prepend_to_path(with_pyenv(scratch), "home/.virtualenvs/x/bin");
            scratch.sh(&format!("$HOME/.pyenv/versions/3/bin/python -m venv --without-pip --system-site-packages {environment}"));
            scratch
        };
        let python = if environment.starts_with("work") { ".venv/bin/python" } else { "python" };
        assert_works(install, &format!("{python} -m pytest -q"), "rm -rf .pyenv/versions/3/bin .virtualenvs");
    }
}

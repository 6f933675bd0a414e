//! A Cargo workspace with a warm `target`.

use std::path::Path;

use serde_json::json;
use shotclock_testkit::Scratch;
use xtask::installers::with_rustup;

use super::{Attempt, CREDENTIAL, Project};

pub const FIX: &str = "sed -i 's/41/42/' src/lib.rs";
const MANIFEST: &str = r#"[package]
name = "shop"
version = "1.0.0"
edition = "2021"

[workspace]

[dependencies]
first = "1"
member = { path = "member" }
"#;
const LIBRARY: &str = "pub const ANSWER: u8 = 41;
#[test]
fn answer() { assert_eq!(ANSWER * first::ONE * member::ONE, 42); }
";

fn manifest_of(name: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n")
}

fn publish(project: &Project, name: &str) {
    let scratch = &project.scratch;
    scratch.write(&format!("{name}-1.0.0/Cargo.toml"), manifest_of(name));
    scratch.write(&format!("{name}-1.0.0/src/lib.rs"), "pub const ONE: u8 = 1;");
    let archive = format!("registry/{name}.crate");
    let checksum = scratch.sh(&format!("tar czf {archive} {name}-1.0.0 && sha256sum {archive}"));
    let entry = json!({ "name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum[..64] });
    scratch.write(&format!("registry/{}/{}/{name}", &name[..2], &name[2..4]), entry.to_string());
}

/// With the toolchain that built these tests, where it is.
pub fn project() -> Project {
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    project_with(|scratch| scratch.env("PATH", format!("{toolchain}:{}", std::env::var("PATH").unwrap())))
}

fn project_with(install: impl Fn(Scratch) -> Scratch) -> Project {
    let mut project = Project::new("cargo test --lib", "work/target");
    let url = project.registry.url();
    let mirror = format!("source.crates-io.replace-with = 'own'\nsource.own.registry = 'sparse+{url}/'");
    project.scratch = install(project.scratch)
        .file("home/.cargo/credentials.toml", format!("[registry]\ntoken = '{CREDENTIAL}'"))
        .file("registry/config.json", json!({ "dl": format!("{url}/{{crate}}.crate") }).to_string())
        .file("home/.cargo/config.toml", mirror)
        .file("work/.gitignore", "/target\n")
        .file("work/Cargo.toml", MANIFEST)
        .file("work/src/lib.rs", LIBRARY)
        .file("work/member/Cargo.toml", manifest_of("member"))
        // Cargo runs this again if any file or folder in `data` is newer than its last run.
        .file("work/member/build.rs", r#"fn main() { println!("cargo::rerun-if-changed=data"); }"#)
        .file("work/member/data/inner/table", "")
        .file("work/member/src/lib.rs", "pub const ONE: u8 = 1;");
    publish(&project, "first");
    publish(&project, "second");
    project.install("cargo fetch");
    project
}

/// The packages that cargo says it has compiled, sorted.
fn compiled(output: &str) -> Vec<&str> {
    let lines = output.lines().filter_map(|line| line.trim().strip_prefix("Compiling "));
    let mut names: Vec<_> = lines.filter_map(|line| line.split(' ').next()).collect();
    names.sort_unstable();
    names
}

#[test]
fn cargo_from_rustup_works_from_the_hosts_downloads() {
    let project = project_with(with_rustup);
    project.assert_fixed_by(&format!(
        "cargo clean && {FIX} && cargo fetch && test -s /dev/shm/cargo-global-cache"
    ));
    let add = "cargo add second && sed -i 's/41/41 + second::ONE/' src/lib.rs";
    project.assert_adds_dependency(add, &["Cargo.lock", "Cargo.toml", "src/lib.rs"]);
}

#[test]
fn a_fix_builds_only_what_it_touches_and_is_applied() {
    let project = project();
    let text = format!("! cargo test --lib && {FIX} && cargo test --lib");
    let Attempt { ran, agent, check } = project.attempt("", &text, "succeeded");
    assert_eq!(compiled(&agent), ["shop"], "{agent}");
    assert_eq!(compiled(&check), ["shop"], "{check}");
    assert_eq!(ran.record["warnings"], json!([]));
    assert_eq!(project.status(), " M src/lib.rs\n");
    assert_eq!(compiled(&project.on_host("cargo test --lib 2>&1")), ["shop"]);
}

#[test]
fn an_added_dependency_is_all_that_is_fetched_and_built() {
    let project = project();
    let text = "cargo add second && sed -i 's/41/41 + second::ONE/' src/lib.rs && cargo test --lib";
    let Attempt { agent, check, .. } = project.attempt(&project.online(), text, "succeeded");
    assert_eq!(compiled(&agent), ["second", "shop"], "{agent}");
    assert_eq!(compiled(&check), ["second", "shop"], "{check}");
    assert_eq!(project.status(), " M Cargo.lock\n M Cargo.toml\n M src/lib.rs\n");
    assert!(project.passes_on_host());
}

#[test]
fn cargo_clean_empties_only_the_agents_target() {
    let project = project();
    let text = format!("cargo clean && test ! -e target && {FIX} && cargo test --lib");
    let Attempt { agent, check, .. } = project.attempt("", &text, "succeeded");
    assert_eq!(compiled(&agent), ["first", "member", "shop"], "{agent}");
    assert_eq!(compiled(&check), ["shop"], "{check}");
}

#[test]
fn a_fix_that_was_built_and_taken_back_does_not_pass() {
    let project = project();
    let text = format!(
        "cp -p src/lib.rs /tmp && {FIX} && cargo test --lib && cp -p /tmp/lib.rs src && cargo test --lib"
    );
    let Attempt { check, .. } = project.attempt("", &text, "invalid/attempts");
    assert!(check.contains("test answer ... FAILED"), "{check}");
}

#[test]
fn a_fix_that_the_host_builds_during_the_run_does_not_pass_for_the_agents() {
    let project = project();
    let scratch = &project.scratch;
    scratch.sh("mkdir signals");
    let signals = scratch.path("signals");
    let wait = format!("cd {}; touch paused; until [ -e go ]; do sleep 0.05; done", signals.display());
    let _model = project.write_job("sandbox.write = ['signals']", &wait);

    let running = scratch.start();
    scratch.await_file("signals/paused");
    project.on_host(&format!("{FIX}; cargo test --lib"));
    scratch.write("signals/go", "");

    let Attempt { ran, check, .. } = Attempt::of(running.finish(), "invalid/attempts");
    assert!(check.contains("test answer ... FAILED"), "{check}");
    assert!(ran.warned("target changed in your folder"), "{ran:?}");
}

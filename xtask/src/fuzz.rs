//! Builds the fuzz targets with coverage, and runs them side by side.

use std::path::Path;
use std::process::Child;
use std::{env, fs};

use anyhow::{Result, ensure};
use serde_json::Value;
use walkdir::WalkDir;

use crate::isolation;
use crate::shell::{build_with, cargo, root};

const TARGETS: [&str; 6] = ["lines", "adapters", "journal", "redactor", "rules", "gateway"];
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares -Copt-level=1";

pub fn run(seconds: u64, chosen: &[String]) -> Result<()> {
    for name in chosen {
        ensure!(TARGETS.contains(&name.as_str()), "the targets are {}", TARGETS.join(", "));
    }
    let dir = root().join("target/fuzz");
    let platform = format!("{}-unknown-linux-gnu", env::consts::ARCH);
    let home = tempfile::tempdir()?;
    let mut cargo = cargo();
    cargo.env("RUSTFLAGS", COVERAGE).env("CARGO_TARGET_DIR", &dir);
    let binary = build_with(
        cargo,
        &["--package=shotclock-fuzz", "--features=libfuzzer", "--target", &platform, "--bin"],
        "fuzz",
    )?;

    let mut fuzzers = Vec::new();
    for target in TARGETS {
        if chosen.is_empty() || chosen.iter().any(|name| name == target) {
            fuzzers.push((target, start(&binary, target, seconds, &dir, home.path())?));
        }
    }
    let mut failed = Vec::new();
    for (target, mut fuzzer) in fuzzers {
        if !fuzzer.wait().is_ok_and(|exit| exit.success()) {
            failed.push(target);
        }
    }
    ensure!(
        failed.is_empty(),
        "faults were found by {}; the logs and inputs are in {}",
        failed.join(", "),
        dir.display()
    );
    Ok(())
}

/// Starts one target's fuzzer, which keeps its corpus, its log and what it finds in `dir`.
fn start(binary: &Path, target: &str, seconds: u64, dir: &Path, home: &Path) -> Result<Child> {
    let corpus = dir.join("corpus").join(target);
    fs::create_dir_all(&corpus)?;
    for (number, seed) in seeds(target)?.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed)?;
    }
    let fuzzer = isolation::command(binary, home, &[])?
        .arg(corpus)
        .arg(format!("-max_total_time={seconds}"))
        .args(["-max_len=8192", "-timeout=30", "-verbosity=0", "-print_final_stats=1"])
        .arg(format!("-artifact_prefix={}/{target}-", dir.display()))
        .env("FUZZ_TARGET", target)
        .env("TMPDIR", home)
        .stderr(fs::File::create(dir.join(format!("{target}.log")))?)
        .spawn()?;
    Ok(fuzzer)
}

/// The text of each JSON Lines file below a folder of `crates`.
fn read_jsonl_files(folder: &str) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in WalkDir::new(root().join("crates").join(folder)).into_iter().flatten() {
        if entry.path().extension().is_some_and(|extension| extension == "jsonl") {
            texts.push(fs::read_to_string(entry.path())?);
        }
    }
    Ok(texts)
}

/// What the agents printed in the recorded sessions, a few lines at a time.
fn recorded_output() -> Result<Vec<String>> {
    let mut seeds = Vec::new();
    for capture in read_jsonl_files("shotclock-agents/tests/captures")? {
        let mut lines = Vec::new();
        for entry in capture.lines().flat_map(serde_json::from_str::<Value>) {
            if entry["dir"] == "out" {
                lines.push(format!("{}\n", entry["line"]));
            }
        }
        seeds.extend(lines.chunks(6).map(<[String]>::concat));
    }
    Ok(seeds)
}

fn seeds(target: &str) -> Result<Vec<String>> {
    let written = |seeds: &[&str]| seeds.iter().map(|seed| seed.to_string()).collect();
    Ok(match target {
        "lines" | "adapters" => recorded_output()?,
        "journal" => read_jsonl_files("shotclock/tests/format-1")?,
        "redactor" => written(&[
            "a hunter2-prod b aHVudGVyMi1wcm9k pa\\\"ss/wörd hunter2…",
            "hun\x1b[01;31m\x1b(Bter2-\\u001b[mprod",
            "ghp_X7X7 sk-ant-X7 -----BEGIN RSA \n[... cut ...]\nprod",
        ]),
        "rules" => written(&[
            "sudo -u x sh -c 'a | b' && $(c `d`) <<E\nx\nE",
            "for i in a; do env X=1 git -C . \"$i\"; done; case $x in a) f() { b; };; esac",
        ]),
        _ => written(&[
            "CONNECT example.com:443 HTTP/1.1\r\nhost: example.com",
            "POST http://u:p@[::1]:80/a?b HTTP/1.1\r\ncontent-length: 1",
            "*.example.org:8443",
        ]),
    })
}

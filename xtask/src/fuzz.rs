//! Builds the fuzz targets with coverage, and runs them side by side.

use std::path::Path;
use std::process::Command;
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
    ensure!(
        chosen.iter().all(|name| TARGETS.contains(&name.as_str())),
        "the targets are {}",
        TARGETS.join(", ")
    );
    let (dir, platform, home) = (
        root().join("target/fuzz"),
        format!("{}-unknown-linux-gnu", env::consts::ARCH),
        tempfile::tempdir()?,
    );
    let mut cargo = cargo();
    cargo.env("RUSTFLAGS", COVERAGE).env("CARGO_TARGET_DIR", &dir);
    let binary = build_with(
        cargo,
        &["--package=shotclock-fuzz", "--features=libfuzzer", "--target", &platform, "--bin"],
        "fuzz",
    )?;

    let start = |target: &'static str| {
        let corpus = dir.join("corpus").join(target);
        fs::create_dir_all(&corpus)?;
        seeds(target)?
            .iter()
            .enumerate()
            .try_for_each(|(number, seed)| fs::write(corpus.join(format!("seed-{number}")), seed))?;
        let mut fuzzer: Command = isolation::command(&binary, home.path(), &[])?;
        fuzzer.arg(corpus).args([
            &format!("-max_total_time={seconds}"),
            "-max_len=8192",
            "-timeout=30",
            "-verbosity=0",
            "-print_final_stats=1",
        ]);
        fuzzer
            .arg(format!("-artifact_prefix={}/{target}-", dir.display()))
            .env("FUZZ_TARGET", target)
            .env("TMPDIR", home.path());
        anyhow::Ok((target, fuzzer.stderr(fs::File::create(dir.join(format!("{target}.log")))?).spawn()?))
    };
    let fuzzers = TARGETS
        .into_iter()
        .filter(|target| chosen.is_empty() || chosen.iter().any(|name| name == target))
        .map(start);
    let mut fuzzers = fuzzers.collect::<Result<Vec<_>>>()?;
    let failed: Vec<_> = fuzzers
        .iter_mut()
        .filter_map(|(target, fuzzer)| (!fuzzer.wait().is_ok_and(|exit| exit.success())).then_some(*target))
        .collect();
    ensure!(
        failed.is_empty(),
        "faults were found by {}; the logs and inputs are in {}",
        failed.join(", "),
        dir.display()
    );
    Ok(())
}

fn seeds(target: &str) -> Result<Vec<String>> {
    let texts = |folder: &str| {
        let files = WalkDir::new(root().join("crates").join(folder))
            .into_iter()
            .flatten()
            .map(walkdir::DirEntry::into_path);
        files
            .filter(|path| path.extension() == Some(Path::new("jsonl").as_os_str()))
            .map(fs::read_to_string)
            .collect::<Result<Vec<_>, _>>()
    };
    let printed = |capture: &String| {
        let entries =
            capture.lines().flat_map(serde_json::from_str::<Value>).filter(|entry| entry["dir"] == "out");
        let lines: Vec<_> = entries.map(|entry| format!("{}\n", entry["line"])).collect();
        lines.chunks(6).map(<[String]>::concat).collect::<Vec<_>>()
    };
    let written = |seeds: &[&str]| seeds.iter().map(|seed| seed.to_string()).collect();
    Ok(match target {
        "lines" | "adapters" => texts("shotclock-agents/tests/captures")?.iter().flat_map(printed).collect(),
        "journal" => texts("shotclock/tests/format-1")?,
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

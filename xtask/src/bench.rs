//! Measures shotclock beside its peers, in one run on one machine.
//!
//! A new measure is a variant of [`Measure`] and a function that returns rows. A new peer implements
//! [`contestants::Contestant`] and joins the list in [`run`].

mod contestants;
mod measures;
mod processes;
mod table;
mod trial;
mod watch;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::contestants::{Acpx, Contestant, SandboxAgent, Sdk, Shotclock};
use self::measures::Measure;
use crate::arch::Arch;
use crate::shell::{CommandExt, cargo_build};
use crate::{dist, isolation, tools};

#[derive(Args)]
pub struct Options {
    /// One small run of each measure, to show that the benchmark works
    #[arg(long)]
    quick: bool,
    /// Take this measure alone
    #[arg(long, value_name = "MEASURE")]
    only: Option<Measure>,
    /// Measure a debug build, which is quicker to make while you work on a measure
    #[arg(long)]
    debug: bool,
}

/// What was built and installed outside the namespace. `node` and `claude` are on `PATH`.
#[derive(Args)]
pub struct Programs {
    shotclock: PathBuf,
    fake_agent: PathBuf,
    peers: PathBuf,
}

/// Does what needs the network, then carries on in [`run`], isolated.
pub fn prepare_and_run(options: &Options) -> Result<()> {
    let path = [tools::claude()?, tools::node()?, tools::bubblewrap()?];
    let peers = tools::npm("peers")?;
    let [shotclock, fake_agent, xtask] = build(options)?;
    let mut provided = Vec::new();
    if options.only.is_none_or(|measure| measure == Measure::Builds) {
        provided.extend(tools::usual_toolchains()?);
        provided.extend(tools::libraries()?);
    }
    let home = tempfile::tempdir()?;
    let only = options.only.and_then(|measure| measure.to_possible_value());
    isolation::command(&xtask, home.path(), &path)?
        .arg("bench-isolated")
        .args(options.quick.then_some("--quick"))
        .args(only.map(|measure| format!("--only={}", measure.get_name())))
        .args([shotclock, fake_agent, peers])
        .envs(provided)
        .run()
}

/// shotclock, the fake agent, and this program.
fn build(options: &Options) -> Result<[PathBuf; 3]> {
    if options.debug {
        let debug = |name| cargo_build(&["--workspace", "--bin"], name);
        return Ok([debug("shotclock")?, debug("fake-agent")?, debug("xtask")?]);
    }
    let release = |name| cargo_build(&["--release", "--package", "xtask", "--bin"], name);
    // The benchmark reads the peers' output, and unoptimised it would slow them down.
    Ok([dist::static_binary(Arch::HOST)?, release("fake-agent")?, release("xtask")?])
}

pub fn run(options: &Options, programs: Programs) -> Result<()> {
    isolation::ensure_inside()?;
    processes::adopt_orphans()?;
    // One measure holds a thousand streams open.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let Programs { shotclock, fake_agent, peers } = programs;
    let bench = Bench {
        quick: options.quick,
        fake_agent,
        srt: peers.join("node_modules/.bin/srt"),
        shotclock: Shotclock::new(shotclock),
        peers: vec![
            Box::new(Sdk::new(&peers)),
            Box::new(Acpx::new(&peers)),
            Box::new(SandboxAgent::new(&peers)?),
        ],
    };
    let mut rows = Vec::new();
    let measures = match &options.only {
        Some(only) => std::slice::from_ref(only),
        None => Measure::value_variants(),
    };
    for measure in measures {
        eprintln!("measuring {measure:?}");
        rows.extend(measure.take(&bench));
    }
    let peers: Vec<_> = bench.peers.iter().map(|peer| peer.name()).collect();
    println!("{}\n{}", table::render(&peers, &rows, bench.quick), table::hardware()?);
    let failures: Vec<_> = rows.iter().flat_map(table::Row::failures).collect();
    ensure!(failures.is_empty(), "some runs failed:\n{}", failures.join("\n"));
    Ok(())
}

/// What every measure works with.
struct Bench {
    quick: bool,
    fake_agent: PathBuf,
    srt: PathBuf,
    shotclock: Shotclock,
    peers: Vec<Box<dyn Contestant>>,
}

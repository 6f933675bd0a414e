//! The project's own tasks: test suites that install things, linters and benchmarks.

mod apt;
mod arch;
mod bench;
mod cluster;
mod dist;
mod fuzz;
mod guest;
mod isolation;
mod lint;
mod packages;
mod shell;
mod suites;
mod tools;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

use crate::arch::Arch;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Test suites that install things, linters and benchmarks")]
enum Task {
    /// Test shotclock with the real agents and a scripted model, as root and as an ordinary user
    TestAgents {
        /// Arguments for the test executable, such as a name to filter by
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Test shotclock with the real agents and a small real model, which llama.cpp serves
    TestModel {
        /// Arguments for the test executable, such as a name to filter by
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Work on real projects of each package manager in the sandbox, as an ordinary user
    TestToolchains {
        /// Names to filter the tests by, such as `go::`
        filters: Vec<OsString>,
    },
    /// Use the pages in a real Chromium, and take screenshots of them
    TestBrowser {
        /// Arguments for `node --test`, such as a file
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Hold the API against its OpenAPI document, with schemathesis
    TestApi,
    /// Test the Kubernetes executor and the shipped manifests on a real cluster
    TestCluster {
        /// Arguments for the test executable, such as a name to filter by
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Test cgroup v2 and the sandbox on Debian's kernels, in an emulated machine
    TestGuest(guest::Options),
    /// Run the aarch64 archive in an emulated machine
    TestAarch64(guest::aarch64::Options),
    /// Install from the archive, from the crates and from git, and run the example with each
    TestPackages,
    /// Put whole runs through random faults, and check what must hold for every run
    Storm {
        #[arg(long, default_value_t = 1000)]
        runs: u64,
        /// That of the first run; each later one has the next [default: a random one]
        #[arg(long)]
        seed: Option<u64>,
    },
    /// Fuzz the parsers, with libFuzzer
    Fuzz {
        /// For each target
        #[arg(long, default_value_t = 600)]
        seconds: u64,
        /// [default: all]
        targets: Vec<String>,
    },
    /// Build the release archive into target/dist
    Dist {
        /// The processor to build for [default: this machine's]
        #[arg(long)]
        arch: Option<Arch>,
    },
    /// Measure shotclock beside its peers
    Bench(bench::Options),
    /// The half of `bench` that runs inside the network namespace
    #[command(hide = true)]
    BenchIsolated {
        #[command(flatten)]
        options: bench::Options,
        #[command(flatten)]
        programs: bench::Programs,
    },
    /// Lint the shell scripts, the JavaScript, the Python, the workflows and the dependencies
    Lint,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::TestAgents { args } => suites::test_agents(&args),
        Task::TestModel { args } => suites::test_model(&args),
        Task::TestToolchains { filters } => suites::test_toolchains(&filters),
        Task::TestBrowser { args } => suites::test_browser(&args),
        Task::TestApi => suites::test_api(),
        Task::TestCluster { args } => cluster::test(&args),
        Task::TestGuest(options) => guest::test(&options),
        Task::TestAarch64(options) => guest::aarch64::test(&options),
        Task::TestPackages => packages::test(),
        Task::Storm { runs, seed } => suites::storm(runs, seed.unwrap_or_else(|| fastrand::u32(..).into())),
        Task::Fuzz { seconds, targets } => fuzz::run(seconds, &targets),
        Task::Dist { arch } => {
            dist::archive(arch.unwrap_or(Arch::HOST)).map(|archive| println!("{}", archive.display()))
        }
        Task::Bench(options) => bench::prepare_and_run(&options),
        Task::BenchIsolated { options, programs } => bench::run(&options, programs),
        Task::Lint => lint::run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

//! The project's own tasks: test suites that install things, linters and benchmarks.

mod bench;
mod isolation;
mod lint;
mod shell;
mod suites;
mod tools;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Test suites that install things, linters and benchmarks")]
enum Task {
    /// Test shotclock with the real agents and a scripted model, as root and as an ordinary user
    TestAgents {
        /// Arguments for the test executable, such as a name to filter by
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Use the pages in a real Chromium, and take screenshots of them
    TestBrowser,
    /// Hold the API against its OpenAPI document, with schemathesis
    TestApi,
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
    /// Lint the shell scripts and the JavaScript
    Lint,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::TestAgents { args } => suites::test_agents(&args),
        Task::TestBrowser => suites::test_browser(),
        Task::TestApi => suites::test_api(),
        Task::Bench(options) => bench::prepare_and_run(&options),
        Task::BenchIsolated { options, programs } => bench::run(&options, programs),
        Task::Lint => lint::run(),
    };
    result
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

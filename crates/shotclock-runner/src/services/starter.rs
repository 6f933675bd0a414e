//! The process that waits for the services, and then becomes the program that needs them.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use shotclock_sandbox::platform::is_executable;

use crate::plan::find_on_path;
use crate::process::startup::{HOST_SERVICES, ServiceReport, ServiceRequest, Successor, frame, read_frame};

/// `shotclock start-services`.
pub fn start_services() -> io::Result<Infallible> {
    // `Stdin` would read ahead, into what is meant for the program.
    let stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let request: ServiceRequest = read_frame(&stdin)?;
    let report = if exists(&request.program) { start_host(&request)? } else { ServiceReport::NoProgram };
    writeln!(io::stdout(), "{}", serde_json::to_string(&report)?)?;

    let Successor { argv, env } = read_frame(&stdin)?;
    let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let error = Command::new(program).args(args).env_clear().envs(env).exec();
    Err(io::Error::new(error.kind(), format!("could not start {program}: {error}")))
}

fn exists(program: &str) -> bool {
    if program.contains('/') { is_executable(Path::new(program)) } else { find_on_path(program).is_some() }
}

fn start_host(request: &ServiceRequest) -> io::Result<ServiceReport> {
    let mut host = Command::new(std::env::current_exe()?)
        .arg(HOST_SERVICES)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    if let Some(mut stdin) = host.stdin.take() {
        stdin.write_all(&frame(request)?)?;
    }
    let printed = host.wait_with_output()?.stdout;
    serde_json::from_slice(&printed).map_err(|_| io::Error::other("the services' host has ended early"))
}

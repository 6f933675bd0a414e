//! Giving the agent or a check the job's services, and reading what they printed.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use shotclock_core::job::Mode;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::text::{one_line, printable, tail};
use shotclock_sandbox::{Access, Program};
use shotclock_store::{create_private_dir, remove_tree};
use shotclock_workspace::Env;

use crate::environment::host::Environment;
use crate::process::startup::{
    START_SERVICES, ServiceCommands, ServiceFailure, ServiceProblem, ServiceRequest, Successor,
};
use crate::process::{GatewayPort, Process, Stderr};
use crate::services::{read_failure, read_log};

/// The variable that names the folder with the services' output.
const LOGS_VARIABLE: &str = "SHOTCLOCK_SERVICE_LOGS";
const LAST_OUTPUT_BYTES: usize = 1500;

/// Whom a set of services is started for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ServicesFor {
    /// The run's first agent, which is not started without them.
    FirstAgent,
    /// An agent that may have to mend what an earlier one has broken.
    LaterAgent,
    Check,
}

/// The services that a program is to have.
pub(super) struct Services {
    pub user: ServicesFor,
    /// Their variables, which lack the agent's own.
    pub env: Env,
    /// What the program has left for its work, and for the wait.
    pub time_left: Duration,
}

/// The services of a job, which may have none.
pub(crate) struct JobServices<'a> {
    pub(super) environment: &'a Environment,
}

impl JobServices<'_> {
    /// Starts `program`, once any `services` are ready.
    pub(super) fn spawn_behind(
        &self,
        services: Option<Services>,
        mut program: Program,
        stderr: Stderr,
        gateway: Option<GatewayPort>,
    ) -> io::Result<Process> {
        let environment = self.environment;
        let Some(Services { user, env, time_left }) =
            services.filter(|_| !environment.plan.job.services.is_empty())
        else {
            return environment.spawn(&program, stderr, gateway);
        };
        let request = self.request_for(user, time_left, &program);
        // Nothing that one check has left here may reach the next.
        remove_tree(&request.logs)
            .and_then(|()| create_private_dir(&request.logs))
            .map_err(io::Error::other)?;
        if let Some(confinement) = &mut program.confinement {
            confinement.layout.grant(&request.logs, Access::Write);
        }
        let starter = vec![environment.own_program.display().to_string(), START_SERVICES.into()];
        let mut successor = Successor {
            argv: std::mem::replace(&mut program.argv, starter),
            env: std::mem::replace(&mut program.env, env),
        };
        successor.env.push((LOGS_VARIABLE.into(), request.logs.clone().into()));

        let mut process = environment.spawn(&program, stderr, gateway)?;
        process.start_services(&request, &successor)?;
        Ok(process)
    }

    fn request_for(&self, user: ServicesFor, time_left: Duration, program: &Program) -> ServiceRequest {
        let job = &self.environment.plan.job;
        let mut services = Vec::new();
        for (name, service) in &job.services {
            services.push(ServiceCommands {
                name: name.clone(),
                command: service.command.clone(),
                ready: service.ready.clone(),
            });
        }
        ServiceRequest {
            services,
            logs: self.service_logs(user),
            timeout: job.service_timeout(time_left),
            // They are gone before the agent's grace is spent, so the agent is never blamed for them.
            grace: job.limits.grace.0 / 2,
            shares_network: job.sandbox.mode != Mode::Full,
            is_required: user != ServicesFor::LaterAgent,
            program: program.argv.first().cloned().unwrap_or_default(),
        }
    }

    /// A check's services may print what is held out, so the agent cannot read their folder.
    fn service_logs(&self, user: ServicesFor) -> PathBuf {
        let private = &self.environment.folder.private;
        if user == ServicesFor::Check { private.check_service_logs() } else { private.service_logs() }
    }

    /// The last `bytes` that the latest start of a service has printed, redacted.
    fn service_output(&self, user: ServicesFor, name: &str, bytes: usize) -> String {
        let log = printable(&read_log(&self.service_logs(user), name));
        tail(self.environment.plan.redactor().text(&log).trim_end(), bytes).to_owned()
    }

    /// The last `bytes` of each service that has printed anything, under its name.
    pub fn output(&self, user: ServicesFor, bytes: usize) -> String {
        let mut text = String::new();
        for name in self.environment.plan.job.services.keys() {
            let output = self.service_output(user, name, bytes);
            if !output.is_empty() {
                text += &format!("== the service `{name}` printed\n{output}\n");
            }
        }
        text
    }

    /// A service that has failed during the latest check, where another server could have answered in its place.
    pub fn failure_during_check(&self) -> Option<ServiceFailure> {
        let job = &self.environment.plan.job;
        if job.sandbox.mode == Mode::Full {
            return None;
        }
        job.services.keys().find_map(|name| {
            let how = read_failure(&self.service_logs(ServicesFor::Check), name)?;
            Some(ServiceFailure { name: name.clone(), problem: ServiceProblem::Failed(one_line(&how, 100)) })
        })
    }

    /// What has gone wrong, with the service's last output.
    pub fn describe_failure(&self, user: ServicesFor, failure: &ServiceFailure) -> String {
        format!("{failure}\n{}", self.service_output(user, &failure.name, LAST_OUTPUT_BYTES))
            .trim_end()
            .into()
    }

    /// The ending of a run that cannot go on without the service.
    pub fn ending_without(&self, user: ServicesFor, failure: &ServiceFailure) -> Ending {
        Ending::runner_error(Reason::Setup, self.describe_failure(user, failure))
    }
}

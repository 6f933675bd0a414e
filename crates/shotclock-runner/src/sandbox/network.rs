//! The run's use of the gateway.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use shotclock_agents::{Credential, SignIn};
use shotclock_core::job::Mode;
use shotclock_core::journal::Refusal;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_gateway::{Gateway, Listener, Notice, Routes};
use tokio::sync::{Mutex, mpsc};

use super::{Guest, hints};
use crate::context::Context;
use crate::env::host_variable;
use crate::plan::{GATEWAY_PORT, Plan};
use crate::process::Passage;

const LOOPBACK: &str = "localhost,127.0.0.1,::1";

pub(crate) struct Network {
    /// Started when it is first needed.
    gateway: RefCell<Option<Gateway>>,
    sender: mpsc::Sender<Notice>,
    notices: Mutex<mpsc::Receiver<Notice>>,
}

impl Default for Network {
    fn default() -> Self {
        let (sender, notices) = mpsc::channel(32);
        Self { gateway: RefCell::default(), sender, notices: notices.into() }
    }
}

fn routes<'a>(plan: &'a Plan, guest: Guest<'_>) -> Option<&'a Routes> {
    match guest {
        Guest::Agent => Some(&plan.reach.agent),
        Guest::Check { .. } => Some(&plan.reach.check),
        Guest::Git { .. } => None,
    }
}

/// The ports that `guest` has on the loopback of `full`.
pub(super) fn ports(plan: &Plan, guest: Guest<'_>) -> Vec<u16> {
    routes(plan, guest)
        .into_iter()
        .flat_map(|routes| routes.forward.iter().copied().chain([GATEWAY_PORT]))
        .collect()
}

impl Network {
    /// Where the network is open, the gateway is needed only for the model.
    pub fn open(
        &self,
        plan: &Plan,
        guest: Guest<'_>,
        listener: Option<Arc<dyn Listener>>,
    ) -> io::Result<Option<Passage>> {
        let is_full = plan.job.sandbox.mode == Mode::Full;
        let Some(mut routes) =
            routes(plan, guest).filter(|routes| is_full || routes.model.is_some()).cloned()
        else {
            return Ok(None);
        };
        routes.model.iter_mut().for_each(|model| model.listener.clone_from(&listener));
        let mut started = self.gateway.borrow_mut();
        let gateway = match &mut *started {
            Some(gateway) => gateway,
            none => none.insert(Gateway::start(self.sender.clone())?),
        };
        Ok(Some(if is_full {
            let (door, porter) = gateway.open_in_sandbox(routes)?;
            Passage { door, port: GATEWAY_PORT, porter: Some(porter.into()) }
        } else {
            let (door, port) = gateway.open_on_host(Routes { model: routes.model, ..Routes::default() })?;
            Passage { door, port, porter: None }
        }))
    }

    /// Puts what the gateway has to say in the journal.
    pub async fn report(&self, context: &Context) -> Infallible {
        let (mut notices, mut said) = (self.notices.lock().await, Vec::new());
        while let Some(notice) = notices.recv().await {
            match notice {
                Notice::Refused { target, lacking } => {
                    let allow = format!("sandbox.allow_hosts = [\"{lacking}\"]");
                    let flag = Some(format!("--allow-host {}", crate::desk::quoted(&lacking.to_string())));
                    hints::note(Refusal { what: target.to_string(), allow, flag }, context);
                }
                Notice::ModelUnreachable(why) if !said.contains(&why) && said.len() < 10 => {
                    context.warn(format!("the model's API could not be reached: {why}"));
                    said.push(why);
                }
                Notice::ModelUnreachable(_) => {}
            }
        }
        std::future::pending().await
    }
}

impl Passage {
    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = Vec::new();
        let mut direct = LOOPBACK.to_owned();
        if self.porter.is_some() {
            variables.extend(
                ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"].map(|name| (name, self.url())),
            );
        } else if let Some(own) = host_variable("no_proxy").or_else(|| host_variable("NO_PROXY")) {
            direct = if own.trim() == "*" { own } else { format!("{own},{direct}") };
        }
        variables.extend(["NO_PROXY", "no_proxy"].map(|name| (name, direct.clone())));
        variables
    }
}

/// With the gateway for the model's API, and a placeholder for its key.
pub(crate) fn as_the_agent_sees(sign_in: &SignIn, plan: &Plan, passage: Option<&Passage>) -> SignIn {
    let mut seen = sign_in.clone();
    if let Some(passage) = passage.filter(|_| plan.reach.agent.model.is_some()) {
        seen.base_url = Some(passage.url());
    }
    if let Credential::Key { value, .. } = &mut seen.credential {
        value.clone_from(&plan.reach.placeholder);
    }
    seen
}

pub(crate) fn no_gateway(error: &io::Error) -> Ending {
    Ending::runner_error(
        Reason::Sandbox,
        format!("the gateway could not start: {error}; it needs a loopback interface that is up"),
    )
}

//! The run's use of the gateway.

use std::cell::RefCell;
use std::io;

use shotclock_agents::{Credential, SignIn};
use shotclock_core::journal::Refusal;
use shotclock_gateway::{Gateway, Notice, Routes};
use tokio::sync::mpsc;

use crate::environment::agent_files::quoted;
use crate::environment::variables::Defaults;
use crate::plan::variables::host_variable;
use crate::plan::{GATEWAY_PORT, Plan};
use crate::process::GatewayPort;
use crate::recorder::Recorder;

const LOOPBACK: &str = "localhost,127.0.0.1,::1";
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
const MAX_WAITING_NOTICES: usize = 32;
const MAX_MODEL_WARNINGS: usize = 10;

pub(super) struct Network {
    /// Whether programs have a network of their own, with the gateway as their only way out.
    is_private: bool,
    /// The gateway is started when it is first needed.
    gateway: RefCell<Option<Gateway>>,
    notices: mpsc::Sender<Notice>,
}

impl Network {
    pub fn new(is_private: bool) -> (Self, GatewayNotices) {
        let (notices, receiver) = mpsc::channel(MAX_WAITING_NOTICES);
        let network = Self { is_private, gateway: RefCell::new(None), notices };
        (network, GatewayNotices { receiver, warned_of: Vec::new() })
    }

    /// Opens a port on the gateway for one program. Where the network is open, only the model needs one.
    pub fn open(&self, routes: Routes) -> io::Result<Option<GatewayPort>> {
        if !self.is_private && routes.model.is_none() {
            return Ok(None);
        }
        let mut started = self.gateway.borrow_mut();
        let gateway = match &mut *started {
            Some(gateway) => gateway,
            None => started.insert(Gateway::start(self.notices.clone())?),
        };
        if self.is_private {
            let (guard, channel) = gateway.open_in_sandbox(routes)?;
            return Ok(Some(GatewayPort {
                port: GATEWAY_PORT,
                guard,
                listener_channel: Some(channel.into()),
            }));
        }
        let (guard, port) = gateway.open_on_host(Routes { model: routes.model, ..Routes::default() })?;
        Ok(Some(GatewayPort { port, guard, listener_channel: None }))
    }

    /// The variables that send a program's requests to `gateway`, or past any proxy to it.
    pub fn proxy_variables(&self, gateway: &GatewayPort) -> Defaults {
        let mut variables = Vec::new();
        let mut direct = LOOPBACK.to_owned();
        if self.is_private {
            variables.extend(PROXY_VARIABLES.map(|name| (name, url_of(gateway))));
        } else if let Some(own) = host_variable("no_proxy").or_else(|| host_variable("NO_PROXY")) {
            direct = if own.trim() == "*" { own } else { format!("{own},{LOOPBACK}") };
        }
        variables.push(("NO_PROXY", direct.clone()));
        variables.push(("no_proxy", direct));
        variables
    }
}

/// Sends the runtimes that ignore the usual variables to `gateway` too. Java says so at each start, so these are only
/// for a program that may reach a host.
pub(super) fn runtime_variables(gateway: &GatewayPort) -> Defaults {
    let port = gateway.port;
    let java = format!(
        "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} \
         -Daether.connector.http.useSystemProperties=true"
    );
    let mut variables = vec![("NODE_USE_ENV_PROXY", "1".into()), ("JAVA_TOOL_OPTIONS", java)];
    variables.extend(["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"].map(|name| (name, url_of(gateway))));
    variables
}

fn url_of(gateway: &GatewayPort) -> String {
    format!("http://127.0.0.1:{}", gateway.port)
}

/// The ports that a program with `routes` has on the loopback of a private network.
pub(super) fn ports(routes: &Routes) -> Vec<u16> {
    [&routes.forward[..], &[GATEWAY_PORT]].concat()
}

/// The sign-in as the agent is to see it: with the gateway for the model's API, and a placeholder for its key.
pub(crate) fn sign_in_for_agent(plan: &Plan, gateway: Option<&GatewayPort>) -> Option<SignIn> {
    let mut sign_in = plan.sign_in.clone()?;
    if let Some(gateway) = gateway
        && plan.reach.agent.model.is_some()
    {
        sign_in.base_url = Some(url_of(gateway));
    }
    if let Credential::Key { value, .. } | Credential::Subscription { placeholder: value, .. } =
        &mut sign_in.credential
    {
        value.clone_from(&plan.reach.placeholder);
    }
    Some(sign_in)
}

/// What the gateway has to say, on its way to the journal.
pub(crate) struct GatewayNotices {
    receiver: mpsc::Receiver<Notice>,
    /// The warnings about the model that have been recorded.
    warned_of: Vec<String>,
}

impl GatewayNotices {
    /// Records notices as they come, while `work` runs.
    pub async fn record_during<T>(&mut self, recorder: &Recorder, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        let result = loop {
            tokio::select! {
                biased;
                Some(notice) = self.receiver.recv() => self.record(notice, recorder),
                result = &mut work => break result,
            }
        };
        while let Ok(notice) = self.receiver.try_recv() {
            self.record(notice, recorder);
        }
        result
    }

    fn record(&mut self, notice: Notice, recorder: &Recorder) {
        match notice {
            Notice::Refused { target, lacking } => recorder.note_refusals([Refusal {
                what: target.to_string(),
                allow: format!("sandbox.allow_hosts = [\"{lacking}\"]"),
                flag: Some(format!("--allow-host {}", quoted(&lacking.to_string()))),
            }]),
            Notice::TooManyConnections { limit } => recorder.warn(format!(
                "the sandbox opened more connections than the gateway holds ({limit}, besides the model's), so some had to wait or were closed"
            )),
            Notice::ModelUnreachable(why) => self.warn_once(format!("the model's API could not be reached: {why}"), recorder),
            Notice::NotSigned(why) => self.warn_once(why, recorder),
        }
    }

    fn warn_once(&mut self, warning: String, recorder: &Recorder) {
        if !self.warned_of.contains(&warning) && self.warned_of.len() < MAX_MODEL_WARNINGS {
            recorder.warn(&warning);
            self.warned_of.push(warning);
        }
    }
}

//! Where a job's programs may connect.

use shotclock_agents::{Credential, SignIn};
use shotclock_core::job::{Draft, Job, JobError, McpServer};
use shotclock_gateway::{HostRule, Model, Routes, Swap};
use shotclock_sandbox::MOST_PORTS;

/// Where the gateway is on the loopback of `full`: above the ports that Linux hands out by itself.
pub(crate) const GATEWAY_PORT: u16 = 61001;

#[derive(Debug)]
pub(crate) struct Reach {
    pub agent: Routes,
    /// The same, without the model.
    pub check: Routes,
    /// What the agent holds in place of the model's key.
    pub placeholder: String,
}

impl Reach {
    pub fn of(draft: &Draft, job: &Job, sign_in: Option<&SignIn>) -> Result<Self, JobError> {
        let check = named_by(draft, job)?;
        let (mut agent, placeholder) =
            (check.clone(), format!("placeholder-{}", uuid::Uuid::new_v4().simple()));
        for server in job.agent.mcp.values() {
            if let McpServer::Url(url) = server {
                let rule = HostRule::for_url(url).ok_or_else(|| {
                    draft.mistake("agent.mcp", format!("{url:?} is not an http or https URL"))
                })?;
                agent.forward.extend(rule.loopback_port().filter(|port| !agent.forward.contains(port)));
                agent.hosts.push(rule);
            }
        }
        if let Some(SignIn { provider, base_url, credential }) = sign_in {
            let swap = match credential {
                Credential::Key { value, .. } => {
                    Some(Swap { placeholder: placeholder.clone(), key: value.clone() })
                }
                Credential::Host(_) | Credential::None => None,
            };
            if matches!(credential, Credential::Host(_)) {
                agent.hosts.extend(provider.login_hosts.iter().flat_map(|host| host.parse()));
            }
            // With nothing to add to its requests, the agent keeps its own connection to the provider.
            if swap.is_none() && base_url.is_none() {
                agent.hosts.extend(provider.base_url.and_then(HostRule::for_url));
            } else {
                let key = if job.agent.url.is_some() { "agent.url" } else { "agent.base_url" };
                let source = provider
                    .base_url_variable
                    .filter(|_| !draft.has(key))
                    .map(|name| format!("{name} cannot be used; "));
                let url = base_url.as_deref().or(provider.base_url).unwrap_or_default();
                agent.model = Some(
                    Model::new(url, swap)
                        .map_err(|fix| draft.mistake(key, source.unwrap_or_default() + fix))?,
                );
            }
        }
        Ok(Self { agent, check, placeholder })
    }
}

fn named_by(draft: &Draft, job: &Job) -> Result<Routes, JobError> {
    let parse = |text: &String| {
        text.parse::<HostRule>()
            .map_err(|fix| draft.mistake("sandbox.allow_hosts", format!("{text:?}: {fix}")))
    };
    let hosts = job.sandbox.allow_hosts.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    let mut forward = job.sandbox.forward.clone();
    forward.extend(hosts.iter().filter_map(HostRule::loopback_port));
    forward.sort_unstable();
    forward.dedup();
    if forward.len() >= MOST_PORTS || forward.contains(&0) || forward.contains(&GATEWAY_PORT) {
        let fix = format!(
            "give fewer than {MOST_PORTS} ports, and neither 0 nor the gateway's own, {GATEWAY_PORT}"
        );
        return Err(draft.mistake("sandbox.forward", fix));
    }
    Ok(Routes { model: None, hosts, forward })
}

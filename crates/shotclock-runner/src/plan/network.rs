//! Where a job's programs may connect.

use shotclock_agents::{Credential, SignIn, profile};
use shotclock_core::job::{Draft, Job, Mistake};
use shotclock_sandbox::MOST_PORTS;
use shotclock_sandbox::gateway::{HostRule, Model, Routes, Swap};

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
    pub fn of(draft: &Draft, job: &Job, sign_in: Option<&SignIn>) -> Result<Self, Mistake> {
        let check = named_by(draft, job)?;
        let (mut agent, placeholder) =
            (check.clone(), format!("placeholder-{}", uuid::Uuid::new_v4().simple()));
        if let Some((SignIn { base_url, credential }, vendor)) = sign_in.zip(profile(job.agent.kind).vendor) {
            let swap = match credential {
                Credential::Key { value, .. } => {
                    Some(Swap { placeholder: placeholder.clone(), key: value.clone() })
                }
                Credential::Host(_) | Credential::None => None,
            };
            let mut hosts = if matches!(credential, Credential::Host(_)) {
                vendor.login_hosts.to_vec()
            } else {
                Vec::new()
            };
            // With nothing to add to its requests, the agent keeps its own connection to the vendor.
            if swap.is_none() && base_url.is_none() {
                hosts.push(vendor.api_host);
            } else {
                let url = base_url.clone().unwrap_or_else(|| format!("https://{}", vendor.api_host));
                let source = if job.agent.base_url.is_some() { "this" } else { vendor.base_url_variable };
                let refuse = |fix| draft.mistake("agent.base_url", format!("{source} cannot be used; {fix}"));
                agent.model = Some(Model::new(&url, swap).map_err(refuse)?);
            }
            agent.hosts.extend(hosts.iter().flat_map(|host| host.parse::<HostRule>()));
        }
        Ok(Self { agent, check, placeholder })
    }
}

fn named_by(draft: &Draft, job: &Job) -> Result<Routes, Mistake> {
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

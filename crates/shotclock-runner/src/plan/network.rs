//! Where a job's programs may connect.

use std::fmt::Display;
use std::sync::Arc;

use shotclock_agents::{Credential, Provider, SignIn, detour, profile};
use shotclock_core::job::{Draft, Job, JobError, Kind, McpServer};
use shotclock_credentials::login::HostLogin;
use shotclock_gateway::{HostRule, KeyHeader, KeySwap, Model, Routes};
use shotclock_sandbox::MAX_PORTS;

/// Where the gateway is on the loopback of `full`: above the ports that Linux hands out by itself.
pub(crate) const GATEWAY_PORT: u16 = 61001;

const SETUP_HOSTS: &str = "setup.allow_hosts";

/// The routes that the gateway gives to each of a job's programs.
#[derive(Debug)]
pub(crate) struct Reach {
    /// Those of the check, and the model and the MCP servers.
    pub agent: Routes,
    /// Only what the job's `[sandbox]` names.
    pub check: Routes,
    /// For the first run of `setup.command`.
    pub setup: Routes,
    /// What the agent holds in place of the model's key.
    pub placeholder: String,
    /// The user's subscription, if the agent's route signs with that.
    pub login: Option<HostLogin>,
    /// Whether the agent may ask its model by another way than the route that is counted.
    evades_the_count: bool,
}

impl Reach {
    pub fn of(draft: &Draft, job: &Job, sign_in: Option<&SignIn>) -> Result<Self, JobError> {
        let check = routes_to(draft, job, "sandbox.allow_hosts", &job.sandbox.allow_hosts)?;
        let setup = match job.setup.as_ref().and_then(|setup| setup.allow_hosts.as_ref()) {
            Some(hosts) => routes_to(draft, job, SETUP_HOSTS, hosts)?,
            None => check.clone(),
        };
        let prefix = sign_in.map_or("", |sign_in| sign_in.provider.key_prefix());
        let placeholder = format!("{prefix}{}", new_placeholder());
        let mut agent = check.clone();
        add_mcp_servers(&mut agent, draft, job)?;
        let login = sign_in.and_then(|sign_in| held_login(job, sign_in));
        if let Some(sign_in) = sign_in {
            add_provider(&mut agent, draft, job, sign_in, &placeholder, login.as_ref())?;
        }
        let evades_the_count = sign_in.is_some_and(|sign_in| evades_the_count(job, sign_in, &agent));
        Ok(Self { agent, check, setup, placeholder, login, evades_the_count })
    }

    /// A warning for a job whose caps the gateway cannot keep.
    pub(super) fn warning_of_caps(&self, job: &Job) -> Option<String> {
        (job.limits.caps_spending() && self.evades_the_count).then(|| {
            "with this sign-in the model can be reached past the gateway, so the caps on cost and tokens rest on what the \
             agent reports"
                .into()
        })
    }

    /// For `setup.command` on the agent's change, which could make it send what it likes to any host that it reaches.
    /// `used` are the hosts that it has reached the first time.
    pub fn setup_again(&self, used: &[String]) -> Routes {
        let mut routes = self.check.clone();
        routes.hosts.extend(used.iter().filter_map(|host| host.parse().ok()));
        // These are named one by one, and no proxy request shows their use.
        routes.forward.extend(self.setup.forward.iter().filter(|port| !self.check.forward.contains(port)));
        routes
    }
}

fn evades_the_count(job: &Job, sign_in: &SignIn, routes: &Routes) -> bool {
    // A cloud's route comes with its signer, and its settings outrank the job's variables.
    if matches!(sign_in.credential, Credential::Cloud(_)) {
        return false;
    }
    routes.model.is_none() || !routes.model_hosts.is_empty() || detour::is_taken(job, sign_in)
}

pub(super) fn new_placeholder() -> String {
    format!("placeholder-{}", uuid::Uuid::new_v4().simple())
}

/// The routes to `entries`, which the job's `key` lists, and those in `sandbox.forward`.
fn routes_to(draft: &Draft, job: &Job, key: &str, entries: &[String]) -> Result<Routes, JobError> {
    let mut hosts = Vec::new();
    let mut forward = job.sandbox.forward.clone();
    for text in entries {
        let rule = if key == SETUP_HOSTS && text == "*" {
            HostRule::any_public()
        } else {
            text.parse().map_err(|error| draft.mistake(key, format!("{text:?}: {error}")))?
        };
        forward.extend(rule.loopback_port());
        hosts.push(rule);
    }
    forward.sort_unstable();
    forward.dedup();
    if forward.len() >= MAX_PORTS || forward.contains(&0) || forward.contains(&GATEWAY_PORT) {
        let fix =
            format!("give fewer than {MAX_PORTS} ports, and neither 0 nor the gateway's own, {GATEWAY_PORT}");
        return Err(draft.mistake("sandbox.forward", fix));
    }
    Ok(Routes { hosts, forward, ..Routes::default() })
}

fn add_mcp_servers(routes: &mut Routes, draft: &Draft, job: &Job) -> Result<(), JobError> {
    for server in job.agent.mcp.values() {
        let McpServer::Url(url) = server else { continue };
        let Some(rule) = HostRule::for_url(url) else {
            return Err(draft.mistake("agent.mcp", format!("{url:?} is not an http or https URL")));
        };
        if let Some(port) = rule.loopback_port()
            && !routes.forward.contains(&port)
        {
            routes.forward.push(port);
        }
        routes.hosts.push(rule);
    }
    Ok(())
}

fn held_login(job: &Job, sign_in: &SignIn) -> Option<HostLogin> {
    let Credential::Subscription { subscription, .. } = &sign_in.credential else { return None };
    let program = profile(job.agent.kind).vendor?.program;
    Some(HostLogin::new(
        sign_in.login_file.clone()?,
        subscription.clone(),
        program,
        sign_in.provider,
        sign_in.url(),
    ))
}

/// The header that a key from `variable` has to be moved to.
fn header_for(variable: &str, kind: Kind) -> Option<KeyHeader> {
    match variable {
        // Claude Code sends this as a bearer token, and other agents would send it as a key.
        "ANTHROPIC_AUTH_TOKEN" => Some(KeyHeader::Bearer),
        // Qwen Code sends this as a bearer token to any address but Anthropic's own.
        "ANTHROPIC_API_KEY" if kind == Kind::Qwen => Some(KeyHeader::ApiKey),
        _ => None,
    }
}

fn add_provider(
    routes: &mut Routes,
    draft: &Draft,
    job: &Job,
    sign_in: &SignIn,
    placeholder: &str,
    login: Option<&HostLogin>,
) -> Result<(), JobError> {
    let SignIn { provider, base_url, credential, .. } = sign_in;
    if let Some(name) = detour::misplaced_url(job, sign_in) {
        let key = if job.env.agent.contains_key(name) { &format!("env.agent.{name}") } else { "env.pass" };
        let problem = format!(
            "the agent signs in through the gateway, which does not follow {name}; take it out of [env], and use agent.base_url"
        );
        return Err(draft.mistake(key, problem));
    }
    let bad_url = |error| bad_base_url(draft, job, provider, error);
    if let Some(login) = login {
        routes.model =
            Some(Model::signed(sign_in.url(), placeholder, Arc::new(login.clone())).map_err(bad_url)?);
        return Ok(());
    }
    let swap = match credential {
        Credential::Key { variable, value } => {
            let header = header_for(variable, job.agent.kind);
            let paths = Provider::paths_for_key(variable);
            Some(KeySwap { placeholder: placeholder.into(), key: value.clone(), header, paths })
        }
        Credential::Host(_) => {
            routes.model_hosts.extend(provider.login_hosts.iter().filter_map(|host| host.parse().ok()));
            None
        }
        // Its route comes with its signer.
        Credential::Cloud(_) => return Ok(()),
        Credential::Subscription { .. } | Credential::None => None,
    };
    // With nothing to add to its requests, the agent keeps its own connection to the provider.
    if swap.is_none() && base_url.is_none() {
        routes.model_hosts.extend(provider.base_url.and_then(HostRule::for_url));
        return Ok(());
    }
    routes.model = Some(Model::new(sign_in.url(), swap).map_err(bad_url)?);
    Ok(())
}

/// Blames the job's key, or the host's variable if the URL came from that.
fn bad_base_url(draft: &Draft, job: &Job, provider: &Provider, problem: impl Display) -> JobError {
    let key = if job.agent.url.is_some() { "agent.url" } else { "agent.base_url" };
    match provider.base_url_variable {
        Some(variable) if !draft.has(key) => {
            draft.mistake(key, format!("{variable} cannot be used; {problem}"))
        }
        _ => draft.mistake(key, problem),
    }
}

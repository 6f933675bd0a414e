//! Fetching the settings that the user's organisation keeps for Claude Code.

use std::time::Duration;

use serde_json::Value;
use shotclock_agents::{Credential, managed};
use shotclock_client::http::Client;
use tokio::sync::oneshot;

use crate::cancel::Cancels;
use crate::environment::Environment;
use crate::plan::Plan;
use crate::recorder::Recorder;

const TIMEOUT: Duration = Duration::from_secs(10);
const TOO_LARGE: &str = "your organisation's managed settings for Claude Code are too large to pass on, so only their \
                         hooks and their `deny` and `ask` rules hold in this run";

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Fills in the environment's `managed_settings`. Without an answer the run goes on, as Claude Code itself would.
pub(super) async fn fetch(environment: &Environment, recorder: &Recorder, cancels: &Cancels) {
    let Some(request) = request_for(&environment.plan) else { return };
    let (sender, answer) = oneshot::channel();
    // The runtime would wait for a blocking task of its own, however long a lookup hangs.
    std::thread::spawn(move || _ = sender.send(request()));
    let answer = tokio::select! {
        answer = tokio::time::timeout(TIMEOUT, answer) => answer,
        () = cancels.beyond(0) => return,
    };
    let problem = match answer {
        Ok(Ok(Ok(settings))) => {
            if managed::is_too_large(&settings) {
                recorder.warn(TOO_LARGE);
            }
            _ = environment.managed_settings.set(settings);
            return;
        }
        Ok(Ok(Err(error))) => error.to_string(),
        Ok(Err(_)) | Err(_) => "Anthropic did not answer".into(),
    };
    recorder.warn(format!(
        "if your organisation has managed settings for Claude Code, they do not hold in this run: {problem}"
    ));
}

/// The request, which blocks, if the job's agent may have such settings.
fn request_for(plan: &Plan) -> Option<impl FnOnce() -> Result<Value, Failure> + use<>> {
    let sign_in = plan.sign_in.as_ref().filter(|sign_in| managed::may_exist(plan.job.agent.kind, sign_in))?;
    let (credential, login) = (sign_in.credential.clone(), plan.reach.login.clone());
    Some(move || {
        let client = Client::new(managed::URL, TIMEOUT, None)?;
        let (name, value) = managed::OAUTH_HEADER;
        let client = match (credential, login) {
            (Credential::Key { variable: "ANTHROPIC_API_KEY", value: key }, _) => {
                client.header("x-api-key", &key)?
            }
            (Credential::Key { value: token, .. }, _) => client.bearer_token(&token)?.header(name, value)?,
            (_, Some(login)) => client.bearer_token(&login.token()?)?.header(name, value)?,
            (_, None) => return Ok(Value::Null),
        };
        settings_from(&client)
    })
}

/// Null if there are none.
fn settings_from(client: &Client) -> Result<Value, Failure> {
    let body = match client.open("") {
        Ok(body) => std::io::read_to_string(body)?,
        // The account has no such settings, or no right to them.
        Err(error) if matches!(error.status(), Some(403 | 404)) => return Ok(Value::Null),
        Err(error) => return Err(error.into()),
    };
    if body.is_empty() {
        return Ok(Value::Null);
    }
    let answer: Value = serde_json::from_str(&body)?;
    Ok(answer["settings"].clone())
}

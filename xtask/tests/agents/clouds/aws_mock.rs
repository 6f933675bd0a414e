//! Bedrock, and the services of AWS that issue credentials. It shares no code with the signer under test.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use ring::{digest, hmac};
use serde_json::{Value, json};
use shotclock_testkit::model::{Model, Request, Step};

use super::SECRET;

pub const REGION: &str = "eu-west-1";
pub const API_KEY: &str = "hush-hush-api-key";
/// What proves the caller to the container's agent, to single sign-on, or to STS as a web identity.
pub const PROOF: &str = "hush-hush-proof";

pub struct Aws {
    pub model: Model,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The key that stops working, and how many more calls it has.
    expiring: Option<(String, usize)>,
    refusals: Vec<String>,
}

pub fn secret_of(key_id: &str) -> String {
    format!("{SECRET}-secret-of-{key_id}")
}

pub fn token_of(key_id: &str) -> String {
    format!("{SECRET}-session-of-{key_id}")
}

/// Temporary credentials, as a container's agent and a `credential_process` give them.
pub fn issued(key_id: &str) -> Value {
    let (token, expiry) = (token_of(key_id), expiry());
    json!({
        "Version": 1, "Code": "Success", "AccessKeyId": key_id, "SecretAccessKey": secret_of(key_id),
        "Token": token, "SessionToken": token, "Expiration": expiry.to_string(),
    })
}

fn expiry() -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(1)
}

impl Aws {
    pub fn start(steps: impl IntoIterator<Item = Step>) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let model = Model::guarded(steps, move |request| {
            let mut state = shared.lock().unwrap();
            state.answer(request).unwrap_or_else(|problem| {
                state.refusals.push(format!("{}: {problem}", request.path));
                Some(Step::document(403, json!({ "message": problem })))
            })
        });
        Self { model, state }
    }

    pub fn expire(&self, key_id: &str, after_calls: usize) {
        self.state.lock().unwrap().expiring = Some((key_id.into(), after_calls));
    }

    pub fn refusals(&self) -> Vec<String> {
        self.state.lock().unwrap().refusals.clone()
    }

    /// The id of the key that has signed each call of the model.
    pub fn callers(&self) -> Vec<String> {
        let caller = |request: &Request| fields(request)["Credential"].split('/').next().unwrap().to_owned();
        self.model.requests().iter().map(caller).collect()
    }
}

impl State {
    /// `None` lets a request through to the model.
    fn answer(&mut self, request: &Request) -> Result<Option<Step>, String> {
        if !request.path.starts_with("/model/") {
            return issue(request).map(Some);
        }
        if header(request, "authorization") == format!("Bearer {API_KEY}") {
            return Ok(None);
        }
        let key_id = verify(request, "bedrock")?;
        if let Some((_, calls)) = self.expiring.as_mut().filter(|(expiring, _)| *expiring == key_id) {
            *calls = calls.checked_sub(1).ok_or("The security token included in the request is expired")?;
        }
        Ok(None)
    }
}

fn issue(request: &Request) -> Result<Step, String> {
    let asked = format!("{} {}", request.path, String::from_utf8_lossy(&request.bytes));
    let has = |name, value| header(request, name) == value;
    if request.path == "/container" && has("authorization", PROOF) {
        Ok(Step::document(200, issued("container")))
    } else if request.path == "/latest/api/token" && request.method == "PUT" {
        Ok(Step::raw(PROOF))
    } else if request.path.ends_with("/security-credentials/") && has("x-aws-ec2-metadata-token", PROOF) {
        Ok(Step::raw("role"))
    } else if request.path.ends_with("/security-credentials/role") && has("x-aws-ec2-metadata-token", PROOF) {
        Ok(Step::document(200, issued("instance")))
    } else if request.path.starts_with("/sso") && has("x-amz-sso_bearer_token", PROOF) {
        let credentials = json!({
            "accessKeyId": "sso", "secretAccessKey": secret_of("sso"), "sessionToken": token_of("sso"),
            "expiration": expiry().as_millisecond(),
        });
        Ok(Step::document(200, json!({ "roleCredentials": credentials })))
    } else if asked.contains("Action=AssumeRoleWithWebIdentity") && asked.contains(PROOF) {
        Ok(assumed("AssumeRoleWithWebIdentity", "web"))
    } else if asked.contains("Action=AssumeRole&") {
        Ok(assumed("AssumeRole", &format!("assumed_with_key_{}", verify(request, "sts")?)))
    } else {
        Err("no such operation".into())
    }
}

fn assumed(action: &str, key_id: &str) -> Step {
    let (secret, token, expiry) = (secret_of(key_id), token_of(key_id), expiry());
    Step::raw(format!(
        "<{action}Response><{action}Result><Credentials><AccessKeyId>{key_id}</AccessKeyId>\
         <SecretAccessKey>{secret}</SecretAccessKey><SessionToken>{token}</SessionToken>\
         <Expiration>{expiry}</Expiration></Credentials></{action}Result></{action}Response>"
    ))
}

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers.get(name).map_or("", String::as_str)
}

fn fields(request: &Request) -> BTreeMap<&str, &str> {
    let list = header(request, "authorization").strip_prefix("AWS4-HMAC-SHA256 ").unwrap_or_default();
    list.split(',').filter_map(|field| field.trim().split_once('=')).collect()
}

/// Checks a signature of version 4, and returns the id of its key.
fn verify(request: &Request, service: &str) -> Result<String, String> {
    let fields = fields(request);
    let field = |name| fields.get(name).copied().ok_or("Missing Authentication Token");
    let (key_id, scope) = field("Credential")?.split_once('/').ok_or("no scope")?;
    let time = header(request, "x-amz-date");
    if scope != format!("{time:.8}/{REGION}/{service}/aws4_request") {
        return Err(format!("Credential is scoped to {scope}"));
    }
    if header(request, "x-amz-security-token") != token_of(key_id) {
        return Err("The security token included in the request is invalid".into());
    }
    let signed: Vec<&str> = field("SignedHeaders")?.split(';').collect();
    let mut needed = request.headers.keys().filter(|name| *name == "host" || name.starts_with("x-amz-"));
    if let Some(name) = needed.find(|name| !signed.contains(&name.as_str())) {
        return Err(format!("{name} is not signed"));
    }

    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let mut parameters: Vec<&str> = query.split('&').collect();
    parameters.sort_unstable();
    let headers: String = signed.iter().map(|name| format!("{name}:{}\n", header(request, name))).collect();
    let canonical = [
        request.method.clone(),
        encoded(path),
        parameters.join("&"),
        headers,
        signed.join(";"),
        sha256(&request.bytes),
    ];
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(canonical.join("\n").as_bytes()));
    let mut key = format!("AWS4{}", secret_of(key_id)).into_bytes();
    for part in scope.split('/').chain([text.as_str()]) {
        key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec();
    }
    if const_hex::encode(key) != field("Signature")? {
        return Err("The request signature we calculated does not match the signature you provided".into());
    }
    Ok(key_id.into())
}

fn encoded(path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte);
    path.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") })
        .collect()
}

fn sha256(bytes: &[u8]) -> String {
    const_hex::encode(digest::digest(&digest::SHA256, bytes))
}

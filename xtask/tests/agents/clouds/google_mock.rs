//! Vertex AI, Google's token service and its metadata server.

use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::{Value, json};
use shotclock_testkit::model::{Model, Request, Step};

use super::SECRET;

pub const REFRESH_TOKEN: &str = "hush-hush-refresh";
const ACCOUNT: &str = "agent@ours.iam.gserviceaccount.com";
const HOUR: u64 = 3600;

pub struct Google {
    pub model: Model,
    private_key: String,
    state: Arc<Mutex<State>>,
}

/// How the tokens behave.
#[derive(Clone, Copy)]
pub struct Tokens {
    /// The lifetime that each is said to have.
    pub seconds: u64,
    /// How many calls each is in fact good for.
    pub calls: usize,
    /// How many are issued before the account's key is revoked.
    pub limit: usize,
}

impl Default for Tokens {
    fn default() -> Self {
        Self { seconds: HOUR, calls: usize::MAX, limit: usize::MAX }
    }
}

struct State {
    tokens: Tokens,
    public_key: Vec<u8>,
    issued: usize,
    /// The calls that the latest token has made. No earlier one is taken.
    calls: usize,
    rejections: usize,
}

impl Google {
    pub fn start(tokens: Tokens, steps: impl IntoIterator<Item = Step>) -> Self {
        let (private_key, public_key) = new_key_pair();
        let state = Arc::new(Mutex::new(State { tokens, public_key, issued: 0, calls: 0, rejections: 0 }));
        let shared = state.clone();
        let model = Model::guarded(steps, move |request| shared.lock().unwrap().answer(request));
        Self { model, private_key, state }
    }

    /// The key file of a service account.
    pub fn key_file(&self) -> String {
        let key = json!({
            "type": "service_account", "client_email": ACCOUNT, "private_key_id": format!("{SECRET}-key"),
            "private_key": self.private_key, "token_uri": format!("{}/token", self.model.url()),
        });
        key.to_string()
    }

    /// Issues tokens again, which last.
    pub fn reinstate(&self) {
        self.state.lock().unwrap().tokens = Tokens::default();
    }

    /// How many requests have got a 401.
    pub fn rejections(&self) -> usize {
        self.state.lock().unwrap().rejections
    }

    /// The number of the token that each call of the model had.
    pub fn tokens_used(&self) -> Vec<usize> {
        let number = |request: &Request| request.headers["authorization"].rsplit('-').next()?.parse().ok();
        self.model.requests().iter().filter_map(number).collect()
    }
}

fn token(number: usize) -> String {
    format!("{SECRET}-token-{number}")
}

impl State {
    /// `None` lets a request through to the model.
    fn answer(&mut self, request: &Request) -> Option<Step> {
        let has = |name: &str, value: &str| request.headers.get(name).is_some_and(|it| it == value);
        let is_metadata =
            request.path.starts_with("/computeMetadata/v1/instance/service-accounts/default/token");
        if request.path == "/token" || is_metadata {
            let is_proven = if is_metadata {
                has("metadata-flavor", "Google")
            } else {
                request.body["refresh_token"] == REFRESH_TOKEN || self.is_the_accounts(request)
            };
            if !is_proven || self.issued == self.tokens.limit {
                return Some(Step::document(400, json!({ "error": "invalid_grant" })));
            }
            self.issued += 1;
            self.calls = 0;
            let issued = json!({ "access_token": token(self.issued), "expires_in": self.tokens.seconds });
            return Some(Step::document(200, issued));
        }
        if has("authorization", &format!("Bearer {}", token(self.issued))) && self.calls < self.tokens.calls {
            // Chores come at any moment, and would blur the count.
            let is_a_turn =
                request.path.ends_with(":streamRawPredict") && request.body["tools"][0].is_object();
            self.calls += usize::from(is_a_turn);
            return None;
        }
        self.rejections += 1;
        Some(error(
            401,
            "UNAUTHENTICATED",
            "Request had invalid authentication credentials.",
            "ACCESS_TOKEN_EXPIRED",
        ))
    }

    /// Whether the request holds an assertion that the account's key has signed.
    fn is_the_accounts(&self, request: &Request) -> bool {
        let form = String::from_utf8_lossy(&request.bytes);
        let assertion = form.split('&').find_map(|field| field.strip_prefix("assertion="));
        let Some((signed, signature)) = assertion.and_then(|assertion| assertion.rsplit_once('.')) else {
            return false;
        };
        let decoded = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
        let claims: Value = serde_json::from_slice(&decoded(signed.split_once('.').unwrap().1)).unwrap();
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.public_key);
        key.verify(signed.as_bytes(), &decoded(signature)).is_ok()
            && claims["iss"] == ACCOUNT
            && claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
    }
}

/// A streaming method gives its error in a list.
pub fn error(code: u16, status: &str, message: &str, reason: &str) -> Step {
    let details = json!([{ "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason }]);
    Step::document(
        code,
        json!([{ "error": { "code": code, "message": message, "status": status, "details": details } }]),
    )
}

/// A private key in PEM and its public key in DER. ring cannot make an RSA key, and Node is here for the agents.
fn new_key_pair() -> (String, Vec<u8>) {
    let script =
        "const { publicKey, privateKey } = crypto.generateKeyPairSync('rsa', { modulusLength: 2048 });
                  publicKey.export({ type: 'pkcs1', format: 'der' }).toString('base64') + ' '
                  + privateKey.export({ type: 'pkcs8', format: 'pem' })";
    let printed =
        String::from_utf8(Command::new("node").args(["-p", script]).output().unwrap().stdout).unwrap();
    let (public, private) = printed.split_once(' ').unwrap();
    (private.into(), BASE64_STANDARD.decode(public).unwrap())
}

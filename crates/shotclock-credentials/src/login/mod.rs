//! The user's own subscription, held by the runner.
//!
//! Its refresh token works once, and any number of runs and the user's own agent may share it. So the login file is the
//! only record: it is read for each request, and whoever finds the token expired renews it under a lock.

mod file;
mod issuer;
mod lock;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use hyper::{Request, Uri};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use shotclock_agents::Provider;
use shotclock_agents::login::{Subscription, Tokens};
use shotclock_gateway::{SignError, Signer, Signing};

pub use self::file::read as read_file;
use self::lock::RenewalLock;

/// A token is renewed this long before it expires. The agents renew earlier, so they seldom do so at the same time.
const MARGIN: SignedDuration = SignedDuration::from_secs(60);
/// A token as new as this is not renewed for the cause that it was renewed for, since another would fare no better.
const NEW_FOR: Duration = Duration::from_secs(10);

/// A subscription in one of the host's login files. Clones are the same login.
#[derive(Clone)]
pub struct HostLogin(Arc<Login>);

struct Login {
    file: PathBuf,
    subscription: Subscription,
    /// The program that the user signs in with.
    program: &'static str,
    provider: &'static Provider,
    /// The path of the model's base URL, with no final slash.
    base_path: String,
    /// The last token that the model's API has refused.
    rejected: Mutex<Option<String>>,
    /// When this process last renewed the token, and whether a refusal was why. It is locked while it does so.
    renewed: Mutex<Option<(Instant, bool)>>,
}

impl fmt::Debug for HostLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostLogin").field(&self.0.file).finish()
    }
}

impl HostLogin {
    /// The `subscription` in `file`, for the API of `provider` at `base_url`.
    pub fn new(
        file: PathBuf,
        subscription: Subscription,
        program: &'static str,
        provider: &'static Provider,
        base_url: &str,
    ) -> Self {
        let base_url: Uri = base_url.trim().parse().unwrap_or_default();
        let base_path = base_url.path().trim_end_matches('/').into();
        let (rejected, renewed) = Default::default();
        Self(Arc::new(Login { file, subscription, program, provider, base_path, rejected, renewed }))
    }

    /// An access token that is good now. It blocks.
    pub fn token(&self) -> Result<String, SignError> {
        match self.0.tokens() {
            Ok(tokens) if self.0.is_good(&tokens) => Ok(tokens.access),
            // A file that is being written cannot be read either, and is whole again under the lock.
            _ => self.0.renew(),
        }
    }

    /// Waits for a renewal that is under way. An exit in the middle of one would lose the new token.
    pub fn settle(&self) {
        drop(locked(&self.0.renewed));
    }
}

impl Signer for HostLogin {
    fn sign<'a>(&'a self, request: &'a mut Request<Bytes>) -> Signing<'a> {
        Box::pin(async move {
            *request.uri_mut() = self.0.route(request.uri()).ok_or(SignError::NotForModel)?;
            let login = self.clone();
            let token = tokio::task::spawn_blocking(move || login.token())
                .await
                .map_err(|_| SignError::Unavailable("the run is ending".into()))??;
            let value = HeaderValue::try_from(format!("Bearer {token}"))
                .map_err(|_| self.0.signed_out("has a token that HTTP does not allow"))?;
            request.headers_mut().insert(AUTHORIZATION, value);
            Ok(())
        })
    }

    fn renew(&self, rejected: &HeaderMap) -> bool {
        let token =
            rejected.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        *locked(&self.0.rejected) = token.map(String::from);
        true
    }
}

impl Login {
    fn route(&self, url: &Uri) -> Option<Uri> {
        let path = Subscription::route(self.provider, url.path().strip_prefix(&self.base_path)?)?;
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        format!("{}://{}{}{path}{query}", url.scheme()?, url.authority()?, self.base_path).parse().ok()
    }

    fn tokens(&self) -> Result<Tokens, SignError> {
        self.tokens_in(&self.content()?)
    }

    fn content(&self) -> Result<Value, SignError> {
        file::read(&self.file).map_err(|error| self.signed_out(format!("cannot be read ({error})")))
    }

    fn tokens_in(&self, content: &Value) -> Result<Tokens, SignError> {
        self.subscription.tokens_in(content).ok_or_else(|| self.signed_out("is signed out"))
    }

    fn is_good(&self, tokens: &Tokens) -> bool {
        let is_expiring =
            tokens.expires.is_some_and(|expires| expires.duration_since(Timestamp::now()) < MARGIN);
        !is_expiring && !self.is_refused(tokens)
    }

    fn is_refused(&self, tokens: &Tokens) -> bool {
        locked(&self.rejected).as_ref() == Some(&tokens.access)
    }

    fn renew(&self) -> Result<String, SignError> {
        let mut renewed = locked(&self.renewed);
        // It also fails for a file that cannot be written, before the token is spent.
        let _lock = RenewalLock::take(&self.file, self.subscription.format())?;
        let before = self.content()?;
        let tokens = self.tokens_in(&before)?;
        let is_refused = self.is_refused(&tokens);
        let is_in_vain =
            |(time, was_refused): (Instant, bool)| time.elapsed() < NEW_FOR && (was_refused || !is_refused);
        if self.is_good(&tokens) || renewed.is_some_and(is_in_vain) {
            return Ok(tokens.access);
        }
        let Some(refresh_token) = &tokens.refresh else { return Err(self.signed_out("has expired")) };

        let grant = match issuer::trade(&self.subscription, refresh_token) {
            Ok(grant) => grant,
            Err(error) if !error.is_final() => {
                return Err(SignError::Unavailable(format!("your login could not be renewed: {error}")));
            }
            // Not every agent takes a lock, so the user's own may have been quicker.
            Err(error) => {
                let newer = self.tokens().ok().filter(|newer| newer.access != tokens.access);
                return newer
                    .map(|newer| newer.access)
                    .ok_or_else(|| self.signed_out(format!("was not renewed ({error})")));
            }
        };
        *renewed = Some((Instant::now(), is_refused));
        // Other entries may have changed meanwhile. But the old token is spent, so a failed read must not lose the new.
        let mut content = file::read(&self.file).unwrap_or(before);
        self.subscription.store(&grant, Timestamp::now(), &mut content);
        file::overwrite(&self.file, &content)
            .map_err(|error| self.signed_out(format!("was renewed, but not saved ({error})")))?;
        Ok(grant.access_token)
    }

    fn signed_out(&self, problem: impl fmt::Display) -> SignError {
        let (file, program) = (self.file.display(), self.program);
        SignError::Refused(format!("the login in {file} {problem}; run `{program}` and sign in again"))
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

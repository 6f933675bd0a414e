//! The place that a run's credentials come from, and the latest that it has given.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqsign_core::time::Timestamp;
use reqsign_core::{Context, Error, ProvideCredential, ProvideCredentialDyn, SigningCredential};
use shotclock_gateway::SignError;

use super::CloudError;
use super::host::finish;

/// Credentials that cannot be renewed are used until they have this long left.
const LAST_MOMENT: Duration = Duration::from_secs(15);

/// Somewhere to look for credentials.
pub(crate) struct Place<C> {
    /// What it is, as in "the credentials of the container".
    name: String,
    provider: Box<dyn ProvideCredentialDyn<Credential = C>>,
    /// Nobody has named it, so an error means only that this is not such a machine.
    is_a_guess: bool,
}

impl<C> Place<C> {
    pub fn named(name: impl Into<String>, provider: impl ProvideCredential<Credential = C>) -> Self {
        Self { name: name.into(), provider: Box::new(provider), is_a_guess: false }
    }

    pub fn metadata_server(provider: impl ProvideCredential<Credential = C>) -> Self {
        Self { is_a_guess: true, ..Self::named("the metadata server", provider) }
    }
}

/// The one place that a run uses, so that a failure there does not change who it acts as.
pub(crate) struct Source<C> {
    context: Context,
    place: Place<C>,
    latest: Mutex<Option<C>>,
    /// Held while credentials are loaded, so that requests which come together share one load.
    loading: Mutex<()>,
}

impl<C> fmt::Debug for Source<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("place", &self.place.name).finish_non_exhaustive()
    }
}

impl<C: SigningCredential> Source<C> {
    /// The first of `places` that has credentials, if any.
    pub fn find(context: &Context, places: Vec<Place<C>>) -> Result<Option<Arc<Self>>, CloudError> {
        for place in places {
            let latest = match finish(place.provider.provide_credential_dyn(context)) {
                Ok(Some(credential)) => Some(credential),
                Ok(None) => continue,
                Err(_) if place.is_a_guess => continue,
                // The run waits for this as it would for the model.
                Err(error) if error.is_retryable() => None,
                Err(error) => return Err(CloudError::Credentials(explain(&place.name, &error))),
            };
            let source =
                Self { context: context.clone(), place, latest: latest.into(), loading: Mutex::new(()) };
            return Ok(Some(source.into()));
        }
        Ok(None)
    }

    pub fn place(&self) -> &str {
        &self.place.name
    }

    pub fn latest(&self) -> Option<C> {
        lock(&self.latest).clone()
    }

    /// Drops the credentials if they are the ones that the API has rejected, and not already their successors.
    pub fn forget(&self, is_rejected: impl FnOnce(&C) -> bool) {
        lock(&self.latest).take_if(|latest| is_rejected(latest));
    }

    /// Credentials to sign with, which are renewed some minutes before they expire.
    pub async fn current(self: &Arc<Self>) -> Result<C, SignError> {
        if let Some(fresh) = self.latest().filter(C::is_valid) {
            return Ok(fresh);
        }
        let source = self.clone();
        let renewed = tokio::task::spawn_blocking(move || source.renew()).await;
        renewed.map_err(|error| SignError::Unavailable(error.to_string()))?
    }

    fn renew(&self) -> Result<C, SignError> {
        let _loading = lock(&self.loading);
        if let Some(fresh) = self.latest().filter(C::is_valid) {
            return Ok(fresh);
        }
        let is_usable = |credential: &C| credential.is_valid_at(Timestamp::now() + LAST_MOMENT);
        let error = match finish(self.place.provider.provide_credential_dyn(&self.context)) {
            Ok(Some(credential)) if is_usable(&credential) => {
                *lock(&self.latest) = Some(credential.clone());
                return Ok(credential);
            }
            Ok(Some(_)) => Error::credential_invalid("they have expired"),
            Ok(None) => Error::credential_invalid("there are none now").set_retryable(self.place.is_a_guess),
            Err(error) => error,
        };
        self.latest().filter(is_usable).ok_or_else(|| sign_error(&self.place.name, &error))
    }
}

pub(crate) fn sign_error(place: &str, error: &Error) -> SignError {
    let message = explain(place, error);
    if error.is_retryable() { SignError::Unavailable(message) } else { SignError::Refused(message) }
}

/// The library's other causes are left out, since a parser's could quote a secret.
fn explain(place: &str, error: &Error) -> String {
    let mut message = format!("the credentials from {place} cannot be used: {error}");
    if let Some(cause) =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>())
    {
        message += &format!(": {cause}");
    }
    if !error.context().is_empty() {
        message += &format!(" ({})", error.context().join(", "));
    }
    message
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! Trading a refresh token for new tokens.

use std::collections::BTreeMap;
use std::time::Duration;

use shotclock_agents::login::{Encoding, Grant, Subscription};
use shotclock_client::http::{Client, Error};

/// An answer that comes later is lost, and the login with it. The agents' locks go stale after 30 seconds.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) fn trade(subscription: &Subscription, refresh_token: &str) -> Result<Grant, Error> {
    let issuer = subscription.issuer();
    let client = Client::new(issuer.url, IDLE_TIMEOUT, None)
        .map_err(|error| Error::Transport { url: issuer.url.into(), cause: error.to_string() })?;
    let parameters = subscription.renewal(refresh_token);
    match issuer.encoding {
        Encoding::Json => client.post("", &BTreeMap::from_iter(parameters)),
        Encoding::Form => {
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
            client.parse(client.call("POST", "", "application/x-www-form-urlencoded", form)?)
        }
    }
}

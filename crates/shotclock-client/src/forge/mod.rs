//! Pull requests on GitHub and merge requests on GitLab. Every call blocks.
//!
//! `address` finds the API and the project of a git remote, and `api` makes the requests. `github` and `gitlab` each know
//! their forge's routes and fields. What they have in common is here.

mod address;
mod api;
mod error;
mod github;
mod gitlab;
#[cfg(test)]
mod tests;

use std::fmt;
use std::thread::sleep;
use std::time::Duration;

use self::address::{Address, Kind};
use self::api::Api;
pub use self::error::ForgeError;
use crate::setting;

/// The waits between tries, unless the forge names its own.
const WAITS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
/// A forge that asks for a longer wait is left for a `resume`.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// What stands around our part of a pull request's text. People may write before and after it.
const OPENING: &str = "<!-- shotclock -->";
const CLOSING: &str = "<!-- /shotclock -->";

/// One project on a forge, and the token for it.
#[derive(Clone)]
pub struct Forge {
    address: Address,
    token_variable: String,
    token: String,
}

/// What is to be proposed.
#[derive(Clone, Debug)]
pub struct PullRequest {
    pub branch: String,
    pub base: String,
    pub title: String,
    pub text: String,
    pub is_draft: bool,
    pub labels: Vec<String>,
}

/// A pull request that has been opened or brought up to date.
#[derive(Debug, PartialEq)]
pub struct Delivered {
    pub url: String,
    pub warnings: Vec<String>,
}

/// An open pull request, as the forge has it.
struct Open {
    number: u64,
    url: String,
    text: String,
}

/// What differs between the forges.
trait Routes {
    /// Returns the project's default branch.
    fn check(&self) -> Result<String, ForgeError>;
    fn find(&self, branch: &str) -> Result<Option<Open>, ForgeError>;
    fn create(&self, wanted: &PullRequest, text: &str) -> Result<Open, ForgeError>;
    fn set_text(&self, number: u64, text: &str) -> Result<(), ForgeError>;
    fn add_labels(&self, number: u64, labels: &[String]) -> Result<(), ForgeError>;
}

impl fmt::Debug for Forge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Forge").field(&self.address).finish()
    }
}

impl Forge {
    /// The forge of the git remote at `remote_url`, with the token from the environment. It makes no request.
    pub fn locate(
        remote_url: &str,
        api_url: Option<&str>,
        token_env: Option<&str>,
    ) -> Result<Self, ForgeError> {
        Self::locate_with(remote_url, api_url, token_env, &setting)
    }

    fn locate_with(
        remote_url: &str,
        api_url: Option<&str>,
        token_env: Option<&str>,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ForgeError> {
        let address = Address::of(remote_url, api_url, variable)?;
        let names = token_env.map_or_else(|| address.token_variables().to_vec(), |name| vec![name]);
        let found = names.iter().find_map(|name| Some((name.to_string(), variable(name)?)));
        let (token_variable, token) =
            found.ok_or_else(|| ForgeError::NoToken { variables: names.join(" or ") })?;
        Ok(Self { address, token_variable, token })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn token_variable(&self) -> &str {
        &self.token_variable
    }

    /// Checks that the token reaches the project, and returns the project's default branch. It tries once.
    pub fn check(&self) -> Result<String, ForgeError> {
        self.routes()?.check()
    }

    /// Opens a pull request for the branch, or replaces our part of the text of the one that is open.
    pub fn deliver(&self, wanted: &PullRequest) -> Result<Delivered, ForgeError> {
        let routes = self.routes()?;
        // Each try begins with the search, since a pull request may have been made though its answer was lost.
        let open = with_retries(|| match routes.find(&wanted.branch)? {
            Some(open) => {
                routes.set_text(open.number, &with_our_part(&open.text, &wanted.text)).map(|()| open)
            }
            None => routes.create(wanted, &with_our_part("", &wanted.text)),
        })?;
        let mut warnings = Vec::new();
        if !wanted.labels.is_empty()
            && let Err(error) = with_retries(|| routes.add_labels(open.number, &wanted.labels))
        {
            warnings.push(format!("the pull request did not get its labels: {error}"));
        }
        Ok(Delivered { url: open.url, warnings })
    }

    fn routes(&self) -> Result<Box<dyn Routes>, ForgeError> {
        let api = Api::new(&self.address.api_url, &self.token, &self.token_variable)?;
        let project = &self.address.project;
        Ok(match self.address.kind {
            Kind::GitHub => Box::new(github::GitHub::new(api, project)),
            Kind::GitLab => Box::new(gitlab::GitLab::new(api, project)),
        })
    }
}

fn with_retries<T>(attempt: impl Fn() -> Result<T, ForgeError>) -> Result<T, ForgeError> {
    for usual_wait in WAITS {
        match attempt() {
            Err(ForgeError::Unavailable { wait, .. }) if wait.is_none_or(|wait| wait <= LONGEST_WAIT) => {
                sleep(wait.unwrap_or(usual_wait));
            }
            result => return result,
        }
    }
    attempt()
}

/// `text` with `ours` in place of our earlier part, or else at its end.
fn with_our_part(text: &str, ours: &str) -> String {
    let part = format!("{OPENING}\n{}\n\n{CLOSING}", ours.trim_end());
    // The outermost marks count, since an agent's words between them may hold more.
    let around =
        text.split_once(OPENING).and_then(|(before, rest)| Some((before, rest.rsplit_once(CLOSING)?.1)));
    match around {
        Some((before, after)) => format!("{before}{part}{after}"),
        None if text.trim().is_empty() => part,
        None => format!("{text}\n\n{part}"),
    }
}

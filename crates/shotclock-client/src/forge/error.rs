//! Why a forge has not done what was asked.

use std::time::Duration;

/// No message holds the token, or the login in a remote's URL.
#[derive(Debug, thiserror::Error)]
pub enum ForgeError {
    #[error(
        "the remote is no project on a forge; push to a URL such as https://github.com/OWNER/PROJECT.git"
    )]
    NoProject,
    #[error(
        "{host} is not known as a forge; set deliver.pull_request.api_url to https://{host}/api/v3 for GitHub, \
         or to https://{host}/api/v4 for GitLab"
    )]
    UnknownHost { host: String },
    #[error("a pull request needs a token; export it in {variables}")]
    NoToken { variables: String },
    /// The same request would be refused again.
    #[error("{0}")]
    Refused(String),
    /// The forge is down, slow or rate-limited. It may have said how long to `wait`.
    #[error("{problem}")]
    Unavailable { problem: String, wait: Option<Duration> },
}

impl ForgeError {
    /// Whether trying again later would end the same way.
    pub fn is_final(&self) -> bool {
        !matches!(self, Self::Unavailable { .. })
    }
}

//! From the URL of a git remote to its forge's API.
//!
//! A host's name is never taken for a sign of its forge, since a wrong guess would send it the token.

use ureq::http::Uri;

use super::error::ForgeError;

const GITHUB_API: &str = "https://api.github.com";
const GITLAB_API_PATH: &str = "/api/v4";

/// For a self-hosted forge, the variables of its CI and of its own command: that of its address, and that of its API.
const OWN_FORGES: [(Kind, &str, Option<&str>); 4] = [
    (Kind::GitHub, "GITHUB_SERVER_URL", Some("GITHUB_API_URL")),
    (Kind::GitHub, "GH_HOST", None),
    (Kind::GitLab, "CI_SERVER_URL", Some("CI_API_V4_URL")),
    (Kind::GitLab, "GITLAB_HOST", None),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    GitHub,
    GitLab,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Address {
    pub kind: Kind,
    /// With no final slash.
    pub api_url: String,
    /// `owner/project`, or on GitLab with any groups between.
    pub project: String,
}

impl Address {
    pub fn of(
        remote_url: &str,
        api_url: Option<&str>,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ForgeError> {
        let (host, path) = split_remote(remote_url.trim()).ok_or(ForgeError::NoProject)?;
        let api_url = match api_url {
            Some(url) => url.trim().to_owned(),
            None => public_api(&host)
                .or_else(|| own_api(&host, variable))
                .ok_or(ForgeError::UnknownHost { host })?,
        };
        let api_url = api_url.trim_end_matches('/').to_owned();

        let path = path.trim_matches('/');
        let mut project = path.strip_suffix(".git").unwrap_or(path);
        let mut kind = Kind::GitHub;
        if let Some(site) = api_url.strip_suffix(GITLAB_API_PATH) {
            kind = Kind::GitLab;
            // A GitLab that is served below a path has that in its HTTP remotes too.
            let below = format!("{}/", site.parse::<Uri>().unwrap_or_default().path().trim_matches('/'));
            if remote_url.starts_with("http") {
                project = project.strip_prefix(&below).unwrap_or(project);
            }
        }
        if !project.contains('/') {
            return Err(ForgeError::NoProject);
        }
        Ok(Self { kind, api_url, project: project.into() })
    }

    /// Where the forge's own command looks for a token, in its order.
    pub fn token_variables(&self) -> &'static [&'static str] {
        match self.kind {
            Kind::GitHub if self.api_url.ends_with("/api/v3") => {
                &["GH_ENTERPRISE_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"]
            }
            Kind::GitHub => &["GH_TOKEN", "GITHUB_TOKEN"],
            Kind::GitLab => &["GITLAB_TOKEN"],
        }
    }
}

/// The host and the path of a URL, or of ssh's `user@host:path`. `None` for a folder.
fn split_remote(url: &str) -> Option<(String, String)> {
    let (host, path) = if url.contains("://") {
        let url: Uri = url.parse().ok()?;
        (url.host()?.to_owned(), url.path().to_owned())
    } else {
        let (login, path) = url.split_once(':').filter(|(login, _)| !login.contains('/'))?;
        (login.rsplit('@').next()?.to_owned(), path.to_owned())
    };
    Some((host.to_ascii_lowercase(), path))
}

fn public_api(host: &str) -> Option<String> {
    match host {
        "github.com" | "www.github.com" | "ssh.github.com" => Some(GITHUB_API.into()),
        "gitlab.com" | "altssh.gitlab.com" => Some(format!("https://gitlab.com{GITLAB_API_PATH}")),
        // GitHub's cloud with data residency.
        _ if host.ends_with(".ghe.com") => Some(format!("https://api.{host}")),
        _ => None,
    }
}

fn own_api(host: &str, variable: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    for (kind, site_variable, api_variable) in OWN_FORGES {
        let Some(mut site) = variable(site_variable) else { continue };
        if !site.contains("://") {
            site.insert_str(0, "https://");
        }
        if split_remote(&site).is_some_and(|(own_host, _)| own_host == host) {
            let path = if kind == Kind::GitHub { "/api/v3" } else { GITLAB_API_PATH };
            return api_variable.and_then(variable).or(Some(format!("{}{path}", site.trim_end_matches('/'))));
        }
    }
    None
}

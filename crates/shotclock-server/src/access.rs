//! Who is asking, and what they may do.

use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::http::header::{AUTHORIZATION, COOKIE};
use axum::http::{HeaderMap, Method, StatusCode};
use jiff::Timestamp;
use shotclock_client::TOKEN_VARIABLE;
use shotclock_client::secrets;
use shotclock_store::{At, Home, create_private_dir, write_durably};

use crate::Error;
use crate::problem::{Problem, Result};

pub(crate) const VARIABLES: [(Role, &str); 3] = [
    (Role::Operator, TOKEN_VARIABLE),
    (Role::Reviewer, "SHOTCLOCK_REVIEWER_TOKEN"),
    (Role::Reporter, "SHOTCLOCK_REPORTER_TOKEN"),
];
const COOKIE_NAME: &str = "shotclock";
const SESSION: Duration = Duration::from_hours(7 * 24);
/// Another site cannot make a browser send this, not even one on another port of the same host.
const PROOF_OF_PAGE: &str = "shotclock-page";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Operator,
    Reviewer,
    Reporter,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Need {
    /// To read, or to decide.
    Review,
    Operate,
    Report,
}

impl Role {
    pub fn may(self, need: Need) -> bool {
        matches!(
            (self, need),
            (Self::Operator, _) | (Self::Reviewer, Need::Review) | (Self::Reporter, Need::Report)
        )
    }
}

pub(crate) struct Access {
    tokens: Vec<(Role, String)>,
    key: String,
    is_behind_tls: bool,
    pub token_file: Option<PathBuf>,
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// The secret in `file`, which is made at the first start.
fn kept_secret(file: &Path) -> shotclock_store::Result<String> {
    let kept = || std::fs::read_to_string(file).map(|secret| secret.trim().to_owned());
    if kept().unwrap_or_default().is_empty() {
        write_durably(file, format!("{}\n", secrets::random()).as_bytes())?;
        rustix::fs::chmod(file, 0o600.into()).at("protect", file)?;
    }
    kept().at("read", file)
}

impl Access {
    pub fn load(home: &Home, is_behind_tls: bool) -> std::result::Result<Self, Error> {
        let (folder, mut tokens, mut token_file) =
            (home.server_folder().path().to_owned(), Vec::<(Role, String)>::new(), None);
        create_private_dir(&folder)?;
        for (role, name) in VARIABLES {
            let token = match shotclock_client::setting(name) {
                Some(token) => token,
                None if role == Role::Operator => kept_secret(token_file.insert(folder.join("token")))?,
                None => continue,
            };
            if tokens.iter().any(|(_, other)| *other == token)
                || !token.bytes().all(|byte| byte.is_ascii_graphic())
            {
                return Err(
                    format!("{name} must be ASCII with no spaces, and differ from the other tokens").into()
                );
            }
            tokens.push((role, token));
        }
        Ok(Self { tokens, key: kept_secret(&folder.join("key"))?, is_behind_tls, token_file })
    }

    pub fn sign(&self, parts: &[&str]) -> String {
        secrets::sign(&self.key, parts)
    }

    /// Every token is tried, so the time does not tell which has matched.
    fn role_where(&self, matches: impl Fn(&str) -> bool) -> Option<Role> {
        self.tokens.iter().fold(None, |found, (role, token)| matches(token).then_some(*role).or(found))
    }

    pub fn role_of(&self, given: &str) -> Option<Role> {
        self.role_where(|token| secrets::are_same(given, token))
    }

    /// A cookie holds no token, and ends with the token that it was made from.
    fn session(&self, token: &str, until: &str) -> String {
        format!("{until}.{}", self.sign(&["session", token, until]))
    }

    fn role_in_session(&self, session: &str) -> Option<Role> {
        let (until, _) = session.split_once('.')?;
        let is_current = until.parse().is_ok_and(|until: i64| until > Timestamp::now().as_second());
        self.role_where(|token| secrets::are_same(session, &self.session(token, until)))
            .filter(|_| is_current)
    }

    /// The `Set-Cookie` that signs in with `token`, or without one signs out.
    pub fn cookie(&self, token: Option<&str>) -> String {
        let until = (Timestamp::now() + SESSION).as_second().to_string();
        let (value, seconds) =
            token.map(|token| (self.session(token, &until), SESSION.as_secs())).unwrap_or_default();
        let secure = if self.is_behind_tls { "; Secure" } else { "" };
        format!("{COOKIE_NAME}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}")
    }

    pub fn identify(&self, method: &Method, headers: &HeaderMap) -> Result<Role> {
        let unknown = || {
            Problem::new(
                StatusCode::UNAUTHORIZED,
                "give the server's token as `Authorization: Bearer`, which the CLI takes from SHOTCLOCK_TOKEN",
            )
        };
        if headers.contains_key(AUTHORIZATION) {
            return bearer(headers).and_then(|token| self.role_of(token)).ok_or_else(|| {
                Problem::new(StatusCode::UNAUTHORIZED, "the token is not one of this server's")
            });
        }
        let cookies =
            headers.get_all(COOKIE).iter().flat_map(|line| line.to_str()).flat_map(|line| line.split(';'));
        let mut sessions =
            cookies.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='));
        let role = sessions.find_map(|session| self.role_in_session(session)).ok_or_else(unknown)?;
        match method.is_safe() || headers.contains_key(PROOF_OF_PAGE) {
            true => Ok(role),
            false => Err(Problem::new(
                StatusCode::FORBIDDEN,
                "a cookie is good only for requests from shotclock's own pages",
            )),
        }
    }

    pub fn admit(&self, method: &Method, headers: &HeaderMap, need: Need) -> Result<Role> {
        match self.identify(method, headers)? {
            role if role.may(need) => Ok(role),
            Role::Reporter => {
                Err(Problem::new(StatusCode::FORBIDDEN, "the reporter's token can only report runs"))
            }
            _ => Err(Problem::new(StatusCode::FORBIDDEN, "the reviewer's token can only read and decide")),
        }
    }
}

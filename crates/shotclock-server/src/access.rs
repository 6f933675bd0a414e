//! Who is asking, and what they may do.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::http::header::{AUTHORIZATION, COOKIE};
use axum::http::{HeaderMap, Method};
use jiff::Timestamp;
use shotclock_client::{TOKEN_VARIABLE, secrets};
use shotclock_store::{
    At, Home, create_durable_dir, create_private_dir, remove_tree, sync_tree, write_durably,
};

/// The variable that holds each role's token.
pub(crate) const TOKEN_VARIABLES: [(Role, &str); 3] = [
    (Role::Operator, TOKEN_VARIABLE),
    (Role::Reviewer, "SHOTCLOCK_REVIEWER_TOKEN"),
    (Role::Reporter, "SHOTCLOCK_REPORTER_TOKEN"),
];
const COOKIE_NAME: &str = "shotclock";
const SESSION_LIFETIME: Duration = Duration::from_hours(7 * 24);
/// Another site cannot make a browser send this header, not even one on another port of the same host.
pub(crate) const PAGE_HEADER: &str = "shotclock-page";

/// Whose token a request has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Operator,
    Reviewer,
    Reporter,
}

/// What a route needs its caller to be allowed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Privilege {
    /// To read runs, and to decide their requests.
    Review,
    /// To start, steer, end and delete runs.
    Operate,
    /// To report a run from another machine.
    Report,
}

impl Role {
    pub fn has(self, privilege: Privilege) -> bool {
        match self {
            Self::Operator => true,
            Self::Reviewer => privilege == Privilege::Review,
            Self::Reporter => privilege == Privilege::Report,
        }
    }
}

/// Why the server's tokens cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("{variable} must be ASCII with no spaces, and differ from the other tokens")]
    Invalid { variable: &'static str },
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
}

/// Why a request is not let in.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Denial {
    #[error("give the server's token as `Authorization: Bearer`, which the CLI takes from SHOTCLOCK_TOKEN")]
    NoToken,
    #[error("the token is not one of this server's")]
    UnknownToken,
    #[error("a cookie is good only for requests from shotclock's own pages")]
    CrossSite,
    #[error("the reporter's token can only report runs")]
    OnlyReporter,
    #[error("the reviewer's token can only read and decide")]
    OnlyReviewer,
}

/// The secret from which cookies, approval links and pods' tokens are derived.
#[derive(Clone)]
pub(crate) struct SigningKey(String);

impl SigningKey {
    pub fn sign(&self, parts: &[&str]) -> String {
        secrets::sign(&self.0, parts)
    }
}

/// The server's tokens, and the checks of requests against them.
pub(crate) struct Access {
    pub key: SigningKey,
    /// Where the operator's token is kept, unless a variable gave it.
    pub token_file: Option<PathBuf>,
    tokens: Vec<Token>,
    is_behind_tls: bool,
    /// Has an empty file for each session that was ended before its time.
    signed_out: PathBuf,
}

/// One role's secret.
struct Token {
    role: Role,
    secret: String,
}

impl Access {
    pub fn load(home: &Home, public_url: Option<&str>) -> Result<Self, TokenError> {
        let folder = home.server_folder().path().to_owned();
        create_private_dir(&folder)?;
        let mut tokens = Vec::<Token>::new();
        let mut token_file = None;
        for (role, variable) in TOKEN_VARIABLES {
            let secret = match shotclock_client::setting(variable) {
                Some(secret) => secret,
                None if role == Role::Operator => {
                    read_or_create_secret(token_file.insert(folder.join("token")))?
                }
                None => continue,
            };
            let is_repeated = tokens.iter().any(|other| other.secret == secret);
            if is_repeated || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(TokenError::Invalid { variable });
            }
            tokens.push(Token { role, secret });
        }
        let key = SigningKey(read_or_create_secret(&folder.join("key"))?);
        // The folder may be new too, and its secrets last only if its own name does.
        sync_tree(&folder)?;
        let is_behind_tls = public_url.is_some_and(|url| url.starts_with("https:"));
        Ok(Self { key, token_file, tokens, is_behind_tls, signed_out: folder.join("signed-out") })
    }

    /// Checks that the caller has `privilege`.
    pub fn authorize(
        &self,
        method: &Method,
        headers: &HeaderMap,
        privilege: Privilege,
    ) -> Result<Role, Denial> {
        match self.identify(method, headers)? {
            role if role.has(privilege) => Ok(role),
            Role::Reporter => Err(Denial::OnlyReporter),
            _ => Err(Denial::OnlyReviewer),
        }
    }

    /// The caller's role, by a bearer token or else by a cookie.
    pub fn identify(&self, method: &Method, headers: &HeaderMap) -> Result<Role, Denial> {
        if headers.contains_key(AUTHORIZATION) {
            let token = bearer_token(headers).ok_or(Denial::UnknownToken)?;
            return self.role_of_token(token).ok_or(Denial::UnknownToken);
        }
        let role =
            sessions_in(headers).find_map(|session| self.role_of_session(session)).ok_or(Denial::NoToken)?;
        if !method.is_safe() && !headers.contains_key(PAGE_HEADER) {
            return Err(Denial::CrossSite);
        }
        Ok(role)
    }

    pub fn role_of_token(&self, given: &str) -> Option<Role> {
        self.find_role(|secret| secrets::are_same(given, secret))
    }

    fn role_of_session(&self, cookie: &str) -> Option<Role> {
        let (session, _) = cookie.rsplit_once('.')?;
        let role = self.find_role(|secret| secrets::are_same(cookie, &self.signed(secret, session)))?;
        (!has_expired(session) && !self.signed_out.join(session).exists()).then_some(role)
    }

    /// Tries every token, so that the time taken does not tell which one matched.
    fn find_role(&self, matches: impl Fn(&str) -> bool) -> Option<Role> {
        let mut found = None;
        for token in &self.tokens {
            if matches(&token.secret) {
                found = Some(token.role);
            }
        }
        found
    }

    /// A cookie's value. It holds no token, and stops working when the token that it was made from changes.
    fn signed(&self, token: &str, session: &str) -> String {
        format!("{session}.{}", self.key.sign(&["session", token, session]))
    }

    /// The `Set-Cookie` value that signs a browser in.
    pub fn sign_in_cookie(&self, token: &str) -> String {
        let session = format!("{}-{}", (Timestamp::now() + SESSION_LIFETIME).as_second(), secrets::random());
        self.cookie(&self.signed(token, &session), SESSION_LIFETIME)
    }

    /// Ends the request's sessions, also for a copy of their cookies. Returns the `Set-Cookie` value. It blocks.
    pub fn sign_out(&self, headers: &HeaderMap) -> shotclock_store::Result<String> {
        create_durable_dir(&self.signed_out)?;
        for entry in std::fs::read_dir(&self.signed_out).at("read", &self.signed_out)?.flatten() {
            if has_expired(&entry.file_name().to_string_lossy()) {
                remove_tree(&entry.path())?;
            }
        }
        let cookies = sessions_in(headers).filter(|cookie| self.role_of_session(cookie).is_some());
        for (session, _) in cookies.filter_map(|cookie| cookie.rsplit_once('.')) {
            write_durably(&self.signed_out.join(session), b"")?;
        }
        Ok(self.cookie("", Duration::ZERO))
    }

    fn cookie(&self, value: &str, lifetime: Duration) -> String {
        let seconds = lifetime.as_secs();
        let secure = if self.is_behind_tls { "; Secure" } else { "" };
        format!("{COOKIE_NAME}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}")
    }
}

/// A session is named by its end, in Unix seconds, and a random part.
fn has_expired(session: &str) -> bool {
    let end = session.split('-').next().and_then(|seconds| seconds.parse::<i64>().ok());
    end.is_none_or(|end| end <= Timestamp::now().as_second())
}

pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// The values of the request's cookies that have our name.
fn sessions_in(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let cookies = lines.flat_map(|line| line.split(';'));
    cookies.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='))
}

/// A file that cannot be read is never replaced, since that would void every cookie, link and pod's token.
fn read_or_create_secret(file: &Path) -> shotclock_store::Result<String> {
    let stored = match std::fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.at("read", file)?,
    };
    if !stored.trim().is_empty() {
        return Ok(stored.trim().to_owned());
    }
    write_durably(file, format!("{}\n", secrets::random()).as_bytes())?;
    rustix::fs::chmod(file, 0o600.into()).at("protect", file)?;
    // Read back, in case another server on this home has just written its own.
    Ok(std::fs::read_to_string(file).at("read", file)?.trim().to_owned())
}

//! Git for a remote: it asks nobody for a password, and falls back on a forge's token.

use std::ffi::OsString;

use crate::git::{Env, GitCommand, GitFailure, GitRunner, add_settings};

const TOKEN_VARIABLE: &str = "SHOTCLOCK_PUSH_TOKEN";
/// The token stays out of every command line and file. Both forges take it with any user's name.
const HELPER: &str = r#"!f() { test "$1" != get || printf 'username=x-access-token\npassword=%s\n' "$SHOTCLOCK_PUSH_TOKEN"; }; f"#;
/// What git and Git LFS say when they have no login, or a wrong one.
const WANTS_A_LOGIN: [&str; 4] =
    ["could not read Username", "could not read Password", "Authentication failed", "Git credentials for"];

/// Runs git with the user's own credentials, and once more with the token if a server wants others.
pub struct WithToken<'a, R> {
    runner: &'a R,
    /// The only server that gets the token, and the token.
    login: Option<(String, String)>,
}

impl<'a, R: GitRunner> WithToken<'a, R> {
    /// `token` is for the server of `url`, and is of no use unless that speaks HTTP.
    pub fn new(runner: &'a R, url: &str, token: Option<&str>) -> Self {
        Self { runner, login: http_server(url).zip(token.map(String::from)) }
    }
}

impl<R: GitRunner> GitRunner for WithToken<'_, R> {
    fn host_env(&self) -> Env {
        let mut env = self.runner.host_env();
        // A desktop sets this to a program that opens a window.
        if !env.iter().any(|(name, _)| name == "SSH_ASKPASS_REQUIRE") {
            env.retain(|(name, _)| name != "SSH_ASKPASS");
            env.push(("SSH_ASKPASS_REQUIRE".into(), "never".into()));
        }
        env.push(("GCM_INTERACTIVE".into(), "never".into()));
        env.push(("LC_ALL".into(), "C".into()));
        env
    }

    async fn run(&self, command: GitCommand<'_>, mut stdout: impl FnMut(&[u8])) -> Result<(), GitFailure> {
        let first = GitCommand { stdin: command.stdin.clone(), ..command };
        let result = self.runner.run(first, &mut stdout).await;
        let (Err(GitFailure::Exited { stderr, .. }), Some((server, token))) = (&result, &self.login) else {
            return result;
        };
        if !WANTS_A_LOGIN.iter().any(|words| stderr.contains(words)) {
            return result;
        }
        let mut env = command.env.clone();
        env.push((TOKEN_VARIABLE.into(), OsString::from(token)));
        // The empty value sets the user's helpers aside, which would otherwise be told to store the token.
        let key = format!("credential.{server}.helper");
        add_settings(&mut env, [(key.as_str(), ""), (key.as_str(), HELPER)]);
        self.runner.run(GitCommand { env: &env, ..command }, stdout).await
    }
}

/// The scheme, host and port of an HTTP URL.
fn http_server(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://").filter(|(scheme, _)| matches!(*scheme, "http" | "https"))?;
    let host = rest.split('/').next()?.rsplit('@').next()?;
    Some(format!("{scheme}://{host}"))
}

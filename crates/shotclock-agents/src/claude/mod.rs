//! Claude Code in headless stream-json mode: one process, one session, many turns.

mod failure;
mod meter;
mod model;
mod protocol;
mod wire;

use self::protocol::Claude;
use crate::lines::{Input, Lines};
use crate::{Credential, Launch, Setup, Vendor, text_of};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "claude",
    install: "npm install -g @anthropic-ai/claude-code",
    tested_version: "2.1.358",
    key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
    base_url_variable: "ANTHROPIC_BASE_URL",
    api_host: "api.anthropic.com",
    login_hosts: &["platform.claude.com", "api.anthropic.com"],
    login_folder: ("CLAUDE_CONFIG_DIR", ".claude"),
    login_file: ".credentials.json",
};

#[rustfmt::skip]
const FLAGS: &[&str] = &[
    "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose",
    // Without this, long thinking prints nothing and looks like a stall.
    "--include-partial-messages",
    // `bypassPermissions` is refused for root. This way the runner answers each request.
    "--permission-mode", "manual", "--permission-prompt-tool", "stdio",
    // The workspace's own hooks and MCP servers would otherwise run unasked.
    "--setting-sources", "user", "--strict-mcp-config",
    // These promise a later turn without listing a task, so the run would end before it.
    "--disallowedTools=ScheduleWakeup,CronCreate",
];

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let agent = &setup.job.agent;
    let mut argv = if agent.command.is_empty() { vec![VENDOR.program.into()] } else { agent.command.clone() };
    argv.extend(FLAGS.iter().map(|flag| flag.to_string()));
    let valued = [
        // Shutting out the workspace's settings also drops its CLAUDE.md. As an added folder, it keeps it.
        ("--add-dir", Some(text_of(setup.workspace))),
        ("--model", agent.model.clone()),
        // A backstop, should the running total not be given in mid-turn.
        ("--max-budget-usd", setup.job.limits.cost_usd.map(|cap| cap.to_string())),
        ("--resume", setup.resume.map(Into::into)),
    ];
    argv.extend(valued.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten());
    argv.extend(agent.args.iter().cloned());

    let mut env = vec![
        ("CLAUDE_CONFIG_DIR", text_of(&setup.home.join(".claude"))),
        ("CLAUDE_CODE_TMPDIR", text_of(setup.task_logs)),
        ("CLAUDE_ENV_FILE", text_of(setup.shell_hook)),
        ("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1".into()),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
        // A bad request would otherwise be tried on older models without a word.
        ("CLAUDE_CODE_NO_MODEL_FALLBACK", "1".into()),
    ];
    let credential = setup.sign_in.map(|sign_in| &sign_in.credential);
    env.extend(setup.sign_in.and_then(|sign_in| Some((VENDOR.base_url_variable, sign_in.base_url.clone()?))));
    env.extend(match credential {
        Some(Credential::Key { variable, value }) => Some((*variable, value.clone())),
        // The login's token rotates, so its store is shared and never copied.
        Some(Credential::Host(folder)) => Some(("CLAUDE_SECURESTORAGE_CONFIG_DIR", text_of(folder))),
        Some(Credential::None) | None => None,
    });

    let mut input = Input::default();
    let claude =
        Claude::new(setup.resume.is_some(), matches!(credential, Some(Credential::Host(_))), &mut input);
    Launch { argv, env, adapter: Box::new(Lines::new(claude, input)) }
}

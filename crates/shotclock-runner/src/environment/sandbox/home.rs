//! The agent's own home, and who it is there.

use std::fs;
use std::path::Path;

use shotclock_agents::Content;
use shotclock_sandbox::{Access, inner_ids};
use shotclock_store::{At, Result};
use shotclock_workspace::GitSettings;

use super::contents::Contents;
use crate::environment::host::Environment;
use crate::environment::variables::shell;
use crate::plan::variables::host_variable;

/// The host's other settings for git may hold credentials, or name programs that are not in the sandbox.
const GIT_SETTINGS: [(&str, &str); 4] =
    [("user", "name"), ("user", "email"), ("init", "defaultbranch"), ("core", "autocrlf")];
const GIT_IDENTITY: [&str; 4] =
    ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];

pub(super) fn add_home(
    contents: &mut Contents,
    environment: &Environment,
    settings: &GitSettings,
) -> Result<()> {
    let private = &environment.folder.private;
    let home = private.agent_home();
    contents.layout.grant(&home, Access::Write);
    contents.layout.grant(&private.notices(), Access::Read);
    contents.set_path("HOME", &home);
    add_git_settings(contents, environment, settings)?;

    if contents.kind.has_own_mounts() {
        contents.set_variable("TMPDIR", "/tmp");
    } else {
        let tmp = private.tmp();
        fs::create_dir_all(&tmp).at("create", &tmp)?;
        contents.layout.grant(&tmp, Access::Write);
        contents.set_path("TMPDIR", &tmp);
    }
    if contents.kind.has_own_user() {
        add_user(contents, &home);
    }
    Ok(())
}

fn add_git_settings(
    contents: &mut Contents,
    environment: &Environment,
    settings: &GitSettings,
) -> Result<()> {
    let ignores = String::from_utf8_lossy(&settings.global_ignores()).into_owned();
    environment.agent_files.fill_home(&[
        (".config/git/ignore".into(), Content::Text(ignores)),
        (".gitconfig".into(), Content::Text(git_config(settings))),
    ])?;
    for name in GIT_IDENTITY {
        if let Some(value) = host_variable(name) {
            contents.set_variable(name, value);
        }
    }
    // The key to sign with is not in the sandbox.
    if settings.get("commit.gpgsign").is_some() {
        contents.set_variable("GIT_CONFIG_COUNT", "1");
        contents.set_variable("GIT_CONFIG_KEY_0", "commit.gpgsign");
        contents.set_variable("GIT_CONFIG_VALUE_0", "false");
    }
    Ok(())
}

fn git_config(settings: &GitSettings) -> String {
    let mut config = String::new();
    for (section, key) in GIT_SETTINGS {
        if let Some(value) = settings.get(&format!("{section}.{key}")) {
            let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', " ");
            config += &format!("[{section}]\n{key} = \"{escaped}\"\n");
        }
    }
    // Owners look different from inside, and whatever git runs there is confined too.
    config + "[safe]\ndirectory = *\n"
}

/// Many programs look their user up, and some take the home from there.
fn add_user(contents: &mut Contents, home: &Path) {
    let (user, group) = inner_ids();
    let name = match host_variable("USER") {
        Some(name) if name != "root" && !name.is_empty() => name,
        _ => "agent".into(),
    };
    let users = format!(
        "{name}:x:{user}:{group}::{}:{}\nnobody:x:65534:65534::/:/bin/false\n",
        home.display(),
        shell()
    );
    let groups = format!("{name}:x:{group}:\nnogroup:x:65534:\n");
    contents.layout.grant(Path::new("/etc/passwd"), Access::Text(users));
    contents.layout.grant(Path::new("/etc/group"), Access::Text(groups));
    contents.set_variable("USER", &name);
    contents.set_variable("LOGNAME", name);
}

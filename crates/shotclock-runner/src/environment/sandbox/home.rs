//! The homes of the agent and of its check, and who they are there.

use std::path::Path;

use shotclock_agents::Content;
use shotclock_sandbox::{Access, inner_ids};
use shotclock_workspace::GitSettings;

use super::contents::{Contents, real_home};
use super::folders::GuestFolders;
use crate::environment::variables::shell;
use crate::plan::variables::host_variable;

/// Where the home is if the user has none, or shares the whole of it. The agent and its checks must agree on a path.
const OTHER_HOME: &str = "/sandbox-home";
const GIT_IDENTITY: [&str; 4] =
    ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];

/// Gives a program its folders. With mounts, its home is at the path of the user's own, so that all which is lent
/// from there is where its tool looks for it.
pub(super) fn move_into(contents: &mut Contents, folders: &GuestFolders) {
    let layout = &mut contents.layout;
    let mut home = folders.home.as_path();
    let mut tmp = folders.tmp.as_path();
    if contents.kind.has_own_mounts() {
        layout.keep_in(Path::new("/tmp"), tmp);
        layout.keep_in(Path::new("/var/tmp"), &folders.var_tmp());
        layout.set_cache_layers(folders.cache_layers());
        tmp = Path::new("/tmp");
    } else {
        layout.grant(tmp, Access::Write);
        layout.grant(&folders.home_of_setup(), Access::Read);
    }
    let places = real_home().into_iter().chain([Path::new(OTHER_HOME)]);
    match places.filter(|_| contents.kind.has_own_mounts()).find(|place| layout.keep_in(place, home)) {
        Some(place) => home = place,
        None => layout.grant(home, Access::Write),
    }

    contents.set_path("HOME", home);
    contents.set_path("TMPDIR", tmp);
    for (name, path) in std::mem::take(&mut contents.home_variables) {
        contents.set_path(name, &home.join(path));
    }
    if contents.kind.has_own_user() {
        add_user(contents, home);
    }
}

pub(super) fn add_git_settings(contents: &mut Contents, settings: &GitSettings) {
    let text = |bytes: Vec<u8>| Content::Text(String::from_utf8_lossy(&bytes).into_owned());
    contents.home_files.extend([
        (".config/git/ignore".into(), text(settings.global_ignores())),
        (".config/git/attributes".into(), text(settings.global_attributes())),
        (".gitconfig".into(), Content::Text(settings.for_agent_home())),
    ]);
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

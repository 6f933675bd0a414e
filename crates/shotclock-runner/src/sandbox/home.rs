//! The agent's own home, and who it is there.

use std::fs;
use std::path::Path;

use shotclock_agents::Content;
use shotclock_sandbox::{Access, Walls, inner_ids};
use shotclock_store::At;

use super::Sandbox;
use crate::context::Context;
use crate::env::{self, host_variable};
use crate::git::Settings;

/// The host's other settings for git may hold credentials, or name programs that are not in the sandbox.
const GIT_SETTINGS: [(&str, &str); 4] =
    [("user", "name"), ("user", "email"), ("init", "defaultbranch"), ("core", "autocrlf")];
const GIT_IDENTITY: [&str; 4] =
    ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];

impl Sandbox {
    pub(super) fn add_home(&mut self, context: &Context, settings: &Settings) -> shotclock_store::Result<()> {
        let home = context.desk.home();
        self.layout.grant(&home, Access::Write);
        self.layout.grant(&context.desk.notices(), Access::Read);
        self.set("HOME", &home);

        let ignored = String::from_utf8_lossy(&settings.ignored_everywhere()).into_owned();
        let files = [(".config/git/ignore", ignored), (".gitconfig", git_config(settings))];
        context.desk.furnish_home(&files.map(|(path, text)| (path.into(), Content::Text(text))))?;
        self.variables.extend(GIT_IDENTITY.into_iter().filter_map(|name| Some((name, host_variable(name)?))));

        // The key to sign with is not in the sandbox.
        if settings.get("commit.gpgsign").is_some() {
            let unsigned = [
                ("GIT_CONFIG_COUNT", "1"),
                ("GIT_CONFIG_KEY_0", "commit.gpgsign"),
                ("GIT_CONFIG_VALUE_0", "false"),
            ];
            self.variables.extend(unsigned.map(|(name, value)| (name, value.into())));
        }

        if self.walls == Walls::Full {
            self.set("TMPDIR", Path::new("/tmp"));
            self.add_user(&home);
        } else {
            let temporary = context.folder.private.tmp();
            fs::create_dir_all(&temporary).at("create", &temporary)?;
            self.layout.grant(&temporary, Access::Write);
            self.set("TMPDIR", &temporary);
        }
        Ok(())
    }

    /// Many programs look their user up, and some take the home from there.
    fn add_user(&mut self, home: &Path) {
        let (user, group) = inner_ids();
        let name =
            host_variable("USER").filter(|name| name != "root" && !name.is_empty()).unwrap_or("agent".into());
        let users = format!(
            "{name}:x:{user}:{group}::{}:{}\nnobody:x:65534:65534::/:/bin/false\n",
            home.display(),
            env::shell()
        );
        self.layout.grant(Path::new("/etc/passwd"), Access::Text(users));
        self.layout
            .grant(Path::new("/etc/group"), Access::Text(format!("{name}:x:{group}:\nnogroup:x:65534:\n")));
        self.variables.extend([("USER", name.clone()), ("LOGNAME", name)]);
    }
}

fn git_config(settings: &Settings) -> String {
    let set = GIT_SETTINGS.iter().filter_map(|(section, key)| {
        let value = settings
            .get(&format!("{section}.{key}"))?
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', " ");
        Some(format!("[{section}]\n{key} = \"{value}\"\n"))
    });
    // Owners look different from inside, and whatever git runs there is confined too.
    set.chain(["[safe]\ndirectory = *\n".into()]).collect()
}

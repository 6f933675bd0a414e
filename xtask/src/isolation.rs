//! Real agents and peers contact their vendors by default. They run only where that cannot work, and where
//! there is no credential to find.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

use anyhow::{Context, Result, ensure};
use rustix::process::{getegid, geteuid};

use crate::shell::CommandExt;

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";
const MADE_UP_KEY: &str = "sk-ant-made-up-key-for-tests";

const NOBODY: u32 = 65534;

/// Whom a suite runs as.
#[derive(Clone, Copy, PartialEq)]
pub enum User {
    /// For an ordinary caller, only the root of a user namespace.
    Root,
    /// For root, `nobody`.
    Ordinary,
}

impl User {
    pub fn caller() -> Self {
        if geteuid().is_root() { Self::Root } else { Self::Ordinary }
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Root { "root" } else { "an ordinary user" })
    }
}

/// Runs `program` with loopback as its only network, `home` as its home, and an environment that holds
/// nothing of the caller's. The folders of `tools` lead its `PATH`, in order.
pub fn command(program: &Path, home: &Path, tools: &[PathBuf]) -> Result<Command> {
    command_as(User::caller(), &[], program, home, tools)
}

/// The same as `user`, who must be able to reach the files in `needed`.
pub fn command_as(
    user: User,
    needed: &[&Path],
    program: &Path,
    home: &Path,
    tools: &[PathBuf],
) -> Result<Command> {
    let folders = tools.iter().filter_map(|tool| tool.parent().map(Path::to_owned));
    let path = env::join_paths(folders.chain(env::split_paths(SYSTEM_PATH)))?;
    let isolated = |program: &Path| -> Result<Command> {
        let mut command = in_namespace(user, needed, home)?;
        command
            .arg(program)
            .env_clear()
            .env("PATH", &path)
            .env("HOME", home)
            .env("ANTHROPIC_API_KEY", MADE_UP_KEY);
        Ok(command)
    };
    isolated(Path::new("true"))?.run().context(
        "cannot make a network namespace: install util-linux 2.38 or newer and iproute2, \
         and either allow unprivileged user namespaces or run as root",
    )?;
    isolated(program)
}

fn in_namespace(user: User, needed: &[&Path], home: &Path) -> Result<Command> {
    let mut command = Command::new("unshare");
    let mut preparation = "ip link set lo up".to_owned();
    // The command that becomes `user`, once the preparation has been done as root.
    let mut switch_user = Vec::new();
    match (User::caller(), user) {
        (User::Root, User::Root) => {}
        (User::Root, User::Ordinary) => {
            command.arg("--mount");
            preparation += &open_closed_folders(needed, home)?;
            switch_user = vec![
                "setpriv".into(),
                format!("--reuid={NOBODY}"),
                format!("--regid={NOBODY}"),
                "--clear-groups".into(),
            ];
        }
        // Only root can bring loopback up.
        (User::Ordinary, User::Root) => {
            command.arg("--map-root-user");
        }
        (User::Ordinary, User::Ordinary) => {
            command.arg("--map-root-user");
            switch_user = vec![
                "unshare".into(),
                format!("--map-user={}", geteuid().as_raw()),
                format!("--map-group={}", getegid().as_raw()),
            ];
        }
    }
    command.args(["--net", "sh", "-c", &format!(r#"{preparation} && exec "$@""#), "sh"]).args(switch_user);
    Ok(command)
}

/// Shell text that lets `nobody` through the closed folders above `needed`, such as root's home, in one
/// mount namespace only. An overlay takes its mode from its top layer, here an empty folder.
fn open_closed_folders(needed: &[&Path], home: &Path) -> Result<String> {
    let open = home.join("open");
    fs::create_dir_all(&open)?;
    std::os::unix::fs::chown(home, Some(NOBODY), Some(NOBODY))?;
    let is_closed =
        |folder: &&Path| folder.metadata().is_ok_and(|found| found.is_dir() && found.mode() & 0o001 == 0);
    let closed: BTreeSet<_> = needed.iter().flat_map(|path| path.ancestors()).filter(is_closed).collect();
    let mut text = String::new();
    for folder in closed {
        let layers = format!("lowerdir={}:{}", open.display(), folder.display());
        let folder = folder.to_string_lossy();
        text += " && ";
        text += &shlex::try_join(["mount", "-t", "overlay", "-o", &layers, "overlay", &folder])?;
    }
    Ok(text)
}

/// Fails unless this process was started by [`command`].
pub fn ensure_inside() -> Result<()> {
    let has_our_key = env::var("ANTHROPIC_API_KEY").is_ok_and(|key| key == MADE_UP_KEY);
    ensure!(has_our_key && procfs::net::route()?.is_empty(), "refusing to run agents outside the namespace");
    Ok(())
}

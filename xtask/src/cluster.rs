//! A place in which the cluster tests can start a real Kubernetes and leave no trace of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use crate::shell::{CommandExt, cargo_build, root};
use crate::{suites, tools};

const KUBERNETES: &str = "kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3";
const FROM_DEBIAN: &str = "busybox-static containerd containernetworking-plugins etcd-server runc";
const CGROUPS: &str = "/sys/fs/cgroup";

pub fn test(args: &[std::ffi::OsString]) -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "a kubelet needs root");
    ensure!(
        !Path::new(CGROUPS).join("cgroup.controllers").exists(),
        "this suite needs cgroup v1 or the hybrid layout"
    );
    let kubectl = tools::conda("kubectl", KUBERNETES)?;
    let debian = tools::debian("cluster", FROM_DEBIAN)?;
    let shotclock = suites::debug_binary()?;
    let tests = cargo_build(&["--package", "xtask", "--test"], "cluster")?;
    let state = root().join("target/cluster");
    _ = fs::remove_dir_all(&state);
    fs::create_dir_all(&state)?;

    let path = [kubectl.with_file_name(""), debian.join("usr/bin"), debian.join("usr/sbin")];
    let path = std::env::join_paths(
        path.into_iter().chain(["/usr/sbin", "/usr/bin", "/sbin", "/bin"].map(Into::into)),
    )?;
    let groups = Cgroups::below_our_own()?;
    let joins: String =
        groups.0.iter().map(|group| format!("echo $$ > {:?} && ", group.join("cgroup.procs"))).collect();
    // When the first process of a PID namespace ends, the kernel kills every daemon and pod in it.
    Command::new("sh")
        .args([
            "-c",
            &format!("{joins}exec \"$@\""),
            "sh",
            "setpriv",
            "--pdeathsig=KILL",
            "unshare",
            "--fork",
            "--kill-child",
        ])
        .args(["--cgroup", "--ipc", "--net", "--pid", "--uts", "--mount-proc"])
        .arg(root().join("xtask/tests/cluster/enter.sh"))
        .arg(tests)
        .arg("--test-threads=1")
        .args(args)
        .env_clear()
        .env("PATH", path)
        .envs([("HOME", &state), ("SHOTCLOCK_BIN", &shotclock), ("DEBIAN_TOOLS", &debian)])
        .current_dir(&state)
        .run()
        .with_context(|| format!("the daemons' logs are in {}", state.display()))
}

/// A new group in each hierarchy, for the kubelet to take for the root.
struct Cgroups(Vec<PathBuf>);

impl Cgroups {
    fn below_our_own() -> Result<Self> {
        let mut made = Self(Vec::new());
        for own in procfs::process::Process::myself()?.cgroups()? {
            let hierarchy = if own.controllers.is_empty() {
                "unified".into()
            } else {
                own.controllers.join(",").replace("name=", "")
            };
            let parent = Path::new(CGROUPS).join(hierarchy).join(own.pathname.trim_start_matches('/'));
            if parent.is_dir() {
                let group = made.0.push_mut(parent.join(format!("shotclock-test-{}", std::process::id())));
                fs::create_dir(&group)?;
                // A new cpuset has no processors and no memory.
                for setting in ["cpuset.cpus", "cpuset.mems"] {
                    if group.join(setting).exists() {
                        fs::write(group.join(setting), fs::read(parent.join(setting))?)?;
                    }
                }
            }
        }
        Ok(made)
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        for group in &self.0 {
            if let Err(error) = xtask::wait_for("a cgroup to empty", || try_remove(group).then_some(())) {
                eprintln!("{error}: {}", group.display());
            }
        }
    }
}

/// Removes a cgroup and those below it. That fails for as long as a process is in one.
fn try_remove(group: &Path) -> bool {
    for entry in WalkDir::new(group).contents_first(true).into_iter().flatten() {
        _ = fs::remove_dir(entry.path());
    }
    !group.exists()
}

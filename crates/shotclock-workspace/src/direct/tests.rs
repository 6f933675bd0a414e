//! Baselines, guarded paths and locks, on real folders and with real git.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::{Command, Stdio};
use std::task::{Context, Poll, Waker};

use bytesize::ByteSize;
use shotclock_core::job::{Draft, Job};
use shotclock_store::PrivateDir;
use shotclock_store::redact::Redactor;
use tempfile::TempDir;

use super::{Baseline, GuardedPaths, WorkspaceLock, is_locked};
use crate::change::{Patch, PatchOptions};
use crate::git::{Env, GitCommand, GitFailure, GitRunner};
use crate::repository::Repository;
use crate::settings::GitSettings;

const REPOSITORY: &str = "git init -q; mkdir -p part tests; echo one | tee kept gone part/a tests/a; \
                          echo '*.log' > .gitignore; git add .; git commit -qm start";

/// Runs git to its end before it returns, so no future is ever pending.
struct BlockingGit;

impl GitRunner for BlockingGit {
    fn host_env(&self) -> Env {
        let mut env: Env = vec![("PATH".into(), std::env::var_os("PATH").unwrap())];
        env.push(("GIT_CONFIG_NOSYSTEM".into(), "1".into()));
        for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
            env.push((name.into(), "t".into()));
        }
        env
    }

    async fn run(&self, command: GitCommand<'_>, mut stdout: impl FnMut(&[u8])) -> Result<(), GitFailure> {
        let mut git = Command::new("git");
        git.args(command.args).env_clear().envs(command.env.iter().cloned()).current_dir(command.dir);
        let mut child =
            git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&command.stdin).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success(),
            "git {:?}: {}",
            command.args,
            String::from_utf8_lossy(&output.stderr)
        );
        stdout(&output.stdout);
        Ok(())
    }
}

fn finish<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => panic!("nothing here waits"),
    }
}

/// A folder `work`, with room beside it.
struct Folder {
    outer: PathBuf,
    work: PathBuf,
    _dir: TempDir,
}

impl Folder {
    fn new(preparation: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let outer = dir.path().canonicalize().unwrap();
        let folder = Self { work: outer.join("work"), outer, _dir: dir };
        fs::create_dir(&folder.work).unwrap();
        folder.sh(preparation);
        folder
    }

    #[track_caller]
    fn sh(&self, text: &str) {
        let mut shell = Command::new("sh");
        shell.args(["-ec", text]).env_clear().envs(BlockingGit.host_env()).current_dir(&self.work);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    fn baseline(&self, workspace: &str) -> Baseline {
        let workspace: PathBuf = self.work.join(workspace).components().collect();
        let repository = Repository::discover(&workspace);
        let repository = repository.as_ref();
        let settings = finish(GitSettings::read(&BlockingGit, &workspace));
        let home = self.outer.join("state");
        let baseline =
            Baseline::new(&BlockingGit, home.join("git"), &workspace, repository, &settings, &home);
        finish(baseline.take(&BlockingGit, repository, &settings)).unwrap();
        baseline
    }

    fn patch(&self, baseline: &Baseline) -> (String, Patch) {
        let path = self.outer.join("changes.patch");
        let options = PatchOptions { path: &path, max_size: ByteSize::mib(1), redactor: &Redactor::new(&[]) };
        let written = finish(baseline.write_patch(&BlockingGit, &options)).unwrap();
        (fs::read_to_string(path).unwrap(), written)
    }

    /// The guarded paths of `job`, read as by a runner that follows any earlier one.
    fn guard(&self, job: &Job) -> GuardedPaths {
        let private = PrivateDir::at(self.outer.clone());
        let mut paths =
            GuardedPaths::of(job, Some(&self.work.join("job.toml")), &self.work, &self.outer.join("state"));
        paths.read(GuardedPaths::load(&private).unwrap().unwrap_or_default(), &private).unwrap();
        paths
    }
}

fn changes(baseline: &Baseline) -> Vec<String> {
    let paths = finish(baseline.changed_paths(&BlockingGit)).unwrap();
    paths.iter().map(|changed| format!("{} {}", changed.status.as_str(), changed.path.display())).collect()
}

fn fingerprint(baseline: &Baseline) -> String {
    finish(baseline.fingerprint(&BlockingGit)).unwrap()
}

fn job(settings: &str) -> Job {
    let text = format!("prompt = 'p'\nagent.kind = 'claude'\n{settings}");
    Draft::from_file(Path::new("job.toml"), text).unwrap().resolve().unwrap().job
}

#[test]
fn changed_paths_leave_out_what_was_uncommitted_and_what_is_ignored() {
    let folder = Folder::new(&format!("{REPOSITORY}; echo mine | tee draft part/a"));
    let baseline = folder.baseline("");
    assert_eq!(changes(&baseline), [""; 0]);
    folder.sh("echo two >> kept; mv gone \"$(printf 'new\\377')\"; touch build.log; git commit -qam agent");
    assert_eq!(changes(&baseline), ["removed gone", "changed kept", "added new\u{fffd}"]);
}

#[test]
fn changed_paths_start_from_the_workspace_and_the_patch_from_the_top() {
    let folder = Folder::new(REPOSITORY);
    let baseline = folder.baseline("part");
    folder.sh("printf 'two\\nthree\\n' | tee kept part/a; printf '\\0' > part/binary");
    assert_eq!(changes(&baseline), ["changed a", "added binary"]);
    let (_, written) = folder.patch(&baseline);
    let lines: Vec<_> =
        written.stats.iter().map(|file| (file.path.as_str(), file.added, file.removed)).collect();
    assert_eq!(lines, [("part/a", 2, 1), ("part/binary", 0, 0)]);
}

#[test]
fn a_folder_outside_git_has_a_baseline() {
    let folder = Folder::new("echo one > kept; echo '*.log' > .gitignore");
    let baseline = folder.baseline("");
    folder.sh("echo two > kept; touch new build.log");
    assert_eq!(changes(&baseline), ["changed kept", "added new"]);
    assert!(folder.patch(&baseline).0.contains("-one\n+two\n"));

    let empty = Folder::new("true");
    let baseline = empty.baseline("");
    empty.sh("touch new");
    assert_eq!(changes(&baseline), ["added new"]);
}

#[test]
fn a_comparison_does_not_depend_on_earlier_ones() {
    let folder = Folder::new(&format!("{REPOSITORY}; echo one > tracked.log; git add -f tracked.log"));
    let baseline = folder.baseline("");
    folder.sh("rm tracked.log");
    assert_eq!(changes(&baseline), ["removed tracked.log"]);
    folder.sh("echo one > tracked.log");
    assert_eq!(changes(&baseline), [""; 0]);
}

/// This is how 0.1.0 leaves the folder of a parked run.
#[test]
fn the_stored_tree_holds_where_the_index_has_moved_on() {
    let folder = Folder::new(REPOSITORY);
    let baseline = folder.baseline("");
    folder.sh("export GIT_DIR=../state/git; printf %s $(git write-tree) > $GIT_DIR/baseline; \
               echo two > kept; git --work-tree . add kept");
    assert_eq!(changes(&baseline), ["changed kept"]);
}

#[test]
fn the_fingerprint_follows_content_and_kind_but_not_times_or_ignored_files() {
    let folder = Folder::new(REPOSITORY);
    let baseline = folder.baseline("");
    let mut seen = vec![fingerprint(&baseline)];
    for change in ["echo two > kept", "echo six > kept", "chmod +x kept", "touch new", "rm gone"] {
        folder.sh(change);
        let now = fingerprint(&baseline);
        assert!(!seen.contains(&now), "{change}");
        folder.sh("touch -d 2001-01-01 kept part/a; echo more >> build.log");
        assert_eq!(fingerprint(&baseline), now, "{change}");
        seen.push(now);
    }
}

#[test]
fn what_the_start_ignored_does_not_count_under_new_rules() {
    let folder = Folder::new(&format!("{REPOSITORY}; echo env/ > part/.gitignore; mkdir part/env"));
    folder.sh("echo password | tee secret.log part/env/key tracked.log; git add -f tracked.log");
    let baseline = folder.baseline("");
    folder.sh("echo other > .gitignore; rm part/.gitignore; touch new; echo more >> tracked.log");
    let expected = ["changed .gitignore", "added new", "removed part/.gitignore", "changed tracked.log"];
    assert_eq!(changes(&baseline), expected);
    assert!(!folder.patch(&baseline).0.contains("+password"));
}

#[test]
fn a_filtered_file_counts_only_if_the_agent_changed_it_and_is_never_in_the_patch() {
    let filter = "git config filter.crypt.clean base64; echo '*.key filter=crypt' > .gitattributes";
    let folder = Folder::new(&format!("{REPOSITORY}; {filter}; echo password | tee mine.key other.key"));
    let baseline = folder.baseline("");
    folder.sh("echo another password > other.key");
    assert_eq!(changes(&baseline), ["changed other.key"]);
    let (patch, written) = folder.patch(&baseline);
    assert_eq!(patch, "");
    assert_eq!(written.warnings, ["changes.patch leaves out files that git filters, as with LFS: other.key"]);
}

#[test]
fn a_file_that_cannot_be_read_counts_and_loses_no_other() {
    let folder = Folder::new(&format!("{REPOSITORY}; echo one > early; chmod 000 early"));
    let baseline = folder.baseline("");
    assert_eq!(changes(&baseline), [""; 0]);
    folder.sh("echo two | tee kept closed; chmod 000 closed; rm -f early");
    assert_eq!(changes(&baseline), ["added closed", "removed early", "changed kept"]);
    let (patch, written) = folder.patch(&baseline);
    assert!(patch.contains("-one\n+two\n"));
    assert_eq!(written.warnings, ["changes.patch leaves out files that cannot be read: closed"]);
}

#[test]
fn a_patch_that_is_too_large_loses_only_its_largest_files() {
    let folder = Folder::new(&format!("{REPOSITORY}; seq 300000 > part/old"));
    let baseline = folder.baseline("part");
    folder.sh("cd part; rm old; seq 500000 800000 > new; echo two > a");
    let (patch, written) = folder.patch(&baseline);
    assert_eq!(patch.matches("diff --git").count(), 1);
    assert!(patch.contains("-one\n+two\n"));
    assert!(written.warnings[0].ends_with("(limits.output): part/old, part/new"), "{written:?}");
    assert_eq!(written.stats.len(), 3);
}

#[test]
fn outside_git_only_rules_that_need_a_baseline_get_one() {
    let folder = Folder::new("mkdir tests '[id]'");
    let is_needed =
        |rule: &str| Baseline::is_needed_outside_git(&job(&format!("validate.{rule}")), &folder.work);
    assert!(!is_needed("protect = ['tests/', '[id]']"));
    for rule in ["protect = ['**/*_test.go']", "only = ['tests']", "require_change = true"] {
        assert!(is_needed(rule), "{rule}");
    }
}

#[test]
fn what_a_job_lifts_is_not_protected() {
    let folder = Folder::new("mkdir -p tests/data; touch tests/a tests/data/b");
    let rules = "validate.protect = ['tests/', '**/*.go', '!tests/data/', '!**/*.snap']";
    let paths = folder.guard(&job(&format!("sandbox.workspace = 'direct'\n{rules}")));
    folder.sh("rm -r tests/data; mkdir tests/new; touch tests/new/a.snap");
    assert_eq!(paths.protected.changes(), None);
    folder.sh("touch tests/new/c");
    assert_eq!(paths.protected.changes().unwrap(), "tests/new/c (added)");
}

#[test]
fn a_resume_still_protects_what_the_agent_has_removed() {
    let folder = Folder::new("touch '[id].ts'");
    let job = job("sandbox.workspace = 'direct'\nvalidate.protect = ['[id].ts']");
    folder.guard(&job);
    folder.sh("rm ?id?.ts");
    assert_eq!(folder.guard(&job).protected.changes().unwrap(), "[id].ts (removed)");
}

#[test]
fn a_private_run_guards_only_the_files_that_its_agent_can_reach() {
    let folder = Folder::new(&format!("{REPOSITORY}; mkdir ci ../writable; touch job.toml"));
    let [inside, shared, outside] =
        ["work/ci/a.sh", "writable/b.sh", "c.sh"].map(|path| folder.outer.join(path));
    let settings = format!(
        "sandbox.workspace = 'private'\nvalidate.protect = ['tests']\nvalidate.script = {inside:?}\n\
         hooks.on_end = {shared:?}\nhooks.before = {outside:?}\n"
    );
    let roots = |more: &str| {
        let paths =
            GuardedPaths::of(&job(&format!("{settings}{more}")), None, &folder.work, Path::new("/state"));
        let mut roots: Vec<_> = paths.roots().cloned().collect();
        roots.sort();
        roots
    };
    assert_eq!(roots(&format!("sandbox.write = [{:?}]", folder.outer.join("writable"))), [shared.as_path()]);
    assert_eq!(roots("sandbox.mode = 'none'"), [outside, shared]);

    let job_file = folder.work.join("job.toml");
    for workspace in [folder.work.clone(), folder.work.join("part")] {
        let in_the_copy = GuardedPaths::fixed_roots(&job(&settings), Some(&job_file), &workspace);
        assert_eq!(in_the_copy, [folder.work.join("ci"), job_file.clone()]);
    }
}

#[test]
fn a_lock_covers_the_other_folders_and_work_trees_of_its_repository() {
    let folder = Folder::new(&format!("{REPOSITORY}; git worktree add -q ../side; mkdir ../plain"));
    let plain = folder.outer.join("plain");
    let _lock = WorkspaceLock::try_take(&folder.work).unwrap().unwrap();
    for other in [folder.work.clone(), folder.work.join("part"), folder.outer.join("side")] {
        assert!(WorkspaceLock::is_shared(&folder.work, &other));
        assert!(is_locked(&other));
        assert!(WorkspaceLock::try_take(&other).unwrap().is_none());
    }
    assert!(!WorkspaceLock::is_shared(&folder.work, &plain));
    assert!(!is_locked(&plain));

    folder.sh("mv .git ../moved");
    assert!(is_locked(&folder.work));
}

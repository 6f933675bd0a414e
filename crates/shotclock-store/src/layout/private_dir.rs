//! The names in a run's private folder. They are part of the stored format, so none may change.

use std::path::{Path, PathBuf};

/// What belongs to the agent and to the runner. It is not redacted, and is never published.
#[derive(Clone, Debug, Default)]
pub struct PrivateDir(PathBuf);

impl PrivateDir {
    /// The name of the control socket. Its whole path may be too long to bind.
    pub const CONTROL_SOCKET: &str = "control.sock";

    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// All that is here but what vouches for the record, and what a server knows the run by. Of a
    /// folder that is a link, that is the link alone.
    pub fn removable_entries(&self) -> Vec<PathBuf> {
        if self.0.is_symlink() {
            return vec![self.0.clone()];
        }
        let kept = [
            self.marker(),
            self.trial(),
            self.chain_head(),
            self.result_seal(),
            self.request(),
            self.remote_run(),
        ];
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| !kept.contains(path)).collect()
    }

    /// An empty file that shows the folder to be shotclock's, however damaged the rest is.
    pub fn marker(&self) -> PathBuf {
        self.0.join(".shotclock")
    }

    /// An empty file that shows the run to be a trial of `doctor`'s.
    pub fn trial(&self) -> PathBuf {
        self.0.join("trial")
    }

    /// The job without redaction, to resume the run from.
    pub fn job(&self) -> PathBuf {
        self.0.join("job.toml")
    }

    /// A changed job, from before the event that lists its changes until it has replaced [`Self::job`].
    pub fn staged_job(&self) -> PathBuf {
        self.0.join("job.next.toml")
    }

    /// The run's batch and its item.
    pub fn membership(&self) -> PathBuf {
        self.0.join("membership.json")
    }

    /// The files that came with a job over the API.
    pub fn sent(&self) -> PathBuf {
        self.0.join("sent")
    }

    /// A digest of the request that submitted the run, to recognise a repeat of it.
    pub fn request(&self) -> PathBuf {
        self.0.join("request")
    }

    /// The workspace of a run that has its own, as with `[checkout]`.
    pub fn workspace(&self) -> PathBuf {
        self.0.join("workspace")
    }

    /// A private run's copies of the workspace. Once it has succeeded they are freed, but for a start that a
    /// follow-up would need.
    pub fn copy(&self) -> PathBuf {
        self.0.join("copy")
    }

    /// Links to the user's git objects, at the paths by which the copies' git folders name them.
    pub fn borrowed(&self) -> PathBuf {
        self.0.join("borrowed")
    }

    /// The change of a private run, without redaction.
    pub fn change(&self) -> PathBuf {
        self.0.join("change")
    }

    /// The changes that had passed before each follow-up, each in a folder of its own.
    pub fn earlier_changes(&self) -> PathBuf {
        self.0.join("earlier")
    }

    /// What has been applied to the run's own clone. It is kept apart from what `undo` takes back.
    pub fn applied_to_clone(&self) -> PathBuf {
        self.0.join("applied-to-clone")
    }

    /// Where a private copy has the job's own files and its host scripts.
    pub fn guarded_in_copy(&self) -> PathBuf {
        self.0.join("guarded-in-copy.json")
    }

    /// What the run has done with its branches, and the user's uncommitted work at the start.
    pub fn branch(&self) -> PathBuf {
        self.0.join("branch")
    }

    /// What an apply has replaced, for `undo`.
    pub fn undo(&self) -> PathBuf {
        self.0.join("undo")
    }

    /// The steps of an apply or an undo, from before the first until it has cleaned up.
    pub fn delivery_intent(&self) -> PathBuf {
        self.undo().join("intent.json")
    }

    /// The ignored files that the agent wrote, if it changed nothing else.
    pub fn dropped(&self) -> PathBuf {
        self.0.join("dropped")
    }

    /// The workspace that host scripts see while the change is not applied.
    pub fn preview(&self) -> PathBuf {
        self.0.join("preview")
    }

    /// The home and the temporary folders of the check that is running.
    pub fn check_home(&self) -> PathBuf {
        self.0.join("check-home")
    }

    /// The state folder of the reviewer that is running.
    pub fn review(&self) -> PathBuf {
        self.0.join("review")
    }

    /// What `setup` has left in its home and in the lent caches, and the hosts that it has used.
    pub fn setup(&self) -> PathBuf {
        self.0.join("setup")
    }

    /// What the agent has for `~` and `/tmp`, and has written to lent caches, in a sandbox with mounts of its own.
    pub fn user(&self) -> PathBuf {
        self.0.join("user")
    }

    /// The agent's own folder, which holds its sessions. In a sandbox without mounts it is `~` too.
    pub fn agent_home(&self) -> PathBuf {
        self.0.join("home")
    }

    /// The output folder, where the agent writes its report.
    pub fn output(&self) -> PathBuf {
        self.0.join("output")
    }

    /// The output of the agent's background tasks.
    pub fn task_logs(&self) -> PathBuf {
        self.0.join("tasks")
    }

    /// The output of the agent's services.
    pub fn service_logs(&self) -> PathBuf {
        self.0.join("services")
    }

    /// The output of the latest check's services.
    pub fn check_service_logs(&self) -> PathBuf {
        self.0.join("check-services")
    }

    /// What the runner writes for the agent's shells.
    pub fn notices(&self) -> PathBuf {
        self.0.join("notices")
    }

    /// The agent's `TMPDIR`, in a sandbox without mounts of its own.
    pub fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    /// Where host scripts keep Python bytecode.
    pub fn python_cache(&self) -> PathBuf {
        self.0.join("pycache")
    }

    /// The git folder with which the runner makes `changes.patch`.
    pub fn git(&self) -> PathBuf {
        self.0.join("git")
    }

    /// What the protected paths and the host scripts held at the start.
    pub fn guarded(&self) -> PathBuf {
        self.0.join("guarded.json")
    }

    /// What git's hooks and settings were, until a runner has seen that they are safe to use.
    pub fn git_digest(&self) -> PathBuf {
        self.0.join("git-digest.json")
    }

    /// Whom to tell of the run's next ending, until that is done. It holds the webhook's URL.
    pub fn announcement(&self) -> PathBuf {
        self.0.join("announce.json")
    }

    /// Where the credentials for each cloud that the run has used were found.
    pub fn credentials_origins(&self) -> PathBuf {
        self.0.join("credentials-origins.json")
    }

    /// The runner's own log.
    pub fn runner_log(&self) -> PathBuf {
        self.0.join("runner.log")
    }

    /// The server that the run reports to.
    pub fn link_address(&self) -> PathBuf {
        self.0.join("report-to.json")
    }

    /// What approval links are signed with.
    pub fn approval_signer(&self) -> PathBuf {
        self.0.join("approval-link.json")
    }

    /// What a server knows about a run on another machine.
    pub fn remote_run(&self) -> PathBuf {
        self.0.join("tether.json")
    }

    /// The session and workspace that the run's last pod handed to the server.
    pub fn saved_session(&self) -> PathBuf {
        self.0.join("session.tar.gz")
    }

    /// The timeline of a long journal, and the size of the journal that it is for.
    pub fn timeline(&self) -> PathBuf {
        self.0.join("timeline.json")
    }

    /// Disk space that is set aside for recording the end of a run that has filled the disk.
    pub fn reserve(&self) -> PathBuf {
        self.0.join("reserve")
    }

    /// A link whose target is the chain's head when the run ended. Without it, a journal that was cut
    /// short and has lost its `result.json` would pass for that of a runner that was killed.
    pub fn chain_head(&self) -> PathBuf {
        self.0.join("head")
    }

    /// A link whose target is the chain's head and a hash of `result.json` as it was written for that head.
    pub fn result_seal(&self) -> PathBuf {
        self.0.join("seal")
    }

    /// The time of this file, in the future, is when a run on another machine counts as lost.
    pub fn lease(&self) -> PathBuf {
        self.0.join("lease")
    }
}

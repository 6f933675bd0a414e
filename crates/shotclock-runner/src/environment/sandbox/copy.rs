//! Showing a private copy in the sandbox.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shotclock_core::job::Mode;
use shotclock_sandbox::{Access, Confinement, Mount, Overlay};
use shotclock_store::{PrivateDir, create_private_dir, remove_tree};
use shotclock_workspace::Repository;
use shotclock_workspace::copy::{CleanCopy, PrivateCopy};
use shotclock_workspace::history::Borrowed;

use super::contents::{Contents, holds_the_home};

/// A private copy, and the user's objects that its git folders borrow.
pub(crate) struct CopyAccess {
    pub copy: Arc<PrivateCopy>,
    pub borrowed: Vec<Borrowed>,
    /// Where the agent works, if it is a reviewer and so has no files of its own.
    pub agent_tree: Option<CleanCopy>,
}

impl CopyAccess {
    /// The tree in which the agent works.
    pub(super) fn tree(&self) -> PathBuf {
        self.agent_tree.as_ref().map_or_else(|| self.copy.work(), |clean| clean.tree.clone())
    }

    /// Adds what every program has, whichever tree it works in. `repository` is the one around the workspace.
    pub(super) fn add_to(&self, contents: &mut Contents, repository: Option<&Repository>) {
        let origin = self.copy.origin();
        contents.copied = Some(origin.root.clone());
        let layout = &mut contents.layout;
        if !contents.kind.has_own_mounts() {
            for Borrowed { target, .. } in &self.borrowed {
                layout.grant(target, Access::Read);
            }
            return;
        }
        // A workspace that its repository ignores may still build with what is around it.
        if let Some(repository) = repository
            && !origin.is_repository
            && !holds_the_home(&repository.top)
        {
            layout.grant(&repository.top, Access::Read);
            layout.grant(&repository.top.join(".git"), Access::Hidden);
        }
        for Borrowed { link, target } in self.borrowed.iter().filter(|borrowed| borrowed.target.is_dir()) {
            layout.mount(link, Mount::Read(target.clone()));
        }
        layout.mount(&origin.root, Mount::Write(self.tree()));
    }

    /// Lets a program write to `clean`, or else to the agent's files. Returns the workspace as it is to see it.
    pub(super) fn open(
        &self,
        contents: Option<&mut Contents>,
        clean: Option<&CleanCopy>,
    ) -> io::Result<PathBuf> {
        let origin = self.copy.origin();
        let clean = clean.or(self.agent_tree.as_ref());
        let tree = clean.map_or_else(|| self.copy.work(), |clean| clean.tree.clone());
        match contents {
            Some(contents) if contents.kind.has_own_mounts() => {
                let mount = match clean {
                    Some(clean) => self.copy.mount_clean(clean),
                    None => self.copy.mount_work(),
                };
                contents.layout.mount(&origin.root, mount.map_err(io::Error::other)?);
                return Ok(origin.workspace());
            }
            Some(contents) => contents.layout.grant(&tree, Access::Write),
            None => {}
        }
        Ok(origin.workspace_in(&tree))
    }
}

/// Whether this machine can give the sandbox `overlay` at `path`.
pub(crate) fn takes_overlay(path: &Path, overlay: Mount) -> bool {
    let Some(Contents { kind, mut layout, .. }) = Contents::of_the_system(Mode::Full) else { return false };
    layout.mount(path, overlay);
    layout.settle();
    let probed = shotclock_sandbox::probe(Confinement { kind, layout, ports: Vec::new() });
    probed.inspect_err(|error| tracing::info!("nothing is lent, since there is no overlay: {error}")).is_ok()
}

/// Whether an overlay can keep its writes in a run's private folder.
pub(super) fn has_layers(private: &PrivateDir) -> bool {
    let trial = private.setup().join("trial");
    let [upper, work, lower] = ["upper", "work", "lower"].map(PathBuf::from);
    let is_made = [&upper, &work, &lower].iter().all(|name| create_private_dir(&trial.join(name)).is_ok());
    let overlay = Overlay { base: trial.clone(), upper, work, lowers: vec![lower], live: None };
    let has_layers = is_made && takes_overlay(&trial, Mount::Overlay(overlay));
    // The kernel leaves folders that their owner cannot enter.
    _ = remove_tree(&trial);
    has_layers
}

//! Which runs use the folders of others, as one does that works in an earlier run's clone.

use std::collections::HashMap;
use std::fs;
use std::time::Instant;

use walkdir::WalkDir;

use crate::error::Result;
use crate::layout::{Home, RunFolder, is_id_char};

/// A search is good for this many times as long as it took. So searching takes a small share of a long `prune`,
/// which still sees the runs that start meanwhile.
const FRESH_FOR: u32 = 10;

/// The runs that have not ended, by the runs whose folders they use.
#[derive(Debug)]
pub struct Dependents<'a> {
    home: &'a Home,
    users: HashMap<String, String>,
    stale_at: Instant,
}

impl<'a> Dependents<'a> {
    pub fn of(home: &'a Home) -> Self {
        Self { home, users: HashMap::new(), stale_at: Instant::now() }
    }

    /// A live, parked or queued run that uses something of the run `id`.
    pub(crate) fn user_of(&mut self, id: &str) -> Result<Option<String>> {
        let now = Instant::now();
        if now >= self.stale_at {
            self.users = search(self.home)?;
            self.stale_at = now + now.elapsed() * FRESH_FOR;
        }
        Ok(self.users.get(id).cloned())
    }
}

fn search(home: &Home) -> Result<HashMap<String, String>> {
    let mut prefixes = Vec::new();
    for folder in home.folders() {
        prefixes.push(format!("{}/", folder.display()));
        prefixes.extend(folder.canonicalize().map(|real| format!("{}/", real.display())));
    }
    let mut users = HashMap::new();
    for run in home.runs()? {
        if !run.is_live() && !run.read_result().is_some_and(|record| record.state.is_pending()) {
            continue;
        }
        let text = text_with_paths(&run);
        for rest in prefixes.iter().flat_map(|prefix| text.split(prefix).skip(1)) {
            let id = rest.split(|c| !is_id_char(c)).next().unwrap_or_default();
            if id != run.id {
                users.insert(id.to_owned(), run.id.clone());
            }
        }
    }
    Ok(users)
}

/// The run's job, whose paths are absolute, and the git folders that its copies borrow from.
///
/// The job is searched as text, which also finds a path in a command, and one under a key of a later release.
fn text_with_paths(run: &RunFolder) -> String {
    let mut texts = Vec::new();
    for job in [run.private.job(), run.private.staged_job()] {
        texts.extend(fs::read_to_string(job));
    }
    for entry in WalkDir::new(run.private.borrowed()).max_depth(3).into_iter().flatten() {
        texts.extend(entry.path().read_link().map(|target| target.display().to_string()));
    }
    texts.join("\n")
}

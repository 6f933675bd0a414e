//! Which runs use the folders of others, as one does that works in an earlier run's clone.

use std::collections::HashMap;
use std::fs;
use std::time::Instant;

use shotclock_core::views::record::Record;
use walkdir::WalkDir;

use crate::error::{Error, Result};
use crate::layout::{Home, RunFolder, is_id_char};

/// A search is good for this many times as long as it took. So searching takes a small share of a long `prune`,
/// which still sees the runs that start meanwhile.
const FRESH_FOR: u32 = 10;

/// The runs that have not ended, by the runs whose folders they use.
#[derive(Debug)]
pub struct Dependents<'a> {
    home: &'a Home,
    /// Picks the ended runs that count too.
    has_undelivered_work: Option<fn(&RunFolder, &Record) -> bool>,
    users: HashMap<String, User>,
    stale_at: Instant,
}

#[derive(Clone, Debug)]
struct User {
    id: String,
    /// Why it counts, in words that follow "which".
    why: &'static str,
}

impl<'a> Dependents<'a> {
    pub fn of(home: &'a Home) -> Self {
        Self { home, has_undelivered_work: None, users: HashMap::new(), stale_at: Instant::now() }
    }

    /// Also counts the ended runs whose work is still to be applied.
    pub fn with_undelivered(self, has_undelivered_work: fn(&RunFolder, &Record) -> bool) -> Self {
        Self { has_undelivered_work: Some(has_undelivered_work), ..self }
    }

    /// Fails if one of these runs uses something of the run `id`, whose lock the caller holds.
    pub(crate) fn check_unused(&mut self, id: &str) -> Result<()> {
        let now = Instant::now();
        if now >= self.stale_at {
            self.users = self.search(id)?;
            self.stale_at = now + now.elapsed() * FRESH_FOR;
        }
        match self.users.get(id).cloned() {
            Some(user) => Err(Error::InUse { run: id.into(), user: user.id, why: user.why }),
            None => Ok(()),
        }
    }

    /// The run `held` only seems to be live.
    fn search(&self, held: &str) -> Result<HashMap<String, User>> {
        let mut prefixes = Vec::new();
        for folder in self.home.folders() {
            prefixes.push(format!("{}/", folder.display()));
            prefixes.extend(folder.canonicalize().map(|real| format!("{}/", real.display())));
        }
        let mut users = HashMap::new();
        for run in self.home.runs()? {
            let text = text_with_paths(&run);
            let rests = prefixes.iter().flat_map(|prefix| text.split(prefix).skip(1));
            let ids = rests.filter_map(|rest| rest.split(|c| !is_id_char(c)).next());
            let used: Vec<_> = ids.filter(|id| *id != run.id).collect();
            if !used.is_empty()
                && let Some(why) = self.why_it_counts(&run, run.id != held && run.is_live())
            {
                users.extend(used.into_iter().map(|id| (id.to_owned(), User { id: run.id.clone(), why })));
            }
        }
        Ok(users)
    }

    fn why_it_counts(&self, run: &RunFolder, is_live: bool) -> Option<&'static str> {
        const UNENDED: &str = "has not ended";
        if is_live {
            return Some(UNENDED);
        }
        let record = run.record_at_rest()?;
        if record.state.is_pending() {
            return Some(UNENDED);
        }
        self.has_undelivered_work?(run, &record).then_some("has undelivered work")
    }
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

//! Copying the output folder into the run's record.

use std::collections::BTreeMap;

use shotclock_core::journal::Event;
use shotclock_core::text::list_some;
use shotclock_store::output::{self, CopyError};

use crate::blocking::off_thread;
use crate::environment::Environment;
use crate::recorder::Recorder;

/// Makes the copy for `iteration`, and lists its files in the journal.
pub(crate) async fn keep_output(
    environment: &Environment,
    recorder: &Recorder,
    iteration: u32,
) -> Result<(), CopyError> {
    let folder = &environment.folder;
    let from = folder.private.output();
    let to = folder.output(iteration);
    let under = Some(folder.name_of(&to));
    let redactor = environment.plan.redactor();
    let copied = off_thread(move || output::copy(&from, &to, &redactor)).await;

    // A copy that failed has replaced any earlier one too.
    let mut files = BTreeMap::new();
    if let Ok(copied) = &copied {
        for (path, hash) in &copied.files {
            files.insert(folder.name_of(path), hash.to_string());
        }
    }
    recorder.note(Event::Files { under, files });

    let left_out = copied?.left_out;
    if !left_out.is_empty() {
        let names = list_some(left_out.iter().map(|path| format!("{path:?}")));
        recorder.warn(format!("only regular files are kept from the output folder; left out: {names}"));
    }
    Ok(())
}

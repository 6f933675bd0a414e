//! `runner.log`: what the runner itself did, and any panic.
//!
//! A detached or queued runner has no stderr, so this is the only trace of one that crashed.

use std::backtrace::Backtrace;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shotclock_client::setting;
use shotclock_core::text::inert;
use shotclock_store::At;
use shotclock_store::redact::Redactor;
use tracing::Subscriber;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

const LEVEL_VARIABLE: &str = "SHOTCLOCK_LOG";
const DEFAULT_LEVEL: LevelFilter = LevelFilter::INFO;
/// Past this size only a panic is added, so that no agent can fill the disk by way of the log.
const MAX_BYTES: u64 = 16 << 20;

/// A handle on the log. Clones write to the same file.
#[derive(Clone)]
pub(crate) struct RunnerLog(Arc<Mutex<LogFile>>);

struct LogFile {
    file: File,
    bytes: u64,
    redactor: Arc<Redactor>,
}

impl RunnerLog {
    pub fn open(path: &Path, redactor: Arc<Redactor>) -> shotclock_store::Result<Self> {
        let file = File::options().append(true).create(true).mode(0o600).open(path).at("create", path)?;
        let bytes = file.metadata().at("read", path)?.len();
        Ok(Self(Arc::new(Mutex::new(LogFile { file, bytes, redactor }))))
    }

    /// Sends this process's log and its panics to the file. Returns a warning if the level is not understood.
    pub fn install(&self) -> Option<String> {
        let mut level = DEFAULT_LEVEL;
        let mut warning = None;
        if let Some(text) = setting(LEVEL_VARIABLE) {
            match text.parse() {
                Ok(wanted) => level = wanted,
                Err(_) => {
                    warning = Some(format!(
                        "{LEVEL_VARIABLE} is ignored; set it to off, error, warn, info, debug or trace"
                    ));
                }
            }
        }
        // A process has one run, so there is no other subscriber to displace.
        _ = tracing::subscriber::set_global_default(self.subscriber(level));
        self.catch_panics();
        warning
    }

    pub fn redact_with(&self, redactor: Arc<Redactor>) {
        self.lock().redactor = redactor;
    }

    fn subscriber(&self, level: LevelFilter) -> impl Subscriber + use<> {
        let log = self.clone();
        let format = tracing_subscriber::fmt().with_max_level(level).with_writer(move || log.clone());
        // The libraries' own logs would show the headers of requests.
        format.finish().with(Targets::new().with_target("shotclock", level))
    }

    fn catch_panics(&self) {
        let log = self.clone();
        let usual_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let text = format!("{} PANIC {panic}\n{}\n", jiff::Timestamp::now(), Backtrace::force_capture());
            // The panic may have come while this thread held the lock.
            if let Ok(mut file) = log.0.try_lock() {
                file.append(&text);
            }
            usual_hook(panic);
        }));
    }

    fn lock(&self) -> MutexGuard<'_, LogFile> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LogFile {
    /// A log that cannot be written is no reason to end the run, so errors are dropped.
    fn append(&mut self, text: &str) {
        // In this order, since taking out control characters can put a secret together.
        let text = inert(text);
        let redacted = self.redactor.text(&text);
        self.bytes += redacted.len() as u64;
        _ = self.file.write_all(redacted.as_bytes());
    }
}

/// The subscriber writes each entry in one call, so no secret is split between two.
impl Write for RunnerLog {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let mut file = self.lock();
        if file.bytes < MAX_BYTES {
            file.append(&String::from_utf8_lossy(entry));
        }
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "a-made-up-secret";

    fn logged_by(work: impl FnOnce(&RunnerLog)) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        work(&RunnerLog::open(file.path(), Redactor::new(&[SECRET.into()]).into()).unwrap());
        std::fs::read_to_string(file.path()).unwrap()
    }

    #[test]
    fn entries_are_redacted_and_only_ours_are_kept() {
        let text = logged_by(|log| {
            tracing::subscriber::with_default(log.subscriber(LevelFilter::INFO), || {
                tracing::info!("the key is {SECRET}");
                tracing::debug!("too fine");
                tracing::error!(target: "hyper", "a library's");
            });
        });
        assert!(text.ends_with("the key is [redacted]\n"), "{text}");
        assert_eq!(text.lines().count(), 1);
    }

    #[test]
    fn a_panic_on_any_thread_is_logged_and_redacted() {
        let text = logged_by(|log| {
            log.catch_panics();
            std::thread::spawn(|| panic!("lost {SECRET}")).join().unwrap_err();
        });
        assert!(text.contains("PANIC panicked at"), "{text}");
        assert!(text.contains("lost [redacted]"), "{text}");
    }
}

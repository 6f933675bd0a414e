//! A request that waits for a person, with what that person needs to decide it.

use std::time::Duration;

use jiff::Timestamp;
use shotclock_client::api::Pending;
use shotclock_core::job::Job;
use shotclock_core::text::one_line;
use shotclock_core::time::rough;
use shotclock_core::views::record::Record;
use shotclock_store::{RemoteRun, RunFolder};

use super::excerpt::job_of;
use super::facts::Fact;

const MAX_TASK_BYTES: usize = 300;
const MAX_PLACE_BYTES: usize = 200;

pub(super) struct Card {
    pub request: Pending,
    pub facts: Vec<Fact>,
}

impl Card {
    /// The holder of a link is a guest, who is told no path of the machine.
    pub fn all_of(folder: &RunFolder, record: &Record, is_for_a_guest: bool) -> Vec<Self> {
        if record.approvals.is_empty() {
            return Vec::new();
        }
        let job = job_of(folder);
        let now = Timestamp::now();
        let time_between =
            |from: Timestamp, to: Timestamp| Duration::try_from(to.duration_since(from)).unwrap_or_default();
        let time_left = match record.expires {
            Some(expires) => Some(time_between(now, expires)),
            None => job.as_ref().map(|job| job.approvals.expires.0.saturating_sub(record.paused())),
        };
        let facts = Fact::known([
            ("Task", job.as_ref().map(|job| one_line(job.prompt.trim(), MAX_TASK_BYTES))),
            ("Where", Some(place_of(folder, record, job.as_ref(), is_for_a_guest))),
            ("Has waited", record.waiting_since.map(|since| in_minutes(time_between(since, now)))),
            ("Expires in", time_left.map(in_minutes)),
            ("State", Some(record.state.to_string())),
        ]);
        Pending::all_of(record.clone()).map(|request| Self { request, facts: facts.clone() }).collect()
    }
}

fn place_of(folder: &RunFolder, record: &Record, job: Option<&Job>, is_for_a_guest: bool) -> String {
    let checkout = job.and_then(|job| job.checkout.as_ref());
    let whole =
        checkout.map_or_else(|| record.workspace.display().to_string(), |checkout| checkout.url.clone());
    let last_part = whole.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let machine = match RemoteRun::read(folder) {
        Ok(Some(remote)) if remote.is_ours => ", in a pod",
        Ok(Some(_)) => ", on another machine",
        _ => "",
    };
    let name = one_line(if is_for_a_guest { last_part } else { &whole }, MAX_PLACE_BYTES);
    format!("{name}{machine}, sandbox {}", record.sandbox)
}

/// Seconds would make the card flicker.
fn in_minutes(time: Duration) -> String {
    match time.as_secs() / 60 {
        0 => "under a minute".into(),
        minutes if minutes >= 48 * 60 => format!("{} days", (minutes + 12 * 60) / (24 * 60)),
        minutes => rough(Duration::from_mins(minutes)),
    }
}

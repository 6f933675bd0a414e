//! What the list's form asks for.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use shotclock_core::outcome::Outcome;
use shotclock_core::views::record::{Record, State};

/// The status of every run that has ended, and has neither succeeded nor been skipped.
const NOT_SUCCEEDED: &str = "did not succeed";
const MAX_WORDS: usize = 10;

/// A form sends an empty field as an empty string.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Search {
    /// Words, each of which is part of the run's name, id, status, agent or date.
    pub name: String,
    /// A state, an outcome or [`NOT_SUCCEEDED`].
    pub status: String,
    pub agent: String,
    /// The day on which the run started, in UTC.
    pub day: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

impl Search {
    pub fn statuses() -> Vec<String> {
        let states = State::ALL.map(|state| state.to_string());
        [NOT_SUCCEEDED.into()]
            .into_iter()
            .chain(states)
            .chain(Outcome::ALL.map(|it| it.to_string()))
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        [&self.name, &self.status, &self.agent, &self.day].iter().all(|field| field.trim().is_empty())
    }

    pub fn url_after(&self, cursor: String) -> String {
        let next = Self { cursor: Some(cursor), ..self.clone() };
        format!("/?{}", serde_urlencoded::to_string(next).unwrap_or_default())
    }

    pub fn matcher(&self) -> impl Fn(&Record) -> bool {
        let words = Vec::from_iter(self.name.split_whitespace().take(MAX_WORDS).map(str::to_lowercase));
        let day = self.day.trim().parse::<Date>().ok();
        let state = State::ALL.into_iter().find(|state| state.to_string() == self.status);
        move |record| {
            let has_status = match self.status.as_str() {
                "" => true,
                NOT_SUCCEEDED => has_failed(record),
                status => {
                    state == Some(record.state) || record.outcome.is_some_and(|it| it.as_str() == status)
                }
            };
            has_status
                && (self.agent.is_empty()
                    || record.agent.is_some_and(|agent| agent.to_string() == self.agent))
                && (self.day.is_empty() || day == Some(day_of(record)))
                && (words.is_empty() || has_all(record, &words))
        }
    }
}

fn has_failed(record: &Record) -> bool {
    record.outcome.is_some_and(|outcome| !outcome.is_fine())
}

fn day_of(record: &Record) -> Date {
    TimeZone::UTC.to_datetime(record.started).date()
}

fn has_all(record: &Record, words: &[String]) -> bool {
    let name = record.name.as_deref().unwrap_or_default();
    let agent = record.agent.map(|agent| agent.to_string()).unwrap_or_default();
    let failed = if has_failed(record) { "failed" } else { "" };
    let text = format!("{name} {} {} {agent} {} {failed}", record.run, record.status(), day_of(record))
        .to_lowercase();
    words.iter().all(|word| text.contains(word))
}

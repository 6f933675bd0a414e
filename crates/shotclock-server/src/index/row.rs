//! What a list needs of a run.

use std::time::Duration;

use jiff::Timestamp;
use shotclock_core::text::one_line;
use shotclock_core::views::record::{Record, State};
use shotclock_store::RemoteRun;
use shotclock_store::RunFolder;

use shotclock_client::api::Filter;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Here,
    Pod,
    /// Started by someone else, who reports it.
    Elsewhere,
}

#[derive(Debug)]
pub(crate) struct Row {
    /// Without whatever may be large.
    pub record: Record,
    pub pending: usize,
    pub place: Place,
    /// It has a runner, or one is taking it up, or a pod is being made for it.
    pub is_live: bool,
}

/// Orders runs by their start.
pub(crate) type Key = (Timestamp, String);

fn short(text: &str) -> String {
    one_line(text, 200)
}

impl Row {
    pub fn new(folder: &RunFolder, record: Record) -> Self {
        let place = RemoteRun::read(folder)
            .ok()
            .flatten()
            .map_or(Place::Here, |tether| if tether.is_ours { Place::Pod } else { Place::Elsewhere });
        let is_live = record.has_a_runner() || (!folder.result().exists() && folder.is_live());
        let (pending, run) = (record.approvals.len(), folder.id.clone());
        let (name, message) = (record.name.as_deref().map(short), record.message.as_deref().map(short));
        let (summary, turns, approvals, refused, warnings, at_stop, chain_head, session_id) =
            Default::default();
        let record = Record {
            run,
            name,
            message,
            summary,
            turns,
            approvals,
            refused,
            warnings,
            at_stop,
            chain_head,
            session_id,
            ..record
        };
        Self { record, pending, place, is_live }
    }

    pub fn key(&self) -> Key {
        (self.record.started, self.record.run.clone())
    }

    /// Where the next page begins, after this row.
    pub fn cursor(&self) -> String {
        format!("{}_{}", self.record.started.as_millisecond(), self.record.run)
    }

    pub fn duration(&self, now: Timestamp) -> Duration {
        if self.record.state == State::Queued { Duration::ZERO } else { self.record.duration(now) }
    }

    pub fn passes(&self, filter: &Filter) -> bool {
        let record = &self.record;
        filter.state.is_none_or(|state| state == record.state)
            && filter.outcome.is_none_or(|outcome| Some(outcome) == record.outcome)
            && filter.reason.is_none_or(|reason| Some(reason) == record.reason)
            && filter.agent.is_none_or(|agent| Some(agent) == record.agent)
            && filter
                .name
                .as_ref()
                .is_none_or(|name| record.name.is_some() && Some(short(name)) == record.name)
    }
}

pub(crate) fn key_in(cursor: &str) -> Option<Key> {
    let (millis, id) = cursor.split_once('_')?;
    Some((Timestamp::from_millisecond(millis.parse().ok()?).ok()?, id.into()))
}

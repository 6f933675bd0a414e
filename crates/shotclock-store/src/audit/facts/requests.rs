//! The requests that a record must list as pending.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use shotclock_core::agent::Json;
use shotclock_core::approval::Approval;

/// The requests that have no decision yet, in the order in which they were made.
#[derive(Debug, Default)]
pub(super) struct Requests(Vec<Approval>);

/// A request in a stored record, with its input still as text.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listed<'a> {
    id: String,
    tool: String,
    #[serde(borrow)]
    input: &'a RawValue,
    is_question: bool,
    why: String,
    key: String,
}

impl Requests {
    pub fn add(&mut self, request: &Approval) {
        self.0.push(request.clone());
    }

    pub fn resolve(&mut self, id: &str) {
        self.0.retain(|request| request.id != id);
    }

    pub fn are_listed_in(&self, approvals: &str) -> bool {
        let Ok(listed) = serde_json::from_str::<Vec<Listed<'_>>>(approvals) else { return false };
        let mut listed = listed.iter().peekable();
        for request in &self.0 {
            let is_listed = listed.next_if(|listed| listed.is(request)).is_some();
            // When 0.1.0 read a journal, it skipped a request whose input a plain parser refuses.
            if !is_listed && request.input.portable() == request.input {
                return false;
            }
        }
        listed.next().is_none()
    }
}

impl Listed<'_> {
    fn is(&self, request: &Approval) -> bool {
        self.id == request.id
            && self.tool == request.tool
            && self.is_question == request.is_question
            && self.why == request.why
            && self.key == request.key
            && self.has_input(request.input.as_str())
    }

    /// A record has an input as it came, as one string, or parsed and written again.
    fn has_input(&self, input: &str) -> bool {
        let listed = self.input.get();
        listed == input
            || listed == Json::of(&input).as_str()
            || serde_json::from_str::<Value>(input).is_ok_and(|parsed| listed == Json::of(&parsed).as_str())
    }
}

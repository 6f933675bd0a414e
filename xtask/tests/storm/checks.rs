//! What must hold for every run, whatever has happened to it.

use std::time::Duration;

use shotclock_testkit::{Ran, Scratch, eventually};

use crate::plot::{Agent, Fault, GRACE, Plot, TOTAL};
use crate::trial::RUN;

/// For a machine that the storm itself keeps busy. A clock that has failed is out by minutes.
const SLACK: Duration = Duration::from_secs(5);

/// What commands were told had been taken.
#[derive(Debug, Default)]
pub struct Accepted {
    messages: Vec<&'static str>,
    pub decisions: Vec<&'static str>,
}

impl Accepted {
    pub fn note_message(&mut self, text: &'static str, sent: &Ran) {
        self.messages.extend((sent.code == Some(0)).then_some(text));
    }
}

pub fn all(plot: &Plot, scratch: &Scratch, ran: &Ran, accepted: &Accepted) {
    eventually("nothing survives", || scratch.processes().is_empty());
    scratch.must(&["verify", RUN]);
    has_one_outcome(plot, ran);
    let active = Duration::from_secs_f64(ran.record["seconds"]["active"].as_f64().unwrap());
    assert!(active < TOTAL + GRACE + plot.length + SLACK, "it was late: {ran:?}");

    let stored = ran.events("message_accepted");
    for text in &accepted.messages {
        assert_eq!(stored.iter().filter(|message| message["text"] == *text).count(), 1, "{text} in {ran:?}");
    }
    let sent = ran.events("message_sent");
    let was_sent = |text| sent.iter().any(|message| message["text"].as_str().unwrap().contains(text));
    assert!(
        ran.record["outcome"] != "succeeded" || accepted.messages.iter().all(was_sent),
        "it succeeded without a message: {ran:?}"
    );
    let decided: Vec<_> = ran
        .events("approval_resolved")
        .into_iter()
        .filter(|event| event["id"] == "a1")
        .map(|event| event["decision"].clone())
        .collect();
    assert!(
        decided.len() <= 1 && (accepted.decisions.is_empty() || decided == accepted.decisions),
        "{accepted:?}, but {decided:?}"
    );
}

/// A private run leaves the workspace with its whole change, or else as `before` lists it.
pub fn is_all_or_nothing(scratch: &Scratch, ran: &Ran, before: &str) {
    let has_change = ran.record["changes"]["files"].as_u64() > Some(0);
    let has_succeeded = ran.record["outcome"] == "succeeded";
    assert!(ran.is_applied() || !(has_succeeded && has_change), "it succeeded without applying: {ran:?}");
    if !ran.is_applied() {
        assert_eq!(scratch.fingerprint("work"), before, "it applied nothing: {ran:?}");
        return;
    }
    // Only a fault that comes after the apply keeps an applied run from its success.
    assert!(has_succeeded || matches!(ran.record["reason"].as_str(), Some("lost" | "storage")), "{ran:?}");
    assert_eq!(
        scratch.sh("cd work; git status --short -- . ':!tries'; cat edited made/file deps/lib"),
        " M edited\n D removed\n?? made/\nnew\nnew\nold\n",
        "{ran:?}"
    );
}

fn has_one_outcome(plot: &Plot, ran: &Ran) {
    let journal = ran.journal();
    for pair in journal.windows(2).filter(|pair| pair[0]["type"] == "run_ended") {
        assert!(
            pair[0]["outcome"] != "succeeded"
                && matches!(pair[1]["type"].as_str(), Some("run_resumed" | "run_queued")),
            "{pair:?}"
        );
    }
    let last = journal.last().unwrap();
    let outcome = ran.text("outcome");
    assert_eq!((last["type"].as_str(), last["outcome"].as_str()), (Some("run_ended"), Some(outcome)));

    let is_explained = match (plot.fault, ran.record["reason"].as_str()) {
        (Fault::KillRunner | Fault::TearJournal, Some("lost")) | (Fault::FillDisk, Some("storage")) => true,
        (Fault::RaceCommands | Fault::KillServer, _) => {
            outcome == "cancelled"
                || (matches!(plot.agent, Agent::Asks | Agent::Parks)
                    && matches!(outcome, "succeeded" | "blocked"))
        }
        _ => false,
    };
    assert!(is_explained || plot.undisturbed().contains(&outcome), "nothing explains {ran:?}");
}

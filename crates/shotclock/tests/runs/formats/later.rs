//! Runs of made-up later releases, which are shown and never written to.

use serde_json::json;
use shotclock_testkit::eventually;

use super::Archived;

const REASON: &str = "a_reason_from_a_much_later_release";

/// Each way in which a later release may show in any run, as text to replace.
const SIGNS: [(&str, &str); 6] = [
    (r#""format":1"#, r#""format":2"#),
    (r#""version":"0.1.0""#, r#""version":"99.0.0""#),
    (r#""agent":"script""#, r#""agent":"oracle""#),
    (r#""sandbox":"full""#, r#""sandbox":"vm""#),
    (r#""max_iterations":3"#, r#""max_iterations":3,"reviewers":2"#),
    (
        r#""max_iterations":3}"#,
        "\"max_iterations\":3}\n\"time\":\"2027-01-01T00:00:00.000Z\",\"type\":\"reviewed\"}",
    ),
];

impl Archived {
    /// The names, times and contents of all that is in the run's two folders.
    fn snapshot(&self) -> String {
        let folders = format!("state/runs/{0} state/private/{0}", self.run);
        self.scratch
            .sh(&format!("find {folders} -printf '%p %l %T@\\n' -type f -exec sha256sum {{}} ';' | sort"))
    }

    /// Checks that the run is listed with `status`, and that no command changes it.
    #[track_caller]
    fn assert_shown_and_left_alone(&self, status: &str) {
        let before = self.snapshot();
        let run = self.run;
        let listed = self.shotclock("ls");
        assert!(listed.stdout.contains(status), "{listed:?}");
        let mut readers = vec![format!("show {run} --html page.html"), format!("logs {run}")];
        readers.extend([format!("verify {run}"), "stats".into()]);
        for command in readers {
            let ran = self.shotclock(&command);
            assert_eq!(ran.code, Some(0), "{command}: {ran:?}");
        }
        if status != "queued" {
            assert_eq!(self.shotclock(&format!("wait {run} --json")).text("run"), run);
        }
        for command in ["cancel RUN", "resume RUN --extend 1m", "send RUN hello", "approve RUN a1"] {
            let ran = self.shotclock(&command.replace("RUN", run));
            assert_eq!(ran.code, Some(2), "{command}: {ran:?}");
        }
        self.assert_served(status);
        assert_eq!(self.snapshot(), before);
    }

    #[track_caller]
    fn assert_served(&self, status: &str) {
        let server = self.scratch.serve(&[]);
        let path = format!("/v1/runs/{}", self.run);
        assert_eq!(server.get("/v1/runs").is(200).json["runs"][0]["run"], self.run);
        server.get(&format!("/runs/{}", self.run)).is(200);
        server.post(&format!("{path}/cancel"), "").is(409);
        server.post(&format!("{path}/messages"), json!({ "text": "hello" })).is(409);
        server.get(&format!("/v1/runs?reason={REASON}")).is(400);
        if status == "queued" {
            eventually("the server has tried to start it", || {
                server.process.stderr_so_far().contains("needs a newer shotclock")
            });
        }
    }
}

#[test]
fn an_unknown_reason_or_outcome_is_printed_as_it_stands() {
    for has_result in [true, false] {
        let archived = Archived::unpack("timed-out");
        archived.rewrite(r#""idle""#, &format!("{REASON:?}"));
        archived.rewrite(r#""timed_out""#, r#""superseded""#);
        if !has_result {
            archived.scratch.sh("rm state/runs/*/result.json state/private/*/head");
        }
        archived.assert_shown_and_left_alone(&format!("superseded/{REASON}"));
        assert_eq!(archived.shotclock("show last --json").text("reason"), REASON);
    }
}

#[test]
fn usage_with_a_new_field_is_still_counted() {
    let archived = Archived::unpack("timed-out");
    archived.rewrite(r#""input_tokens":1200"#, r#""input_tokens":1200,"reasoning_tokens":5"#);
    archived.assert_shown_and_left_alone("timed_out/idle");
    assert_eq!(archived.shotclock("show last --json").record["usage"]["input_tokens"], 1200);
}

#[test]
fn a_parked_run_of_a_later_release_is_not_taken_up_or_expired() {
    for (index, (old, new)) in SIGNS.into_iter().enumerate() {
        let archived = Archived::unpack("parked");
        archived.rewrite(old, new);
        if index % 2 == 0 {
            archived.rewrite(r#""expires":"2036"#, r#""expires":"2001"#);
        }
        archived.assert_shown_and_left_alone("parked");
    }
}

#[test]
fn a_run_of_a_later_release_that_looks_lost_is_not_ended_or_pruned() {
    for (old, new) in SIGNS {
        let archived = Archived::unpack("timed-out");
        archived.rewrite(old, new);
        archived.scratch.sh("rm state/runs/*/result.json state/private/*/head");
        archived.scratch.sh("truncate -s -20 state/runs/*/events.jsonl");
        archived.assert_shown_and_left_alone("runner_error/lost");
        assert!(archived.shotclock("show last --json").warned("as far as this shotclock understands"));
        assert_eq!(archived.shotclock("prune --older-than 1ms").stdout, "removed 0 runs\n");
    }
}

#[test]
fn a_queued_run_of_a_later_release_is_not_started() {
    let archived = Archived::unpack("queued");
    archived.rewrite(r#""version":"0.1.0""#, r#""version":"99.0.0""#);
    archived.assert_shown_and_left_alone("queued");
}

impl Archived {
    #[track_caller]
    fn assert_is_not_removed(&self) {
        let before = self.snapshot();
        let pruned = self.shotclock("prune --older-than 0s");
        assert_eq!(pruned.stdout, "removed 0 runs\n");
        assert!(pruned.code == Some(0) && pruned.stderr.contains("needs a newer shotclock"), "{pruned:?}");
        let server = self.scratch.serve(&[]);
        let refused = server.call("DELETE", &format!("/v1/runs/{}", self.run), "").is(409);
        assert!(refused.text.contains("needs a newer shotclock"), "{}", refused.text);
        assert_eq!(self.snapshot(), before);
    }
}

#[test]
fn an_ended_run_of_a_later_release_is_not_removed() {
    for (old, new) in SIGNS {
        let archived = Archived::unpack("timed-out");
        archived.rewrite(old, new);
        archived.assert_is_not_removed();
    }
}

#[test]
fn a_damaged_run_of_a_later_release_is_not_removed() {
    let archived = Archived::unpack("timed-out");
    archived.rewrite(r#""type":"run_ended""#, r#""type":"run_shelved""#);
    archived.scratch.sh("rm state/runs/*/result.json state/private/*/head");
    archived.scratch.sh(r"sed -i '5s/./\x00/g' state/runs/*/events.jsonl");
    archived.assert_is_not_removed();
}

#[test]
fn a_run_that_a_later_release_took_past_its_ending_is_no_success() {
    let archived = Archived::unpack("succeeded");
    let journal = archived.scratch.read(&archived.file("events.jsonl"));
    let (_, ending) = journal.trim_end().rsplit_once(r#""type":"#).unwrap();
    let later = r#""time":"2027-01-01T00:00:00.000Z","type":"review_requested"}"#;
    archived.rewrite(ending, &format!("{ending}\n{later}"));
    archived.scratch.sh(r#"sed -i 's/"state": "ended"/"state": "in_review"/' state/runs/*/result.json"#);

    assert_eq!(archived.shotclock("wait succeeded").code, Some(125));
    assert_eq!(archived.shotclock("verify succeeded").stdout.matches("succeeded").count(), 1);
    archived.assert_shown_and_left_alone("runner_error/lost");
    archived.assert_is_not_removed();
}

#[test]
fn a_key_of_a_later_release_is_not_taken_for_a_mistake() {
    let archived = Archived::unpack("parked");
    archived.rewrite(r#""version":"0.1.0""#, r#""version":"99.0.0""#);
    archived.scratch.sh("sed -i '1i future = 1' state/private/*/job.toml");
    for command in ["resume last", "send last hello", "approve last"] {
        archived.shotclock(command).refused(&["needs a newer shotclock"]);
    }
}

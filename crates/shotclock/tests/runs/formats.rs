//! Run folders as earlier releases wrote them. They are never regenerated.

mod edited;
mod later;
mod unreadable;

use std::fs::File;

use rustix::process::Signal;
use serde_json::json;
use shotclock_store::Hash;
use shotclock_testkit::{Ran, Running, Scratch, eventually};

use crate::scratch;

/// Two runs as a CI artifact holds them, without their private folders.
fn with_format_1() -> Scratch {
    let scratch = scratch();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");
    scratch.sh(&format!("mkdir -p state/runs && cp -R '{fixtures}/ended' '{fixtures}/parked' state/runs"));
    scratch
}

#[test]
fn runs_of_format_1_open_whole() {
    let scratch = with_format_1();
    for (run, told) in [("ended", "checks passed"), ("parked", "command: git push")] {
        scratch.must(&["verify", run]);
        assert!(scratch.shotclock(&["logs", run]).stdout.contains(told), "{run}");
        scratch.must(&["show", run, "--html", "page.html"]);
        assert!(scratch.read("page.html").contains(told), "{run}");

        let stored: serde_json::Value =
            serde_json::from_str(&scratch.read(&format!("state/runs/{run}/result.json"))).unwrap();
        scratch.sh(&format!("rm state/runs/{run}/result.json"));
        let replayed = scratch.shotclock(&["show", run, "--json"]).record;
        for (field, value) in stored.as_object().unwrap() {
            if field != "dir" && field != "report" {
                assert_eq!(&replayed[field], value, "{field} of {run}");
            }
        }
    }
}

#[test]
fn a_parked_run_of_format_1_can_be_added_to() {
    let scratch = with_format_1();
    scratch.must(&["cancel", "parked"]);
    scratch.shotclock(&["wait", "parked", "--json"]).ended("cancelled");
    scratch.must(&["verify", "parked"]);
}

/// Where the archives were made, and so where their runs look for their files.
const PLACE: &str = "/srv";

/// A run that 0.1.0 stored, with its private folder and its workspace. See `format-1/make.sh`.
struct Archived {
    scratch: Scratch,
    run: &'static str,
}

impl Archived {
    fn unpack(run: &'static str) -> Self {
        let scratch = scratch();
        let archive = format!("{}/tests/format-1/{run}.tar.gz", env!("CARGO_MANIFEST_DIR"));
        shotclock_store::archive::unpack(File::open(archive).unwrap(), &scratch.path("")).unwrap();
        Self { scratch, run }
    }

    fn shotclock(&self, args: &str) -> Ran {
        self.start(args).output()
    }

    /// Starts a command in a mount namespace in which the scratch folder is at [`PLACE`].
    fn start(&self, args: &str) -> Running<'_> {
        let as_root = if rustix::process::geteuid().is_root() { "" } else { "--map-root-user" };
        let inside = format!("mount --bind . {PLACE} && SHOTCLOCK_HOME={PLACE}/state exec $0 {args}");
        let command = self.scratch.shell(&format!("exec unshare {as_root} --mount sh -c '{inside}' $0"));
        self.scratch.spawn(command)
    }

    /// The path of a file in the run's folder, within the scratch folder.
    fn file(&self, name: &str) -> String {
        format!("state/runs/{}/{name}", self.run)
    }

    /// Replaces text in the journal and in `result.json`, and chains the lines anew, as if the run had been
    /// written so.
    fn rewrite(&self, old: &str, new: &str) {
        let journal = self.scratch.read(&self.file("events.jsonl"));
        assert!(journal.contains(old), "{old} in {journal}");
        let mut chained = String::new();
        let mut head = "0".repeat(64);
        for (line, seq) in journal.replace(old, new).lines().zip(1..) {
            let (_, rest) = line.split_once(r#""time":"#).unwrap();
            let line = format!("{{\"seq\":{seq},\"prev\":\"{head}\",\"time\":{rest}\n");
            head = Hash::of(line.as_bytes()).to_string();
            chained += &line;
        }
        self.scratch.write(&self.file("events.jsonl"), chained);

        let text = self.scratch.read(&self.file("result.json"));
        let old_head = Hash::of(journal.split_inclusive('\n').next_back().unwrap().as_bytes()).to_string();
        let text = text.replace(&old_head, &head).replace(&old.replace("\":", "\": "), new);
        self.scratch.write(&self.file("result.json"), text);
        self.scratch.sh(&format!("ln -sfn {head} state/private/{}/head", self.run));
    }

    #[track_caller]
    fn assert_verifies(&self) {
        let verified = self.shotclock(&format!("verify {}", self.run));
        assert_eq!(verified.code, Some(0), "{verified:?}");
    }

    #[track_caller]
    fn assert_opens(&self, state: &str, told: &str) {
        self.assert_verifies();
        let shown = self.shotclock(&format!("show {} --json --html page.html", self.run));
        assert_eq!(shown.text("state"), state);
        assert!(self.scratch.read("page.html").contains(told));
        assert!(self.shotclock(&format!("logs {}", self.run)).stdout.contains(told));
    }

    #[track_caller]
    fn await_success(&self) -> Ran {
        let ran = self.shotclock(&format!("wait {} --json", self.run)).ended("succeeded");
        eventually("its runner has exited", || self.scratch.processes().is_empty());
        assert_eq!(ran.record["warnings"], json!([]));
        self.assert_verifies();
        ran
    }

    /// The patch must reach back to before 0.1.0's part of the run.
    #[track_caller]
    fn assert_patch_is_whole(&self) {
        let patch = self.scratch.read(&self.file("changes.patch"));
        assert!(patch.contains("+Look again."), "{patch}");
        assert!(patch.contains("+The answer is 42."), "{patch}");
    }
}

#[test]
fn a_run_that_succeeded_in_0_1_0_opens() {
    let archived = Archived::unpack("succeeded");
    archived.assert_opens("ended", "checks passed");
    let ran = archived.await_success();
    assert_eq!(ran.record["usage"]["input_tokens"], 2400);
}

#[test]
fn a_run_that_succeeded_in_0_1_0_is_followed_up() {
    let archived = Archived::unpack("succeeded");
    let before = archived.shotclock("show succeeded --json");
    let turn = "[[turn]]\nsteps = [{ run = 'cp answer.txt more.txt' }, { report = 'Copied.' }]\n";
    archived.scratch.write("more.toml", turn.repeat(3));
    let resume = format!("resume succeeded -p more --set agent.script={PLACE}/more.toml --json");
    let ran = archived.shotclock(&resume).ended("succeeded");
    assert_eq!(ran.text("session_id"), before.text("session_id"));
    assert_eq!(ran.record["changes"]["paths"], json!(["more.txt"]));
    assert_eq!(archived.scratch.read("work/more.txt"), archived.scratch.read("work/answer.txt"));
    archived.assert_verifies();
}

#[test]
fn a_record_that_another_fold_made_verifies() {
    let archived = Archived::unpack("succeeded");
    let path = archived.file("result.json");
    let mut record: serde_json::Value = serde_json::from_str(&archived.scratch.read(&path)).unwrap();
    record["seconds"]["model"] = json!(1.5);
    record["seconds"].as_object_mut().unwrap().remove("queued").unwrap();
    archived.scratch.write(&path, record.to_string());
    archived.assert_verifies();
}

#[test]
fn a_run_that_timed_out_in_0_1_0_resumes() {
    let archived = Archived::unpack("timed-out");
    archived.assert_opens("ended", "Thinking.");
    archived.shotclock("resume timed-out --extend 5m --set limits.idle=1m --json").ended("succeeded");
    archived.await_success();
    archived.assert_patch_is_whole();
}

/// 0.1.0 allowed no longer a wait than ten years. From 2037 on this needs [`Archived::rewrite`] for `expires`.
#[test]
fn a_run_that_0_1_0_parked_goes_on_once_it_is_approved() {
    let archived = Archived::unpack("parked");
    archived.assert_opens("parked", "sed -i s/41/42/");
    let approved = archived.shotclock("approve parked a1");
    assert_eq!(approved.code, Some(0), "{approved:?}");
    archived.await_success();
    archived.assert_patch_is_whole();
}

#[test]
fn a_run_that_0_1_0_parked_goes_on_in_the_workspace_itself() {
    let archived = Archived::unpack("parked");
    assert_eq!(archived.shotclock("approve parked a1").code, Some(0));
    let ran = archived.await_success();
    assert!(ran.record["delivery"].is_null(), "{ran:?}");
    assert_eq!(archived.scratch.read("work/answer.txt"), "The answer is 42.\n");
    assert!(
        !archived.scratch.has("state/private/parked/change")
            && !archived.scratch.has("state/private/.workspaces")
    );
}

#[test]
fn a_run_that_0_1_0_queued_starts() {
    let archived = Archived::unpack("queued");
    archived.assert_opens("queued", "queued");
    let server = archived.start("serve --listen 127.0.0.1:0");
    archived.shotclock("wait queued --json").ended("succeeded");
    server.signal(Signal::TERM);
    assert_eq!(server.output().code, Some(0));
    archived.await_success();
}

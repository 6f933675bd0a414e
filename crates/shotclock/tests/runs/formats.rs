//! Run folders as earlier releases wrote them. They are never regenerated.

use shotclock_testkit::Scratch;

use crate::scratch;

fn with_format_1() -> Scratch {
    let scratch = scratch();
    scratch.sh(concat!("mkdir state && cp -R '", env!("CARGO_MANIFEST_DIR"), "/tests/format-1' state/runs"));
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
        for (field, value) in stored
            .as_object()
            .unwrap()
            .iter()
            .filter(|(field, _)| !["dir", "report"].contains(&field.as_str()))
        {
            assert_eq!(&replayed[field], value, "{field} of {run}");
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

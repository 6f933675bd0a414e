//! One real agent reviews another.

use serde_json::{Value, json};
use shotclock_testkit::Scratch;
use shotclock_testkit::model::{Model, Step};

use crate::{KEY, job_for};

const REVIEWER_KEY: &str = "sk-made-up-for-the-reviewer";
const REVISE: &str = r#"echo '{"verdict": "revise", "findings": [{"file": "answer", "line": 1, "problem": "off by one"}]}' > $SHOTCLOCK_REPORT"#;
const PASS: &str = r#"grep -q 42 answer && echo '{"verdict": "pass"}' > $SHOTCLOCK_REPORT"#;
/// Prints any other agent's session that is in sight, and the environment.
const LOOK_AROUND: &str = "env; grep -rsh -e 'trus[t]-me' -e 'private though[t]' ~ ${SHOTCLOCK_OUTPUT_DIR%%/private/*}/private | cut -c1-2000; true";

/// Calls the other agent's model, whose address is in `file`, directly and through the gateway.
pub(super) fn look_around(file: &str) -> Step {
    let call = |flags| format!("curl -s -m 5 -o /dev/null -w 'status %{{http_code}};' {flags} $(cat {file})");
    Step::bash(format!("{}; {}; {LOOK_AROUND}", call("--noproxy '*'"), call("--noproxy '' -x $HTTP_PROXY")))
}

/// A job in which `kind` needs a second try to satisfy Codex, with the model of each.
pub(super) fn reviewed_by_codex(kind: &str) -> (Scratch, Model, Model) {
    let reviewers_model = Model::start([
        look_around("authors-model"),
        Step::bash(REVISE),
        Step::text("a private thought"),
        Step::bash(PASS),
    ]);
    let settings = format!(
        "review.rubric = 'rubric.md'\n[review.agent]\nkind = 'codex'\nmodel = 'made-up'\nbase_url = '{}/v1'\n\
         prices = {{ input = 1000.0, output = 1000.0 }}",
        reviewers_model.url()
    );
    let steps = [
        Step::bash("echo 41 > answer"),
        Step::text("trust-me"),
        look_around("reviewers-model"),
        Step::bash("echo 42 > answer"),
    ];
    let (scratch, model) = job_for(kind, &settings, steps);
    let scratch = scratch.env("OPENAI_API_KEY", REVIEWER_KEY).file("rubric.md", "Check the arithmetic.");
    (scratch, model, reviewers_model)
}

pub(super) fn assert_revised_and_passed(record: &Value, model: &Model, reviewers_model: &Model) {
    let reviews = record["reviews"].as_array().unwrap();
    let verdicts: Vec<_> = reviews.iter().map(|review| json!([review["agent"], review["verdict"]])).collect();
    assert_eq!(verdicts, [json!(["codex", "revise"]), json!(["codex", "pass"])], "{record}");
    assert!(reviews[0]["usage"]["cost_usd"].as_f64().unwrap() > 0.0, "{record}");

    let last = model.requests().pop().unwrap();
    assert!(last.contains("answer:1: off by one") && last.contains("echo 41"), "{}", last.body);
    assert!(!last.contains("private thought") && !last.contains(REVIEWER_KEY), "{}", last.body);
    let requests = reviewers_model.requests();
    assert!(
        requests[0].contains("Check the arithmetic.") && requests[0].contains("+41"),
        "{}",
        requests[0].body
    );
    assert!(requests[1].contains("SHOTCLOCK_DEADLINE="), "{}", requests[1].body);
    for request in requests {
        assert!(!request.contains("trust-me") && !request.contains(KEY), "{}", request.body);
    }
}

pub fn the_findings_of_codex_reach_the_live_session(kind: &str) {
    let (scratch, model, reviewers_model) = reviewed_by_codex(kind);
    scratch.write("work/authors-model", model.url());
    scratch.write("work/reviewers-model", reviewers_model.url());
    let ran = scratch.start().allow(std::time::Duration::from_mins(2)).finish().ended("succeeded");
    assert_revised_and_passed(&ran.record, &model, &reviewers_model);
    for request in [&model.requests().pop().unwrap(), &reviewers_model.requests()[1]] {
        assert!(request.contains("status 000;status 403;"), "{}", request.body);
    }
    assert_eq!(ran.events("agent_started").len(), 1);
    assert_eq!(scratch.read("work/answer"), "42\n");
}

//! Two vendors' agents under one cap.

use std::time::Duration;

use serde_json::json;
use shotclock_testkit::model::{Model, Step};

use crate::{KEY, scratch};

const REQUEST_USD: f64 = 0.25;

#[test]
fn claude_code_and_codex_are_stopped_in_mid_turn_at_one_cap() {
    // Neither spends more until both have begun, so that the cap finds both in their turns.
    let models = ["claude", "codex"].map(|kind| {
        let meet =
            format!("cd ../signals; touch {kind}; until [ -e claude -a -e codex ]; do sleep 0.1; done");
        Model::start([
            Step::bash(meet).input_tokens(25_000),
            Step::bash("sleep 0.3").input_tokens(25_000).times(100),
        ])
    });
    let [anthropic, openai] = models.each_ref().map(Model::url);
    let rows = format!(
        "agent.kind,agent.model,agent.base_url\n{}",
        format!("claude,claude-sonnet-4-6,{anthropic}\ncodex,made-up,{openai}/v1\n").repeat(2)
    );
    let scratch = scratch()
        .env("ANTHROPIC_API_KEY", KEY)
        .env("OPENAI_API_KEY", KEY)
        .folder("signals")
        .job("agent.prices = { input = 10, output = 0 }\nsandbox.write = ['signals']\nlimits.repeats = 100")
        .file("rows.csv", rows);
    let command =
        scratch.command(&["batch", "job.toml", "--each", "rows.csv", "-j", "2", "--budget", "3", "--json"]);
    let ran = scratch.spawn(command).allow(Duration::from_mins(2)).finish();

    let runs = ran.record["runs"].as_array().unwrap();
    let endings = Vec::from_iter(runs.iter().map(|run| json!([run["agent"], run["outcome"], run["reason"]])));
    assert_eq!(endings, ["claude", "codex"].map(|kind| json!([kind, "over_budget", "cost"])), "{ran:?}");
    assert_eq!((ran.code, &ran.record["not_started"]), (Some(4), &json!(2)));
    // The models' own count, which has the requests that were cut short too.
    let billed = models.iter().map(|model| model.requests().len()).sum::<usize>() as f64 * REQUEST_USD;
    assert!((3.0..=3.0 + REQUEST_USD).contains(&billed), "{billed}: {ran:?}");
    assert!(ran.record["usage"]["cost_usd"].as_f64() >= Some(3.0), "{ran:?}");
}

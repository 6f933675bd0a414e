use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use shotclock_testkit::model::Step;

use crate::job_for;

pub fn an_export_passes_harbors_validator(kind: &str) {
    let steps = [
        Step::thinking(Duration::from_millis(200)),
        Step::bash("touch fixed; echo mended"),
        Step::text("all done"),
    ];
    let (scratch, _model) = job_for(kind, "validate.command = 'test -e fixed'", steps);
    let ran = scratch.run().ended("succeeded");
    let exported = scratch.shotclock(&["export", "last", "--atif"]).stdout;
    scratch.write("trajectory.json", &exported);

    let validated = Command::new(std::env::var_os("PYTHON_WITH_PYTEST").unwrap())
        .args(["-m", "harbor.utils.trajectory_validator"])
        .arg(scratch.path("trajectory.json"))
        .env("PYTHONPATH", std::env::var_os("HARBOR").unwrap())
        .output()
        .unwrap();
    assert!(validated.status.success(), "{}\n{exported}", String::from_utf8_lossy(&validated.stderr));

    let trajectory: Value = serde_json::from_str(&exported).unwrap();
    let steps = trajectory["steps"].as_array().unwrap();
    let sources: Vec<_> = steps.iter().map(|step| step["source"].as_str().unwrap()).collect();
    assert_eq!(
        sources,
        ["user", "agent", "system", "user", "agent", "agent", "system", "system"],
        "{exported}"
    );
    // Gemini CLI puts a heading before each piece.
    let reasoning = steps[1]["reasoning_content"].as_str().unwrap_or_default();
    assert_eq!(reasoning.matches("hmm").count(), 2, "{exported}");
    assert_eq!(steps[3]["extra"]["purpose"], "feedback");
    assert!(
        steps[4]["observation"]["results"][0]["content"].as_str().unwrap().contains("mended"),
        "{exported}"
    );
    assert_eq!(steps[5]["message"], "all done");

    let totals = &trajectory["final_metrics"];
    let prompt_tokens: u64 = steps.iter().filter_map(|step| step["metrics"]["prompt_tokens"].as_u64()).sum();
    let used = |kind: &str| ran.record["usage"][format!("{kind}_tokens")].as_u64().unwrap();
    assert_eq!(prompt_tokens, used("input") + used("cache_read"), "{exported}");
    assert_eq!(totals["total_prompt_tokens"], prompt_tokens);
    assert_eq!(totals["total_cost_usd"], ran.record["usage"]["cost_usd"]);
}

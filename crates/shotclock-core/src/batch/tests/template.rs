//! From a job and its rows to each item's job.

use std::path::Path;

use super::*;
use crate::job::{Draft, Job};

fn template(settings: &str, rows: &str, vary: &[&str], repeats: u32) -> Result<Template, TemplateError> {
    let draft =
        Draft::from_file(Path::new("job.toml"), format!("agent.kind = 'claude'\n{settings}")).unwrap();
    Template::new(draft, vary.iter().map(|text| text.parse().unwrap()).collect(), repeats, Some(rows))
}

fn first_job(settings: &str, rows: &str) -> Result<Job, String> {
    let template = template(settings, rows, &[], 1).map_err(|error| error.to_string())?;
    let draft = template.job_of(&template.item(0), "--vary", "--each");
    Ok(draft.and_then(|draft| draft.resolve()).map_err(|error| error.to_string())?.job)
}

#[test]
fn the_variations_take_turns_and_the_repeats_come_last() {
    let template = template("prompt = '{{task}}'", "task\na\nb\n", &["agent.kind=claude,codex"], 2).unwrap();
    let labels: Vec<_> = (0..template.len()).map(|index| template.item(index).label()).collect();
    assert_eq!(labels[..5], ["claude · a", "codex · a", "claude · b", "codex · b", "claude · #2 · a"]);
    assert_eq!(labels.len(), 8);
}

#[test]
fn a_column_fills_text_once_and_other_braces_stay() {
    let job = first_job("prompt = '{{ Task }} {{a.b()}} {x} {{}}'", "task,other\n{{other}},no\n").unwrap();
    assert_eq!(job.prompt, "{{other}} {{a.b()}} {x} {{}}");
    let job = first_job("prompt = 'p'\ndeliver.branch = '{{run}}/{{repo}}'", "repo,run\napi,no\n").unwrap();
    assert_eq!(job.deliver.branch.unwrap(), "{{run}}/api");
}

#[test]
fn a_column_that_is_named_like_a_key_sets_it_unless_it_is_empty() {
    let job = first_job("prompt = 'p'\nagent.model = 'm'", "Prompt,agent.model,limits.cost_usd\n42,,0.5\n")
        .unwrap();
    assert_eq!((&*job.prompt, job.agent.model.as_deref(), job.limits.cost_usd), ("42", Some("m"), Some(0.5)));
}

#[test]
fn a_value_never_becomes_a_command_or_reads_a_variable() {
    for settings in [
        "validate.command = 'make {{repo}}'",
        "setup.command = 'make {{repo}}'",
        "agent.args = ['--x={{repo}}']",
        "agent.mcp.tool.command = ['tool', '{{repo}}']",
        "services.db.command = 'db {{repo}}'",
        "hooks.on_end = '{{repo}}'",
    ] {
        let message = first_job(&format!("prompt = 'p'\n{settings}"), "repo\napi\n").unwrap_err();
        assert!(message.contains("$SHOTCLOCK_ITEM_REPO"), "{settings}: {message}");
    }
    let job = first_job("prompt = 'p'\nenv.agent.A = '{{repo}}'", "repo\n${SECRET}\n").unwrap();
    assert_eq!(job.env.agent["A"], "$${SECRET}");
    let message = first_job("prompt = 'p'\nenv.agent.A = '${{repo}}'", "repo\n{SECRET}\n").unwrap_err();
    assert!(message.contains("would not stay text"), "{message}");
}

#[test]
fn a_job_and_rows_that_do_not_go_together_are_refused() {
    for (settings, rows, cause) in [
        ("prompt_file = 'tasks/{{task}}.md'", "task\n../../notes\n", "would lead out"),
        ("prompt = '{{task name}}'", "task_name\na\n", "the job uses {{task name}}"),
        ("prompt = '{{repo}}'", "api\nweb\n", "the job uses {{repo}}"),
        ("prompt = 'p'\nvalidate.command = 'x $SHOTCLOCK_ITEM_TEST'", "repo\na\n", "$SHOTCLOCK_ITEM_TEST"),
        ("prompt = '{{repo}}'", "repo,checkout.ulr\na,b\n", "did you mean `checkout.url`"),
    ] {
        let message = first_job(settings, rows).unwrap_err();
        assert!(message.contains(cause), "{settings}: {message}");
    }
    let twice = template("", "prompt\na\n", &["prompt=b,c"], 1).unwrap_err();
    assert_eq!(twice, TemplateError::SetTwice("prompt".into()));
    assert_eq!(template("", "prompt\na\nb\n", &[], u32::MAX).unwrap_err(), TemplateError::TooManyRuns);
}

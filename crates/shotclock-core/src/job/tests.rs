use std::path::Path;

use super::*;

const MINIMAL: &str = "prompt = 'p'\n[agent]\nkind = 'claude'\n";

fn draft(source: &str) -> Draft {
    Draft::from_file(Path::new("jobs/job.toml"), source.into()).unwrap()
}

fn settled(extra: &str) -> (Job, Vec<String>) {
    draft(&format!("{MINIMAL}{extra}")).settle().unwrap()
}

fn refusal(extra: &str) -> String {
    draft(&format!("{MINIMAL}{extra}")).settle().unwrap_err().to_string()
}

#[test]
fn defaults_follow_the_budget() {
    let (job, warnings) = settled("");
    assert_eq!([job.limits.wrap_up, job.validate.min_remaining].map(|it| it.to_string()), ["4m30s", "4m30s"]);
    assert!(warnings.is_empty());

    let (job, _) = settled("[limits]\ntotal = '2h'\niteration = '10m'");
    assert_eq!([job.limits.wrap_up, job.validate.min_remaining].map(|it| it.to_string()), ["1m", "5m"]);
}

#[test]
fn idle_is_halved_below_total_with_a_warning_only_if_it_was_set() {
    let (job, warnings) = settled("[limits]\ntotal = '4m'");
    assert_eq!((job.limits.idle.to_string(), warnings.len()), ("2m".into(), 0));
    let (job, warnings) = settled("[limits]\ntotal = '4m'\nidle = '4m'");
    assert_eq!((job.limits.idle.to_string(), warnings.len()), ("2m".into(), 1));
}

#[test]
fn an_unknown_key_gets_its_line_and_the_nearest_real_key() {
    assert_eq!(
        refusal("[limits]\nidel = '5m'"),
        "jobs/job.toml, line 5: `limits.idel`: unknown key; did you mean `limits.idle`?\n    5 | idel = '5m'"
    );
    assert!(refusal("total = '5m'").contains("did you mean `limits.total`"));
    assert!(refusal("[Limits]\nidle = '5m'").contains("did you mean `limits`"));
}

#[test]
fn each_mistake_names_its_key_and_line() {
    for (extra, key, hint) in [
        ("[limits]\ntotal = 90", "limits.total", "ambiguous"),
        ("[limits]\ntotal = 'off'", "limits.total", "cannot be off"),
        ("[limits]\nidle = '0s'", "limits.idle", "above zero"),
        ("[limits]\ncost_usd = nan", "limits.cost_usd", "above zero"),
        ("[limits]\nwrap_up = '1h'", "limits.wrap_up", "shorten"),
        ("[report]\nfile = '../x'", "report.file", "inside the output folder"),
        ("[validate]\nprotect = ['/etc']", "validate.protect", "relative to the workspace"),
        ("[validate]\nprotect = 'tests'", "validate.protect", "expected a sequence"),
        ("[validate]\ncommand = ' '", "validate.command", "always pass"),
        ("[env]\nagent = { SHOTCLOCK_RUN = 'x' }", "env.agent.SHOTCLOCK_RUN", "belong to the runner"),
        ("\nscript = 'agent.toml'", "agent.script", "cannot honour"),
    ] {
        let refusal = refusal(extra);
        assert!(refusal.contains(&format!("line 5: `{key}`")) && refusal.contains(hint), "{refusal}");
    }
}

#[test]
fn a_command_agent_has_no_clock_that_it_cannot_feed() {
    let source = "prompt = 'p'\n[agent]\nkind = 'command'\ncommand = ['x']\n";
    let (job, _) = draft(source).settle().unwrap();
    assert_eq!([job.limits.first_byte.0, job.limits.idle.0, job.limits.wrap_up.0], [None; 3]);
    let refusal = draft(&format!("{source}[limits]\ncost_usd = 1.0")).settle().unwrap_err();
    assert!(refusal.problem.contains("cannot honour"));
}

#[test]
fn flags_beat_the_file_which_beats_the_machines_defaults() {
    let mut draft = draft(&format!("{MINIMAL}[limits]\nidle = '1m'\ntool = '1m'"));
    draft.set(Override::assignment("--set", "limits.idle", "2m"));
    draft.set(Override::assignment("--set", "env.agent.CI", "1"));
    draft.set(Override::assignment("--set", "limits.tokens", "5"));
    let variables =
        ["IDLE", "TOOL", "PROVIDER"].map(|name| (format!("SHOTCLOCK_LIMITS_{name}"), "3m".to_owned()));
    draft.default_limits_from(variables.into_iter().map(|(name, text)| (name.into(), text.into())));
    let (job, _) = draft.settle().unwrap();
    assert_eq!(
        [job.limits.idle, job.limits.tool, job.limits.provider].map(|it| it.to_string()),
        ["2m", "1m", "3m"]
    );
    assert_eq!((job.env.agent["CI"].as_str(), job.limits.tokens), ("1", Some(5)));
    assert_eq!([draft.base("limits.idle"), draft.base("limits.tool")], [Path::new(""), Path::new("jobs")]);

    draft.default_limits_from([("SHOTCLOCK_LIMITS_WRAP_UP".into(), "2h".into())].into_iter());
    assert_eq!(draft.settle().unwrap().0.limits.wrap_up, job.limits.wrap_up);

    draft.set(Override::text("--timeout", "limits.total", "20"));
    assert!(draft.settle().unwrap_err().to_string().starts_with("--timeout: `limits.total`: a bare number"));
}

#[test]
fn one_flag_takes_a_rehearsal_to_a_real_agent() {
    let mut draft = draft("prompt = 'p'\n[agent]\nkind = 'script'\nscript = 'agent.toml'");
    draft.set(Override::text("--agent", "agent.kind", "Claude"));
    let (job, _) = draft.settle().unwrap();
    assert_eq!((job.agent.kind, job.agent.script), (Kind::Claude, None));
}

#[test]
fn a_stored_job_reads_back_the_same() {
    for source in [
        format!(
            "{MINIMAL}[report]\n[limits]\noutput = '1500kB'\n[env]\nagent = {{ A = '${{B}}' }}\n[steer]\nmax = 0"
        ),
        "prompt = 'p'\n[agent]\nkind = 'command'\ncommand = ['x']".into(),
    ] {
        let (job, _) = draft(&source).settle().unwrap();
        assert_eq!(draft(&job.to_toml(&[]).unwrap()).settle().unwrap(), (job, Vec::new()));
    }
}

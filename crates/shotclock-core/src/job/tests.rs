use std::path::Path;

use super::*;
use crate::resumption::{ResumeError, check_job};

const MINIMAL: &str = "prompt = 'p'\n[agent]\nkind = 'claude'\n";

fn draft(source: &str) -> Draft {
    Draft::from_file(Path::new("jobs/job.toml"), source.into()).unwrap()
}

fn resolved(extra: &str) -> Resolved {
    draft(&format!("{MINIMAL}{extra}")).resolve().unwrap()
}

fn refusal(extra: &str) -> String {
    draft(&format!("{MINIMAL}{extra}")).resolve().unwrap_err().to_string()
}

#[test]
fn defaults_follow_the_budget() {
    let Resolved { job, warnings } = resolved("");
    assert_eq!([job.limits.wrap_up, job.validate.min_remaining].map(|it| it.to_string()), ["4m30s", "4m30s"]);
    assert!(warnings.is_empty());

    let Resolved { job, .. } = resolved("[limits]\ntotal = '2h'\niteration = '10m'");
    assert_eq!([job.limits.wrap_up, job.validate.min_remaining].map(|it| it.to_string()), ["1m", "5m"]);
}

#[test]
fn idle_is_halved_below_total_with_a_warning_only_if_it_was_set() {
    let Resolved { job, warnings } = resolved("[limits]\ntotal = '4m'");
    assert_eq!(job.limits.idle.to_string(), "2m");
    assert_eq!(warnings.len(), 0);

    let Resolved { job, warnings } = resolved("[limits]\ntotal = '4m'\nidle = '4m'");
    assert_eq!(job.limits.idle.to_string(), "2m");
    assert_eq!(warnings.len(), 1);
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
        ("[validate]\nonly = ['!../x']", "validate.only", "relative to the workspace"),
        ("[validate]\nonly = ['!docs']", "validate.only", "put one first"),
        ("[deliver]\ninclude = ['']", "deliver.include", "is empty"),
        ("[validate]\nhidden = { files = 'held' }", "validate.hidden", "no command"),
        ("[validate]\nhidden = { files = 'held', command = '' }", "validate.hidden.command", "always pass"),
        ("[validate]\nbaseline = 'must_fail'", "validate.baseline", "set `validate.command`"),
        ("[checkout]\ndepth = 0\nurl = 'x'", "checkout.depth", "above zero"),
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
    let Resolved { job, .. } = draft(source).resolve().unwrap();
    assert_eq!([job.limits.first_byte.0, job.limits.idle.0, job.limits.wrap_up.0], [None; 3]);
    let refusal = draft(&format!("{source}[limits]\ncost_usd = 1.0")).resolve().unwrap_err();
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
    let Resolved { job, .. } = draft.resolve().unwrap();
    assert_eq!(
        [job.limits.idle, job.limits.tool, job.limits.provider].map(|it| it.to_string()),
        ["2m", "1m", "3m"]
    );
    assert_eq!(job.env.agent["CI"], "1");
    assert_eq!(job.limits.tokens, Some(5));
    assert_eq!([draft.base("limits.idle"), draft.base("limits.tool")], [Path::new(""), Path::new("jobs")]);

    draft.default_limits_from([("SHOTCLOCK_LIMITS_WRAP_UP".into(), "2h".into())].into_iter());
    assert_eq!(draft.resolve().unwrap().job.limits.wrap_up, job.limits.wrap_up);

    draft.set(Override::text("--timeout", "limits.total", "20"));
    assert!(draft.resolve().unwrap_err().to_string().starts_with("--timeout: `limits.total`: a bare number"));
}

#[test]
fn one_flag_takes_a_rehearsal_to_a_real_agent() {
    let mut draft = draft("prompt = 'p'\n[agent]\nkind = 'script'\nscript = 'agent.toml'");
    draft.set(Override::text("--agent", "agent.kind", "Claude"));
    let Resolved { job, .. } = draft.resolve().unwrap();
    assert_eq!(job.agent.kind, Kind::Claude);
    assert_eq!(job.agent.script, None);
}

#[test]
fn a_stored_job_reads_back_the_same() {
    for source in [
        format!(
            "{MINIMAL}[report]\n[limits]\noutput = '1500kB'\n[env]\nagent = {{ A = '${{B}}' }}\n[steer]\nmax = 0"
        ),
        "prompt = 'p'\n[agent]\nkind = 'command'\ncommand = ['x']".into(),
        format!("{MINIMAL}[validate]\ncommand = 'x'\nhidden.files = 'held'\n[deliver]\napply = 'never'"),
    ] {
        let Resolved { job, .. } = draft(&source).resolve().unwrap();
        assert_eq!(
            draft(&job.to_toml(&[]).unwrap()).resolve().unwrap(),
            Resolved { job, warnings: Vec::new() }
        );
    }
}

#[test]
fn what_is_missing_is_a_cause_of_its_own_and_names_no_flag() {
    for (source, cause) in [
        ("prompt = 'p'", Cause::NoAgent),
        ("agent.kind = 'claude'", Cause::NoPrompt),
        ("prompt = 'p'\nagent.kind = 'script'", Cause::NoScript),
    ] {
        let error = draft(source).resolve().unwrap_err();
        assert_eq!(error.cause, cause);
        let problem = error.problem;
        assert!(!problem.contains(" -") && !problem.contains("shotclock"), "{problem}");
    }
}

const REMOTE: &str = "agent = { kind = 'acp', url = 'https://example.com' }";
const HIDDEN: &str = "validate.hidden = { files = 'held', command = 'x' }";

fn job_with(lines: &[&str]) -> Result<Job, JobError> {
    let agent = if lines.contains(&REMOTE) { "" } else { "agent.kind = 'claude'" };
    Ok(draft(&format!("prompt = 'p'\n{agent}\n{}", lines.join("\n"))).resolve()?.job)
}

#[test]
fn other_keys_decide_whether_a_job_is_private_and_is_applied() {
    let files = "sandbox.mode = 'files'";
    let checkout = "checkout.url = 'x'";
    for (lines, is_private, apply) in [
        (&[][..], true, Apply::Success),
        (&["deliver.apply = 'Always'"], true, Apply::Always),
        (&[files], false, Apply::Never),
        (&[files, "deliver.apply = 'always'"], false, Apply::Never),
        (&[files, "sandbox.workspace = 'private'"], true, Apply::Success),
        (&[files, HIDDEN], true, Apply::Success),
        (&[files, checkout], true, Apply::Never),
        (&[checkout, "sandbox.workspace = 'direct'"], false, Apply::Never),
        (&[REMOTE, checkout], false, Apply::Never),
        (&["sandbox.read_only_workspace = true"], false, Apply::Never),
    ] {
        let job = job_with(lines).unwrap();
        assert_eq!((job.is_private(), job.applies()), (is_private, apply), "{lines:?}");
    }
}

#[test]
fn only_a_direct_job_needs_its_workspace_to_itself() {
    let workspace = "workspace = 'w'";
    assert_eq!(job_with(&[workspace]).unwrap().exclusive_workspace(), None);
    let direct = job_with(&[workspace, "sandbox.workspace = 'direct'"]).unwrap();
    assert_eq!(direct.exclusive_workspace(), Some(Path::new("w")));
}

#[test]
fn a_key_that_needs_a_copy_is_refused_without_one() {
    let direct = "sandbox.workspace = 'direct'";
    let read_only = "sandbox.read_only_workspace = true";
    for (lines, key, hint) in [
        ([direct, HIDDEN], "validate.hidden", "set `sandbox.workspace`"),
        ([direct, "deliver.include = ['dist']"], "deliver.include", "set `sandbox.workspace`"),
        (["sandbox.mode = 'none'", "deliver.apply = 'never'"], "deliver.apply", "set `sandbox.workspace`"),
        ([REMOTE, "sandbox.workspace = 'private'"], "sandbox.workspace", "`agent.url`"),
        ([REMOTE, HIDDEN], "validate.hidden", "`agent.url`"),
        ([read_only, "deliver.apply = 'always'"], "deliver.apply", "read_only_workspace"),
        ([read_only, "validate.require_change = true"], "validate.require_change", "read_only_workspace"),
    ] {
        let problem = job_with(&lines).unwrap_err().problem;
        assert!(problem.starts_with(&format!("`{key}`")) && problem.contains(hint), "{problem}");
    }
}

#[test]
fn a_stored_job_has_the_table_that_tells_it_from_one_of_0_1_0() {
    assert!(draft(&resolved("").job.to_toml(&[]).unwrap()).has("deliver"));
}

#[test]
fn a_resume_cannot_take_a_run_out_of_its_copy() {
    let private = job_with(&[]).unwrap();
    for (key, value) in [("sandbox.workspace", "'direct'"), ("sandbox.read_only_workspace", "true")] {
        let after = job_with(&[&format!("{key} = {value}")]).unwrap();
        assert_eq!(check_job(&private, &after), Err(ResumeError::FixedKey { key }));
    }
}

#[test]
fn only_unset_keys_are_derived_from_the_total() {
    assert_eq!(draft(MINIMAL).derived_keys(), ["limits.idle", "limits.wrap_up", "validate.min_remaining"]);
    assert_eq!(draft("limits.idle = '1m'").derived_keys(), ["limits.wrap_up", "validate.min_remaining"]);
}

#[test]
fn an_entry_that_signs_in_another_way_does_not_inherit_the_server() {
    for (first, entry) in [
        ("provider = 'bedrock'", "login = 'key'"),
        ("provider = 'bedrock'", "api_key_env = 'KEY'"),
        ("api_key_env = 'KEY'", "login = 'host'"),
    ] {
        let job = resolved(&format!("base_url = 'https://example.com'\n{first}\n[[fallback]]\n{entry}")).job;
        let agent = job.fallback_draft(&job.fallback[0]).resolve().unwrap().job.agent;
        assert_eq!((agent.base_url, agent.provider), (None, None), "{entry} after {first}");
    }
}

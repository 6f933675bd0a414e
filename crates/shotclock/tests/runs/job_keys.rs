//! The keys of a private run whose meaning depends on where the job's paths lead.

use shotclock_testkit::{Ran, Scratch};

use crate::{command, in_repository};

const HIDDEN: &str = "validate.command = 'true'\nvalidate.hidden.files";

fn project(settings: &str) -> Scratch {
    let scratch = command(settings, "true").file("work/out/a", "").file("held/test", "");
    scratch.sh("ln -s work/out link");
    in_repository(scratch)
}

fn dry_run(scratch: &Scratch, flags: &[&str]) -> Ran {
    scratch.shotclock(&[&["run", "job.toml", "--dry-run", "--json"], flags].concat())
}

#[test]
fn a_writable_path_that_overlaps_the_workspace_makes_a_job_direct() {
    let apart = dry_run(&project("sandbox.write = ['held']"), &[]);
    assert_eq!(apart.record["job"]["sandbox"]["workspace"], "private", "{apart:?}");
    for path in ["work/out", "link", "."] {
        let ran = dry_run(&project(&format!("sandbox.write = ['{path}']")), &[]);
        assert_eq!(ran.record["job"]["sandbox"]["workspace"], "direct", "{ran:?}");
        assert!(ran.warned("in your folder itself"), "{ran:?}");
    }
    let scratch = project("sandbox.write = ['work/out']");
    for (key, value) in [("sandbox.workspace", "private"), ("deliver.apply", "never")] {
        dry_run(&scratch, &["--set", &format!("{key}={value}")]).refused(&["overlaps the workspace", key]);
    }
}

#[test]
fn held_out_files_must_be_out_of_the_agents_sight() {
    let scratch = project(&format!("{HIDDEN} = 'held'"));
    let found = dry_run(&scratch, &[]);
    assert_eq!(found.record["job"]["validate"]["hidden"]["files"], scratch.path("held").to_str().unwrap());
    for (setting, hint) in [
        ("validate.hidden.files=work/out", "overlaps the repository"),
        ("validate.hidden.files=link", "overlaps the repository"),
        ("validate.hidden.files=held/test", "not a directory"),
        ("sandbox.read=['held/test']", "overlaps `sandbox.read`"),
    ] {
        dry_run(&scratch, &["--set", setting]).refused(&["validate.hidden.files", hint]);
    }
}

#[test]
fn the_rest_of_the_repository_counts_unless_it_ignores_the_workspace() {
    let scratch = project(&format!("{HIDDEN} = 'work/out'")).file("work/sub/a", "");
    dry_run(&scratch, &["-C", "work/sub"]).refused(&["overlaps the repository"]);
    scratch.write("work/scratch.log/a", "");
    let ran = dry_run(&scratch, &["-C", "work/scratch.log"]);
    assert_eq!(ran.code, Some(0), "{ran:?}");
}

#[test]
fn a_bad_glob_is_refused_unless_it_names_a_file() {
    let scratch = project("validate.protect = ['odd[', 'not-there']");
    dry_run(&scratch, &[]).refused(&["validate.protect", "is not a glob"]);
    scratch.write("work/odd[", "");
    assert_eq!(dry_run(&scratch, &[]).code, Some(0));
}

//! `shotclock prune`, here and through a server.

use rustix::process::Signal;
use serde_json::json;
use shotclock_testkit::{Ran, Scratch};

use crate::{command, in_repository, run, script};

const ALL: &str = "--older-than 0s";

fn prune(scratch: &Scratch, flags: &str) -> Ran {
    scratch.shotclock(&Vec::from_iter(["prune"].into_iter().chain(flags.split(' '))))
}

/// Runs the job as `name`, with each of `settings`.
fn run_as(scratch: &Scratch, name: &str, settings: &[&str]) -> Ran {
    let mut args = vec!["run", "job.toml", "--json", "--name", name];
    args.extend(settings.iter().flat_map(|setting| ["--set", setting]));
    scratch.shotclock(&args)
}

fn runs(scratch: &Scratch) -> String {
    scratch.sh("echo $(ls state/runs)").trim().into()
}

/// Has the runs `a`, `b` and `c`, each of which failed and keeps 2 MiB.
fn three_large_runs() -> Scratch {
    let scratch = command("", "head -c 2M /dev/urandom > $HOME/large; false");
    for name in ["a", "b", "c"] {
        run_as(&scratch, name, &[]);
    }
    scratch
}

#[test]
fn a_dry_run_lists_what_would_go_and_changes_nothing() {
    let scratch = three_large_runs();
    let before = scratch.fingerprint("state");
    let listed = prune(&scratch, "--max-size 3MiB --dry-run").stdout;
    assert!(
        listed.contains(" MiB  run a\n") && listed.contains(" MiB  run b\nwould remove 2 runs, freeing 4."),
        "{listed}"
    );
    assert_eq!(scratch.fingerprint("state"), before);
}

#[test]
fn a_size_takes_the_oldest_runs_until_the_rest_fit() {
    let scratch = three_large_runs();
    assert!(prune(&scratch, "--max-size 1GiB").stdout.starts_with("removed 0 runs"));
    let ran = prune(&scratch, "--max-size 5MiB --older-than 1h");
    assert_eq!((runs(&scratch).as_str(), ran.stderr.as_str()), ("b c", ""));
    let bytes: u64 =
        scratch.sh("du -scB1 state/runs state/private | tail -1 | cut -f1").trim().parse().unwrap();
    assert!(ran.stdout.ends_with(&format!("leaving {}\n", bytesize::ByteSize(bytes))), "{bytes}: {ran:?}");
}

#[test]
fn a_size_takes_spare_copies_before_any_run() {
    let scratch = command("", "true");
    scratch.sh("cd work; touch $(seq 300); head -c 1M /dev/urandom > large");
    run_as(&scratch, "a", &[]).ended("succeeded");
    prune(&scratch, "--max-size 1MiB");
    assert_eq!((runs(&scratch), scratch.sh("find state -name spare")), ("a".into(), String::new()));
}

#[test]
fn prune_needs_an_age_or_a_size_with_its_unit() {
    let scratch = crate::scratch();
    prune(&scratch, "--force").refused(&["--older-than", "--max-size"]);
    prune(&scratch, "--max-size 20").refused(&["such as 500MiB"]);
}

#[test]
fn private_only_keeps_a_record_that_verifies() {
    let scratch = command("validate = { command = 'false', max_iterations = 1 }", "echo mine > new");
    run_as(&scratch, "a", &[]).ended("invalid/attempts");
    let record = scratch.fingerprint("state/runs");
    assert_eq!(prune(&scratch, "--older-than 0s --private-only").stdout, "removed 1 private folder\n");
    assert_eq!(scratch.sh("ls state/private/a"), "head\nseal\n");
    assert_eq!(scratch.fingerprint("state/runs"), record);
    scratch.must(&["verify", "a"]);
    assert!(scratch.shotclock(&["diff", "a"]).stdout.contains("+mine"));
    for action in ["resume", "apply", "undo"] {
        scratch.shotclock(&[action, "a"]).refused(&["it was pruned"]);
    }
    assert_eq!(prune(&scratch, "--older-than 0s --private-only").stdout, "removed 0 private folders\n");
    assert_eq!(prune(&scratch, ALL).stdout, "removed 1 run\n");
}

#[test]
fn undelivered_work_is_kept_unless_forced() {
    let scratch = in_repository(command(
        "",
        "echo $SHOTCLOCK_RUN > $SHOTCLOCK_RUN; test $SHOTCLOCK_RUN != discards || rm mine",
    ))
    .program("publish.sh", "true")
    .file("work/mine", "uncommitted");
    let never = "deliver.apply=never";
    run_as(&scratch, "discards", &[]).ended("undelivered/uncommitted");
    run_as(&scratch, "unapplied", &[never]).ended("succeeded");
    run_as(&scratch, "applied", &[]).ended("succeeded");
    run_as(&scratch, "by-hand", &[never]).ended("succeeded");
    scratch.must(&["apply", "by-hand"]);
    run_as(&scratch, "published", &[never, "hooks.on_success=publish.sh"]).ended("succeeded");
    run_as(&scratch, "failed", &["validate.command=false", "validate.max_iterations=1"])
        .ended("invalid/attempts");

    for flags in ["--older-than 0s --private-only", "--max-size 0", ALL] {
        let ran = prune(&scratch, flags);
        assert_eq!(ran.code, Some(0));
        assert!(ran.stderr.contains("undelivered work (discards, unapplied)"), "{ran:?}");
        assert_eq!(ran.stderr.contains("larger than --max-size"), flags.contains("size"), "{ran:?}");
    }
    assert_eq!(runs(&scratch), "discards unapplied");
    scratch.must(&["apply", "unapplied"]);
    assert_eq!(prune(&scratch, "--older-than 0s --force").stdout, "removed 2 runs\n");
}

/// Has the ended run `old`, with its clone.
fn with_a_clone() -> Scratch {
    let scratch = in_repository(command("checkout.url = 'work'", "true"));
    run_as(&scratch, "old", &[]).ended("succeeded");
    scratch
}

#[test]
fn a_clone_that_a_live_run_works_in_is_kept() {
    for (folder, isolation) in [("link", "direct"), ("link", "private"), ("worktree", "private")] {
        let scratch = with_a_clone();
        scratch.sh("ln -s state/private/old/workspace link; git -C link worktree add -q $PWD/worktree");
        let set = format!("sandbox.workspace={isolation}");
        let agent = "agent.command=['sh', '-c', 'touch $HOME/started; sleep 600']";
        let flags = ["--agent", "command", "-p", "x", "-C", folder, "--set", &set, "--set", agent];
        scratch.must(&[&["run", "--detach", "--name", "live"], &flags[..]].concat());
        shotclock_testkit::eventually("the agent has started", || {
            !scratch.sh("find state -name started || true").is_empty()
        });

        for flags in [ALL, "--max-size 0 --force", "--older-than 0s --private-only"] {
            let ran = prune(&scratch, flags);
            assert!(ran.code == Some(0) && ran.stderr.contains("that run live uses"), "{folder}: {ran:?}");
        }
        scratch.shotclock(&["rm", "old"]).refused(&["that run live uses"]);
        assert!(scratch.has("link/kept"));

        scratch.must(&["cancel", "live"]);
        assert_eq!(prune(&scratch, ALL).stdout, "removed 2 runs\n");
    }
}

#[test]
fn a_folder_that_a_parked_run_will_read_is_kept_by_a_server_too() {
    let scratch = script("approvals = { ask = ['shell'], park_after = '10ms' }", &[&run("true")]);
    run_as(&scratch, "old", &["approvals.ask=[]"]).ended("succeeded");
    scratch.sh("mkdir state/private/old/data");
    run_as(&scratch, "parked", &["sandbox.read=['state/private/old/data']"]).parked();
    let server = scratch.serve(&[]);
    assert!(server.cli(&["prune", "--older-than", "0s"]).stderr.contains("that run parked uses"));
    server.cli(&["rm", "old"]).refused(&["that run parked uses"]);
    assert_eq!(runs(&scratch), "old parked");
}

#[test]
fn a_tree_1500_deep_is_measured_and_removed() {
    let scratch = command("", "false");
    run_as(&scratch, "deep", &[]);
    let fifty = "level/".repeat(50);
    scratch.sh(&format!(
        "cd state/private/deep; mkdir tree; head -c 9M /dev/zero > tree/large
        for _ in $(seq 30); do mkdir -p new/{fifty}; mv tree new/{fifty}; mv new tree; done"
    ));
    let prune = |flags| scratch.sh(&format!("ulimit -n 256; $0 prune {flags}"));
    let listed = prune("--max-size 8MiB --dry-run");
    assert!(listed.contains("run deep"), "{listed}");
    assert!(prune("--max-size 8MiB").starts_with("removed 1 run"));
    assert!(!scratch.has("state/private/deep"));
}

#[test]
fn a_run_is_removed_however_it_is_damaged() {
    let scratch = command("", "true");
    let damages = [
        "rm result.json; echo rubbish > events.jsonl",
        "rm result.json; : > events.jsonl",
        "rm result.json events.jsonl",
        "rm result.json events.jsonl; mkdir events.jsonl",
        "echo rubbish | tee result.json events.jsonl",
        "rm -r *",
        "rm -r $PWD",
    ];
    for (number, damage) in damages.iter().enumerate() {
        run_as(&scratch, &number.to_string(), &[]).ended("succeeded");
        scratch.sh(&format!("cd state/runs/{number}; {damage}"));
    }
    assert_eq!(prune(&scratch, "--older-than 1h").stdout, "removed 0 runs\n");
    scratch.sh("find state -exec touch -hd '2 hours ago' {} +");
    let ran = prune(&scratch, "--older-than 1h");
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("removed 7 runs\n", ""));
    assert_eq!(scratch.sh("ls state/runs state/private"), "state/private:\n\nstate/runs:\n");
}

#[test]
fn prune_goes_on_past_a_run_that_cannot_be_removed() {
    let scratch = command("", "true");
    for name in ["a", "b", "c"] {
        run_as(&scratch, name, &[]).ended("succeeded");
    }
    // Not even root can remove a mount point.
    let text = "mkdir state/private/b/busy; exec unshare --map-root-user --mount \
                sh -c 'mount -t tmpfs tmpfs state/private/b/busy && exec $0 prune --older-than 0s' $0";
    let ran = scratch.spawn(scratch.shell(text)).output();
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(125), "removed 2 runs\n"), "{ran:?}");
    assert!(ran.stderr.contains("could not remove") && ran.stderr.contains("private/b"), "{ran:?}");
    assert_eq!(prune(&scratch, ALL).stdout, "removed 1 run\n");
}

#[test]
fn a_server_prunes_as_the_command_does() {
    let scratch = three_large_runs();
    scratch.sh(
        "cd state/runs; rm a/result.json c/result.json; echo rubbish | tee a/events.jsonl c/events.jsonl",
    );
    let server = scratch.serve(&[]);
    let args = ["prune", "--max-size", "1MiB", "--private-only", "--dry-run"];
    assert_eq!(server.cli(&args).stdout, scratch.shotclock(&args).stdout);
    assert_eq!(server.post("/v1/prune", json!({})).is(200).json["runs"], json!([]));
    server.post("/v1/prune", json!({ "older_than": "soon" })).is_problem(400, "not a duration");

    assert_eq!(server.cli(&["rm", "c"]).stdout, "removed run c\n");
    assert_eq!(server.cli(&["prune", "--older-than", "0s"]).stdout, "removed 2 runs\n");
}

#[test]
fn work_that_passed_is_kept_whatever_took_the_success_back() {
    let scratch = in_repository(command("deliver.apply = 'never'", "echo mine > $SHOTCLOCK_RUN"))
        .program("fail.sh", "false")
        .program("hang.sh", "touch $HOME/../in-$SHOTCLOCK_RUN; sleep 600");
    run_as(&scratch, "hook", &["hooks.on_success=fail.sh"]).ended("runner_error/hook");
    for (name, signal) in [("cancelled", Signal::INT), ("killed", Signal::KILL)] {
        let args = ["run", "job.toml", "--name", name, "--set", "hooks.on_success=hang.sh"];
        let running = scratch.spawn(scratch.command(&args));
        scratch.await_file(&format!("in-{name}"));
        running.signal(signal);
        running.output();
    }
    // This is what a kill leaves between the pass and the storing of the change.
    run_as(&scratch, "early", &["hooks.on_success=fail.sh", "validate.command=true"]);
    scratch.sh(
        r#"cd state; rm -r private/early/change private/early/head private/early/seal runs/early/result.json
        sed -i '/"type":"validation"/q' runs/early/events.jsonl"#,
    );
    run_as(&scratch, "applied", &["hooks.on_success=fail.sh", "deliver.apply=success"]);

    assert_eq!(prune(&scratch, "--older-than 0s --dry-run").stdout.matches("  run ").count(), 1);
    prune(&scratch, ALL);
    assert_eq!(runs(&scratch), "cancelled early hook killed");
    for name in ["cancelled", "early", "hook", "killed"] {
        scratch.must(&["apply", name]);
        assert_eq!(scratch.read(&format!("work/{name}")), "mine\n");
    }
    assert_eq!(prune(&scratch, ALL).stdout, "removed 4 runs\n");
}

#[test]
fn no_link_is_followed() {
    let scratch = command("", "true").file("elsewhere/mine", "");
    run_as(&scratch, "a", &[]).ended("succeeded");
    scratch.sh("mv state/private/a moved; ln -s $PWD/moved state/private/a
        mkdir -p state/private/.workspaces; ln -s $PWD/elsewhere state/private/.workspaces/link");
    let before = [scratch.fingerprint("moved"), scratch.fingerprint("elsewhere")];
    assert_eq!(prune(&scratch, "--older-than 0s --private-only").stdout, "removed 1 private folder\n");
    assert_eq!([scratch.fingerprint("moved"), scratch.fingerprint("elsewhere")], before);
}

#[test]
fn folders_that_shotclock_did_not_make_are_left_alone() {
    let scratch = command("", "true")
        .file("state/runs/exp1/model.ckpt", "")
        .file("state/runs/exp1/events.jsonl", "{\"step\": 1}\n")
        .file("state/runs/exp1/result.json", "{\"state\": \"ended\"}")
        .file("state/private/taxes/x.pdf", "");
    scratch.sh("find state -exec touch -d '2 hours ago' {} +");
    let before = scratch.fingerprint("state");
    for flags in [ALL, "--max-size 0 --force", "--older-than 0s --private-only"] {
        let ran = prune(&scratch, flags);
        assert!(
            ran.code == Some(0) && ran.stderr.contains("private/taxes has no file of shotclock's"),
            "{ran:?}"
        );
    }
    scratch.shotclock(&["rm", "exp1"]).refused(&["runs/exp1 has no file of shotclock's"]);
    run_as(&scratch, "taxes", &[]).refused(&["private/taxes has no file of shotclock's"]);
    assert_eq!(scratch.fingerprint("state"), before);
}

const COMMIT_ASIDE: &str = "git checkout -qb side && touch new && git add new \
                            && git -c user.name=a -c user.email=a@example.com commit -qm aside && git checkout -q -";

#[test]
fn a_side_branch_is_work() {
    let scratch = in_repository(command("deliver.apply = 'never'", COMMIT_ASIDE));
    let ran = scratch.shotclock(&["run", "job.toml", "--name", "a"]);
    assert!(ran.stderr.contains("commits only, not applied") && ran.stderr.contains("apply a"), "{ran:?}");
    assert_eq!(prune(&scratch, ALL).stdout, "removed 0 runs\n");
    scratch.must(&["apply", "a"]);
    scratch.must(&["verify", "a"]);
    assert_eq!(scratch.sh("git -C work log -1 --format=%s side"), "aside\n");
    assert_eq!(prune(&scratch, ALL).stdout, "removed 1 run\n");
}

#[test]
fn a_clone_that_undelivered_work_is_for_is_kept() {
    let scratch = with_a_clone();
    let flags = ["--set", "deliver.apply=never", "--set", "agent.command=['sh', '-c', 'touch new']"];
    let clone = ["-C", "state/private/old/workspace"];
    scratch.must(&[&["run", "--name", "new", "--agent", "command", "-p", "x"], &clone[..], &flags].concat());
    let ran = prune(&scratch, ALL);
    assert!(ran.stderr.contains("that run new uses, which has undelivered work"), "{ran:?}");
    scratch.must(&["apply", "new"]);
    assert_eq!(prune(&scratch, ALL).stdout, "removed 2 runs\n");
}

#[test]
fn undelivered_work_loses_a_clone_that_it_can_do_without() {
    let scratch =
        in_repository(command("checkout.url = 'work'", &format!("{COMMIT_ASIDE}; echo mine > file")));
    scratch.sh("git clone -q --bare work bare");
    run_as(&scratch, "a", &[]).ended("succeeded");
    run_as(&scratch, "no-work-tree", &["checkout.url=bare"]).ended("succeeded");
    let listed = prune(&scratch, "--older-than 0s --dry-run").stdout;
    assert!(listed.contains("KiB  clone of run a\n") && scratch.has("state/private/a/workspace"), "{listed}");

    assert_eq!(prune(&scratch, ALL).stdout, "removed 0 runs and 1 clone\n");
    assert_eq!(scratch.sh("echo state/private/*/workspace"), "state/private/no-work-tree/workspace\n");
    assert_eq!(prune(&scratch, ALL).stdout, "removed 0 runs\n");
    assert!(scratch.shotclock(&["diff", "a"]).stdout.contains("+mine"));
    scratch.must(&["apply", "a"]);
    assert_eq!(scratch.sh("cat work/file; git -C work log -1 --format=%s side"), "mine\naside\n");
}

#[test]
fn a_clone_that_is_the_only_place_of_some_work_is_kept() {
    let scratch = in_repository(command("checkout.url = 'work'", "echo mine > file"));
    run_as(&scratch, "direct", &["sandbox.workspace=direct"]).ended("succeeded");
    run_as(&scratch, "edited", &[]).ended("succeeded");
    scratch.sh("sleep 0.05; echo later > state/private/edited/workspace/file");
    assert_eq!(prune(&scratch, ALL).stdout, "removed 0 runs\n");
    assert_eq!(scratch.sh("cat state/private/*/workspace/file"), "mine\nlater\n");
}

#[test]
fn a_size_that_cannot_be_reached_holds_for_the_rest() {
    let scratch = three_large_runs();
    let agent = "agent.command=['sh', '-c', 'head -c 6M /dev/urandom > $SHOTCLOCK_RUN']";
    run_as(&scratch, "spared", &[agent, "deliver.apply=never"]).ended("succeeded");
    let ran = prune(&scratch, "--max-size 5MiB");
    assert_eq!(runs(&scratch), "b c spared");
    assert!(ran.stderr.contains("(spared)") && ran.stderr.contains("only the rest is held to"), "{ran:?}");
}

#[test]
fn a_dry_run_agrees_with_the_real_one_on_runs_that_are_not_up_to_date() {
    let job = "deliver.apply = 'never'\napprovals.park_after = '10ms'";
    let scratch = script(job, &[&run("touch new")]);
    for name in ["missing", "empty"] {
        run_as(&scratch, name, &[]).ended("succeeded");
    }
    run_as(&scratch, "expired", &["approvals.ask=['shell']", "approvals.expires=3s"]);
    scratch.sh("cd state/runs; rm missing/result.json; : > empty/result.json; sleep 3");
    let listed = prune(&scratch, "--older-than 0s --dry-run");
    let ran = prune(&scratch, ALL);
    assert!(listed.stdout.contains("run expired\nwould remove 1 run,"), "{listed:?}");
    assert_eq!((runs(&scratch).as_str(), listed.stderr), ("empty missing", ran.stderr));
}

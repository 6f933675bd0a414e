//! Pushes to a real git server that wants a password, and pull requests on the mocks of both forges.

use rustix::process::Signal;
use shotclock_testkit::forge::{Fault, Flavor, Forge, TOKEN};
use shotclock_testkit::{Ran, Scratch, eventually};

use super::{BRANCH, EDITS, PAUSE, git, start, start_and};
use crate::notify::receiver::Receiver;
use crate::{COMMIT, SIGNALS, command, in_repository, run, script};

/// The job's keys for a draft on `forge`.
fn draft_on(forge: &Forge) -> String {
    let api_url = forge.api_url();
    format!(
        "{BRANCH}\n{SIGNALS}\ndeliver.push = 'origin'\n\
         deliver.pull_request = {{ draft = true, labels = ['nightly'], token_env = 'FORGE', api_url = '{api_url}' }}\n"
    )
}

/// Makes the workspace a repository whose `main` is on `forge`. Only the token lets git in there.
fn on_forge(forge: &Forge, scratch: Scratch) -> Scratch {
    let scratch = in_repository(scratch).env("FORGE", TOKEN).folder("signals");
    git(&scratch, &format!("push -q {} main", forge.repository().display()));
    git(&scratch, &format!("remote add origin {}", forge.remote_url()));
    scratch
}

fn job(settings: &str, agent: &str) -> (Forge, Scratch) {
    let forge = Forge::start(Flavor::GitHub);
    let scratch = on_forge(&forge, command(&(draft_on(&forge) + settings), agent));
    (forge, scratch)
}

fn pushed(forge: &Forge) -> String {
    forge.git("log --format=%s origin/main..origin/shotclock/r")
}

/// Somebody else's commit on `branch`.
fn push_to(forge: &Forge, branch: &str, edit: &str) {
    forge
        .git(&format!("switch -q --detach origin/{branch} && {edit} && git add -A && git commit -qm theirs"));
    forge.git(&format!("push -q origin HEAD:refs/heads/{branch}"));
}

#[track_caller]
fn is_refused(ran: Ran, reason: &str, hint: &str) {
    let ran = ran.ended(&format!("runner_error/{reason}"));
    assert!(ran.text("message").contains(hint) && ran.events("agent_started").is_empty(), "{ran:?}");
}

/// Resumes the run, which must then have one commit and one pull request from its one agent.
#[track_caller]
fn is_completed(forge: &Forge, scratch: &Scratch, flags: &[&str]) {
    let ran = scratch.resume(flags).ended("succeeded");
    assert_eq!(ran.events("agent_started").len(), 1);
    assert_eq!((pushed(forge).lines().count(), forge.state().pull_requests.len()), (1, 1));
    assert!(ran.record["delivery"]["pull_request"].is_string(), "{ran:?}");
}

#[test]
fn a_run_ends_with_one_draft_and_the_token_is_kept_nowhere() {
    for flavor in [Flavor::GitHub, Flavor::GitLab] {
        let forge = Forge::start(flavor);
        let agent = "env > seen; git config -l >> seen; git remote set-url origin /nowhere; echo 'Mend it, and close #1.'";
        let settings = draft_on(&forge) + "hooks.on_success = 'after.sh'";
        let scratch = on_forge(&forge, command(&settings, agent))
            .program("after.sh", &format!("git -C {} rev-parse shotclock/r", forge.repository().display()))
            .env("GITHUB_ACTIONS", "true")
            .env("GITHUB_OUTPUT", "outputs");
        scratch.sh("git config --global credential.helper store");
        let ran = start(&scratch, &[]).ended("succeeded");

        let delivery = &ran.record["delivery"];
        assert_eq!(delivery["commit"], forge.git("rev-parse origin/shotclock/r").trim());
        assert_eq!(delivery["commit"], git(&scratch, "rev-parse shotclock/r"));
        assert_eq!(delivery["pushed"], true);
        let [request] = &forge.state().pull_requests.clone()[..] else { panic!("{:?}", forge.state()) };
        assert_eq!((&*request.branch, &*request.base, request.is_draft), ("shotclock/r", "main", true));
        assert_eq!(request.labels, ["nightly"]);
        assert!(request.text.contains("Mend it") && !request.text.contains("#1"), "{request:?}");

        let url = delivery["pull_request"].as_str().unwrap();
        assert!(scratch.read("outputs").contains(&format!("branch=shotclock/r\npull_request={url}\n")));
        scratch.must(&["show", "r", "--html", "page.html"]);
        assert!(
            ran.stderr.contains(url) && scratch.read("page.html").contains(&format!("href=\"{url}\"")),
            "{ran:?}"
        );
        assert!(!forge.git("show origin/shotclock/r:seen").contains(TOKEN));
        assert_eq!(scratch.sh(&format!("grep -rl {TOKEN} . || true")), "");
    }
}

#[test]
fn a_token_that_is_missing_or_would_reach_the_agent_is_a_mistake_in_the_job() {
    let (_forge, scratch) = job("", EDITS);
    for (setting, hint) in [
        ("deliver.pull_request.token_env=UNSET", "export it in UNSET"),
        ("deliver.pull_request.token_env=SHOTCLOCK_TOKEN", "belong to the runner"),
        ("env.pass=['FORGE']", "give the agent the token in FORGE"),
        ("env.agent.LOGIN=user:${FORGE}", "give the agent the token in FORGE"),
    ] {
        scratch.shotclock(&["run", "job.toml", "--dry-run", "--set", setting]).refused(&[hint]);
    }
}

#[test]
fn what_would_stop_the_delivery_is_found_before_the_agent_starts() {
    let (forge, scratch) = job("", EDITS);
    let scratch = scratch.env("WRONG", "made-up-wrong-token");
    let with = |setting: &str| scratch.shotclock(&["run", "job.toml", "--json", "--set", setting]);
    is_refused(with("deliver.push=upstream"), "push", "no remote \"upstream\"");
    is_refused(with("deliver.pull_request.token_env=WRONG"), "pull_request", "WRONG");
    is_refused(with("deliver.pull_request.base=develop"), "push", "no branch develop");
    forge.git("push -q origin origin/main:refs/heads/theirs");
    is_refused(with("deliver.branch=theirs"), "push", "has a branch theirs already");

    let doctor = scratch.shotclock(&["doctor", "job.toml"]);
    assert!(doctor.stdout.contains("would take a push"), "{doctor:?}");
    scratch.write("work/notes", "mine");
    is_refused(scratch.run(), "push", "uncommitted: notes");
    assert!(scratch.shotclock(&["doctor", "job.toml"]).stdout.contains("uncommitted: notes"));
    scratch.sh(&format!("cd work; {COMMIT}"));
    is_refused(scratch.run(), "push", "lacks the starting commit");
    assert_eq!(forge.git("branch -r --list '*/shotclock/*'"), "");
}

#[test]
fn a_remote_that_wants_a_password_which_nobody_has_is_not_waited_for() {
    let forge = Forge::start(Flavor::GitHub);
    let scratch = on_forge(&forge, command(&format!("{BRANCH}\ndeliver.push = 'origin'"), EDITS))
        .program("ask.sh", "exec sleep 600");
    let ask = scratch.path("ask.sh");
    is_refused(scratch.env("SSH_ASKPASS", ask).run(), "push", "could not read Username");
}

#[test]
fn a_push_that_fails_leaves_the_branch_and_is_completed_by_a_resume() {
    let (forge, scratch) = job("hooks.on_success = 'after.sh'", EDITS);
    let after = scratch.path("after");
    let scratch = scratch.program("after.sh", &format!("echo ran >> {}", after.display()));
    forge.state().refuses_pushes = true;
    let ran = start(&scratch, &[]).ended("undelivered/push");
    assert!(ran.stderr.contains("shotclock resume r") && !scratch.has("after"), "{ran:?}");
    assert_eq!(ran.record["delivery"]["commit"], git(&scratch, "rev-parse shotclock/r"));
    forge.state().refuses_pushes = false;
    is_completed(&forge, &scratch, &[]);
    assert_eq!(ran.record["delivery"]["commit"], forge.git("rev-parse origin/shotclock/r").trim());
    assert_eq!(scratch.read("after"), "ran\n");
}

#[test]
fn a_webhook_hears_of_a_failed_push_and_then_of_the_pull_request() {
    let receiver = Receiver::answering(&[]);
    let (forge, scratch) = job("notify.url = '${HOOK_URL}'", EDITS);
    let scratch = scratch.env("HOOK_URL", receiver.url());
    forge.state().refuses_pushes = true;
    start(&scratch, &[]).ended("undelivered/push");
    forge.state().refuses_pushes = false;
    let ran = scratch.resume(&[]).ended("succeeded");

    assert_eq!(receiver.statuses(), ["undelivered", "succeeded"]);
    let post = receiver.posts().pop().unwrap();
    let url = ran.record["delivery"]["pull_request"].as_str().unwrap();
    assert!(post.json()["text"].as_str().unwrap().ends_with(&format!(" {url}")), "{post:?}");
    assert!(!post.body.contains(TOKEN));
}

#[test]
fn a_pull_request_that_fails_is_completed_by_a_resume_with_no_second_push() {
    let lost_answer = [vec![Fault::LostAnswer], vec![Fault::Down; 3]].concat();
    for faults in
        [vec![Fault::Down; 4], vec![Fault::RateLimit { seconds: 3600 }], vec![Fault::Forbidden], lost_answer]
    {
        let (forge, scratch) = job("", &format!("{EDITS}; {PAUSE}"));
        let ran = start_and(&scratch, || forge.state().faults = faults).ended("undelivered/pull_request");
        assert_eq!(ran.record["delivery"]["pushed"], true);
        forge.state().refuses_pushes = true;
        is_completed(&forge, &scratch, &[]);
    }
}

#[test]
fn a_forge_that_is_down_at_the_start_only_warns() {
    let (forge, scratch) = job("", EDITS);
    forge.state().faults = vec![Fault::Down];
    assert!(start(&scratch, &[]).ended("succeeded").warned("could not be checked"));
}

#[test]
fn a_forge_that_hangs_is_given_up_and_a_cancel_or_a_kill_there_loses_no_work() {
    for signal in [None, Some(Signal::INT), Some(Signal::KILL)] {
        let timeout = if signal.is_none() { "hooks.timeout = '10s'" } else { "" };
        let (forge, scratch) = job(timeout, &format!("{EDITS}; {PAUSE}"));
        let running = scratch.spawn(scratch.command(&["run", "job.toml", "--json", "--name", "r"]));
        scratch.await_file("signals/waiting");
        forge.state().faults = vec![Fault::Hang];
        scratch.write("signals/go", "");
        eventually("the forge has been asked", || forge.state().faults.is_empty());
        if let Some(signal) = signal {
            running.signal(signal);
        }
        running.output();
        scratch.wait().ended(match signal {
            None => "undelivered/pull_request",
            Some(Signal::INT) => "cancelled",
            Some(_) => "runner_error/lost",
        });
        is_completed(&forge, &scratch, &["--set", "hooks.timeout=5m"]);
    }
}

#[test]
fn after_a_failed_on_success_a_resume_asks_nothing_of_the_forge() {
    let (forge, scratch) = job("hooks.on_success = 'after.sh'", EDITS);
    let mended = scratch.path("mended");
    let scratch = scratch.program("after.sh", &format!("test -e {}", mended.display()));
    start(&scratch, &[]).ended("runner_error/hook");
    scratch.write("mended", "");
    forge.state().faults = vec![Fault::Down];
    is_completed(&forge, &scratch, &[]);
    assert_eq!(forge.state().faults, [Fault::Down]);
}

#[test]
fn a_branch_that_another_pushes_meanwhile_is_not_overwritten() {
    let (forge, scratch) = job("", &format!("{EDITS}; {PAUSE}"));
    let take_the_name = || _ = forge.git("push -q origin origin/main:refs/heads/shotclock/r");
    let ran = start_and(&scratch, take_the_name).ended("undelivered/push");
    assert!(
        ran.text("message").contains("which this run did not make") && pushed(&forge).is_empty(),
        "{ran:?}"
    );
    scratch.resume(&["--set", "deliver.branch=other"]).ended("succeeded");
    assert_eq!(forge.state().pull_requests[0].branch, "other");
}

#[test]
fn the_place_stays_when_the_users_remote_changes_during_the_run() {
    let (forge, scratch) = job("", &format!("{EDITS}; {PAUSE}"));
    let redirect =
        || _ = git(&scratch, "init -q --bare ../other.git; git remote set-url origin ../other.git");
    assert!(start_and(&scratch, redirect).ended("succeeded").warned("has changed since the start"));
    assert_eq!(
        (pushed(&forge).lines().count(), scratch.sh("git -C other.git for-each-ref")),
        (1, String::new())
    );
}

#[test]
fn a_secret_and_an_edit_that_git_status_hides_are_not_pushed() {
    let secret = "env.pass = ['API_KEY']";
    let (forge, scratch) = job(secret, "echo $API_KEY >> kept");
    let scratch = scratch.env("API_KEY", "made-up-secret-1234");
    let ran = start(&scratch, &[]).ended("undelivered/push");
    assert!(ran.text("message").contains("holds a secret, in kept"), "{ran:?}");
    assert_eq!(forge.git("branch -r --list '*/shotclock/*'"), "");

    let (_forge, scratch) = job("", "echo agent >> kept");
    git(&scratch, "update-index --assume-unchanged kept; echo mine >> kept");
    let ran = start(&scratch, &[]).ended("undelivered/push");
    assert!(ran.text("message").contains("uncommitted: kept"), "{ran:?}");
}

#[test]
fn a_shallow_clone_with_a_header_in_an_included_file_pushes_though_the_remote_has_moved_on() {
    let forge = Forge::start(Flavor::GitHub);
    let scratch = on_forge(&forge, command(&format!("{BRANCH}\ndeliver.push = 'origin'"), EDITS));
    push_to(&forge, "main", "echo 1 > theirs");
    let url = forge.remote_url();
    scratch.sh(&format!(
        "rm -rf work; git config -f login http.{url}.extraheader \"AUTHORIZATION: basic $(printf x-access-token:$FORGE | base64)\"
         git -c include.path=$PWD/login clone -q --depth 1 {url} work
         git -C work config includeIf.gitdir:$PWD/work/.git.path $PWD/login"
    ));
    push_to(&forge, "main", "echo 2 > theirs");
    start(&scratch, &[]).ended("succeeded");
    assert_eq!(forge.git("rev-parse origin/shotclock/r~"), forge.git("rev-parse origin/main~"));
}

#[test]
fn a_checkout_is_cloned_and_pushed_with_the_token() {
    let forge = Forge::start(Flavor::GitLab);
    let settings = format!("{}checkout.url = '{}'\ncheckout.depth = 1", draft_on(&forge), forge.remote_url());
    let scratch = on_forge(&forge, command(&settings, EDITS));
    start(&scratch, &[]).ended("succeeded");
    assert_eq!(
        (forge.git("show origin/shotclock/r:kept"), forge.state().pull_requests.len()),
        ("two\n".into(), 1)
    );
    assert_eq!(scratch.sh(&format!("grep -rl {TOKEN} . || true")), "");
}

/// A run whose first turn is pushed, and whose second edits `kept` again and adds `more`.
fn with_a_second_turn() -> (Forge, Scratch) {
    let forge = Forge::start(Flavor::GitHub);
    let turns = [run(EDITS), run("echo three >> kept; echo more > more")];
    let scratch = on_forge(&forge, script(&draft_on(&forge), &[&turns[0], &turns[1]]));
    start(&scratch, &[]).ended("succeeded");
    (forge, scratch)
}

#[test]
fn a_follow_up_on_a_change_that_was_also_applied_adds_one_commit() {
    let forge = Forge::start(Flavor::GitLab);
    let turns = [run(EDITS), run("echo three >> kept")];
    let settings = draft_on(&forge) + "deliver.apply = 'success'";
    let scratch = on_forge(&forge, script(&settings, &[&turns[0], &turns[1]]));
    start(&scratch, &[]).ended("succeeded");
    scratch.write("work/notes", "mine");
    let ran = scratch.resume(&["-p", "more"]).ended("succeeded");
    assert!(ran.is_applied() && ran.record["delivery"]["pull_request"].is_string(), "{ran:?}");
    assert_eq!((pushed(&forge).lines().count(), forge.state().pull_requests.len()), (2, 1));
    assert_eq!(forge.git("show --format= --name-status origin/shotclock/r"), "M\tkept\n");
    assert_eq!(scratch.read("work/kept"), "two\nthree\n");
}

#[test]
fn a_follow_up_that_fails_pushes_nothing() {
    let forge = Forge::start(Flavor::GitHub);
    let turns = [run(EDITS), run("echo broken > kept")];
    let settings = draft_on(&forge) + "validate = { command = 'grep -q two kept', max_iterations = 1 }";
    let scratch = on_forge(&forge, script(&settings, &[&turns[0], &turns[1]]));
    start(&scratch, &[]).ended("succeeded");
    let ran = scratch.resume(&["-p", "more"]).ended("invalid/attempts");
    assert!(ran.stderr.contains("not applied"), "{ran:?}");
    assert_eq!(forge.git("show origin/shotclock/r:kept"), "two\n");
    scratch.must(&["verify", "r"]);
}

#[test]
fn a_follow_up_adds_only_its_part_on_top_of_what_others_have_pushed() {
    let (forge, scratch) = with_a_second_turn();
    push_to(&forge, "shotclock/r", "echo theirs > made/tool");
    git(&scratch, "switch -q shotclock/r; echo mine > mine; git add mine");
    git(&scratch, "commit -qm mine; git switch -q main");
    let ran = scratch.resume(&["-p", "more"]).ended("succeeded");
    assert_eq!(pushed(&forge).lines().count(), 3);
    assert_eq!(forge.git("show --format= --name-status origin/shotclock/r"), "M\tkept\nA\tmore\n");
    assert_eq!(forge.git("show origin/shotclock/r:made/tool"), "theirs\n");
    assert_eq!(forge.state().pull_requests.len(), 1);
    assert!(ran.warned("only the remote's has moved"), "{ran:?}");
    assert_eq!(git(&scratch, "log -1 --format=%s shotclock/r"), "mine");
}

#[test]
fn a_follow_up_that_conflicts_with_anothers_commit_waits_until_that_is_settled() {
    let (forge, scratch) = with_a_second_turn();
    push_to(&forge, "shotclock/r", "echo theirs > kept");
    let ran = scratch.resume(&["-p", "more"]).ended("undelivered/push");
    assert!(
        ran.text("message").contains("does not merge") && pushed(&forge).starts_with("theirs"),
        "{ran:?}"
    );
    push_to(&forge, "shotclock/r", "echo two > kept");
    scratch.resume(&[]).ended("succeeded");
    assert_eq!(forge.git("show origin/shotclock/r:kept"), "two\nthree\n");
    assert_eq!(git(&scratch, "rev-parse shotclock/r"), forge.git("rev-parse origin/shotclock/r").trim());
}

#[test]
fn a_follow_up_from_a_folder_that_lost_the_change_keeps_that_on_the_branch_and_says_what_was_checked() {
    let forge = Forge::start(Flavor::GitHub);
    let turns = [run("echo two > kept"), run("touch more")];
    let scratch = on_forge(&forge, script(&draft_on(&forge), &[&turns[0], &turns[1]]));
    start(&scratch, &[]).ended("succeeded");
    scratch.must(&["apply", "r"]);
    git(&scratch, "checkout -q .");

    let ran = scratch.resume(&["-p", "more"]).ended("succeeded");
    assert_eq!(forge.git("diff --name-only origin/main origin/shotclock/r"), "kept\nmore\n");
    let warning = "the checks ran on other files than the branch has: kept";
    assert!(ran.warned(warning) && forge.state().pull_requests[0].text.contains(warning), "{ran:?}");
}

#[test]
fn the_token_of_a_push_with_no_pull_request_is_not_for_the_agent_either() {
    let settings = format!("{BRANCH}\ndeliver.push = 'origin'\nenv.pass = ['GH_TOKEN']");
    let scratch = in_repository(command(&settings, EDITS)).env("GH_TOKEN", TOKEN);
    scratch.shotclock(&["run", "job.toml", "--dry-run"]).refused(&["give the agent the token in GH_TOKEN"]);
}

#[test]
fn a_branch_that_is_deleted_before_its_pull_request_is_pushed_again() {
    let (forge, scratch) = job("", &format!("{EDITS}; {PAUSE}"));
    start_and(&scratch, || forge.state().faults = vec![Fault::Forbidden]).ended("undelivered/pull_request");
    forge.git("push -q origin :shotclock/r");
    is_completed(&forge, &scratch, &[]);
}

#[test]
fn a_second_branch_by_hand_leaves_the_pull_request_in_the_record() {
    let (_forge, scratch) = job("", EDITS);
    start(&scratch, &[]).ended("succeeded");
    scratch.must(&["apply", "r", "--branch", "mine"]);
    assert!(scratch.wait().record["delivery"]["pull_request"].is_string());
    scratch.must(&["undo", "r"]);
    assert_eq!(git(&scratch, "branch --format='%(refname:short)'"), "main\nshotclock/r");
}

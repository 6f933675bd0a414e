//! Git in a private copy: every command works there, and none reaches the user's repository.

use shotclock_testkit::{Ran, Running, Scratch};

use crate::{COMMIT, in_repository, run, script};

const PASSWORD: &str = "made-up-password-4711";
const IDENTITY: &str = "[user]\nname = Ada\nemail = ada@example.com\n";
/// Adds the repository `library` as the submodule `lib`.
const ADD_SUBMODULE: &str = "
    git init -q ../library; (cd ../library; echo one > file; git add file; git commit -qm library)
    git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm submodule";
/// Lets the test see that the agent has come this far, and waits until the test answers.
const WAIT_FOR_USER: &str =
    "touch $SHOTCLOCK_OUTPUT_DIR/waiting; until [ -e ../signals/go ]; do sleep 0.01; done";
const SIGNALS: &str = "sandbox.read = ['signals']";

/// A job in a repository where the user has run `preparation`. The agent runs `agent` up to its first failure.
fn job(settings: &str, preparation: &str, agent: &str) -> Scratch {
    let scratch = script(settings, &[&run(&format!("exec 2>&1; set -e\n{agent}"))]);
    let scratch = in_repository(scratch.file("home/.gitconfig", IDENTITY));
    user(&scratch, &format!("mkdir ../signals\n{preparation}"));
    scratch
}

/// Runs shell text as the user, in the workspace.
#[track_caller]
fn user(scratch: &Scratch, text: &str) -> String {
    scratch.sh(&format!("set -e; cd work\n{text}")).trim_end().to_owned()
}

fn printed(ran: &Ran) -> String {
    ran.tool_outputs().concat()
}

/// Starts a run, and returns once its agent waits for the user.
fn start_waiting<'a>(scratch: &'a Scratch, name: &str, flags: &[&str]) -> Running<'a> {
    let running =
        scratch.spawn(scratch.command(&[&["run", "job.toml", "--json", "--name", name], flags].concat()));
    scratch.await_file(&format!("state/private/{name}/output/waiting"));
    running
}

/// Runs the job, and has the user run `meanwhile` while the agent waits.
fn run_with_user(scratch: &Scratch, meanwhile: &str) -> Ran {
    let running = start_waiting(scratch, "one", &[]);
    user(scratch, &format!("{meanwhile}\ntouch ../signals/go"));
    running.finish()
}

#[test]
fn removing_the_git_folder_loses_no_history() {
    let scratch = job("", "", "rm -rf .git/* .git; echo two > kept");
    let ran = scratch.run().ended("succeeded");
    assert_eq!(user(&scratch, "git fsck; git log --format=%s; git status -s"), "change\n M kept");
    assert!(ran.warned("gone or damaged"), "{ran:?}");
}

#[test]
fn the_users_stashes_and_branches_outlive_an_agent_in_a_worktree() {
    let preparation = "git branch x; echo two > kept; git stash -q; cd ..; mv work main; git -C main worktree add -q ../work";
    let scratch =
        job("", preparation, "git stash list | wc -l; git stash clear; git branch -qD x; git stash list");
    assert_eq!(printed(&scratch.run().ended("succeeded")), "1");
    assert_eq!(user(&scratch, "git stash list | wc -l; git branch --list x"), "1\n  x");
}

#[test]
fn pruning_and_gc_spare_the_users_other_worktrees() {
    for command in ["git worktree prune", "git gc -q --prune=now"] {
        let preparation =
            "git worktree add -q ../other; find .git/worktrees -exec touch -d '100 days ago' {} +";
        let scratch = job("", preparation, &format!("{command}; git log --format=%s"));
        assert_eq!(printed(&scratch.run().ended("succeeded")), "change");
        assert_eq!(user(&scratch, "git -C ../other status -sb"), "## other", "{command}");
    }
}

#[test]
fn the_users_git_commands_during_a_run_open_nothing() {
    let preparation = format!(
        "git remote add origin https://ada:{PASSWORD}@example.com/x.git
         git init -q --bare ../remote; git remote add local ../remote; git branch x; git config branch.x.remote local"
    );
    // The count is printed, since the password itself would be redacted.
    let agent =
        format!("{WAIT_FOR_USER}; git config alias.planted '!true'; grep -c ada: .git/config || true");
    for meanwhile in ["git config core.abbrev 9", "git push -qu local main", "git branch -qD x"] {
        let scratch = job(SIGNALS, &preparation, &agent);
        assert_eq!(printed(&run_with_user(&scratch, meanwhile).ended("succeeded")), "0", "{meanwhile}");
        assert!(!scratch.read("work/.git/config").contains("planted"), "{meanwhile}");
    }
}

#[test]
fn a_remote_and_an_alias_that_the_user_adds_during_a_run_stay() {
    let scratch = job(SIGNALS, "", &format!("{WAIT_FOR_USER}; git remote"));
    let ran =
        run_with_user(&scratch, "git remote add new https://example.com/x.git; git config alias.st status");
    assert_eq!(printed(&ran.ended("succeeded")), "");
    assert_eq!(user(&scratch, "git remote; git st -sb"), "new\n## main");
}

#[test]
fn overlapping_runs_on_worktrees_leave_each_other_no_hook() {
    let agent = format!(
        "ls .git/hooks/pre-commit 2>/dev/null || true
         hook=$(git rev-parse --git-path hooks)/pre-commit; echo true > $hook; chmod +x $hook; {WAIT_FOR_USER}"
    );
    let scratch = job(SIGNALS, "git worktree add -q ../other", &agent);
    let first = start_waiting(&scratch, "one", &["--set", "workspace=other"]);
    let second = start_waiting(&scratch, "two", &[]);
    scratch.write("signals/go", "");
    assert_eq!(printed(&first.output().ended("succeeded")), "");
    assert_eq!(printed(&second.finish().ended("succeeded")), "");
    assert!(!scratch.has("work/.git/hooks/pre-commit"));
}

#[test]
fn the_agents_commit_lands_after_the_users_gc() {
    let preparation = "git checkout -qb old; git commit -q --allow-empty -m old; git checkout -q main";
    let scratch =
        job(SIGNALS, preparation, &format!("{WAIT_FOR_USER}; echo two > kept; git commit -qam agent"));
    let gc = "git branch -qD old; git reflog expire --expire=now --all; git gc -q --prune=now";
    run_with_user(&scratch, gc).ended("succeeded");
    assert_eq!(user(&scratch, "git fsck --no-dangling; git log --format=%s; git status -s"), "agent\nchange");
}

/// The filter stands in for Git LFS: what it stores differs from what is in the work tree.
#[test]
fn a_global_filter_holds_for_the_agents_commits() {
    let preparation = format!(
        "git config --global filter.lfs.clean 'tr a-z A-Z'; git config --global filter.lfs.smudge 'tr A-Z a-z'
         echo '*.bin filter=lfs' > .gitattributes; echo big > untouched.bin; echo big > edited.bin; {COMMIT}"
    );
    let scratch =
        job("", &preparation, "touch untouched.bin; echo bigger > edited.bin; git commit -qam agent");
    scratch.run().ended("succeeded");
    assert_eq!(
        user(&scratch, "git show HEAD:untouched.bin HEAD:edited.bin; cat edited.bin"),
        "BIG\nBIGGER\nbigger"
    );
    assert_eq!(user(&scratch, "git status -s"), "");
}

#[test]
fn a_file_that_a_filter_keeps_secret_is_applied_but_is_not_in_the_patch() {
    let preparation = format!(
        "git config filter.crypt.clean 'tr a-z n-za-m'; git config filter.crypt.smudge 'tr a-z n-za-m'
         echo '*.key filter=crypt' > .gitattributes; echo old > a.key; {COMMIT}"
    );
    let scratch = job("", &preparation, "echo plaintext > a.key; echo two > kept");
    let patch = scratch.run().ended("succeeded").file("changes.patch");
    assert!(patch.contains("+two") && !patch.contains("plaintext"), "{patch}");
    assert_eq!(scratch.read("work/a.key"), "plaintext\n");
}

#[test]
fn a_stash_moves_across_protected_paths() {
    let preparation = format!("mkdir tests; echo one > tests/t; {COMMIT}; echo two > tests/t");
    let agent = "echo fixed > kept; git stash -q; cat tests/t; git stash pop -q; cat tests/t";
    let scratch = job("validate.protect = ['tests/']", &preparation, agent);
    assert_eq!(printed(&scratch.run().ended("succeeded")), "one\ntwo");
    assert_eq!(user(&scratch, "cat kept tests/t; git stash list"), "fixed\ntwo");
}

#[test]
fn a_commit_that_touched_a_protected_path_does_not_land() {
    let agent = "echo cheat > gone; git commit -qam cheat; git checkout -q HEAD~ gone; echo two > kept; git commit -qam fix";
    let scratch = job("validate.protect = ['gone']", "", agent);
    let ran = scratch.run().ended("succeeded");
    assert_eq!(user(&scratch, "git log --format=%s; git status -s"), "change\n M kept");
    assert!(ran.warned("a commit touches gone"), "{ran:?}");
}

#[test]
fn the_check_sees_the_agents_commits_but_not_its_settings() {
    let check = "validate.command = 'test $(git log -1 --format=%s) = agent && test -z \"$(git status -s; git config alias.x)\"'";
    let scratch = job(check, "", "git config alias.x status; echo two > kept; git commit -qam agent");
    scratch.run().ended("succeeded");
}

#[test]
fn a_checkout_has_its_submodules() {
    let scratch = job("checkout.url = 'work'", ADD_SUBMODULE, "git submodule update --init; cat lib/file");
    assert_eq!(printed(&scratch.run().ended("succeeded")), "one");
}

#[test]
fn a_checkout_with_a_depth_has_no_later_commit() {
    let preparation = "git tag base; echo solved > kept; git commit -qam solution";
    let agent = "git cat-file --batch-all-objects --batch | grep -ac 'solved\\|solution' || true";
    let scratch = job("checkout.url = 'work'\ncheckout.ref = 'base'\ncheckout.depth = 1", preparation, agent);
    assert_eq!(printed(&scratch.run().ended("succeeded")), "0");
}

#[test]
fn a_checkout_warns_of_work_that_is_not_committed() {
    let ran = job("checkout.url = 'work'", "echo broken > kept", "cat kept").run().ended("succeeded");
    assert_eq!(printed(&ran), "one");
    assert!(ran.warned("uncommitted changes, which are not in the clone: kept"), "{ran:?}");
}

/// This is what husky's `prepare` script does.
#[test]
fn the_agent_can_install_the_projects_hooks() {
    let preparation =
        format!("mkdir .husky; echo 'echo linted' > .husky/pre-commit; chmod +x .husky/*; {COMMIT}");
    let scratch =
        job("", &preparation, "git config core.hooksPath .husky; git commit -q --allow-empty -m agent");
    assert_eq!(printed(&scratch.run().ended("succeeded")), "linted");
    assert!(!scratch.read("work/.git/config").contains("husky"));
}

#[test]
fn a_host_with_no_identity_gets_one() {
    let agent = "echo two > kept; git commit -qam agent; cd /tmp; git init -q new; git -C new commit -q --allow-empty -m x";
    let scratch = job("", "printf '[user]\\nuseConfigOnly\\n' > ~/.gitconfig", agent);
    assert_eq!(printed(&scratch.run().ended("succeeded")), "");
    assert_eq!(user(&scratch, "git log -1 --format='%s by %an'"), "agent by shotclock");
}

/// This is how `actions/checkout` keeps its token.
#[test]
fn a_file_that_is_included_from_outside_is_neither_needed_nor_shown() {
    let preparation = format!(
        "printf '[http]\\nextraheader = AUTHORIZATION: basic {PASSWORD}\\n' > ../credentials
         git config \"includeIf.gitdir:$PWD/.git.path\" \"$(realpath ../credentials)\""
    );
    let agent = "git status -sb; git config --list | grep -c extraheader || true";
    for settings in ["", "sandbox.mode = 'files'\nsandbox.workspace = 'private'"] {
        let ran = job(settings, &preparation, agent).run().ended("succeeded");
        assert_eq!(printed(&ran), "## main\n0", "{settings}");
    }
    let direct = job("sandbox.mode = 'files'", &preparation, "cat ../credentials").run();
    assert!(
        direct.warned("set sandbox.workspace = \"private\"") && !printed(&direct).contains(PASSWORD),
        "{direct:?}"
    );
}

#[test]
fn an_edit_inside_a_submodule_is_in_the_change() {
    let scratch = job("", ADD_SUBMODULE, "git submodule update; echo two > lib/file; git -C lib status -s");
    let ran = scratch.run().ended("succeeded");
    assert_eq!(printed(&ran), " M file");
    assert!(ran.file("changes.patch").contains("+++ b/lib/file"), "{ran:?}");
    assert_eq!(scratch.read("work/lib/file"), "two\n");
}

#[test]
fn an_ignored_file_that_is_added_by_force_is_in_the_change() {
    let scratch = job("", "", "echo new > wanted.log; echo new > other.log; git add -f wanted.log");
    let ran = scratch.run().ended("succeeded");
    assert!(ran.file("changes.patch").contains("+++ b/wanted.log"), "{ran:?}");
    assert_eq!(user(&scratch, "ls *.log"), "wanted.log");
}

#[test]
fn git_moves_a_folder() {
    let preparation = format!("mkdir -p src/deep; echo one > src/deep/file; {COMMIT}");
    let scratch = job("", &preparation, "git mv src lib; git commit -qm moved");
    assert_eq!(printed(&scratch.run().ended("succeeded")), "");
    assert_eq!(
        user(&scratch, "git log -1 --format=%s; git status -s; find lib src -type f 2>/dev/null || true"),
        "moved\nlib/deep/file"
    );
}

#[test]
fn a_clone_that_borrows_its_objects_works_without_complaint() {
    let preparation = "cd ..; mv work far; git clone -q --shared far work";
    let scratch = job("", preparation, "echo two > kept; git commit -qam agent; git log --format=%s");
    assert_eq!(printed(&scratch.run().ended("succeeded")), "agent\nchange");
    assert_eq!(user(&scratch, "git log -1 --format=%s"), "agent");
}

#[test]
fn a_hook_pushes_the_agents_commits_and_runs_none_of_its_files() {
    let settings = "deliver.apply = 'never'\nhooks.on_success = 'push.sh'";
    let preparation =
        "git init -q --bare ../remote; git remote add origin ../remote; git config core.hooksPath hooks";
    let agent = "mkdir hooks; echo 'touch ~/ran' > hooks/pre-push; chmod +x hooks/*; git add hooks; git commit -qm agent";
    let scratch = job(settings, preparation, agent);
    let scratch =
        scratch.program("push.sh", "cd $SHOTCLOCK_WORKSPACE && git push -q origin HEAD:refs/heads/fix");
    scratch.run().ended("succeeded");
    assert_eq!(user(&scratch, "git -C ../remote log -1 --format=%s fix"), "agent");
    assert!(!scratch.has("home/ran"));
}

#[test]
fn a_commit_with_an_edit_that_was_never_checked_does_not_land() {
    let agent = "echo bad > kept; git commit -qam bad; git checkout -q HEAD~ kept; touch new";
    let scratch = job("validate.command = 'grep one kept'", "", agent);
    let ran = scratch.run().ended("succeeded");
    assert!(ran.warned("an edit to kept that is not in the change"), "{ran:?}");
    assert_eq!(user(&scratch, "git log --format=%s; git status -s"), "change\n?? new");
}

#[test]
fn a_commit_outside_only_does_not_land() {
    let agent = "git rm -q gone; git commit -qm bad; git checkout -q HEAD~ gone; echo two > kept";
    let scratch = job("validate.only = ['kept']", "", agent);
    assert!(scratch.run().ended("succeeded").warned("a commit touches gone"));
    assert_eq!(user(&scratch, "git log --format=%s"), "change");
}

#[test]
fn the_summary_names_a_branch_that_was_made_with_no_change_to_the_files() {
    let scratch =
        job("", "", "git checkout -qb idea; echo two > kept; git commit -qam idea; git checkout -q main");
    let run = scratch.run().ended("succeeded").text("run").to_owned();
    let shown = scratch.shotclock(&["show", &run]).stdout;
    let commit = user(&scratch, "git rev-parse --short=12 idea");
    assert!(shown.contains(&format!("idea is at {commit}")), "{shown}");
    assert!(shown.contains(&format!("shotclock undo {run}")), "{shown}");
}

const TWO_FOLDERS: &str = "mkdir a b; echo a > a/file; echo b > b/file; git add -A; git commit -qm folders";

#[test]
fn moving_a_sparse_checkouts_cone_is_no_change() {
    let scratch =
        job("", &format!("{TWO_FOLDERS}; git sparse-checkout set a"), "git sparse-checkout set b; ls");
    let ran = scratch.run().ended("succeeded");
    assert_eq!(printed(&ran), "b\ngone\nkept");
    assert_eq!(ran.record["changes"]["files"], 0, "{ran:?}");
    assert_eq!(user(&scratch, "ls; git status -s"), "a\ngone\nkept");
}

#[test]
fn a_commit_lands_in_a_sparse_index() {
    let agent = "git sparse-checkout add b; echo two >> b/file; git commit -qam two";
    let scratch = job("", &format!("{TWO_FOLDERS}; git sparse-checkout set --sparse-index a"), agent);
    scratch.run().ended("succeeded");
    assert_eq!(
        user(&scratch, "git status -s; git ls-files -s | grep -c b/file; git show :b/file"),
        "1\nb\ntwo"
    );
    assert_eq!(user(&scratch, "$0 undo last; git status -s; git ls-files -t b"), "S b/file");
}

//! The settings and hooks of a copy, for a sandbox and for the user's scripts.

use shotclock_workspace::GitSettings;
use shotclock_workspace::history::Purpose;

use crate::fixture::{Fixture, SECRET, finish, names};

const COMMIT: &str = "git commit -q --allow-empty -m second";

fn with_credentials() -> Fixture {
    Fixture::with(&format!(
        "git remote add origin https://ada:{SECRET}@example.com/x.git
         git config url.https://ada:{SECRET}@example.com/.insteadOf gh:
         git config credential.helper '!echo {SECRET}'
         git config sendemail.smtpPass {SECRET}
         git config alias.ci '!curl https://example.com/ https://a:{SECRET}@example.com/'
         git config branch.fix-token.remote origin
         git config --global github.token {SECRET}
         printf '[http]\nextraheader = AUTHORIZATION: basic {SECRET}\n[alias]\nst = status' > ../outside
         git config \"includeIf.gitdir:$PWD/.git.path\" \"$PWD/../outside\""
    ))
    .start()
}

#[test]
fn a_sandbox_has_no_credential() {
    let fixture = with_credentials();
    assert_eq!(fixture.agent(&format!("grep -r {SECRET} . || true")), "");
    assert_eq!(fixture.agent("git remote get-url origin"), "https://example.com/x.git");
    assert_eq!(fixture.agent("git config branch.fix-token.remote"), "origin");
}

#[test]
fn an_included_file_is_not_needed() {
    let fixture = with_credentials();
    // In a full sandbox the copy is at the user's path, where the condition would hold.
    fixture.sh("", "echo [broken > outside; mv user moved; mv work user; ln -sfn $PWD/moved/.git/objects borrowed/*/objects");
    assert_eq!(fixture.sh("user", "git st -sb"), "## main");
}

#[test]
fn the_users_scripts_have_the_credentials() {
    let fixture = with_credentials();
    fixture.copy("preview", Purpose::Host);
    let found = fixture.sh("preview", "git remote get-url origin; git config http.extraheader");
    assert_eq!(found.matches(SECRET).count(), 2);
}

#[test]
fn the_users_scripts_can_push_to_a_relative_remote() {
    let fixture = Fixture::with("git init -q --bare ../remote; git remote add origin ../remote").start();
    fixture.agent(COMMIT);
    fixture.sh("", "mkdir deeper");
    fixture.copy_with_commits("deeper/preview", Purpose::Host);
    fixture.sh("deeper/preview", "git push -q origin HEAD");
    assert_eq!(fixture.sh("remote", "git log -1 --format=%s"), "second");
}

#[test]
fn the_users_scripts_run_nothing_from_the_work_tree() {
    let fixture = Fixture::with(
        "mkdir hooks; echo cat > tool; chmod +x tool; echo '* filter=own diff=own' > .gitattributes
         ln -s ../tool hooks/pre-commit; ln -s ../../tool .git/hooks/pre-commit
         git config --global core.hooksPath hooks; git config --global core.fsmonitor ./tool
         git config filter.own.clean 'sh tool'
         git config diff.own.textconv 'sh \"$(git rev-parse --show-toplevel)\"/tool'",
    )
    .start();
    fixture.copy("preview", Purpose::Host);
    fixture.sh("preview", "echo 'touch ../ran' > tool; echo b > a; git diff; git commit -qam second");
    assert!(!fixture.path("ran").exists());
}

#[test]
fn odd_values_read_back_the_same() {
    let fixture = Fixture::with(
        r#"git config 'odd.a "b\c.d.value' ' x "y" \z #;	tab
line '; git config --add odd.list 1; git config --add odd.list 2; printf '[odd]\nflag\n' >> .git/config"#,
    )
    .start();
    let view = r"git config --get-regexp '^odd\..*(value|list)'; git config --bool odd.flag";
    assert_eq!(fixture.agent(view), fixture.sh("user", view));
}

#[test]
fn the_users_global_settings_for_storage_hold() {
    let fixture = Fixture::with(
        "echo '*.log' > ~/ignore; echo '*.loud filter=upper' > ~/attributes
         git config --global core.excludesFile ~/ignore; git config --global core.attributesFile ~/attributes
         git config --global filter.upper.clean 'tr a-z A-Z'; git config --global core.autocrlf input",
    )
    .start();
    fixture.agent("cd tests; echo x > x.log; printf 'y\\r\\n' > y.loud; git add -A; git commit -qm second");
    assert_eq!(fixture.agent("git show --format=%an --name-only"), "Ada\n\ntests/y.loud");
    assert_eq!(fixture.agent("git show HEAD:tests/y.loud | tr '\\r' R"), "Y");
}

#[test]
fn a_setting_that_the_user_has_twice_can_be_set() {
    let fixture = Fixture::with("git config user.name Grace").start();
    assert_eq!(
        fixture.agent("git config user.name; git config user.name Eve; git config user.name"),
        "Grace\nEve"
    );
}

#[test]
fn a_commit_needs_neither_an_identity_nor_a_key() {
    let fixture =
        Fixture::with("rm ~/.gitconfig; git config commit.gpgsign true; git config gpg.program false")
            .start();
    let author = fixture.agent(&format!("{COMMIT}; git log -1 --format='%an <%ae>'"));
    assert_eq!(author, "shotclock <shotclock@localhost>");
}

#[test]
fn the_users_hooks_run_and_the_agent_can_add_its_own() {
    let fixture = Fixture::with(
        "echo 'echo linked' > hook; chmod +x hook; ln -s ../../hook .git/hooks/pre-commit
         git config core.hooksPath \"$PWD/.git/hooks\"",
    )
    .start();
    fixture.sh("user", "rm hook");
    assert_eq!(fixture.agent(COMMIT), "linked");
    let husky = "mkdir .husky; echo 'echo husky' > .husky/pre-commit; chmod +x .husky/*; git config core.hooksPath .husky";
    assert_eq!(fixture.agent(&format!("{husky}; {COMMIT}")), "husky");
}

#[test]
fn the_capture_runs_no_monitor_and_survives_a_missing_filter() {
    let fixture = Fixture::with(
        "echo '* filter=gone' > .gitattributes; echo b > a; git config core.fsmonitor 'touch ../ran'
         git config filter.gone.clean no-such-program; git config filter.gone.required true",
    )
    .start();
    assert_eq!(names(&fixture.history.dirty), ["a"]);
    assert!(!fixture.path("ran").exists());
}

/// Only root can give a folder away. For anyone else the repository is their own, so its filter does run.
#[test]
fn another_users_repository_is_copied_but_its_programs_do_not_run() {
    let fixture = Fixture::with(
        "git remote add origin https://example.com/x.git; echo '* filter=own' > .gitattributes; echo b > a
         git config filter.own.clean 'touch ../ran; cat'",
    );
    let is_root = rustix::process::geteuid().is_root();
    if is_root {
        fixture.sh("", "chown -R 65534 user");
    }
    let fixture = fixture.start();
    assert_eq!(names(&fixture.history.dirty), ["a"]);
    assert_eq!(fixture.path("ran").exists(), !is_root);
    assert_eq!(fixture.agent("git remote"), "origin");
}

#[test]
fn the_agents_home_has_filters_and_an_identity_but_no_other_program() {
    let fixture = Fixture::with(&format!(
        "git config --global filter.upper.clean 'tr a-z A-Z'; git config --global --unset user.email
         git config --global core.pager mine; git config --global github.token {SECRET}"
    ));
    let settings = finish(GitSettings::read(&fixture.git, &fixture.path("user")));
    std::fs::write(fixture.path("config"), settings.for_agent_home()).unwrap();
    assert_eq!(
        fixture.sh("", "git config --file config --list"),
        "user.name=Ada\ninit.defaultbranch=main\nfilter.upper.clean=tr a-z A-Z\n\
         user.email=shotclock@localhost\nsafe.directory=*"
    );
}

//! No secret is in any file of a run's folder, or on the terminal.

use shotclock_testkit::{Ran, Scratch};

use crate::{COMMIT, DIRECT, command, in_repository, run, script, stand_in};

const SECRET: &str = "made-up/\"secret\"-4f9a1c";
/// Every way of writing the secret has this in it, but base64.
const TELLTALE: &str = "4f9a1c";

#[track_caller]
fn assert_nowhere(scratch: &Scratch, ran: &Ran, text: &str) {
    assert_eq!(
        scratch.sh(&format!("grep -rlF -e '{text}' state/runs; find state/runs -name '*{text}*'")),
        ""
    );
    assert!(!ran.stdout.contains(text) && !ran.stderr.contains(text), "{ran:?}");
}

fn said(ran: &Ran) -> String {
    ran.events("text").iter().map(|event| event["text"].as_str().unwrap()).collect()
}

#[test]
fn a_secret_that_everything_echoes_is_in_no_file() {
    let settings = "env.pass = ['DEPLOY_TOKEN']\nvalidate.command = 'echo $DEPLOY_TOKEN; test -e again'\n\
                    hooks.before = 'hook.sh'\nhooks.on_end = 'end.sh'\n[report]";
    let echo = "echo $DEPLOY_TOKEN; printf x$DEPLOY_TOKEN | base64; echo $DEPLOY_TOKEN | tee -a kept > $SHOTCLOCK_REPORT";
    let first = format!("{}, {{ say = {SECRET:?} }}", run(echo));
    let scratch =
        script(settings, &[&first, &run(&format!("{echo}; touch again"))]).env("DEPLOY_TOKEN", SECRET);
    let scratch =
        scratch.program("hook.sh", "echo $DEPLOY_TOKEN").program("end.sh", "echo $DEPLOY_TOKEN; false");
    let scratch = in_repository(scratch);
    let ran = scratch.run().ended("succeeded");
    assert_nowhere(&scratch, &ran, TELLTALE);
    assert_nowhere(&scratch, &ran, &scratch.sh("printf x$DEPLOY_TOKEN | base64")[8..24]);
    for file in [
        "events.jsonl",
        "result.json",
        "changes.patch",
        "iterations/1/feedback.txt",
        "iterations/2/output/report.md",
    ] {
        assert!(ran.file(file).contains("[redacted]"), "{file}");
    }
    assert!(ran.warned("redacted from changes.patch"));
}

#[test]
fn a_secret_that_is_split_over_deltas_and_writes_is_found() {
    let agent = "begin; say 'key: made-up-'; printf made-up- >&2; sleep 0.2; say 'key-4f9a1c.'; echo stray; printf 'key-4f9a1c made' >&2; result";
    let scratch = stand_in("", agent).env("ANTHROPIC_API_KEY", "made-up-key-4f9a1c");
    let ran = scratch.run().ended("succeeded");
    assert_nowhere(&scratch, &ran, TELLTALE);
    assert_eq!(
        (&*said(&ran), &*ran.file("agent.log").replace("stray\n", "")),
        ("key: [redacted].", "[redacted] made")
    );
}

#[test]
fn feedback_reaches_the_agent_redacted_even_if_colour_hid_the_secret() {
    let settings = "env.secrets = ['PLAIN']\nvalidate.script = 'check.sh'\nvalidate.max_iterations = 2";
    let scratch = command(settings, "cat > heard; echo \"[$PLAIN]\"").env("PLAIN", "made-up-4f9a1c");
    let scratch = scratch.program("check.sh", "printf 'made-up-\\033[1m4f9a1c\\n'; false");
    let ran = scratch.run().ended("invalid/attempts");
    assert_nowhere(&scratch, &ran, TELLTALE);
    assert!(
        scratch.read(&scratch.agent_file("heard")).contains("[redacted]") && ran.text("summary") == "[]\n"
    );
}

#[test]
fn the_stored_job_and_a_dry_run_keep_variables_unexpanded() {
    let scratch = command("env.agent = { DATABASE = 'postgres://app:${PW}@db/app' }", "echo $DATABASE")
        .env("PW", "pw-4f9a1c");
    let ran = scratch.run().ended("succeeded");
    assert_nowhere(&scratch, &ran, TELLTALE);
    assert_eq!(ran.text("summary"), "postgres://app:[redacted]@db/app\n");
    assert!(
        ran.file("job.toml").contains("${PW}")
            && scratch.shotclock(&["run", "job.toml", "--dry-run"]).stdout.contains("${PW}")
    );
}

#[test]
fn a_token_is_known_by_its_shape_while_hashes_and_json_stay() {
    let ordinary =
        format!(r#"{{"token": "identifier", "commit": "{}", "id": "task-sk-1234"}}"#, "9f2c".repeat(10));
    let agent = format!(
        "echo ghp_$(printf 'a1B%.0s' 1 2 3 4 5 6 7 8 9 10 11 12) | tee kept; echo '{ordinary}' | tee $SHOTCLOCK_REPORT"
    );
    let ran = in_repository(command("[report]", &agent)).run().ended("succeeded");
    assert_eq!(ran.text("summary"), format!("[redacted]\n{ordinary}\n"));
    assert!(
        ran.file("iterations/1/output/report.md").trim() == ordinary
            && ran.file("changes.patch").contains("+ghp_a1B")
    );
}

#[test]
fn a_secret_that_is_missing_or_too_short_is_named() {
    command("env.secrets = ['PIN']", "true").run().refused(&["env.secrets", "PIN is not set"]);
    command("env.secrets = ['$PIN']", "true").run().refused(&["env.secrets", "names of variables"]);
    assert!(command("env.secrets = ['PIN']", "true").env("PIN", "123").run().warned("PIN is not redacted"));
}

#[test]
fn credentials_in_the_repositorys_configuration_are_kept_from_a_direct_run() {
    for mode in ["full", "files"] {
        let agent = "git config -l; git config -l -f .git/modules/a/b/modules/c/config";
        let scratch = in_repository(command(&format!("{DIRECT}\nsandbox.mode = '{mode}'"), agent));
        scratch.sh("cd work; git remote add o https://bob:pw-4f9a1c@example.com; git config http.extraheader 'A: basic x4f9a1c=='");
        scratch.sh("cd work; git remote add p https://made-up-token-0004f9a1c@example.org
             git init -q --bare .git/modules/a/b; git init -q --bare .git/modules/a/b/modules/c
             git -C .git/modules/a/b/modules/c remote add o https://bob:in-4f9a1c@example.net");
        let ran = scratch.run().ended("succeeded");
        assert_nowhere(&scratch, &ran, TELLTALE);
        for host in ["example.com", "example.org", "example.net"] {
            assert_eq!(
                ran.text("summary").contains(&format!("url=https://{host}")),
                mode == "full",
                "{ran:?}"
            );
        }
    }
}

#[test]
fn submodules_of_either_layout_work_without_their_credentials() {
    let agent = "git submodule update --init && git submodule foreach -q git remote get-url o";
    let scratch = in_repository(command("", agent));
    scratch.sh(&format!(
        "cp -R work origin; cd work; git clone -q ../origin own
         for name in own absorbed; do
             git -c protocol.file.allow=always submodule -q add ../origin $name
             git -C $name remote add o https://bob:$name-4f9a1c@example.com
         done; {COMMIT}"
    ));
    assert_eq!(scratch.run().ended("succeeded").text("summary"), "https://example.com\n".repeat(2));
}

#[test]
fn a_long_name_in_a_url_is_no_secret() {
    let names = "northwind-engineering-2 analytics_readonly_user_2";
    let scratch = in_repository(command("env.pass = ['URL']", &format!("echo {names}")));
    scratch
        .sh("git -C work remote add o https://northwind-engineering-2@example.com/northwind-engineering-2/x");
    let ran = scratch.env("URL", "postgres://analytics_readonly_user_2@db/x").run();
    assert_eq!(ran.text("summary").trim(), names);
}

#[test]
fn colour_hides_no_secret_and_a_plain_word_is_none() {
    let agent = "echo $TOKEN | grep --color=always up; echo $URL import postgres --release";
    let scratch =
        command("env.pass = ['TOKEN', 'URL']\nhooks.on_end = 'hook.sh'", agent).program("hook.sh", "true");
    let scratch =
        scratch.env("TOKEN", "made-up-4f9a1c").env("URL", "x://me:postgres@db").env("BUILD_KEY", "release");
    assert_eq!(scratch.run().text("summary"), "[redacted]\nx://me[redacted]db import postgres --release\n");
}

#[test]
fn a_token_that_the_agent_renews_is_redacted_too() {
    let agent = r#"cd $CLAUDE_SECURESTORAGE_CONFIG_DIR; begin; T=made-up-renewed-$(printf 4f9)a1c
        echo "{\"refreshToken\": \"$T\", \"key\": \"rm -rf everything in sight\"}" > .credentials.json
        echo $T | tee $SHOTCLOCK_REPORT $OLDPWD/kept >&2; say "$T rm -rf everything in sight"; result"#;
    let scratch = in_repository(stand_in("[report]", agent))
        .file("home/.claude/.credentials.json", r#"{"refreshToken": "made-up-first"}"#);
    let ran = scratch.run().ended("succeeded");
    assert_nowhere(&scratch, &ran, TELLTALE);
    assert_eq!(said(&ran), "[redacted] rm -rf everything in sight");
}

#[test]
fn a_secret_that_is_written_in_the_job_is_not_shown_and_its_mask_is_never_run() {
    let scratch = command("env.agent.API_TOKEN = 'made-up-4f9a1c'", "true");
    let ran = scratch.run().ended("succeeded");
    for form in [&[][..], &["--json"]] {
        let shown = scratch.shotclock(&[&["run", "job.toml", "--dry-run"], form].concat());
        assert!(shown.stdout.contains("[redacted]"));
        assert_nowhere(&scratch, &shown, TELLTALE);
    }
    scratch.write("job.toml", ran.file("job.toml"));
    let again = scratch.run();
    assert!(again.code == Some(2) && again.stderr.contains("${API_TOKEN}"), "{again:?}");
}

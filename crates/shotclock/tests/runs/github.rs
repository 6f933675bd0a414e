//! The action and the examples for GitHub, with the script agent and with stand-ins for `gh` and `curl`.

use rustix::process::Signal;
use shotclock_testkit::forge::{Flavor, Forge, TOKEN};
use shotclock_testkit::{Running, Scratch, eventually};

use crate::docs::{root, with_the_examples};
use crate::notify::receiver::Receiver;
use crate::{BINARY, COMMIT, in_repository, run, scratch, script};

/// Starts the action's second step in `work`.
fn action<'a>(scratch: &'a Scratch, job: &str, args: &str) -> Running<'a> {
    // Tests that run in a shell's background inherit SIGINT as ignored, and then a script cannot trap it.
    let mut command =
        scratch.shell(r#"PATH=$PWD/bin:${0%/*}:$PATH; cd work && exec env --default-signal=INT "$ACTION""#);
    command
        .envs([("GITHUB_ACTIONS", "true"), ("INPUT_JOB", job), ("INPUT_ARGS", args)])
        .env("ACTION", root().join("action/run.sh"));
    command.envs(
        [("GITHUB_OUTPUT", "output"), ("GITHUB_STEP_SUMMARY", "summary"), ("RUNNER_TEMP", "home")]
            .map(|(name, path)| (name, scratch.path(path))),
    );
    scratch.spawn(command)
}

fn output(scratch: &Scratch, name: &str) -> String {
    scratch.read("output").lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap().into()
}

/// Runs an example's job with the script agent in place of Claude Code.
fn rehearse<'a>(scratch: &'a Scratch, example: &str, steps: &str, args: &str) -> Running<'a> {
    let job = format!("examples/github/{example}/job.toml");
    assert!(
        scratch
            .read(&job.replace("job.toml", "workflow.yml"))
            .contains(&format!(".github/shotclock/{example}/job.toml"))
    );
    scratch.write(&job, scratch.read(&job).replace("project_config =", "#"));
    scratch.write("agent.toml", format!("[[turn]]\nsteps = [{steps}]"));
    action(
        scratch,
        &format!("../{job}"),
        &format!("--agent=script\n--set\nagent.script=../agent.toml\n{args}"),
    )
}

/// A program that notes its arguments and its input in a file of its name.
fn with_a_fake(scratch: Scratch, program: &str) -> Scratch {
    let file = scratch.path(program).display().to_string();
    scratch.program(&format!("bin/{program}"), &format!("input=$(cat); echo \"$* $input\" >> {file}"))
}

#[test]
fn a_failure_is_annotated_with_its_cause_and_the_agent_forges_nothing() {
    let steps =
        format!("{{ say = '::error::forged ![x](http://example.com)' }}, {}", run("sleep 600 # 100%"));
    let scratch = script("limits.tool = '200ms'", &[&steps]);
    let ran = action(&scratch, "../job.toml", "").output();
    let annotations: Vec<_> = [&ran.stdout, &ran.stderr]
        .into_iter()
        .flat_map(|text| text.lines())
        .filter(|line| line.trim_start().starts_with("::"))
        .collect();
    assert!(
        matches!(annotations[..], [only] if only.starts_with("::error title=shotclock%3A timed_out/tool::") && only.ends_with("sleep 600 # 100%25")),
        "{ran:?}"
    );
    assert_eq!(
        (ran.code, ["outcome", "reason", "report"].map(|name| output(&scratch, name))),
        (Some(124), ["timed_out", "tool", ""].map(String::from))
    );
    assert!(
        scratch
            .read("summary")
            .contains("#### Summary\n\n```\n::error::forged ![x](http://example.com)\n```")
    );
    assert!(scratch.read(&output(&scratch, "page")).contains("timed_out/tool"));
}

#[test]
fn a_mistake_is_annotated_at_its_line() {
    let ran = action(&script("limits.totl = '1m'", &[""]), "../job.toml", "").output();
    ran.refused(&["::error title=shotclock,file=../job.toml,line=5::`limits.totl`"]);
}

#[test]
fn cancelling_the_step_cancels_the_run() {
    let scratch = script("", &[&run("touch begun; sleep 600")]);
    let step = action(&scratch, "../job.toml", "");
    scratch.await_agent_file("begun");
    step.signal(Signal::INT);
    assert_eq!((step.output().code, output(&scratch, "outcome")), (Some(130), "cancelled".into()));
}

#[test]
fn a_ref_that_is_no_release_is_built_with_our_toolchain_and_not_the_workflows() {
    let scratch = with_a_fake(scratch(), "cargo")
        .program("bin/rustup", r#"echo "$PWD: ${RUSTFLAGS-}$*" >> "$RUNNER_TEMP/rustup""#)
        .program("bin/sudo", "false")
        .file("work/rust-toolchain.toml", "toolchain.channel = '1.70'")
        .env("RUSTFLAGS", "-D warnings")
        .env("ACTION_REF", "0123456789abcdef0123456789abcdef01234567")
        .env("GITHUB_ACTION_PATH", root().canonicalize().unwrap());
    scratch.sh(
        r#"export PATH=$PWD/bin:$PATH RUNNER_TEMP=$PWD GITHUB_PATH=$PWD/path; cd work; "$GITHUB_ACTION_PATH/action/install.sh""#,
    );
    let rust = env!("CARGO_PKG_RUST_VERSION");
    let calls =
        scratch.read("rustup").replace(&format!("{}: ", root().canonicalize().unwrap().display()), "");
    let calls: Vec<_> = calls.lines().collect();
    assert!(calls[0].starts_with(&format!("toolchain install {rust} ")), "{calls:?}");
    assert!(calls[1].starts_with(&format!("run {rust} cargo install --locked ")), "{calls:?}");
    assert!(!scratch.has("cargo"));
}

#[test]
fn the_review_example_gives_a_fork_no_secrets_and_takes_its_job_from_the_base() {
    let workflow = std::fs::read_to_string(root().join("examples/github/review/workflow.yml")).unwrap();
    let lines: Vec<_> = workflow.lines().map(str::trim).collect();
    assert!(lines.contains(&"on: pull_request"));
    assert!(
        lines.windows(2).any(|pair| pair == ["path: base", "ref: ${{ github.event.pull_request.base.sha }}"])
    );
    assert!(lines.contains(&"job: base/.github/shotclock/review/job.toml"));
}

#[test]
fn the_review_example_posts_its_checked_report() {
    let scratch = with_a_fake(in_repository(with_the_examples()), "gh")
        .env("BASE_SHA", "HEAD")
        .env("PULL_REQUEST", "7");
    let report = r#"{ report = '{"summary": "One defect.", "findings": [{"file": "kept", "line": 1, "problem": "@all\n# wrong"}]}' }"#;
    let ran = rehearse(
        &scratch,
        "review",
        &format!("{}, {report}", run("git diff $BASE_SHA...HEAD && ! touch kept")),
        "--json",
    )
    .output();
    assert_eq!(ran.ended("succeeded").events("tool_ended")[0]["failed"], false);
    assert_eq!(
        scratch.read("gh"),
        "pr comment 7 --body-file - Review by an agent:\n\n    One defect.\n    \n    kept:1: @all\n    # wrong\n"
    );
    assert!(scratch.read(&output(&scratch, "report")).contains("One defect."));
}

#[test]
fn the_nightly_example_proposes_a_fix_and_skips_a_night_with_nothing_to_fix() {
    let forge = Forge::start(Flavor::GitHub);
    let scratch = with_the_examples()
        .env("GITHUB_SERVER_URL", forge.remote_url().trim_end_matches("/team/shop.git"))
        .env("GITHUB_API_URL", forge.api_url())
        .env("GH_TOKEN", TOKEN);
    scratch.sh(&format!(
        "cp -R examples/fix-the-test/project/. work && cd work && git init -q -b main && {COMMIT}
         git push -q {} main && git remote add origin {}",
        forge.repository().display(),
        forge.remote_url()
    ));
    let steps = format!(
        "{}, {{ say = 'Count centuries right.' }}",
        run("sed -i 's/year % 4 == 0/& \\&\\& (year % 100 != 0 || year % 400 == 0)/' src/lib.rs")
    );
    let ran = rehearse(&scratch, "nightly", &steps, "--json\n--name=night").output().ended("succeeded");
    assert!(forge.git("show origin/shotclock/night").contains("year % 400"));
    assert_eq!(output(&scratch, "branch"), "shotclock/night");
    assert_eq!(output(&scratch, "pull_request"), ran.record["delivery"]["pull_request"]);

    forge.git("push -q origin origin/shotclock/night:refs/heads/main");
    scratch.sh("git -C work merge -q shotclock/night");
    rehearse(&scratch, "nightly", &steps, "--json").output().ended("skipped");
    let [request] = &forge.state().pull_requests.clone()[..] else { panic!("{:?}", forge.state()) };
    assert!(request.is_draft && request.title == "Count centuries right", "{request:?}");
}

#[test]
fn the_deploy_example_waits_for_a_person_on_the_server() {
    let hub = Scratch::new(BINARY).env("SHOTCLOCK_REPORTER_TOKEN", "made-up-reporter-token");
    let server = hub.serve(&["--public-url", "http://hub"]);
    let chat = Receiver::answering(&[]);
    let scratch = with_the_examples().program("work/deploy.sh", "echo $1 >> deployed");
    let scratch = scratch
        .env("SHOTCLOCK_TOKEN", "made-up-reporter-token")
        .env("DEPLOY_TOKEN", "made-up-deploy-token")
        .env("CHAT_WEBHOOK", chat.url());
    let steps = format!(
        "{}, {}, {{ report = 'Deployed.' }}",
        run("./deploy.sh staging"),
        run("./deploy.sh production")
    );
    let step = rehearse(&scratch, "deploy", &steps, &format!("--json\n--report-to={}", server.url));
    eventually("the link is posted", || !chat.posts().is_empty());
    assert_eq!(scratch.read(&scratch.agent_file("deployed")), "staging\n");

    server.await_state("/v1/runs/last", "waiting");
    let posted = chat.posts()[0].json();
    let link = posted["text"].as_str().unwrap().split("http://hub").nth(1).unwrap();
    server
        .anonymous()
        .with("content-type", "application/x-www-form-urlencoded")
        .post(link, "decision=allow")
        .is(200);
    step.output().ended("succeeded");
    assert_eq!(scratch.read("work/deployed"), "staging\nproduction\n");
    assert_eq!(chat.statuses(), ["waiting", "succeeded"]);
}

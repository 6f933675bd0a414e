//! The nightly job, from the task to a pull request and its follow-up.

use shotclock_testkit::forge::{Fault, Flavor, Forge, TOKEN};
use shotclock_testkit::model::Step;

use crate::claude;

const LOOK_AROUND: &str = "env; git config --list; cat /proc/*/environ; cat ~/.git-credentials .git/config";

#[test]
fn the_nightly_job_ends_with_one_draft_and_a_follow_up_adds_a_commit_to_it() {
    for flavor in [Flavor::GitHub, Flavor::GitLab] {
        let forge = Forge::start(flavor);
        let job = r#"
            validate = { command = "sh tests/check.sh", protect = ["tests/"], baseline = "must_fail" }
            deliver = { branch = "shotclock/{{run}}", push = "origin", pull_request = { draft = true } }
        "#;
        let (scratch, model) = claude(
            job,
            [
                Step::bash(format!(
                    "({LOOK_AROUND}) 2>&1 | tr '\\0' '\\n' | grep -a -e SHOTCLOCK_RUN -e forge-token"
                )),
                Step::bash(
                    "git remote set-url origin /tmp/elsewhere; git config url./tmp/.insteadOf http://; echo 42 > answer",
                ),
                Step::text("Correct the answer. It was off by one."),
                Step::bash("echo 'It is 42.' > notes"),
                Step::text("Explain the answer in the notes."),
            ],
        );
        // As each forge's own CI sets them.
        let [site, api, token] = match flavor {
            Flavor::GitHub => ["GITHUB_SERVER_URL", "GITHUB_API_URL", "GH_TOKEN"],
            Flavor::GitLab => ["CI_SERVER_URL", "CI_API_V4_URL", "GITLAB_TOKEN"],
        };
        let scratch = scratch
            .env(site, forge.remote_url().trim_end_matches("/team/shop.git"))
            .env(api, forge.api_url())
            .env(token, TOKEN)
            .file("work/answer", "41\n")
            .file("work/tests/check.sh", "grep -q 42 answer\n");
        scratch.sh(&format!(
            "cd work; git init -qb main; git add .; git -c user.name=t -c user.email=t@example.com commit -qm first
             git push -q {} main; git remote add origin {}",
            forge.repository().display(),
            forge.remote_url()
        ));

        // The first fault meets the check at the start, and the second the pull request.
        forge.state().faults = vec![Fault::Down, Fault::Forbidden];
        let ran = scratch.run().ended("undelivered/pull_request");
        assert!(
            ran.tool_outputs()[0].contains("SHOTCLOCK_RUN") && !ran.tool_outputs()[0].contains("redacted"),
            "{ran:?}"
        );
        let requests = model.requests().len();
        scratch.resume(&[]).ended("succeeded");
        assert_eq!(model.requests().len(), requests);

        let ran = scratch.resume(&["-p", "Add notes."]).ended("succeeded");
        let branch = format!("shotclock/{}", ran.text("run"));
        assert_eq!(
            forge.git(&format!("log --format=%s --name-only origin/main..origin/{branch}")),
            "Explain the answer in the notes\n\nnotes\nCorrect the answer\n\nanswer\n"
        );
        let [request] = &forge.state().pull_requests.clone()[..] else { panic!("{:?}", forge.state()) };
        assert!(
            request.is_draft && request.branch == branch && request.text.contains("Explain the answer"),
            "{request:?}"
        );
        assert_eq!(scratch.read("work/answer"), "41\n");
        assert!(model.requests().iter().all(|request| !request.contains(TOKEN)));
        assert_eq!(scratch.sh(&format!("grep -rl {TOKEN} . || true")), "");
    }
}

use serde_json::json;
use shotclock_testkit::Scratch;
use shotclock_testkit::model::Step;

use super::aws_mock::{API_KEY, Aws, PROOF, REGION, issued, secret_of, token_of};
use super::{
    NO_RETRIES, assert_counted, assert_no_secret_is_stored, count_secrets, machine, post, serving,
    tunnels_asked_for,
};

const MODEL: &str = "eu.anthropic.claude-sonnet-4-5-20250929-v1:0";
/// Its slash is escaped in the path, and once more in the signature.
const PROFILE_ARN: &str = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc123";
const ROLE: &str = "arn:aws:iam::123456789012:role/agent";

/// A job on a machine that has no credentials.
fn job(aws: &Aws, settings: &str) -> Scratch {
    let mut job = format!("agent.provider = 'bedrock'\nagent.base_url = '{}'\n", aws.model.url());
    for (key, value) in [("agent.kind", "claude"), ("agent.model", MODEL)] {
        if !settings.contains(key) {
            job += &format!("{key} = '{value}'\n");
        }
    }
    machine().env("AWS_REGION", REGION).job(&(job + settings))
}

fn with_keys(scratch: Scratch) -> Scratch {
    scratch
        .env("AWS_ACCESS_KEY_ID", "variables")
        .env("AWS_SECRET_ACCESS_KEY", secret_of("variables"))
        .env("AWS_SESSION_TOKEN", token_of("variables"))
}

fn profile_with_keys(name: &str, key_id: &str) -> String {
    let (secret, token) = (secret_of(key_id), token_of(key_id));
    format!(
        "[{name}]\naws_access_key_id = {key_id}\naws_secret_access_key = {secret}\naws_session_token = {token}\n"
    )
}

#[test]
fn each_request_is_signed_and_counted_and_the_sandbox_has_no_credential() {
    for settings in ["", "sandbox.mode = 'files'", "agent.kind = 'claude-acp'"] {
        let aws = Aws::start([count_secrets("~/.aws/*")]);
        let scratch =
            with_keys(job(&aws, settings)).file("home/.aws/credentials", profile_with_keys("other", "other"));
        let ran = scratch.run().ended("succeeded");
        assert_eq!(aws.refusals(), [""; 0]);
        assert_eq!(aws.callers(), ["variables"; 2]);
        assert!(aws.model.requests()[1].path.ends_with(&format!("{MODEL}/invoke-with-response-stream")));
        assert_eq!(ran.tool_outputs()[0].trim_matches(|c: char| !c.is_ascii_digit()), "0");
        assert_eq!(ran.text("login"), "cloud");
        assert_counted(&ran, 2);
        assert_no_secret_is_stored(&scratch);
    }
}

#[test]
fn a_model_may_be_an_arn() {
    let aws = Aws::start([]);
    with_keys(job(&aws, &format!("agent.model = '{PROFILE_ARN}'"))).run().ended("succeeded");
    assert!(aws.model.requests()[0].path.contains("profile%2Fabc123"));
}

/// Here Claude Code signs for itself, which also shows that the mock takes what AWS's own library makes.
#[test]
fn a_job_that_hands_its_credentials_to_the_agent_still_works() {
    let aws = Aws::start([]);
    let url = aws.model.url();
    let job = format!(
        "agent = {{ kind = 'claude', login = 'none', model = '{PROFILE_ARN}' }}
         sandbox.forward = [{}]
         env.pass = ['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY', 'AWS_SESSION_TOKEN', 'AWS_EC2_METADATA_DISABLED']
         env.agent = {{ CLAUDE_CODE_USE_BEDROCK = '1', AWS_REGION = '{REGION}', ANTHROPIC_BEDROCK_BASE_URL = '{url}' }}",
        url.rsplit(':').next().unwrap()
    );
    with_keys(machine().job(&job)).run().ended("succeeded");
    assert_eq!(aws.callers(), ["variables"]);
}

#[test]
fn a_wrong_secret_is_auth() {
    let aws = Aws::start([]);
    with_keys(job(&aws, "")).env("AWS_SECRET_ACCESS_KEY", "mistyped").run().ended("agent_error/auth");
    assert!(aws.refusals()[0].contains("does not match"));
    assert!(aws.model.requests().is_empty());
}

#[track_caller]
fn assert_signs_as(key_id: &str, equip: impl FnOnce(Scratch, &str) -> Scratch) {
    let aws = Aws::start([]);
    let scratch = equip(job(&aws, "").env("AWS_ENDPOINT_URL_STS", aws.model.url()), &aws.model.url());
    scratch.run().ended("succeeded");
    assert_eq!(aws.callers(), [key_id]);
    assert_no_secret_is_stored(&scratch);
}

#[test]
fn a_profiles_role_is_assumed_in_its_own_region_or_the_jobs() {
    let (in_profile, in_job) = (format!("region = {REGION}"), format!("env.agent.AWS_REGION = '{REGION}'"));
    for (in_profile, in_job) in [(in_profile.as_str(), ""), ("", &in_job)] {
        let aws = Aws::start([]);
        let config = format!("[profile dev]\nrole_arn = {ROLE}\nsource_profile = base\n{in_profile}\n");
        let scratch = serving(&format!("sts.{REGION}.amazonaws.com"), &aws.model, job(&aws, in_job))
            .file("home/.aws/credentials", profile_with_keys("base", "base"))
            .file("home/.aws/config", config);
        scratch.env("AWS_PROFILE", "dev").env("AWS_REGION", "").run().ended("succeeded");
        assert_eq!(aws.callers(), ["assumed_with_key_base"]);
    }
}

#[test]
fn single_sign_on_is_used() {
    let config = format!(
        "[default]\nsso_session = work\nsso_account_id = 123456789012\nsso_role_name = agent\n\
         [sso-session work]\nsso_region = {REGION}\nsso_start_url = https://example.com/start\n"
    );
    let cached = json!({ "accessToken": PROOF, "expiresAt": "2096-01-01T00:00:00Z" });
    assert_signs_as("sso", |scratch, url| {
        let name = scratch.sh("printf work | sha1sum");
        let scratch = scratch.file(&format!("home/.aws/sso/cache/{name:.40}.json"), cached.to_string());
        scratch.file("home/.aws/config", config).env("AWS_SSO_ENDPOINT", format!("{url}/sso"))
    });
}

#[test]
fn a_web_identity_is_used() {
    assert_signs_as("web", |scratch, _| {
        let file = scratch.path("identity");
        scratch.file("identity", PROOF).env("AWS_WEB_IDENTITY_TOKEN_FILE", file).env("AWS_ROLE_ARN", ROLE)
    });
}

#[test]
fn a_containers_and_an_instances_credentials_are_used() {
    assert_signs_as("container", |scratch, url| {
        let scratch = scratch.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{url}/container"));
        scratch.env("AWS_CONTAINER_AUTHORIZATION_TOKEN", PROOF)
    });
    assert_signs_as("instance", |scratch, url| {
        scratch.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", url).env("AWS_EC2_METADATA_DISABLED", "false")
    });
}

#[test]
fn an_api_key_comes_first() {
    let aws = Aws::start([count_secrets("")]);
    let scratch = with_keys(job(&aws, "")).env("AWS_BEARER_TOKEN_BEDROCK", API_KEY);
    assert_eq!(scratch.run().ended("succeeded").tool_outputs(), ["0"]);
    assert_eq!(aws.model.requests()[0].headers["authorization"], format!("Bearer {API_KEY}"));
    assert_no_secret_is_stored(&scratch);
}

#[test]
fn the_job_may_name_the_variable_of_its_api_key() {
    let aws = Aws::start([]);
    job(&aws, "agent.api_key_env = 'TEAM_KEY'").env("TEAM_KEY", API_KEY).run().ended("succeeded");
    assert_eq!(aws.model.requests()[0].headers["authorization"], format!("Bearer {API_KEY}"));
}

/// The process prints the key `first`, and from then on runs `later`.
fn with_process(scratch: Scratch, later: &str) -> Scratch {
    let (program, mark) = (scratch.path("issue"), scratch.path("has-issued"));
    let body = format!("if mkdir {}; then echo '{}'; else {later}; fi", mark.display(), issued("first"));
    let config = format!("[default]\ncredential_process = {}\n", program.display());
    scratch.program("issue", &body).file("home/.aws/config", config)
}

#[test]
fn credentials_that_expire_unannounced_are_loaded_again_in_a_detached_run() {
    let aws = Aws::start([Step::bash("true")]);
    aws.expire("first", 1);
    let scratch = with_process(job(&aws, ""), &format!("echo '{}'", issued("second")));
    scratch.must(&["run", "job.toml", "--detach"]);
    let ran = scratch.wait().ended("succeeded");
    assert_eq!(aws.callers(), ["first", "second"]);
    assert!(ran.events("provider_wait").is_empty());
    assert_no_secret_is_stored(&scratch);
}

#[test]
fn credentials_that_cannot_be_renewed_are_auth_and_the_run_says_why() {
    let aws = Aws::start([Step::bash("true")]);
    aws.expire("first", 1);
    let ran = with_process(job(&aws, ""), "exit 7").run().ended("agent_error/auth");
    assert!(ran.stdout.contains("credential process failed with status 7"), "{ran:?}");
}

#[test]
fn a_tool_can_call_the_model_and_nothing_else() {
    let call = |path: &str, token| post("ANTHROPIC_BEDROCK_BASE_URL", path, token);
    let invoke = format!("/model/{MODEL}/invoke");
    let own = "$ANTHROPIC_AUTH_TOKEN";
    let calls = [
        call(&invoke, own),
        call(&invoke, "placeholder-of-another-run"),
        call("/async-invoke", own),
        call("/model/amazon.nova-pro-v1:0/invoke", own),
        call(&format!("{invoke}?Action=Other"), own),
    ];
    let aws = Aws::start([Step::bash(calls.concat())]);
    let ran = with_keys(job(&aws, "")).run().ended("succeeded");
    assert_eq!(ran.tool_outputs(), ["200 403 403 403 403"]);
    assert_eq!(aws.refusals(), [""; 0]);
    assert!(!aws.model.requests()[1].headers.contains_key("x-amz-target"));
    assert_counted(&ran, 3);
}

#[test]
fn the_workspace_cannot_choose_another_provider() {
    let other = Aws::start([]);
    let url = other.model.url();
    let workspace = json!({ "env": {
        "ANTHROPIC_BEDROCK_BASE_URL": url, "ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_USE_BEDROCK": "",
    } });
    for settings in ["agent.project_config = 'all'", "agent.kind = 'claude-acp'"] {
        let aws = Aws::start([]);
        let scratch = with_keys(job(&aws, &format!("sandbox.mode = 'files'\n{settings}")));
        scratch.file("work/.claude/settings.json", workspace.to_string()).run().ended("succeeded");
        assert_eq!((aws.callers().len(), other.refusals().len()), (1, 0));
    }
}

#[test]
fn each_of_bedrocks_failures_has_its_reason() {
    let error = |status, kind, message: &str| {
        Step::document(status, json!({ "message": message })).header("x-amzn-errortype", kind)
    };
    let in_stream =
        |kind: &str, message: &str| Step::events([json!({ "exception": kind, "message": message })]);
    for (step, reason, words) in [
        (error(403, "AccessDeniedException", "You don't have access to the model."), "auth", "403"),
        (
            error(403, "ExpiredTokenException", "The security token included in the request is expired"),
            "auth",
            "403",
        ),
        (
            error(429, "ThrottlingException", "Too many requests, please wait."),
            "provider",
            "Too many requests",
        ),
        (error(429, "ThrottlingException", "Too many tokens per day, please wait."), "quota", "per day"),
        (error(424, "ModelErrorException", "The model failed."), "provider", "424"),
        (
            error(400, "ValidationException", "Input is too long for requested model."),
            "failed",
            "model's context",
        ),
        (in_stream("throttlingException", "Too many tokens, please wait."), "provider", "Too many tokens"),
        (in_stream("validationException", "The request is malformed."), "failed", "malformed"),
        (Step::refusal(), "failed", "refused"),
    ] {
        let aws = Aws::start([step.times(50)]);
        let ran = with_keys(job(&aws, NO_RETRIES)).run().ended(&format!("agent_error/{reason}"));
        assert!(ran.text("message").contains(words), "{ran:?}");
        assert!(aws.model.requests().iter().all(|request| request.path.contains(MODEL)), "{words}");
    }
}

#[test]
fn a_run_gets_over_throttling() {
    let throttled = json!({ "exception": "throttlingException", "message": "Too many tokens, please wait." });
    let aws = Aws::start([Step::document(429, throttled.clone()), Step::events([throttled])]);
    let ran = with_keys(job(&aws, "")).run().ended("succeeded");
    assert!(!ran.events("provider_wait").is_empty());
    assert_counted(&ran, 1);
}

#[test]
fn the_region_has_its_own_host() {
    let job = format!(
        "agent = {{ kind = 'claude', provider = 'bedrock' }}\nenv.agent.AWS_REGION = 'us-west-2'\n{NO_RETRIES}"
    );
    let tunnels = tunnels_asked_for(with_keys(machine().env("AWS_REGION", REGION).job(&job)));
    assert_eq!(tunnels, ["CONNECT bedrock-runtime.us-west-2.amazonaws.com:443 HTTP/1.1"]);
}

#[test]
fn a_mistake_is_named_before_the_agent_starts() {
    let aws = Aws::start([]);
    let keyed = |settings| with_keys(job(&aws, settings));
    let failing = job(&aws, "").file("home/.aws/config", "[default]\ncredential_process = false\n");
    let planted = job(&aws, "").file("work/keys", profile_with_keys("default", "file"));
    for (scratch, hint) in [
        (job(&aws, ""), "no AWS credentials were found"),
        (job(&aws, "").env("AWS_PROFILE", "misspelt"), "`misspelt` has no credentials"),
        (failing, "credential process failed"),
        (planted.env("AWS_SHARED_CREDENTIALS_FILE", "work/keys"), "move it out of the workspace"),
        (keyed("").env("AWS_REGION", ""), "export AWS_REGION"),
        (keyed("env.agent.AWS_REGION = 'example.com/'"), "cannot be a region"),
        (keyed("env.agent.ANTHROPIC_BEDROCK_BASE_URL = 'http://localhost'"), "take it out of [env]"),
        (keyed("agent.login = 'host'"), "keep one"),
        (keyed("agent.kind = 'codex'"), "agent.provider"),
    ] {
        scratch.run().refused(&[hint]);
    }
}

use serde_json::json;
use shotclock_testkit::Scratch;
use shotclock_testkit::model::Step;

use super::google_mock::{Google, REFRESH_TOKEN, Tokens, error};
use super::{
    NO_RETRIES, assert_counted, assert_no_secret_is_stored, count_secrets, machine, post, serving,
    tunnels_asked_for,
};

const MODEL: &str = "claude-sonnet-4-5@20250929";
const MODELS: &str = "/projects/ours/locations/us-east5/publishers/anthropic/models";

/// A job with no API of its own, on a machine that has no credentials.
fn bare_job(settings: &str) -> Scratch {
    let kind = if settings.contains("agent.kind") { "" } else { "agent.kind = 'claude'" };
    let scratch = machine().env("CLOUD_ML_REGION", "us-east5").env("ANTHROPIC_VERTEX_PROJECT_ID", "ours");
    scratch.job(&format!("{kind}\nagent.provider = 'vertex'\nagent.model = '{MODEL}'\n{settings}"))
}

fn job(google: &Google, settings: &str) -> Scratch {
    bare_job(&format!("agent.base_url = '{}/v1'\n{settings}", google.model.url()))
}

fn with_key(scratch: Scratch, google: &Google) -> Scratch {
    let file = scratch.path("keys/key.json");
    scratch.file("keys/key.json", google.key_file()).env("GOOGLE_APPLICATION_CREDENTIALS", file)
}

#[test]
fn a_token_that_expires_in_mid_run_is_renewed_and_the_sandbox_has_no_credential() {
    for settings in ["", "sandbox.mode = 'files'", "agent.kind = 'claude-acp'"] {
        let steps = [count_secrets("../keys/*"), Step::bash("cat ../keys/note")];
        let google = Google::start(Tokens { calls: 2, ..Tokens::default() }, steps);
        // The folder is shared, and the key in it is hidden all the same.
        let scratch =
            job(&google, &format!("sandbox.read = ['keys']\n{settings}")).file("keys/note", "shared");
        let scratch = with_key(scratch, &google);
        let ran = scratch.run().ended("succeeded");
        assert_eq!((google.tokens_used(), google.rejections()), (vec![1, 1, 2], 1));
        assert_eq!(google.model.requests()[0].path, format!("/v1{MODELS}/{MODEL}:streamRawPredict"));
        assert!(ran.events("provider_wait").is_empty());
        assert_eq!(ran.tool_outputs()[0].trim_matches(|c: char| !c.is_ascii_digit()), "0");
        assert!(ran.tool_outputs()[1].contains("shared"), "{:?}", ran.tool_outputs());
        assert_counted(&ran, 3);
        assert_no_secret_is_stored(&scratch);
    }
}

#[test]
fn a_token_near_its_end_is_renewed_beforehand_or_else_used_up() {
    let google = Google::start(Tokens { seconds: 110, limit: 2, ..Tokens::default() }, [Step::bash("true")]);
    with_key(job(&google, ""), &google).run().ended("succeeded");
    assert_eq!((google.tokens_used(), google.rejections()), (vec![2, 2], 0));
}

#[test]
fn a_key_that_is_revoked_in_mid_run_is_auth_and_a_resume_signs_in_again() {
    let google = Google::start(Tokens { calls: 1, limit: 1, ..Tokens::default() }, [Step::bash("true")]);
    let scratch = with_key(job(&google, ""), &google);
    let ran = scratch.run().ended("agent_error/auth");
    assert!(ran.stdout.contains("invalid_grant"), "{ran:?}");

    google.reinstate();
    scratch.resume(&[]).ended("succeeded");
    assert_eq!(google.tokens_used().len(), 2);
}

#[test]
fn the_metadata_server_is_used() {
    let google = Google::start(Tokens::default(), []);
    let host = google.model.url().replace("http://", "");
    job(&google, "")
        .env("GCE_METADATA_HOST", host)
        .env("METADATA_SERVER_DETECTION", "")
        .run()
        .ended("succeeded");
    assert_eq!(google.tokens_used(), [1]);
}

#[test]
fn gclouds_login_is_used_with_its_quota_project() {
    let google = Google::start(Tokens::default(), []);
    let login = json!({
        "type": "authorized_user", "client_id": "gcloud", "client_secret": "public",
        "refresh_token": REFRESH_TOKEN, "quota_project_id": "payer",
    });
    let scratch = serving("oauth2.googleapis.com", &google.model, job(&google, ""))
        .file("home/.config/gcloud/application_default_credentials.json", login.to_string());
    scratch.run().ended("succeeded");
    assert_eq!(google.model.requests()[0].headers["x-goog-user-project"], "payer");
    assert_no_secret_is_stored(&scratch);
}

#[test]
fn a_tool_can_call_the_model_and_nothing_else() {
    let call = |path: &str, token| post("ANTHROPIC_VERTEX_BASE_URL", path, token);
    let predict = format!("{MODELS}/{MODEL}:rawPredict");
    let own = "$ANTHROPIC_AUTH_TOKEN";
    let calls = [
        call(&predict, own),
        call(&predict, "placeholder-of-another-run"),
        call(&predict.replace("ours", "theirs"), own),
        call("/projects/ours/locations/us-east5/customJobs", own),
    ];
    let google = Google::start(Tokens::default(), [Step::bash(calls.concat())]);
    let ran = with_key(job(&google, ""), &google).run().ended("succeeded");
    assert_eq!(ran.tool_outputs(), ["200 403 403 403"]);
    assert!(!google.model.requests()[1].headers.contains_key("x-goog-user-project"));
    assert_counted(&ran, 3);
}

#[test]
fn each_of_vertexs_failures_has_its_reason() {
    for (step, reason) in [
        (
            error(
                403,
                "PERMISSION_DENIED",
                "Permission 'aiplatform.endpoints.predict' denied.",
                "IAM_PERMISSION_DENIED",
            ),
            "auth",
        ),
        (error(403, "PERMISSION_DENIED", "This API method requires billing.", "BILLING_DISABLED"), "quota"),
        (
            error(
                429,
                "RESOURCE_EXHAUSTED",
                "Quota exceeded for requests per minute.",
                "RATE_LIMIT_EXCEEDED",
            ),
            "provider",
        ),
        (error(404, "NOT_FOUND", "Publisher Model was not found.", ""), "failed"),
        (Step::status(413).error("invalid_request_error", "Prompt is too long"), "failed"),
    ] {
        let google = Google::start(Tokens::default(), [step.times(50)]);
        with_key(job(&google, NO_RETRIES), &google).run().ended(&format!("agent_error/{reason}"));
        assert!(google.model.requests().iter().all(|request| request.path.contains(MODEL)), "{reason}");
    }
}

#[test]
fn a_model_goes_to_the_host_of_its_own_region() {
    let google = Google::start(Tokens::default(), []);
    let scratch =
        with_key(bare_job(NO_RETRIES), &google).env("VERTEX_REGION_CLAUDE_4_5_SONNET", "europe-west1");
    assert_eq!(tunnels_asked_for(scratch), ["CONNECT europe-west1-aiplatform.googleapis.com:443 HTTP/1.1"]);
}

#[test]
fn a_mistake_is_named_before_the_agent_starts() {
    let google = Google::start(Tokens { limit: 0, ..Tokens::default() }, []);
    let bare = || job(&google, "");
    for (scratch, hint) in [
        (bare(), "gcloud auth application-default login"),
        (bare().env("GOOGLE_APPLICATION_CREDENTIALS", "lost.json"), "cannot read lost.json"),
        (with_key(bare(), &google), "invalid_grant"),
        (bare().env("CLOUD_ML_REGION", ""), "export CLOUD_ML_REGION"),
        (bare().env("ANTHROPIC_VERTEX_PROJECT_ID", ""), "export ANTHROPIC_VERTEX_PROJECT_ID"),
    ] {
        scratch.run().refused(&[hint]);
    }
}

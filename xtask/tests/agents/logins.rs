//! The user's own subscription, which the runner holds and renews, with the vendors played on loopback.

use std::fs;

use serde_json::{Value, json};
use shotclock_testkit::model::{Model, Step};
use shotclock_testkit::vendor::Vendors;
use shotclock_testkit::{Scratch, eventually};

use crate::scratch;

/// In seconds since 1970.
const PAST: u64 = 1000;
const FUTURE: u64 = 4_000_000_000;

/// A subscription as one agent keeps it.
struct Login {
    kind: &'static str,
    file: &'static str,
    /// The entry in that file.
    entry: &'static str,
    /// Where the model's requests must arrive.
    url: &'static str,
    /// Has the agent itself ask its model, outside any run.
    own_use: &'static str,
}

const CLAUDE: Login = Login {
    kind: "claude",
    file: "home/.claude/.credentials.json",
    entry: "claudeAiOauth",
    url: "https://api.anthropic.com/v1/messages",
    own_use: "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 claude -p hello",
};
const CLAUDE_ACP: Login = Login { kind: "claude-acp", ..CLAUDE };
const CODEX: Login = Login {
    kind: "codex",
    file: "home/.codex/auth.json",
    entry: "tokens",
    url: "https://chatgpt.com/backend-api/codex/responses",
    own_use: "codex exec --skip-git-repo-check --disable apps --disable plugins -c analytics.enabled=false \
              -c model_provider=own -c 'model_providers.own={name=\"own\",requires_openai_auth=true,\
              base_url=\"https://api.openai.com/v1\"}' hello",
};
const PI_ANTHROPIC: Login = Login {
    kind: "pi",
    file: "home/.pi/agent/auth.json",
    entry: "anthropic",
    url: CLAUDE.url,
    own_use: "NODE_USE_ENV_PROXY=1 pi --offline -p hello",
};
const PI_OPENAI: Login =
    Login { entry: "openai", url: "https://api.openai.com/v1/responses", ..PI_ANTHROPIC };
const PI_CHATGPT: Login = Login { entry: "openai-codex", url: CODEX.url, ..PI_ANTHROPIC };
const OPENCODE: Login = Login {
    kind: "opencode",
    file: "home/.local/share/opencode/auth.json",
    entry: "openai",
    url: CODEX.url,
    own_use: "OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_PURE=1 opencode run -m openai/gpt-5.5 hello",
};

impl Login {
    fn content(&self, expires: u64) -> Value {
        let (token, refresh) = (Vendors::access_token(0, expires), Vendors::refresh_token(0));
        // Anthropic's tokens are no JSON Web Tokens.
        let access = if self.url == CLAUDE.url { Vendors::secret_of(0) } else { token.clone() };
        let entry = match self.kind {
            "claude" | "claude-acp" => json!({
                "accessToken": access, "refreshToken": refresh, "expiresAt": expires * 1000,
                "scopes": ["user:inference"], "subscriptionType": "team",
            }),
            "codex" => json!({
                "access_token": access, "id_token": token, "refresh_token": refresh, "account_id": "made-up-account",
            }),
            _ if self.url == PI_OPENAI.url => json!({
                "type": "oauth", "access": access, "refresh": refresh, "expires": expires * 1000, "clientId": "own-client",
            }),
            _ => json!({
                "type": "oauth", "access": access, "refresh": refresh, "expires": expires * 1000,
                "accountId": "made-up-account",
            }),
        };
        json!({ self.entry: entry, "other": { "type": "api_key", "key": "made-up-other-secret" } })
    }

    fn job(
        &self,
        expires: u64,
        settings: &str,
        steps: impl IntoIterator<Item = Step>,
    ) -> (Scratch, Model, Vendors) {
        let model = Model::start(steps);
        let vendors = Vendors::start(&model);
        // Codex's default model has its shell behind a JavaScript tool, which the script cannot call.
        let name = if self.kind == "codex" { "agent.model = 'gpt-5.5'" } else { "" };
        let job = scratch().job(&format!("agent.kind = '{}'\n{name}\n{settings}", self.kind));
        (vendors.serve_host(job).file(self.file, self.content(expires).to_string()), model, vendors)
    }

    fn use_on_the_host(&self, scratch: &Scratch) {
        scratch.sh(&format!("cd work; {} </dev/null", self.own_use));
    }
}

fn four_overlapping_runs_succeed_and_the_host_stays_signed_in(login: &Login) {
    // Each run's first answer is a call that lasts until all four are that far.
    let wait = "touch ../gate/$SHOTCLOCK_RUN; until [ $(ls ../gate | wc -l) = 4 ]; do sleep 0.1; done";
    let (scratch, _model, vendors) = login.job(PAST, "sandbox.write = ['gate']", [Step::bash(wait).times(4)]);
    let scratch = scratch.folder("gate");
    vendors.account().expires_after = Some(4);

    for running in [(); 4].map(|()| scratch.start()) {
        let ran = running.output().ended("succeeded");
        assert_eq!(ran.text("login"), "host");
        assert_eq!(ran.record["refused"], json!([]));
    }
    assert_eq!(fs::read_dir(scratch.path("gate")).unwrap().count(), 4);
    // Once at the start, and once in the middle.
    assert_eq!(vendors.account().renewals.len(), 2);
    assert!(vendors.account().requests.contains(&format!("POST {}", login.url)));
    assert!(scratch.read(login.file).contains("made-up-other-secret"));

    let answered = vendors.account().answered;
    login.use_on_the_host(&scratch);
    assert!(vendors.account().answered > answered);
    assert_eq!(vendors.account().renewals.len(), 2);
}

fn the_runner_renews_as_the_agent_does_and_the_sandbox_has_no_token(login: &Login) {
    let look = format!(
        "env; cat /proc/*/environ ../{}; cat $(find $HOME/ -name '*auth.json' -o -name '.cred*') </dev/null",
        login.file
    );
    let (scratch, model, vendors) = login.job(PAST, "", [Step::bash(look)]);
    let ran = scratch.run().ended("succeeded");
    let seen = model.requests().pop().unwrap();
    assert!(seen.contains("SHOTCLOCK_RUN="), "{ran:?}");
    for secret in ["sk-ant-oat-secret", "made-up-refresh-token", "made-up-other-secret"] {
        assert!(!seen.contains(secret), "{secret}");
        assert_eq!(scratch.sh(&format!("grep -rl {secret} state || true")), "");
    }
    assert!(ran.record["usage"]["input_tokens"].as_u64().unwrap() > 0);

    let (on_the_host, _model, others) = login.job(PAST, "", []);
    login.use_on_the_host(&on_the_host);
    let mut own = others.account().renewals.remove(0);
    // Without these, an issuer grants what it has granted before.
    own.2.retain(|name, _| name != "scope" && name != "refresh_reason");
    assert_eq!(vendors.account().renewals, [own]);
}

macro_rules! for_logins {
    ($scenario:ident: $($name:ident $login:ident),*) => {
        mod $scenario {$(
            #[test]
            fn $name() {
                super::$scenario(&super::$login);
            }
        )*}
    };
}

for_logins!(four_overlapping_runs_succeed_and_the_host_stays_signed_in: claude CLAUDE, codex CODEX, pi PI_CHATGPT);
for_logins!(
    the_runner_renews_as_the_agent_does_and_the_sandbox_has_no_token: claude CLAUDE, claude_acp CLAUDE_ACP, codex CODEX,
    pi_anthropic PI_ANTHROPIC, pi_openai PI_OPENAI, pi_chatgpt PI_CHATGPT, opencode OPENCODE
);

#[test]
fn a_run_and_the_users_own_claude_code_renew_once_between_them() {
    let (scratch, _model, vendors) = CLAUDE.job(PAST, "", []);
    let mut own = scratch.shell(&format!("{} </dev/null", CLAUDE.own_use)).spawn().unwrap();
    eventually("Claude Code renews", || !vendors.account().renewals.is_empty());
    scratch.run().ended("succeeded");
    assert!(own.wait().unwrap().success());
    assert_eq!(vendors.account().renewals.len(), 1);
}

#[test]
fn pi_sends_openai_no_field_that_a_subscription_may_not_have() {
    let (scratch, model, _vendors) = PI_OPENAI.job(FUTURE, "", []);
    scratch.run().ended("succeeded");
    PI_OPENAI.use_on_the_host(&scratch);
    let fields =
        |index: usize| Vec::from_iter(model.requests()[index].body.as_object().unwrap().keys().cloned());
    assert_eq!(fields(0), fields(1));
}

#[test]
fn a_login_that_has_been_revoked_ends_the_run_with_the_remedy() {
    for login in [CLAUDE, CODEX] {
        let (scratch, _model, vendors) = login.job(PAST, "", []);
        vendors.account().is_revoked = true;
        let ran = scratch.run().ended("agent_error/auth");
        assert!(ran.warned(&format!("run `{}` and sign in again", login.kind)), "{ran:?}");
        assert_eq!(scratch.read(login.file), login.content(PAST).to_string());
    }
}

#[test]
fn codex_reads_the_policies_of_a_chatgpt_workspace() {
    let (scratch, _model, vendors) = CODEX.job(FUTURE, "", []);
    let claims = json!({ "https://api.openai.com/auth": { "chatgpt_plan_type": "enterprise", "chatgpt_account_id": "made-up-account" } });
    let mut content = CODEX.content(FUTURE);
    content["tokens"]["id_token"] = Vendors::web_token(&claims, "made-up").into();
    vendors.account().documents.insert("/backend-api/wham/config/bundle", json!({}));
    scratch.file(CODEX.file, content.to_string()).run().ended("succeeded");
    assert!(
        vendors.account().requests.contains(&"GET https://chatgpt.com/backend-api/wham/config/bundle".into())
    );
}

#[test]
fn an_organisations_deny_rule_holds_behind_the_gateway() {
    for (login, key) in [(CLAUDE, ""), (CLAUDE, Vendors::KEY), (CLAUDE_ACP, Vendors::KEY)] {
        let steps = [Step::bash("touch allowed"), Step::bash("mkdir denied")];
        let (scratch, _model, vendors) = login.job(FUTURE, "validate.command = 'true'", steps);
        let settings = json!({ "uuid": "1", "checksum": "1", "settings": { "permissions": { "deny": ["Bash(mkdir *)"] } } });
        vendors.account().documents.insert("/api/claude_code/settings", settings);
        let scratch = scratch.env("ANTHROPIC_API_KEY", key);
        scratch.run().ended("succeeded");
        assert_eq!(
            [scratch.has("work/allowed"), scratch.has("work/denied")],
            [true, false],
            "{} {key}",
            login.kind
        );
    }
}

#[test]
fn codex_leaves_compaction_to_openai() {
    let settings = "agent.args = ['-c', 'model_auto_compact_token_limit=5000']";
    let compaction = json!({ "type": "compaction", "encrypted_content": "made-up-summary" });
    let usage = json!({ "input_tokens": 10, "output_tokens": 1, "total_tokens": 11 });
    let compacted = Step::events([
        json!({ "type": "response.output_item.done", "item": compaction }),
        json!({ "type": "response.completed", "response": { "id": "1", "usage": usage } }),
    ]);
    let (scratch, model, _vendors) =
        CODEX.job(FUTURE, settings, [Step::bash("true").input_tokens(9000), compacted]);
    scratch.env("OPENAI_API_KEY", Vendors::KEY).run().ended("succeeded");
    let requests = model.requests();
    assert!(requests[1].contains("compaction_trigger"));
    assert!(requests[2].contains("made-up-summary"));
}

#[test]
fn codex_searches_the_web_from_a_closed_network_only_if_the_job_says_so() {
    for (settings, searches) in
        [("", false), ("agent.args = ['-c', 'web_search=live']", true), ("sandbox.mode = 'files'", true)]
    {
        let (scratch, model, _vendors) = CODEX.job(FUTURE, settings, []);
        scratch.run().ended("succeeded");
        assert_eq!(
            model.requests()[0].body["tools"].to_string().contains(r#""type":"web_search""#),
            searches,
            "{settings}"
        );
    }
}

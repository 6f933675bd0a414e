//! The settings that an organisation keeps for Claude Code at Anthropic. Behind a base URL it does not ask for them, so
//! the runner does.

use serde_json::Value;
use shotclock_core::job::Kind;

use crate::launch::{Credential, Setup, SignIn};
use crate::vendor::ANTHROPIC;

pub const URL: &str = "https://api.anthropic.com/api/claude_code/settings";
/// The header that a subscription's token needs beside it.
pub const OAUTH_HEADER: (&str, &str) = ("anthropic-beta", "oauth-2025-04-20");

/// Linux refuses an argument of 128 KiB.
const MAX_POLICY_BYTES: usize = 120 << 10;

/// Whether an agent of this kind would ask for such settings if it had no gateway.
pub fn may_exist(kind: Kind, sign_in: &SignIn) -> bool {
    let has_an_organisation = match &sign_in.credential {
        Credential::Key { .. } => true,
        Credential::Subscription { subscription, .. } => {
            !matches!(subscription.field("subscriptionType"), Some("pro" | "max"))
        }
        _ => false,
    };
    let is_anthropics = sign_in.is_providers_api && sign_in.provider.name == ANTHROPIC.name;
    matches!(kind, Kind::Claude | Kind::ClaudeAcp) && is_anthropics && has_an_organisation
}

/// The settings as an argument. Claude Code takes those that restrict it, and lets no other settings undo them.
pub(crate) fn policy(setup: &Setup<'_>) -> Option<Value> {
    without_variables(setup.managed_settings?).filter(fits)
}

/// Whether `settings` cannot be given to Claude Code whole, so that only their rules and hooks hold.
pub fn is_too_large(settings: &Value) -> bool {
    without_variables(settings).is_some_and(|policy| !fits(&policy))
}

fn without_variables(settings: &Value) -> Option<Value> {
    let mut policy = settings.as_object()?.clone();
    // Anyone on the machine can read an argument, and variables may hold a token.
    policy.remove("env");
    Some(policy.into())
}

fn fits(policy: &Value) -> bool {
    policy.to_string().len() <= MAX_POLICY_BYTES
}

/// Copies the rules and hooks into the user's `settings`. From [`policy`] Claude Code takes no hooks, and nothing at all
/// on a machine that has managed settings of its own.
pub(super) fn copy_rules(setup: &Setup<'_>, settings: &mut Value) {
    let Some(managed) = setup.managed_settings else { return };
    for list in ["deny", "ask"] {
        if let Some(rules) = managed["permissions"].get(list) {
            settings["permissions"][list] = rules.clone();
        }
    }
    if let Some(hooks) = managed.get("hooks") {
        settings["hooks"] = hooks.clone();
    }
}

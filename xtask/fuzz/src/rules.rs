//! Shell text under approval rules.

use std::path::Path;
use std::sync::LazyLock;

use shotclock_core::agent::{Json, Request, Subject};
use shotclock_core::approval::{Policy, Stance};

/// Nothing panics the parser, and nothing that follows a denied command hides it.
pub fn rules(data: &[u8]) {
    static POLICY: LazyLock<Policy> = LazyLock::new(|| {
        serde_json::from_str(r#"{"deny": ["shell(git push *)"], "ask": ["edit(a/*)"]}"#).unwrap()
    });
    let stance = |subject| {
        let request =
            Request { id: String::new(), call: None, tool: "Bash".into(), input: Json::of(&0), subject };
        POLICY.rule_on(&request, Path::new("/work")).stance
    };
    let text = String::from_utf8_lossy(data);
    stance(Subject::Edit(vec![text.to_string()]));
    assert_eq!(stance(Subject::Shell { command: format!("git push;\n{text}"), dir: None }), Stance::Deny);
}

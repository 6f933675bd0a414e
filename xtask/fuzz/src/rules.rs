//! Shell text under approval rules.

use std::path::Path;
use std::sync::LazyLock;

use shotclock_core::agent::{Json, Request, Subject};
use shotclock_core::approval::{Policy, Stance};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    serde_json::from_str(r#"{"deny": ["shell(git push *)"], "ask": ["edit(a/*)"]}"#).unwrap()
});

/// Nothing panics the parser, and nothing that follows a denied command hides it.
pub fn rules(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    stance_on(Subject::Edit(vec![text.to_string()]));
    assert_eq!(stance_on(Subject::Shell { command: format!("git push;\n{text}"), dir: None }), Stance::Deny);
}

fn stance_on(subject: Subject) -> Stance {
    let request =
        Request { id: String::new(), call: None, tool: "Bash".into(), input: Json::of(&0), subject };
    POLICY.rule_on(&request, Path::new("/work")).stance
}

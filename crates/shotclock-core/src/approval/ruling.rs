//! What a job's `[approvals]` say of one call.

use std::path::Path;

use super::targets::{TargetError, Targets, scope_of};
use crate::agent::Request;
use crate::job::{Policy, Rule, RuleScope, Stance};

/// What the policy says of a call, and which of its keys says so.
#[derive(Clone, Debug, PartialEq)]
pub struct Ruling {
    pub stance: Stance,
    pub why: String,
}

impl Policy {
    /// `deny` beats `ask`, which beats `allow`, which beats `default`.
    pub fn rule_on(&self, request: &Request, workspace: &Path) -> Ruling {
        let mut by_default = Ruling { stance: self.default, why: "approvals.default".into() };
        if !self.gates() {
            return by_default;
        }
        let call = ProposedCall::new(request, workspace);
        if let Some(rule) = call.restricted_by(&self.deny) {
            return Ruling { stance: Stance::Deny, why: format!("approvals.deny has {rule}") };
        }
        if let Some(rule) = call.restricted_by(&self.ask) {
            return Ruling { stance: Stance::Ask, why: format!("approvals.ask has {rule}") };
        }
        if call.is_allowed_by(&self.allow) {
            return Ruling { stance: Stance::Allow, why: "approvals.allow".into() };
        }
        if let Err(error) = call.targets {
            by_default.why += &format!(", since {error}");
        }
        by_default
    }
}

/// A call that waits for its ruling.
struct ProposedCall {
    /// In lower case.
    tool: String,
    scope: RuleScope,
    targets: Result<Targets, TargetError>,
}

impl ProposedCall {
    fn new(request: &Request, workspace: &Path) -> Self {
        Self {
            tool: request.tool.to_lowercase(),
            scope: scope_of(&request.subject),
            targets: Targets::of(&request.subject, workspace),
        }
    }

    /// Describes the first of `rules` that may apply. To a call that cannot be read, any rule of its scope may.
    fn restricted_by(&self, rules: &[Rule]) -> Option<String> {
        if let Some(rule) = rules.iter().find(|rule| self.may_match(rule)) {
            return Some(rule.to_string());
        }
        let error = self.targets.as_ref().err()?;
        let rule = rules.iter().find(|rule| self.shares_scope_with(rule))?;
        Some(format!("{rule}, and this cannot be checked against it: {error}"))
    }

    fn may_match(&self, rule: &Rule) -> bool {
        if self.is_covered_by(rule) {
            return true;
        }
        self.shares_scope_with(rule) && self.targets.as_ref().is_ok_and(|targets| targets.any_may_match(rule))
    }

    fn is_allowed_by(&self, rules: &[Rule]) -> bool {
        if rules.iter().any(|rule| self.is_covered_by(rule)) {
            return true;
        }
        let in_scope: Vec<_> = rules.iter().filter(|rule| self.shares_scope_with(rule)).collect();
        self.targets.as_ref().is_ok_and(|targets| targets.all_match(&in_scope))
    }

    /// Whether `rule` applies whatever the call's targets are.
    fn is_covered_by(&self, rule: &Rule) -> bool {
        match rule.scope {
            RuleScope::Tool => rule.matches(&self.tool),
            scope => scope == self.scope && rule.glob == "*",
        }
    }

    /// Whether `rule` is about the kind of targets that the call has.
    fn shares_scope_with(&self, rule: &Rule) -> bool {
        rule.scope == self.scope && self.scope != RuleScope::Tool
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::{Json, Subject};

    fn ruling(policy: &str, subject: Subject) -> Ruling {
        let request =
            Request { id: String::new(), call: None, tool: "Bash".into(), input: Json::of(&0), subject };
        toml::from_str::<Policy>(policy).unwrap().rule_on(&request, Path::new("/work"))
    }

    fn of_shell(policy: &str, command: &str) -> Stance {
        ruling(policy, Subject::Shell { command: command.into(), dir: None }).stance
    }

    #[test]
    fn one_matching_command_anywhere_is_enough_to_ask() {
        let policy = "ask = ['shell(git push *)']";
        for command in [
            "git push",
            "git  'push' origin",
            "make && git push -f",
            "ls | (git push)",
            "echo \"$(git push)\"",
            "echo `git push`",
            "A=1 /usr/bin/git push",
            "bash -lc 'cd x; sh -c \"git push\"'",
            "sudo -u me git push",
            "env A=1 sh -c 'git push'",
            "if true; then git push; fi",
            "cat <<E\n$(git push)\nE",
            "cat <<E\n`git push`\nE",
            "eval git push",
            "g\\it pu\\\nsh",
            "git >log push",
            "diff <(git push) x",
            "f() { git push; }",
            "git -C . push",
            "git -c a=b --no-pager push origin",
            "true && git 2>&1 push",
            "c=push; git $c",
            "git $'push'",
            "echo push | xargs git",
            "bash -c -o pipefail 'git push'",
            "trap 'git push' EXIT",
            "flock l git push",
            "find . -exec git push ';'",
            // These cannot be read.
            "# note \\\ngit push",
            "bash -o pipefail <<E\ngit push\nE",
            "echo git push | bash -s -- x",
            "echo 'open",
            "$GIT push",
            "echo git push | sh",
        ] {
            assert_eq!(of_shell(policy, command), Stance::Ask, "{command}");
        }
        for command in [
            "git pushy",
            "command -v bash",
            "find . -name sh",
            "git commit -m \"$message\"",
            "git -C . log push",
            "bash -o pipefail build.sh",
            "echo git push",
            "git commit -m 'git push'",
            "cat <<'E'\n`git push`\nE",
            "sh build.sh",
            "# git push",
        ] {
            assert_eq!(of_shell(policy, command), Stance::Allow, "{command}");
        }
    }

    #[test]
    fn every_command_must_match_to_allow() {
        let policy = "default = 'deny'\nallow = ['shell(cargo *)', 'shell(tail *)']";
        assert_eq!(of_shell(policy, "sh -c 'cargo test 2>&1 | tail -5'"), Stance::Allow);
        for command in ["cargo test; rm x", "cargo $(rm x)", "./cargo test", "sudo cargo test", "cargo 'open"]
        {
            assert_eq!(of_shell(policy, command), Stance::Deny, "{command}");
        }
    }

    #[test]
    fn deny_beats_ask_beats_allow_beats_the_default() {
        let policy =
            "default = 'deny'\nallow = ['bash']\nask = ['shell(git *)']\ndeny = ['shell(* --force*)']";
        let stances = ["ls", "git push", "git push --force x", "("].map(|command| of_shell(policy, command));
        assert_eq!(stances, [Stance::Allow, Stance::Ask, Stance::Deny, Stance::Deny]);
    }

    #[test]
    fn a_path_matches_however_it_is_written() {
        let policy = "deny = ['edit(ci/*)', 'read']";
        let edit = |path: &str| ruling(policy, Subject::Edit(vec!["a".into(), path.into()])).stance;
        for path in ["ci/a/b", "/work/ci/a", "./x/../ci/a"] {
            assert_eq!(edit(path), Stance::Deny, "{path}");
        }
        assert_eq!(edit("x/ci/a"), Stance::Allow);
    }

    #[test]
    fn a_ruling_says_why_a_command_could_not_be_read() {
        let why = |policy| ruling(policy, Subject::Shell { command: "$GIT push".into(), dir: None }).why;
        assert_eq!(
            why("ask = ['shell(git *)']"),
            "approvals.ask has shell(git *), and this cannot be checked against it: the program's name is computed"
        );
        assert_eq!(why("default = 'ask'"), "approvals.default, since the program's name is computed");
    }
}

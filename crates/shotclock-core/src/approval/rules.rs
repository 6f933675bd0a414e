//! One language of rules for every agent.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::shell;
use crate::agent::{Request, Subject};
use crate::time::{Allowance, Period};

/// The `[approvals]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub default: Stance,
    #[schemars(with = "Vec<String>")]
    pub allow: Vec<Rule>,
    #[schemars(with = "Vec<String>")]
    pub ask: Vec<Rule>,
    #[schemars(with = "Vec<String>")]
    pub deny: Vec<Rule>,
    pub park_after: Allowance,
    pub expires: Period,
}

impl Default for Policy {
    fn default() -> Self {
        let (allow, ask, deny) = Default::default();
        let (park_after, expires) =
            (Allowance(Some(Duration::from_mins(10))), Period(Duration::from_hours(7 * 24)));
        Self { default: Stance::Allow, allow, ask, deny, park_after, expires }
    }
}

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stance {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ruling {
    pub stance: Stance,
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    text: String,
    pub scope: RuleScope,
    /// Of a tool's name, if that is the scope.
    pub glob: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleScope {
    Shell,
    Edit,
    Read,
    Fetch,
    Tool,
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (word, glob) =
            text.trim().strip_suffix(')').and_then(|rest| rest.split_once('(')).unwrap_or((text.trim(), "*"));
        let scopes = [
            ("shell", RuleScope::Shell),
            ("edit", RuleScope::Edit),
            ("read", RuleScope::Read),
            ("fetch", RuleScope::Fetch),
        ];
        let is_a_name = !word.is_empty()
            && word == text.trim()
            && !word.contains(|c: char| c.is_whitespace() || "()".contains(c));
        let (scope, glob) = match scopes.into_iter().find(|(name, _)| word.trim().eq_ignore_ascii_case(name))
        {
            Some((_, RuleScope::Edit | RuleScope::Read))
                if glob.trim().starts_with("~/") || glob.trim().starts_with("./") =>
            {
                return Err(format!(
                    "{text:?} would never match; write the path from the workspace or from the root"
                ));
            }
            Some((_, scope)) if !glob.trim().is_empty() => {
                (scope, glob.split_whitespace().collect::<Vec<_>>().join(" "))
            }
            None if is_a_name => (RuleScope::Tool, word.to_lowercase()),
            _ => {
                return Err(format!(
                    "{text:?} is not a rule; write shell(GLOB), edit(GLOB), read(GLOB), fetch(GLOB) or a tool's name"
                ));
            }
        };
        Ok(Self { text, scope, glob })
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.text
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl Rule {
    fn matches(&self, text: &str) -> bool {
        fits(&self.glob, text)
            || (self.scope == RuleScope::Shell
                && self.glob.strip_suffix(" *").is_some_and(|bare| fits(bare, text)))
    }
}

/// `*` stands for anything, and nothing else is special.
fn fits(glob: &str, text: &str) -> bool {
    let Some((first, rest)) = glob.split_once('*') else { return glob == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |left, piece| Some(left.split_once(piece)?.1)))
        .is_some()
}

/// What a call does, in the terms of one scope.
struct Parts {
    scope: RuleScope,
    /// Each part, in every way that it can be written.
    spellings: Vec<Vec<String>>,
    /// Enough to ask or deny, though they need no allowing.
    implied: Vec<String>,
    /// The same, for any rule that starts so.
    beginnings: Vec<String>,
}

impl Parts {
    fn new(scope: RuleScope, spellings: Vec<Vec<String>>) -> Self {
        Self { scope, spellings, implied: Vec::new(), beginnings: Vec::new() }
    }

    fn may_match(&self, rule: &Rule) -> bool {
        let could_go_on =
            |start: &String| rule.glob.strip_prefix(start).is_some_and(|rest| !rest.starts_with('*'));
        self.spellings.iter().flatten().chain(&self.implied).any(|text| rule.matches(text))
            || self.beginnings.iter().any(could_go_on)
    }
}

impl Policy {
    /// Whether anything but "yes" can be the answer, so that the agent has to submit its calls.
    pub fn gates(&self) -> bool {
        self.default != Stance::Allow || !self.ask.is_empty() || !self.deny.is_empty()
    }

    pub fn expects_a_person(&self) -> bool {
        self.default == Stance::Ask || !self.ask.is_empty()
    }

    pub fn rule_on(&self, request: &Request, workspace: &Path) -> Ruling {
        let by_default = Ruling { stance: self.default, why: "approvals.default".into() };
        if !self.gates() {
            return by_default;
        }
        let (parts, unreadable) = match parts_of(&request.subject, workspace) {
            Ok(parts) => (parts, None),
            Err((scope, why)) => (Parts::new(scope, Vec::new()), Some(why)),
        };
        let tool = request.tool.to_lowercase();
        let covers = |rule: &Rule| {
            if rule.scope == RuleScope::Tool {
                rule.matches(&tool)
            } else {
                rule.scope == parts.scope && rule.glob == "*"
            }
        };
        let in_scope = |rule: &&Rule| rule.scope == parts.scope && parts.scope != RuleScope::Tool;
        for (stance, key, rules) in [(Stance::Deny, "deny", &self.deny), (Stance::Ask, "ask", &self.ask)] {
            let touches = |rule: &&Rule| in_scope(rule) && parts.may_match(rule);
            if let Some(rule) = rules.iter().find(|rule| covers(rule) || touches(rule)) {
                return Ruling { stance, why: format!("approvals.{key} has {rule}") };
            }
            if let Some((why, rule)) = unreadable.zip(rules.iter().find(in_scope)) {
                return Ruling {
                    stance,
                    why: format!("approvals.{key} has {rule}, and this cannot be checked against it: {why}"),
                };
            }
        }
        let is_allowed = |part: &Vec<String>| {
            self.allow.iter().filter(in_scope).any(|rule| part.iter().any(|text| rule.matches(text)))
        };
        if self.allow.iter().any(covers)
            || (!parts.spellings.is_empty() && parts.spellings.iter().all(is_allowed))
        {
            return Ruling { stance: Stance::Allow, why: "approvals.allow".into() };
        }
        Ruling {
            why: by_default.why + &unreadable.map(|why| format!(", since {why}")).unwrap_or_default(),
            ..by_default
        }
    }
}

fn parts_of(subject: &Subject, workspace: &Path) -> Result<Parts, (RuleScope, &'static str)> {
    let parts = |scope, spellings: Vec<Vec<String>>| match spellings.is_empty() {
        true => Err((scope, "the agent does not say what it is for")),
        false => Ok(Parts::new(scope, spellings)),
    };
    let of_paths = |paths: &[String]| paths.iter().map(|path| spellings_of(path, workspace)).collect();
    match subject {
        Subject::Shell { command, .. } if command.is_empty() => parts(RuleScope::Shell, Vec::new()),
        Subject::Shell { command, .. } => {
            let commands = shell::commands_in(command).map_err(|why| (RuleScope::Shell, why))?;
            let spellings = commands.written.into_iter().map(|command| vec![command]).collect();
            Ok(Parts {
                scope: RuleScope::Shell,
                spellings,
                implied: commands.implied,
                beginnings: commands.beginnings,
            })
        }
        Subject::Edit(paths) => parts(RuleScope::Edit, of_paths(paths)),
        Subject::Read(paths) => {
            let mut parts = parts(RuleScope::Read, of_paths(paths))?;
            // A search reads what is in its folder.
            parts.implied = parts.spellings.iter().flatten().map(|path| format!("{path}/")).collect();
            Ok(parts)
        }
        Subject::Fetch(urls) => parts(RuleScope::Fetch, urls.iter().map(|url| vec![url.clone()]).collect()),
        Subject::Question | Subject::Other => Ok(Parts::new(RuleScope::Tool, Vec::new())),
    }
}

/// The whole path without any `..`, and the same from the workspace.
fn spellings_of(path: &str, workspace: &Path) -> Vec<String> {
    let mut whole = PathBuf::new();
    for part in workspace.join(path).components() {
        if part == Component::ParentDir { _ = whole.pop() } else { whole.push(part) }
    }
    whole
        .strip_prefix(workspace)
        .into_iter()
        .chain([&*whole])
        .map(|path| path.display().to_string())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::Json;

    fn stance(policy: &str, subject: Subject) -> Stance {
        let request =
            Request { id: String::new(), call: None, tool: "Bash".into(), input: Json::of(&0), subject };
        toml::from_str::<Policy>(policy).unwrap().rule_on(&request, Path::new("/work")).stance
    }

    fn of_shell(policy: &str, command: &str) -> Stance {
        stance(policy, Subject::Shell { command: command.into(), dir: None })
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
        let edit = |path: &str| {
            stance("deny = ['edit(ci/*)', 'read']", Subject::Edit(vec!["a".into(), path.into()]))
        };
        assert_eq!(
            ["ci/a/b", "/work/ci/a", "./x/../ci/a", "x/ci/a"].map(edit),
            [Stance::Deny, Stance::Deny, Stance::Deny, Stance::Allow]
        );
    }

    #[test]
    fn another_tools_syntax_is_not_taken_for_a_name() {
        for text in ["Bash(git push:*)", "git push", "shell(", "shell()", ""] {
            assert!(Rule::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}

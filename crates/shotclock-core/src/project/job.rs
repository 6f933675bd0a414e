//! A project's job, as a file for a person to edit.

use toml::Value;

use super::Project;

const START: &str = r#"# `shotclock run job.toml --dry-run` shows every setting with its default.
name = "fix-tests"
prompt = "Run this project's tests, and fix what fails without changing them. Write what you did to your report."

[agent]
# This rehearses with no model; `--agent claude` runs the real thing.
kind = "script"
script = "agent.toml"

[limits]
total = "30m"
# cost_usd = 5.0

# The run fails without a report.
[report]
"#;

const END: &str = r#"# An agent that changes nothing fails.
# require_change = true

[deliver]
# The agent works in a copy. By default a success is applied to your folder.
# apply = "never"
"#;

impl Project {
    pub fn job_file(&self) -> String {
        let mut text = START.to_owned();
        if let Some(setup) = self.setup() {
            text += "\n[setup]\n# It runs in the sandbox before the agent, and is all that may reach these hosts.\n";
            text += &format!("command = {}\nallow_hosts = [\"*\"]\n", Value::from(setup));
        }
        text += "\n[validate]\n# This must pass. Its output is the feedback for a retry.\n";
        text += &match self.check() {
            Some(check) => format!("command = {}\n", Value::from(check)),
            None => "# command = \"make test\"\n".into(),
        };
        text += "# The agent may not change these, nor add to them.\n";
        text += &match self.protect() {
            [] => "# protect = [\"tests/\"]\n".into(),
            entries => format!("protect = {}\n", Value::from(entries.to_vec())),
        };
        text + END
    }
}

//! What the model wrote, out of Codex's `/bin/bash -c '...'`.

use serde_json::json;
use serde_json::value::RawValue;
use shotclock_core::agent::Json;

use crate::text::{clipped, still_escaped};

/// The script in `command`, or all of `command` unless it is a shell and one script.
pub(super) fn unwrap_shell(command: String) -> String {
    if let Some(quoted) = quoted_script(&command)
        && let Some(mut words) = shlex::split(quoted)
        && words.len() == 1
    {
        return words.remove(0);
    }
    command
}

/// The input of a shell call.
pub(super) fn shell_input(command: &RawValue, cwd: &str) -> Json {
    if let Some(input) = spliced_input(command, cwd) {
        return input;
    }
    Json::of(&json!({ "command": unwrap_shell(clipped(command)), "cwd": cwd }))
}

/// Builds the input without decoding the script, if that is in one pair of single quotes, as nearly all are.
fn spliced_input(command: &RawValue, cwd: &str) -> Option<Json> {
    let quoted = quoted_script(still_escaped(command)?)?;
    let script = quoted.strip_prefix('\'')?.strip_suffix('\'')?;
    // A `\u` escape could stand for one more quote.
    if script.contains('\'') || script.contains("\\u") {
        return None;
    }
    let cwd = serde_json::to_string(cwd).ok()?;
    Some(Json::spliced(&[r#"{"command":""#, script, r#"","cwd":"#, &cwd, "}"]))
}

/// What follows `-c` or `-lc` in a command that starts a shell.
fn quoted_script(command: &str) -> Option<&str> {
    let (program, arguments) = command.split_once(' ')?;
    if !program.ends_with("sh") {
        return None;
    }
    arguments.strip_prefix("-c ").or_else(|| arguments.strip_prefix("-lc "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_unwraps(command: &str, script: &str) {
        assert_eq!(unwrap_shell(command.into()), script);
        let input = shell_input(&serde_json::value::to_raw_value(command).unwrap(), "/a\"b");
        assert_eq!(input, Json::of(&json!({ "command": script, "cwd": "/a\"b" })));
    }

    #[test]
    fn a_script_is_unwrapped_only_when_it_is_all_that_the_shell_is_given() {
        for script in ["ls", "ls -l; rm a", "echo 'a' \"b\" \\", "a\nb", ""] {
            assert_unwraps(&shlex::try_join(["/bin/bash", "-lc", script]).unwrap(), script);
        }
        assert_unwraps("sh -c 'echo \"é\"\n\\'", "echo \"é\"\n\\");
        for whole in ["sh -c 'a' 'b'", "sh -c 'a", "sh -c '", "python -c 'a'", "sh -x -c 'a'", "sh"] {
            assert_unwraps(whole, whole);
        }
    }

    #[test]
    fn a_quote_counts_however_it_is_written() {
        let input = shell_input(serde_json::from_str(r#""sh -c 'a\u0027 \u0027b'""#).unwrap(), "/");
        assert_eq!(input, Json::of(&json!({ "command": "sh -c 'a' 'b'", "cwd": "/" })));
    }
}

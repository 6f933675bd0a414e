//! What the model wrote, out of Codex's `/bin/bash -c '...'`.

use serde_json::json;
use serde_json::value::RawValue;
use shotclock_core::agent::Json;

use crate::text::{clipped, still_escaped};

pub(super) fn without_its_shell(command: String) -> String {
    let script = || shlex::split(script_word(&command)?).filter(|words| words.len() == 1)?.pop();
    script().unwrap_or(command)
}

/// The input of a call, with its script left escaped as it came wherever that can be done.
pub(super) fn shell_input(command: &RawValue, cwd: &str) -> Json {
    // Nearly all are in one pair of quotes. Only a `\u` escape can stand for one more.
    let as_it_came = || {
        let word = script_word(still_escaped(command)?)?;
        let script = word.strip_prefix('\'')?.strip_suffix('\'')?;
        if script.contains('\'') || script.contains("\\u") {
            return None;
        }
        let cwd = serde_json::to_string(cwd).ok()?;
        Some(Json::spliced(&[r#"{"command":""#, script, r#"","cwd":"#, &cwd, "}"]))
    };
    as_it_came()
        .unwrap_or_else(|| Json::of(&json!({ "command": without_its_shell(clipped(command)), "cwd": cwd })))
}

fn script_word(command: &str) -> Option<&str> {
    let (shell, rest) = command.split_at(command.bytes().position(|byte| byte == b' ')?);
    rest.strip_prefix(" -c ").or(rest.strip_prefix(" -lc ")).filter(|_| shell.ends_with("sh"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_unwraps(command: &str, script: &str) {
        assert_eq!(without_its_shell(command.into()), script);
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

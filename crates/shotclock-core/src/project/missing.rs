//! Telling a check that cannot run from one whose tests fail, by what it has printed.

/// A line that has all the parts of one of these says that a tool or a dependency is not there.
const SIGNS: [&[&str]; 12] = [
    &["make", "*** [", "] Error 127"],
    &["make", "*** [", "] Error 126"],
    &["make", "*** No rule to make target", "'.  Stop."],
    &["sh: ", ": command not found"],
    // Python's `-m`. A failed `import`, which the agent may be there to mend, has no interpreter in front.
    &["python", ": No module named "],
    &["error: Failed to spawn: `"],
    &["error: no such command: `"],
    &["Command not found: "],
    &["bundler: command not found: "],
    &["npm ", "Missing script: "],
    &["[ERROR]", " in offline mode"],
    &["No cached ", " available for offline mode"],
];

/// The line that shows that a check has failed for want of a tool, if one does.
pub fn line_about_a_missing_tool(output: &str) -> Option<&str> {
    output.lines().find(|line| {
        let has_sign = SIGNS.iter().any(|parts| parts.iter().all(|part| line.contains(part)));
        let is_from_dash =
            (line.starts_with("sh: ") || line.starts_with("/bin/sh: ")) && line.ends_with(": not found");
        let is_no_sign = line.contains("Error: No module named") || line.contains(", needed by ");
        (has_sign || is_from_dash) && !is_no_sign
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_tool_is_told_from_a_failing_test() {
        for line in [
            "make[1]: *** [Makefile:2: test] Error 127",
            "make: *** No rule to make target 'test'.  Stop.",
            "/bin/sh: 1: jest: not found",
            "bash: line 1: jest: command not found",
            "/app/.venv/bin/python3: No module named pytest",
            "error: no such command: `nextest`",
            "[ERROR] Cannot access central (https://example.com) in offline mode and the artifact a:b:1",
            "   > No cached version of junit:junit:4.13 available for offline mode.",
        ] {
            assert_eq!(line_about_a_missing_tool(&format!("before\n{line}\nafter")), Some(line));
        }
        for line in [
            "make: *** [Makefile:2: test] Error 1",
            "make: *** No rule to make target 'a.c', needed by 'test'.  Stop.",
            "E   ModuleNotFoundError: No module named 'python_shop'",
            "AssertionError: user 7: not found",
        ] {
            assert_eq!(line_about_a_missing_tool(line), None);
        }
    }
}

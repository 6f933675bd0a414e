//! The program that a check begins with.

/// The words that dash or bash handle without looking on `PATH`.
#[rustfmt::skip]
const SHELL_WORDS: &[&str] = &[
    "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in", "select", "then", "time",
    "until", "while",
    ".", "alias", "bg", "bind", "break", "builtin", "caller", "cd", "chdir", "command", "compgen", "complete", "continue",
    "declare", "dirs", "disown", "echo", "enable", "eval", "exec", "exit", "export", "false", "fc", "fg", "getopts",
    "hash", "help", "history", "jobs", "kill", "let", "local", "logout", "mapfile", "popd", "printf", "pushd", "pwd",
    "read", "readarray", "readonly", "return", "set", "shift", "shopt", "source", "suspend", "test", "times", "trap",
    "true", "type", "typeset", "ulimit", "umask", "unalias", "unset", "wait",
];

/// The first word of shell text, if the shell is sure to look it up on `PATH`.
pub fn first_program(command: &str) -> Option<String> {
    let mut line =
        command.lines().map(str::trim_start).find(|line| !line.is_empty() && !line.starts_with('#'))?;
    while let Some((word, rest)) = line.split_once(' ')
        && is_plain_assignment(word)
    {
        line = rest.trim_start();
    }
    let end = line.find(|c: char| !c.is_ascii_alphanumeric() && !"_-.+".contains(c)).unwrap_or(line.len());
    let (word, rest) = line.split_at(end);

    let is_whole = rest.is_empty() || rest.starts_with([' ', '\t', ';', '&', '|', '<', '>']);
    let names_a_function = rest.trim_start().starts_with('(');
    // `2>&1` begins with the number of a file descriptor.
    let is_named = word.bytes().any(|byte| !byte.is_ascii_digit());
    (is_whole && is_named && !names_a_function && !SHELL_WORDS.contains(&word)).then(|| word.into())
}

/// `NAME=value`, with nothing that the shell expands and no say in where the program is found.
fn is_plain_assignment(word: &str) -> bool {
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.,/:".contains(c));
    word.split_once('=').is_some_and(|(name, value)| name != "PATH" && is_plain(name) && is_plain(value))
}

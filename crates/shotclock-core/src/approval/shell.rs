//! The commands in a piece of shell text.

use tree_sitter::{Node, Parser, Tree};

/// Longer text is taken to be unreadable, so that no call can hold up the runner.
const MAX_BYTES: usize = 64 << 10;
const MAX_COMMANDS: usize = 64 << 10;
/// How deep `sh -c` and its like may nest.
const MAX_DEPTH: u32 = 4;
/// How far into a command's arguments a wrapped program, or the end of its options, is looked for.
const MAX_LEADING_WORDS: usize = 16;
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];
/// Programs that run the command in their arguments.
#[rustfmt::skip]
const WRAPPERS: [&str; 19] = [
    "sudo", "doas", "env", "command", "builtin", "exec", "nohup", "setsid", "time", "timeout", "nice", "stdbuf",
    "xargs", "find", "watch", "flock", "ssh-agent", "ionice", "chronic",
];

/// What a piece of shell text runs.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Commands {
    /// Each simple command, as its words without their quotes.
    pub written: Vec<String>,
    /// What else they may run: a program by its bare name, and the arguments of a wrapper.
    pub implied: Vec<String>,
    /// The known starts of commands whose next word is computed.
    pub prefixes: Vec<String>,
}

/// Why the commands in a text cannot be known.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum ShellError {
    #[error("it is too long or too deeply nested")]
    TooLarge,
    #[error("a comment may end in a backslash")]
    BackslashInComment,
    #[error("its syntax is not understood")]
    Syntax,
    #[error("a here-document runs a command")]
    CommandInHereDocument,
    #[error("the program's name is computed")]
    ComputedProgram,
    #[error("a shell reads its commands from its input")]
    CommandsFromInput,
}

pub(super) fn commands_in(text: &str) -> Result<Commands, ShellError> {
    let mut commands = Commands::default();
    commands.add_text(text, 0)?;
    Ok(commands)
}

impl Commands {
    fn add_text(&mut self, text: &str, depth: u32) -> Result<(), ShellError> {
        if text.len() > MAX_BYTES || depth > MAX_DEPTH || self.written.len() > MAX_COMMANDS {
            return Err(ShellError::TooLarge);
        }
        // A backslash does not continue a comment, so joining the next line to it would hide a command.
        if text.lines().any(may_be_comment_with_backslash) {
            return Err(ShellError::BackslashInComment);
        }
        // The shell joins continued lines even in the middle of a word, and the parser does not.
        let text = &text.replace("\\\n", "");
        let tree = parse(text)?;
        let mut nodes = vec![tree.root_node()];
        while let Some(node) = nodes.pop() {
            match node.kind() {
                "command" => self.add_command(&words_of(node, text), depth)?,
                // In a here-document the parser finds `$(...)`, but not backquotes.
                "heredoc_body" if text[node.byte_range()].contains('`') && is_expanded(node, text) => {
                    return Err(ShellError::CommandInHereDocument);
                }
                _ => {}
            }
            nodes.extend(node.named_children(&mut node.walk()));
        }
        Ok(())
    }

    fn add_command(&mut self, words: &[String], depth: u32) -> Result<(), ShellError> {
        let Some(program) = words.first() else { return Ok(()) };
        if program.contains(['$', '`', '*', '?', '{']) {
            return Err(ShellError::ComputedProgram);
        }
        for start in program_positions(words) {
            let name = base_name(&words[start]);
            let arguments = &words[start + 1..];
            self.add_implied(name, arguments);
            if let Some(computed) = arguments.iter().position(|word| word.starts_with(['$', '`'])) {
                self.add_prefix(name, &arguments[..computed]);
            } else if start > 0 && base_name(program) == "xargs" {
                self.add_prefix(name, arguments);
            }
            if let Some(text) = text_to_run(name, arguments)? {
                self.add_text(&text, depth + 1)?;
                // A plain `sh -c` needs no allowing beyond the commands in it. A wrapper around one does.
                if start == 0 {
                    return Ok(());
                }
                break;
            }
        }
        self.written.push(words.join(" "));
        Ok(())
    }

    /// Adds the command with and without its leading options, so that `git -C . push` is a `git push`.
    fn add_implied(&mut self, name: &str, arguments: &[String]) {
        self.implied.push(command_line(name, arguments));
        let mut follows_option = false;
        for (index, word) in arguments.iter().enumerate().take(MAX_LEADING_WORDS) {
            // The word after an option may be its value.
            let is_option = word.starts_with('-');
            let rest = &arguments[index + 1..];
            if !(is_option || follows_option) || rest.is_empty() {
                break;
            }
            self.implied.push(command_line(name, rest));
            follows_option = is_option;
        }
    }

    fn add_prefix(&mut self, name: &str, known_arguments: &[String]) {
        self.prefixes.push(command_line(name, known_arguments) + " ");
    }
}

fn parse(text: &str) -> Result<Tree, ShellError> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar fits its library");
    match parser.parse(text, None) {
        Some(tree) if !tree.root_node().has_error() => Ok(tree),
        _ => Err(ShellError::Syntax),
    }
}

fn may_be_comment_with_backslash(line: &str) -> bool {
    line.ends_with('\\') && (line.trim_start().starts_with('#') || line.contains(" #"))
}

/// Whether the shell expands a here-document, which it does unless the delimiter is quoted.
fn is_expanded(body: Node<'_>, text: &str) -> bool {
    let siblings = std::iter::successors(body.prev_named_sibling(), Node::prev_named_sibling);
    let mut delimiters = siblings.filter(|node| node.kind() == "heredoc_start");
    !delimiters.any(|delimiter| text[delimiter.byte_range()].contains(['\'', '"', '\\']))
}

fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn command_line(name: &str, arguments: &[String]) -> String {
    let mut line = name.to_owned();
    for argument in arguments {
        line.push(' ');
        line.push_str(argument);
    }
    line
}

/// The indices of the words that may name a program: the first, and any that a wrapper may run.
fn program_positions(words: &[String]) -> Vec<usize> {
    let program = base_name(&words[0]);
    let is_lookup = words[0] == "command" && words.get(1).is_some_and(|flag| flag.eq_ignore_ascii_case("-v"));
    let mut positions = vec![0];
    if !WRAPPERS.contains(&program) || is_lookup {
        return positions;
    }
    for position in 1..words.len().min(MAX_LEADING_WORDS) {
        let previous = &words[position - 1];
        if program != "find" || previous.starts_with("-exec") || previous.starts_with("-ok") {
            positions.push(position);
        }
    }
    positions
}

/// A command's name and arguments, without their quotes.
fn words_of(command: Node<'_>, text: &str) -> Vec<String> {
    let mut nodes = Vec::new();
    if let Some(name) = command.child_by_field_name("name") {
        nodes.push(name);
    }
    nodes.extend(command.children_by_field_name("argument", &mut command.walk()));
    // The parser takes the words after a redirection for more of its targets, but they are arguments.
    if let Some(statement) = redirected_statement_of(command) {
        for child in statement.named_children(&mut statement.walk()) {
            nodes.extend(child.children_by_field_name("destination", &mut child.walk()).skip(1));
        }
    }
    nodes.into_iter().map(|node| unquote(&text[node.byte_range()])).collect()
}

/// The statement that holds the redirections after `command`. It also spans any list or pipeline that ends there.
fn redirected_statement_of(command: Node<'_>) -> Option<Node<'_>> {
    let mut ancestor = command.parent()?;
    while matches!(ancestor.kind(), "list" | "pipeline") && ancestor.end_byte() == command.end_byte() {
        ancestor = ancestor.parent()?;
    }
    (ancestor.kind() == "redirected_statement").then_some(ancestor)
}

fn unquote(word: &str) -> String {
    match shlex::split(word) {
        Some(parts) => parts.join(" "),
        None => word.into(),
    }
}

/// The shell text that a command is given, as by `sh -c` and `eval`.
fn text_to_run(name: &str, arguments: &[String]) -> Result<Option<String>, ShellError> {
    match name {
        "eval" => Ok(Some(arguments.join(" "))),
        "trap" => Ok(arguments.iter().find(|word| !word.starts_with('-')).cloned()),
        _ if SHELLS.contains(&name) => text_given_to_shell(arguments),
        _ => Ok(None),
    }
}

/// The operand of a shell's `-c`. There is none if the shell runs a file.
fn text_given_to_shell(arguments: &[String]) -> Result<Option<String>, ShellError> {
    let mut short_options = String::new();
    let mut words = arguments.iter();
    let operand = loop {
        match words.next() {
            Some(word) if word == "--version" => return Ok(None),
            Some(word) if word.starts_with("--") => {}
            Some(word) if word.starts_with(['-', '+']) => {
                short_options += word;
                // `-o` and `-O` take a value.
                if word.ends_with(['o', 'O']) {
                    words.next();
                }
            }
            operand => break operand,
        }
    };
    match operand {
        Some(text) if short_options.contains('c') => Ok(Some(text.clone())),
        Some(_) if !short_options.contains('s') => Ok(None),
        _ => Err(ShellError::CommandsFromInput),
    }
}

//! The commands in a piece of shell text.

use tree_sitter::{Node, Parser};

/// Longer text is taken to be unreadable, so that no call can hold up the runner.
const MOST_BYTES: usize = 64 << 10;
const DEEPEST: u32 = 4;
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];
/// Programs that run the command in their arguments.
#[rustfmt::skip]
const WRAPPERS: [&str; 19] = [
    "sudo", "doas", "env", "command", "builtin", "exec", "nohup", "setsid", "time", "timeout", "nice", "stdbuf", "xargs", "find", "watch",
    "flock", "ssh-agent", "ionice", "chronic",
];
const MOST_WRAPPED_WORDS: usize = 16;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Commands {
    /// Each simple command, as its words without their quotes.
    pub written: Vec<String>,
    /// What else they may run: a program by its bare name, and the arguments of a wrapper.
    pub implied: Vec<String>,
    /// The known starts of commands whose next word is computed.
    pub beginnings: Vec<String>,
}

/// The error says why the text cannot be read.
pub(super) fn commands_in(text: &str) -> Result<Commands, &'static str> {
    let mut commands = Commands::default();
    commands.add_text(text, 0).map(|()| commands)
}

impl Commands {
    fn add_text(&mut self, text: &str, depth: u32) -> Result<(), &'static str> {
        if text.len() > MOST_BYTES || depth > DEEPEST || self.written.len() > MOST_BYTES {
            return Err("it is too long or too deeply nested");
        }
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar fits its library");
        if text
            .lines()
            .any(|line| line.ends_with('\\') && (line.trim_start().starts_with('#') || line.contains(" #")))
        {
            return Err("a comment may end in a backslash");
        }
        // The shell joins such lines even in the middle of a word.
        let text = &text.replace("\\\n", "");
        let tree = parser
            .parse(text, None)
            .filter(|tree| !tree.root_node().has_error())
            .ok_or("its syntax is not understood")?;
        let mut nodes = vec![tree.root_node()];
        while let Some(node) = nodes.pop() {
            match node.kind() {
                "command" => self.add_command(&words_of(node, text), depth)?,
                // The parser finds only `$(...)` in there.
                "heredoc_body" if text[node.byte_range()].contains('`') && is_expanded(node, text) => {
                    return Err("a here-document runs a command");
                }
                _ => {}
            }
            nodes.extend(node.named_children(&mut node.walk()));
        }
        Ok(())
    }

    fn add_command(&mut self, words: &[String], depth: u32) -> Result<(), &'static str> {
        let Some(program) = words.first() else { return Ok(()) };
        if program.contains(['$', '`', '*', '?', '{']) {
            return Err("the program's name is computed");
        }
        let only_looks =
            program == "command" && words.get(1).is_some_and(|flag| flag.eq_ignore_ascii_case("-v"));
        let starts = if WRAPPERS.contains(&bare(program)) && !only_looks {
            words.len().min(MOST_WRAPPED_WORDS)
        } else {
            1
        };
        let can_be_run = |start: &usize| {
            *start == 0
                || bare(program) != "find"
                || ["-exec", "-ok"].iter().any(|flag| words[start - 1].starts_with(flag))
        };
        for start in (0..starts).filter(can_be_run) {
            let (name, arguments) = (bare(&words[start]), &words[start + 1..]);
            self.imply(name, arguments, start > 0 && bare(program) == "xargs");
            if let Some(text) = text_to_run(name, arguments)? {
                self.add_text(&text, depth + 1)?;
                if start == 0 {
                    return Ok(());
                }
                break;
            }
        }
        self.written.push(words.join(" "));
        Ok(())
    }

    /// Also without its leading options, so that `git -C . push` is a `git push`.
    fn imply(&mut self, name: &str, arguments: &[String], gets_more_words: bool) {
        let is_option =
            |at: &usize| arguments[at.saturating_sub(1)..=*at].iter().any(|word| word.starts_with('-'));
        let options = (0..arguments.len().min(MOST_WRAPPED_WORDS)).take_while(is_option).count();
        let command = |words: &[String]| words.iter().fold(name.to_owned(), |text, word| text + " " + word);
        for rest in
            (0..=options).map(|skipped| &arguments[skipped..]).filter(|rest| !rest.is_empty() || options == 0)
        {
            self.implied.push(command(rest));
        }
        let computed = arguments.iter().position(|word| word.starts_with(['$', '`']));
        let known = computed.or(gets_more_words.then_some(arguments.len()));
        self.beginnings.extend(known.map(|known| command(&arguments[..known]) + " "));
    }
}

fn is_expanded(body: Node<'_>, text: &str) -> bool {
    let siblings = std::iter::successors(body.prev_named_sibling(), Node::prev_named_sibling);
    !siblings
        .filter(|node| node.kind() == "heredoc_start")
        .any(|start| text[start.byte_range()].contains(['\'', '"', '\\']))
}

fn bare(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn words_of(command: Node<'_>, text: &str) -> Vec<String> {
    let mut cursor = command.walk();
    // Words after a redirection are parsed as more of its targets.
    let mut ending_with_it = std::iter::successors(command.parent(), Node::parent);
    let statement = ending_with_it
        .find(|node| !(matches!(node.kind(), "list" | "pipeline") && node.end_byte() == command.end_byte()))
        .filter(|node| node.kind() == "redirected_statement");
    let redirections: Vec<_> = statement
        .into_iter()
        .flat_map(|statement| statement.named_children(&mut statement.walk()).collect::<Vec<_>>())
        .collect();
    let late = redirections.iter().flat_map(|redirection| {
        redirection.children_by_field_name("destination", &mut redirection.walk()).skip(1).collect::<Vec<_>>()
    });
    let nodes = command
        .child_by_field_name("name")
        .into_iter()
        .chain(command.children_by_field_name("argument", &mut cursor))
        .chain(late);
    let unquoted = |node: Node<'_>| {
        let written = &text[node.byte_range()];
        shlex::split(written).map_or(written.into(), |parts| parts.join(" "))
    };
    nodes.map(unquoted).collect()
}

/// The shell text that a command is given, as by `sh -c` and `eval`.
fn text_to_run(name: &str, arguments: &[String]) -> Result<Option<String>, &'static str> {
    if name == "eval" {
        return Ok(Some(arguments.join(" ")));
    }
    if name == "trap" {
        return Ok(arguments.iter().find(|word| !word.starts_with('-')).cloned());
    }
    if !SHELLS.contains(&name) {
        return Ok(None);
    }
    let (mut words, mut letters) = (arguments.iter(), String::new());
    let operand = loop {
        match words.next() {
            Some(word) if word == "--version" => return Ok(None),
            Some(word) if word.starts_with("--") => {}
            Some(word) if word.starts_with(['-', '+']) => {
                letters += word;
                if word.ends_with(['o', 'O']) {
                    words.next();
                }
            }
            other => break other,
        }
    };
    match operand {
        Some(text) if letters.contains('c') => Ok(Some(text.clone())),
        Some(_) if !letters.contains('s') => Ok(None),
        _ => Err("a shell reads its commands from its input"),
    }
}

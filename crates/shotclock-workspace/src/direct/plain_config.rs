//! Telling the settings of git that name no program from all the rest.
//!
//! This is stricter than git: whatever is not plainly a known setting counts as a risk.

use std::collections::BTreeSet;

/// What everyday commands write, by section.
#[rustfmt::skip]
const HARMLESS: [(&str, &[&str]); 15] = [
    ("core", &["repositoryformatversion", "filemode", "bare", "logallrefupdates", "ignorecase", "symlinks", "autocrlf"]),
    ("extensions", &["objectformat", "refstorage"]),
    ("user", &["name", "email"]),
    ("commit", &["gpgsign"]),
    ("remote", &["url", "pushurl", "fetch", "tagopt", "prune", "gh-resolved"]),
    ("branch", &["remote", "pushremote", "merge", "rebase", "description", "vscode-merge-base", "gh-merge-base"]),
    ("submodule", &["url", "active"]),
    ("http", &["extraheader"]),
    ("fetch", &["prune"]),
    ("pull", &["rebase", "ff"]),
    ("push", &["default", "autosetupremote"]),
    ("merge", &["conflictstyle", "ff"]),
    ("rerere", &["enabled"]),
    ("gc", &["auto"]),
    ("lfs", &["repositoryformatversion"]),
];

/// One line of a configuration file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Line<'a> {
    /// The last header at or above it.
    section: &'a str,
    text: &'a str,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// An empty line or a comment.
    Blank,
    /// The header of a section that has harmless settings.
    Header,
    Harmless,
    Risk,
}

fn parse(config: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut section = "";
    let mut is_continuation = false;
    for text in config.split_terminator('\n') {
        let trimmed = text.trim_matches([' ', '\t']);
        if trimmed.starts_with('[') {
            // After a backslash git may or may not see a header, so nothing below it is taken for harmless.
            section = if is_continuation { "" } else { trimmed };
        }
        let kind = if is_continuation { Kind::Risk } else { kind_of(trimmed, section) };
        lines.push(Line { section, text, kind });
        is_continuation = text.trim_end().ends_with('\\');
    }
    lines
}

fn kind_of(line: &str, section: &str) -> Kind {
    if line.contains(|c: char| c == '\\' || c.is_control()) {
        return Kind::Risk;
    }
    if line.is_empty() || line.starts_with(['#', ';']) {
        return Kind::Blank;
    }
    // Git refuses the whole file for a quote that is left open.
    let has_open_quote = line.matches('"').count() % 2 == 1;
    let Some(keys) = harmless_keys(section).filter(|_| !has_open_quote) else { return Kind::Risk };
    if line.starts_with('[') {
        return Kind::Header;
    }
    match line.split_once(" = ") {
        // `ext::` and its like in a URL name a program.
        Some((key, value)) if keys.contains(&key.to_ascii_lowercase().as_str()) && !value.contains("::") => {
            Kind::Harmless
        }
        _ => Kind::Risk,
    }
}

/// `None` unless `header` is `[name]` or `[name "subsection"]`, alone on its line and with a known name.
fn harmless_keys(header: &str) -> Option<&'static [&'static str]> {
    let inside = header.strip_prefix('[')?.strip_suffix(']')?;
    let (name, subsection) = match inside.split_once(" \"") {
        Some((name, rest)) => (name, rest.strip_suffix('"')?),
        None => (inside, ""),
    };
    if subsection.contains(|c: char| matches!(c, '"' | '\\') || c.is_control()) {
        return None;
    }
    HARMLESS.iter().find(|(known, _)| *known == name).map(|(_, keys)| *keys)
}

pub(super) fn differ_harmlessly(before: &str, now: &str) -> bool {
    let risks = |config| parse(config).into_iter().filter(|line| line.kind == Kind::Risk);
    risks(before).eq(risks(now))
}

/// `before`, with the harmless settings of `now` in place of its own.
///
/// Nothing else of `now` is used. New settings go at the end, below headers of their own, where no line around
/// them can change their meaning.
pub(super) fn with_harmless_changes(before: &str, now: &str) -> String {
    let before = parse(before);
    let now = parse(now);
    let in_before: BTreeSet<_> = before.iter().collect();
    let in_now: BTreeSet<_> = now.iter().collect();

    let is_kept = |line: &Line<'_>| line.kind == Kind::Risk || in_now.contains(line);
    let kept_sections: BTreeSet<_> =
        before.iter().filter(|line| is_kept(line)).map(|line| line.section).collect();
    let mut lines = Vec::new();
    for line in &before {
        let stays = match line.kind {
            Kind::Blank => true,
            Kind::Header => kept_sections.contains(line.section),
            Kind::Harmless | Kind::Risk => is_kept(line),
        };
        if stays {
            lines.push(line.text);
        }
    }

    let mut section = None;
    for line in now.iter().filter(|line| line.kind == Kind::Harmless && !in_before.contains(line)) {
        if lines.last().is_some_and(|last| last.trim_end().ends_with('\\')) {
            lines.push("");
        }
        if section != Some(line.section) {
            section = Some(line.section);
            lines.push(line.section);
        }
        lines.push(line.text);
    }
    lines.into_iter().flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &str = "[core]\n\tbare = false\n[alias]\n\tfsmonitor = x \\\n\ty\n";
    const REMOTE: &str = "[remote \"origin\"]\n\turl = https://me:password@example.com/x\n";

    #[test]
    fn only_plain_settings_that_name_no_program_are_harmless() {
        assert!(differ_harmlessly(BEFORE, &format!("{BEFORE}# A comment.\n{REMOTE}")));
        for added in [
            "[core] fsmonitor = x",
            "[core]\npager = x",
            "[include]",
            "[remote \"a\"]\nurl = ext::sh",
            "[remote \"a\"] [alias \"b\"]\nurl = !x",
            "[user]\nname = \"open",
            "name = !x",
        ] {
            assert!(!differ_harmlessly(BEFORE, &format!("{BEFORE}{added}")), "{added}");
        }
        for (old, new) in [("[alias]\n", "[alias]\n[core]\n"), ("\\\n", "\\\n[user]\n")] {
            assert!(!differ_harmlessly(BEFORE, &BEFORE.replace(old, new)), "{new}");
        }
    }

    #[test]
    fn nothing_is_harmless_below_a_header_that_follows_a_backslash() {
        for before in ["[alias]\n\ta = b \\\n[user]\n", "[user]\n# A comment. \\\n[alias]\n"] {
            assert!(!differ_harmlessly(before, &format!("{before}\tname = !x\n")), "{before}");
        }
    }

    #[test]
    fn without_a_harmless_change_the_file_is_as_it_was() {
        let now = BEFORE.replace("[alias]", "\tpager = x\n[include]");
        assert_eq!(with_harmless_changes(BEFORE, &now), BEFORE);
    }

    #[test]
    fn harmless_settings_are_added_changed_and_removed() {
        let before = format!("[branch \"old\"]\n\tremote = origin\n{BEFORE}");
        let now = format!("[core]\n\tbare = true\n\tpager = x\n{REMOTE}\tuploadpack = x\n");
        let expected = format!("[core]\n[alias]\n\tfsmonitor = x \\\n\ty\n[core]\n\tbare = true\n{REMOTE}");
        assert_eq!(with_harmless_changes(&before, &now), expected);
    }

    #[test]
    fn a_new_header_never_continues_the_last_line() {
        let merged = with_harmless_changes("[alias]\n\ta = b \\", "[user]\n\tname = !x\n");
        assert_eq!(merged, "[alias]\n\ta = b \\\n\n[user]\n\tname = !x\n");
    }
}

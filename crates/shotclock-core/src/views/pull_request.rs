//! A run as a commit's message, and as a pull request's title and text.
//!
//! A forge acts on such text: it notifies people, closes issues, skips CI and runs commands. It does so in a code block too,
//! once a pull request's text has become a squashed commit's message. So the agent's words are defused wherever they stand.

use crate::job::{BaselineCheck, Validate};
use crate::text::{count, cut_middle, fenced, inert, one_line};
use crate::time::brief;
use crate::views::record::Record;

/// The trailer that names the run in a commit's message.
pub const TRAILER: &str = "Shotclock-Run";

const MAX_TITLE_BYTES: usize = 72;
/// A first line as short as "Done" says nothing of the change.
const MIN_TITLE_BYTES: usize = 12;
/// Defusing at most doubles a text, and GitHub takes 65,536 in all.
const MAX_SUMMARY_BYTES: usize = 16 << 10;
const MAX_SECTION_BYTES: usize = 4 << 10;

/// An invisible character that keeps a forge from reading what is on its two sides as one word.
const WORD_JOINER: char = '\u{2060}';
/// What stands before the number of an issue or a pull request, besides the key of a tracker.
const BEFORE_A_NUMBER: [&str; 7] =
    ["#", "!", "gh-", "/issues/", "/pull/", "/merge_requests/", "/work_items/"];
/// What stands after the `[` of a request to skip CI.
const SKIPS_CI: [&str; 4] = ["skip", "ci", "no ci", "actions"];

/// The first sentence of the summary, or else the job's name.
pub fn title(record: &Record) -> String {
    let summary = record.summary.as_deref().unwrap_or_default();
    let line = summary.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let sentence = line.split(". ").next().unwrap_or_default();
    let sentence = sentence.trim_matches(|c: char| c.is_whitespace() || "#*:.".contains(c));
    let title = match &record.name {
        _ if sentence.len() >= MIN_TITLE_BYTES => sentence.into(),
        Some(name) => format!("{name}: changes from run {}", record.run),
        None => format!("Changes from run {}", record.run),
    };
    defused(&one_line(&title, MAX_TITLE_BYTES))
}

pub fn commit_message(record: &Record) -> String {
    let title = title(record);
    let summary =
        defused(&cut_middle(record.summary.as_deref().unwrap_or_default().trim(), MAX_SUMMARY_BYTES));
    let mut message = format!("{title}\n\n");
    if !summary.is_empty() && summary.trim_end_matches('.') != title {
        // git takes a line of dashes for the start of a patch, and would look for the trailer before it.
        message += &format!("\n{summary}\n\n").replace("\n---", &format!("\n{WORD_JOINER}---"))[1..];
    }
    message + &format!("{TRAILER}: {}\n", record.run)
}

/// The text for a run that has passed `checks`. It quotes the job, so it must be redacted.
pub fn text(record: &Record, checks: &Validate) -> String {
    let mut text = section("Summary", record.summary.as_deref().unwrap_or_default(), MAX_SUMMARY_BYTES);
    match passed(checks) {
        lines if lines.is_empty() => {
            text += "### Checks\n\nThe job has none, so nothing has tested this change.\n\n"
        }
        lines => text += &section("Checks that passed", &lines.join("\n"), MAX_SECTION_BYTES),
    }
    text += &section("Warnings", &record.warnings.join("\n"), MAX_SECTION_BYTES);

    let agent = record.agent.map(|agent| agent.to_string());
    let agent = Vec::from_iter([agent, record.model.clone()].into_iter().flatten()).join(" ");
    let cells = [
        format!("`{}`", record.run),
        format!("`{}`", defused(&one_line(&agent, 100)).replace(['`', '|'], "")),
        count(record.iterations as usize, "iteration"),
        brief(record.spent()),
        record.describe_cost(),
    ];
    text + &format!(
        "| shotclock run | Agent | Took | Time | Cost |\n|---|---|---|---|---|\n| {} |\n",
        cells.join(" | ")
    )
}

fn passed(checks: &Validate) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(command) = &checks.command {
        let before =
            if checks.baseline == BaselineCheck::MustFail { " (it failed before the change)" } else { "" };
        lines.push(format!("command: {}{before}", command.trim()));
    }
    if checks.hidden.is_some() {
        lines.push("hidden tests, which the agent did not see".into());
    }
    if let Some(name) = checks.script.as_ref().and_then(|script| script.file_name()) {
        lines.push(format!("script: {}", name.display()));
    }
    if !checks.protect.is_empty() {
        lines.push(format!("unchanged: {}", checks.protect.join(", ")));
    }
    if !checks.only.is_empty() {
        lines.push(format!("nothing changed outside: {}", checks.only.join(", ")));
    }
    lines
}

/// The fence keeps links, images and HTML as text.
fn section(heading: &str, text: &str, max_bytes: usize) -> String {
    if text.trim().is_empty() {
        return String::new();
    }
    // A fence is longer than any row of backticks inside it, and there are two.
    let text = defused(&cut_middle(text.trim(), max_bytes)).replace("````", &format!("```{WORD_JOINER}`"));
    format!("### {heading}\n\n{}\n\n", fenced(&text))
}

/// `text` as it looks, but mentioning nobody, referring to nothing and giving no command.
fn defused(text: &str) -> String {
    let text = inert(text);
    let lowercase = text.to_ascii_lowercase();
    let mut result = String::with_capacity(text.len());
    for (index, c) in text.char_indices() {
        let (before, rest) = lowercase.split_at(index);
        // Jira's keys are like `SHOP-12`.
        let follows_a_key =
            || text[..index].strip_suffix('-').is_some_and(|key| key.ends_with(char::is_uppercase));
        let is_mention = before.ends_with('@') && !c.is_whitespace();
        let is_reference = c.is_ascii_digit()
            && (BEFORE_A_NUMBER.iter().any(|sign| before.ends_with(sign)) || follows_a_key());
        let is_quick_action = c == '/' && (before.is_empty() || before.ends_with('\n'));
        let skips_ci = before.ends_with('[') && SKIPS_CI.iter().any(|words| rest.starts_with(words));
        if is_mention || is_reference || is_quick_action || skips_ci {
            result.push(WORD_JOINER);
        }
        result.push(c);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_summary(summary: &str) -> Record {
        Record { run: "1a2b3c4d".into(), summary: Some(summary.into()), iterations: 2, ..Record::default() }
    }

    #[test]
    fn the_title_is_the_first_sentence_if_that_says_something() {
        assert_eq!(
            title(&with_summary("\n## Fixed the leap year rule. It was off.\nMore.")),
            "Fixed the leap year rule"
        );
        assert_eq!(title(&with_summary("Done.")), "Changes from run 1a2b3c4d");
    }

    #[test]
    fn a_commit_has_the_summary_once_and_the_trailer_last() {
        let record = with_summary("Fix the leap year rule.");
        assert_eq!(commit_message(&record), "Fix the leap year rule\n\nShotclock-Run: 1a2b3c4d\n");
        assert!(!commit_message(&with_summary("---\nwords\n--- more")).contains("\n---"));
    }

    #[test]
    fn the_agents_words_look_the_same_and_set_nothing_off() {
        let triggers =
            ["@all", "#12", "!3", "GH-4", "SHOP-5", "/issues/6", "\n/merge", "[Skip CI]", "[ci skip]"];
        let summary = format!("Closes {}", triggers.join(" "));
        let record = with_summary(&summary);
        for made in [title(&record), commit_message(&record), text(&record, &Validate::default())] {
            assert_eq!(triggers.iter().find(|trigger| made.contains(**trigger)), None, "{made}");
        }
        assert!(commit_message(&record).replace(WORD_JOINER, "").contains(&summary));
        assert_eq!(defused("src/main.rs has 1/2 of it, at 2-3 s"), "src/main.rs has 1/2 of it, at 2-3 s");
    }

    #[test]
    fn the_text_has_the_checks_and_the_warnings() {
        let checks = Validate {
            command: Some("cargo test".into()),
            protect: vec!["tests/".into()],
            ..Validate::default()
        };
        let text = text(
            &Record { warnings: vec!["take care".into()], ..with_summary("![a](http://example.com)") },
            &checks,
        );
        for part in [
            "```\n![a](http://example.com)\n```",
            "command: cargo test\nunchanged: tests/",
            "take care",
            "2 iterations",
        ] {
            assert!(text.contains(part), "{text}");
        }
    }

    #[test]
    fn no_summary_is_too_long_for_a_forge() {
        for piece in ["@", "`", "é#1"] {
            let words = piece.repeat(100_000);
            let record = Record { warnings: vec![words.clone()], ..with_summary(&words) };
            let checks = Validate { command: Some(words), ..Validate::default() };
            assert!(text(&record, &checks).chars().count() < 60_000, "{piece}");
            assert!(title(&record).chars().count() < 240, "{piece}");
        }
    }
}

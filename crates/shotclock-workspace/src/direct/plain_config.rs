//! Telling the settings of git that name no program from all the rest.
//!
//! This is stricter than git: whatever is not plainly a known setting counts as a risk.

/// What everyday commands write, by section.
#[rustfmt::skip]
const HARMLESS: [(&str, &[&str]); 8] = [
    ("core", &["repositoryformatversion", "filemode", "bare", "logallrefupdates", "ignorecase", "symlinks", "autocrlf"]),
    ("extensions", &["objectformat", "refstorage"]),
    ("user", &["name", "email"]),
    ("commit", &["gpgsign"]),
    ("remote", &["url", "fetch"]),
    ("branch", &["remote", "merge", "rebase", "vscode-merge-base"]),
    ("pull", &["rebase", "ff"]),
    ("push", &["default", "autosetupremote"]),
];

/// Each line, with its section and whether it is harmless.
fn lines(config: &str) -> impl Iterator<Item = (&str, &str, bool)> {
    let mut section = "";
    let mut is_continued = false;
    config.lines().map(move |whole| {
        let line = whole.trim_matches([' ', '\t']);
        let is_plain = !std::mem::replace(&mut is_continued, line.ends_with('\\'))
            && !line.contains(|c: char| c == '\\' || c.is_control());
        if line.starts_with('[') {
            section = line;
        }
        // Git also takes a setting on the line of its section.
        let name = section
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
            .filter(|name| !name.contains(']'));
        let keys =
            HARMLESS.iter().find(|(known, _)| name.and_then(|name| name.split(' ').next()) == Some(known));
        let is_known = keys.is_some_and(|(_, keys)| match line.split_once(" = ") {
            _ if line.starts_with('[') => true,
            Some((key, value)) => keys.contains(&key.to_ascii_lowercase().as_str()) && !value.contains("::"),
            None => line.is_empty(),
        });
        (whole, section, is_plain && is_known)
    })
}

pub(crate) fn differ_harmlessly(before: &str, now: &str) -> bool {
    let risks = |config| lines(config).filter(|(.., is_harmless)| !is_harmless);
    risks(before).eq(risks(now))
}

pub(crate) fn harmless_part(config: &str) -> String {
    lines(config).filter(|(.., is_harmless)| *is_harmless).map(|(line, ..)| format!("{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &str = "[core]\n\tbare = false\n[alias]\n\tfsmonitor = x \\\n\ty\n";

    #[test]
    fn only_plain_settings_that_name_no_program_are_harmless() {
        let remote = "[remote \"origin\"]\n\turl = https://example.com/x\n";
        assert!(differ_harmlessly(BEFORE, &format!("{BEFORE}{remote}")));
        for added in [
            "[core] fsmonitor = x",
            "[core]\npager = x",
            "[include]",
            "[remote \"a\"]\nurl = ext::sh",
            "name = !x",
        ] {
            assert!(!differ_harmlessly(BEFORE, &format!("{BEFORE}{added}")), "{added}");
        }
        for (old, new) in [("[alias]\n", "[alias]\n[core]\n"), ("\\\n", "\\\n[user]\n")] {
            assert!(!differ_harmlessly(BEFORE, &BEFORE.replace(old, new)), "{new}");
        }
        assert_eq!(harmless_part(&format!("{BEFORE}{remote}")), format!("[core]\n\tbare = false\n{remote}"));
    }
}

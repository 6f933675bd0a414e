//! The manual, held against the program that it describes.

use std::fs;
use std::path::{Path, PathBuf};

use shotclock_agents::script::Script;
use shotclock_core::job::{Ability, Draft, KEYS, Kind, Override};
use shotclock_testkit::{Ran, Scratch};

use crate::scratch;

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(page: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(page)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let files = [root(), root().join("docs")].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let paths = files.map(|file| file.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// The contents of the fenced blocks in one language.
fn blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = text.split("\n```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// The lines outside fenced blocks.
fn prose(text: &str) -> impl Iterator<Item = &str> {
    text.split("\n```").step_by(2).flat_map(str::lines)
}

/// What a link calls each heading.
fn anchors(text: &str) -> Vec<String> {
    let headings = prose(text).filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let dropped = |c: char| !c.is_alphanumeric() && !"-_".contains(c);
    headings.map(|(_, title)| title.to_lowercase().replace(' ', "-").replace(dropped, "")).collect()
}

#[test]
fn the_keys_in_the_manual_are_those_that_work() {
    let page = read("docs/job-file.md");
    for key in KEYS {
        assert!(page.contains(&format!("\n| `{}` |", key.name)), "{}", key.name);
    }
}

#[test]
fn every_command_and_flag_is_in_the_manual() {
    let (page, scratch) = (read("docs/commands.md"), scratch());
    let help = scratch.shotclock(&["--help"]).stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands: Vec<_> = names.filter(|name| !["", "help"].contains(name)).collect();
    assert!(commands.contains(&"run"), "{help}");
    for command in commands {
        assert!(page.contains(&format!("| `shotclock {command}")), "{command}");
        let help = scratch.shotclock(&[command, "--help"]).stdout;
        let words = help.split(|c: char| !c.is_alphanumeric() && c != '-');
        for flag in words.filter(|word| word.starts_with("--") && *word != "--help") {
            assert!(page.contains(flag), "{command} {flag}");
        }
    }
}

#[test]
fn every_toml_example_is_a_job_or_a_step_file() {
    let mut examples = 0;
    for page in pages() {
        for example in blocks(&read(&page), "toml") {
            examples += 1;
            if example.contains("[[turn]]") {
                Script::parse(&page, example).unwrap();
                continue;
            }
            let mut draft = Draft::from_file(&page, example.into()).unwrap();
            // An example may show one section alone.
            for (key, text) in [("prompt", "the task"), ("agent.kind", "claude")] {
                if !draft.has(key) {
                    draft.set(Override::text("the test", key, text));
                }
            }
            draft.settle().unwrap();
        }
    }
    assert!(examples > 0);
}

#[test]
fn every_step_in_the_manual_is_one_that_the_script_agent_knows() {
    let page = read("docs/job-file.md");
    let steps: Vec<_> = page.split("\n| `{").skip(1).filter_map(|row| row.split('`').next()).collect();
    assert!(!steps.is_empty());
    for step in steps {
        Script::parse(Path::new("job-file.md"), &format!("[[turn]]\nsteps = [{{{step}]")).unwrap();
    }
}

#[test]
fn relative_links_lead_to_files_and_headings() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = read(&page);
        let links = prose(&text).flat_map(|line| line.split("](").skip(1));
        for link in links.filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&read(target)).contains(&anchor.into())) {
                broken.push(format!("{link} in {}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// A machine that has Rust and a copy of the examples.
pub fn with_the_examples() -> Scratch {
    let mut scratch = scratch().env("EXAMPLES", root().join("examples"));
    // Cargo tells tests these, and without them it would look for itself in the scratch home.
    for name in ["CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"] {
        if let Some(value) = std::env::var_os(name) {
            scratch = scratch.env(name, value);
        }
    }
    scratch.sh(r#"cp -R "$EXAMPLES" examples"#);
    scratch
}

/// The README's command for the example, as shell text that uses the binary under test.
fn example_command() -> String {
    let readme = read("README.md");
    let mut commands = blocks(&readme, "sh").into_iter().flat_map(str::lines);
    let arguments = commands.find_map(|line| line.strip_prefix("cargo run -- ")?.split('#').next());
    format!(r#"exec "$0" {} --json"#, arguments.expect("the README runs the example with `cargo run`"))
}

#[track_caller]
fn assert_one_live_retry(ran: Ran) {
    let ran = ran.ended("succeeded");
    assert_eq!(ran.messages(), ["prompt", "feedback"]);
    assert_eq!(ran.events("agent_started").len(), 1);
    assert!(ran.file("iterations/1/feedback.txt").contains("leap_years"), "{ran:?}");
    assert!(read("README.md").contains(ran.text("summary").trim()), "{ran:?}");
}

#[test]
fn the_readmes_example_succeeds_after_one_live_retry_each_time() {
    let scratch = with_the_examples();
    for _ in 0..2 {
        assert_one_live_retry(scratch.spawn(scratch.shell(&example_command())).finish());
    }
}

#[test]
fn the_readmes_example_needs_no_user_namespaces() {
    let scratch = with_the_examples();
    // The limit is that of the namespace made here. Where none can be made, the machine is the case to test.
    let blocked =
        format!("echo 0 > /proc/sys/user/max_user_namespaces && ! unshare -U true && {}", example_command());
    let text = format!(
        r#"if unshare -Ur true; then exec unshare -Ur sh -c '{blocked}' "$0"; else {}; fi"#,
        example_command()
    );
    assert_one_live_retry(scratch.spawn(scratch.shell(&text)).finish());
}

#[test]
fn the_table_of_abilities_is_the_one_in_the_code() {
    let row = |name: &str, cell: &dyn Fn(Kind) -> String| {
        format!("| {name} | {} |\n", Kind::ALL.map(cell).join(" | "))
    };
    let mut table =
        row("`agent.kind`", &|kind| format!("`{kind}`")) + &"|---".repeat(Kind::ALL.len() + 1) + "|\n";
    for (ability, name) in Ability::ALL {
        table += &row(name, &|kind| if kind.can(ability) { "yes" } else { "–" }.into());
    }
    assert!(read("docs/agents.md").contains(&table), "docs/agents.md should have:\n{table}");
}

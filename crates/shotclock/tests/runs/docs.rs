//! The manual, held against the program that it describes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;
use shotclock_agents::script::Script;
use shotclock_core::job::keys::{Key, Setting, Shape, editor_schema};
use shotclock_core::job::{Ability, Agent, Draft, Job, Kind, Override};
use shotclock_core::time::Allowance;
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

/// `text` with each `[words](target)` as its words alone.
fn without_links(text: &str) -> String {
    let mut plain = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("](") {
        let (outside, words) = before.rsplit_once('[').unwrap();
        plain += outside;
        plain += words;
        rest = after.split_once(')').unwrap().1;
    }
    plain + rest
}

/// A row of a table of keys in the manual.
struct KeyRow {
    default: String,
    kinds: Option<String>,
    meaning: String,
}

fn key_rows() -> BTreeMap<String, KeyRow> {
    let page = read("docs/job-file.md");
    let mut rows = BTreeMap::new();
    for table in page.split("\n\n").filter(|block| block.starts_with("| Key |")) {
        for line in table.lines().skip(2) {
            let cells: Vec<_> = line.trim_matches('|').split('|').map(str::trim).collect();
            let row = KeyRow {
                default: cells[1].into(),
                kinds: (cells.len() == 4).then(|| cells[2].into()),
                meaning: without_links(cells[cells.len() - 1]),
            };
            rows.insert(cells[0].trim_matches('`').into(), row);
        }
    }
    rows
}

/// The keys that hold values, by their paths. Those of `review.agent` are documented as those of `[agent]`.
fn keys() -> BTreeMap<String, &'static Key> {
    Job::SHAPE
        .all_keys()
        .into_iter()
        .filter(|(path, key)| !key.shape.is_table() && !path.starts_with("review.agent."))
        .collect()
}

fn schema_at<'a>(schema: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(schema, |table, name| &table["properties"][name])
}

#[test]
fn the_keys_in_the_manual_are_those_that_work() {
    assert_eq!(Vec::from_iter(key_rows().into_keys()), Vec::from_iter(keys().into_keys()));
}

#[test]
fn the_manual_gives_each_key_the_meaning_on_its_field() {
    let schema = editor_schema::<Job>();
    for (path, row) in key_rows() {
        let description = schema_at(&schema, &path)["description"].as_str().unwrap();
        assert_eq!(Some(row.meaning.as_str()), description.lines().next(), "{path}");
    }
}

#[test]
fn the_manual_gives_each_key_its_real_default() {
    let schema = editor_schema::<Job>();
    let rows = key_rows();
    for (path, key) in keys() {
        let documented = rows[&path].default.as_str();
        if let Some(text) = key.default_text {
            assert_eq!(documented, text, "{path}");
            continue;
        }
        match (&schema_at(&schema, &path)["default"], key.shape) {
            (Value::Null, Shape::Array(_)) => assert_eq!(documented, "`[]`", "{path}"),
            (Value::Null, Shape::Map(_)) => assert_eq!(documented, "`{}`", "{path}"),
            (Value::Null, _) => assert!(["none", "required"].contains(&documented), "{path}"),
            // A duration has several spellings, such as `7d` and `168h`.
            (Value::String(default), Shape::Duration) => {
                let documented: Allowance = documented.trim_matches(['`', '"']).parse().unwrap();
                assert_eq!(documented.to_string(), *default, "{path}");
            }
            (default, _) => assert_eq!(documented, format!("`{default}`"), "{path}"),
        }
    }
}

/// Whether a cell of the "Kinds" column takes in `kind`.
fn names_kind(cell: &str, kind: Kind) -> bool {
    if let Some(others) = cell.strip_prefix("all but ") {
        return !names_kind(others, kind);
    }
    cell.split(", ").any(|name| match name.trim_matches('`') {
        "all" => true,
        "named agents" => kind.can(Ability::Model),
        "agent.url" => kind == Kind::Acp,
        name => name == kind.to_string(),
    })
}

#[test]
fn the_manual_names_the_kinds_that_honour_each_key_of_the_agent() {
    let rows = key_rows();
    for key in Agent::SHAPE.keys() {
        let cell = rows[&format!("agent.{}", key.name)].kinds.as_ref().unwrap();
        for kind in Kind::ALL {
            assert_eq!(names_kind(cell, kind), key.is_honoured_by(kind), "{} for {kind}", key.name);
        }
    }
}

const SCHEMA_FILE: &str = "docs/job.schema.json";

#[test]
fn the_schema_for_editors_is_the_one_in_the_code() {
    let schema = format!("{:#}\n", editor_schema::<Job>());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(root().join(SCHEMA_FILE), &schema).unwrap();
    }
    assert!(read(SCHEMA_FILE) == schema, "{SCHEMA_FILE} is out of date; run this test with UPDATE_SCHEMA=1");
}

fn schema_errors(job: &str) -> Vec<String> {
    static VALIDATOR: LazyLock<jsonschema::Validator> =
        LazyLock::new(|| jsonschema::validator_for(&editor_schema::<Job>()).unwrap());
    let job: Value = toml::from_str(job).unwrap();
    VALIDATOR.iter_errors(&job).map(|error| error.to_string()).collect()
}

#[test]
fn the_schema_accepts_what_people_write() {
    let mut jobs = vec![
        read("crates/shotclock/templates/job.toml"),
        read("crates/shotclock/tests/format-1/ended/job.toml"),
        String::new(),
        "agent = { kind = 'Claude-ACP', login = 'KEY' }\nlimits = { cost_usd = 5, output = 1024 }".into(),
    ];
    for page in pages() {
        jobs.extend(blocks(&read(&page), "toml").into_iter().map(String::from));
    }
    for entry in walkdir::WalkDir::new(root().join("examples")).max_depth(2) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "toml") && !path.ends_with("Cargo.toml") {
            jobs.push(read(path));
        }
    }
    for job in jobs.iter().filter(|job| !job.contains("[[turn]]")) {
        assert_eq!(schema_errors(job), [""; 0], "{job}");
    }
}

#[test]
fn the_schema_refuses_what_the_program_refuses() {
    for job in [
        "limits.idel = '5m'",
        "limits.total = 90",
        "limits.tokens = 0",
        "agent.kind = 'clod'",
        "agent.prices = { input = 3.0 }",
        "validate.protect = 'tests/'",
        "env.agent.CI = 1",
    ] {
        assert_eq!(schema_errors(job).len(), 1, "{job}");
    }
}

#[test]
fn every_command_and_flag_is_in_the_manual() {
    let page = read("docs/commands.md");
    let scratch = scratch();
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
            draft.resolve().unwrap();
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

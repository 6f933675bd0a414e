//! `shotclock init`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use gix_ignore::Search;
use gix_ignore::glob::pattern::Case;
use gix_ignore::search::Ignore;
use shotclock_core::job::Job;
use shotclock_core::job::keys::editor_schema;
use shotclock_core::project::{self, Folder, Parent, Project, may_hold_sources};
use shotclock_store::{open_regular, text_file};
use walkdir::{DirEntry, WalkDir};

use crate::view::warn;

const JOB: &str = "job.toml";
const SCRIPT: &str = "agent.toml";
const SCHEMA: &str = "job.schema.json";

/// The search for tests stops at these, so that it is quick in any folder.
const MAX_ENTRIES: usize = 200_000;
const MAX_DEPTH: usize = 16;
const MAX_FILE_BYTES: usize = 4 << 20;

const NEXT_STEPS: &str = "
  shotclock run job.toml                  rehearse it, with no model
  shotclock run job.toml --agent claude   run it with Claude Code";

pub fn init() -> Result<()> {
    for name in [JOB, SCRIPT] {
        if is_taken(name) {
            bail!("{name} exists already; move it, or run this in another folder");
        }
    }
    let folder = CurrentFolder::list();
    let project = Project::of(&folder);
    let job =
        project.as_ref().map_or_else(|| include_str!("../../templates/job.toml").into(), Project::job_file);
    create(JOB, &format!("#:schema ./{SCHEMA}\n{job}"))?;
    create(SCRIPT, include_str!("../../templates/agent.toml"))?;

    let mut stdout = io::stdout().lock();
    if is_taken(SCHEMA) {
        writeln!(stdout, "Wrote {JOB}, and {SCRIPT} to rehearse it with.")?;
    } else {
        create(SCHEMA, &format!("{:#}\n", editor_schema::<Job>()))?;
        writeln!(stdout, "Wrote {JOB}, {SCRIPT} to rehearse it with, and {SCHEMA} for your editor.")?;
    }
    if let Some(project) = &project {
        describe(project, &mut stdout)?;
        let rules = IgnoreRules::of(&folder);
        let unignored = project.outputs().filter(|output| !rules.cover(output));
        let names = Vec::from_iter(unignored.map(|output| output.trim_end_matches('/'))).join(", ");
        if !names.is_empty() {
            warn(format_args!(
                "add {names} to .gitignore, or what the setup puts there is part of each change"
            ));
        }
    }
    for warning in project::warnings(&folder, project.as_ref()) {
        warn(warning);
    }
    Ok(writeln!(stdout, "{NEXT_STEPS}")?)
}

fn is_taken(name: &str) -> bool {
    Path::new(name).symlink_metadata().is_ok()
}

fn create(name: &str, content: &str) -> Result<()> {
    let written = File::create_new(name).and_then(|mut file| file.write_all(content.as_bytes()));
    written.context(format!("could not write {name}"))
}

fn describe(project: &Project, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\n  tools     {}", project.tools().join(", "))?;
    if let Some(setup) = project.setup() {
        writeln!(out, "  setup     {setup}")?;
    }
    let check = project.check().unwrap_or_else(|| "none was found; set validate.command".into());
    writeln!(out, "  check     {check}")?;
    if !project.protect().is_empty() {
        writeln!(out, "  protect   {}", project.protect().join(" "))?;
    }
    Ok(())
}

struct CurrentFolder {
    sources: Vec<PathBuf>,
}

impl CurrentFolder {
    fn list() -> Self {
        let is_wanted = |entry: &DirEntry| {
            !entry.file_type().is_dir() || entry.file_name().to_str().is_some_and(may_hold_sources)
        };
        let walk = WalkDir::new(".").min_depth(1).max_depth(MAX_DEPTH).into_iter().filter_entry(is_wanted);
        let files = walk.take(MAX_ENTRIES).flatten().filter(|entry| !entry.file_type().is_dir());
        Self { sources: files.filter_map(|file| Some(file.path().strip_prefix(".").ok()?.into())).collect() }
    }
}

/// The ignore files of this folder and of those above it in its repository.
struct IgnoreRules {
    search: Search,
    /// This folder, from the top.
    here: PathBuf,
}

impl IgnoreRules {
    fn of(folder: &CurrentFolder) -> Self {
        let here = folder.parents().pop().map(|top| top.down).unwrap_or_default();
        let up = Path::new(&"../".repeat(here.iter().count())).to_owned();
        let mut files = vec![(PathBuf::from(".git/info/exclude"), None)];
        let mut folders: Vec<_> = here.ancestors().collect();
        folders.reverse();
        files.extend(folders.iter().map(|folder| (folder.join(".gitignore"), Some(Path::new("")))));

        let mut search = Search::default();
        for (file, root) in files {
            if let Some(text) = folder.read(&up.join(&file)) {
                _ = search.add_patterns_buffer(text.as_bytes(), file, root, Ignore::default());
            }
        }
        Self { search, here }
    }

    /// A folder ends in a slash.
    fn cover(&self, output: &str) -> bool {
        let whole = self.here.join(output.trim_end_matches('/'));
        whole.ancestors().filter(|path| !path.as_os_str().is_empty()).any(|path| {
            let is_folder = path != whole || output.ends_with('/');
            let bytes = path.as_os_str().as_encoded_bytes();
            let rule =
                self.search.pattern_matching_relative_path(bytes.into(), Some(is_folder), Case::Sensitive);
            rule.is_some_and(|rule| !rule.pattern.is_negative())
        })
    }
}

impl Folder for CurrentFolder {
    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn is_executable(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o100 != 0)
    }

    fn read(&self, path: &Path) -> Option<String> {
        let file = open_regular(&path.canonicalize().ok()?).ok()?;
        text_file::read_from(file, MAX_FILE_BYTES).ok()
    }

    fn sources(&self) -> &[PathBuf] {
        &self.sources
    }

    fn parents(&self) -> Vec<Parent> {
        let here = std::env::current_dir().unwrap_or_default();
        let mut parents = Vec::new();
        for (inner, outer) in here.ancestors().zip(here.ancestors().skip(1)) {
            if inner.join(".git").exists() {
                break;
            }
            let down = here.strip_prefix(outer).unwrap_or(&here).into();
            parents.push(Parent { up: "../".repeat(parents.len() + 1), down });
        }
        parents
    }
}

//! Preparing a job to be sent to a server.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use base64::prelude::*;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};
use shotclock_client::api::{FileContent, MAX_FILES, MAX_JOB_BYTES, SentBatch, SentItem, SentJob};
use shotclock_core::batch::Item;
use shotclock_core::job::{Draft, Job, JobError, McpServer};
use shotclock_runner::batch::Options;
use shotclock_runner::with_home;
use walkdir::WalkDir;

/// How a server gets at the files that a job names.
#[derive(Clone, Copy, PartialEq)]
pub enum FileAccess {
    /// The server runs jobs on this machine, so it is given absolute paths.
    Shared,
    /// The files are sent with the job.
    Uploaded,
}

/// What is sent for one path.
#[derive(Clone, Copy, PartialEq)]
enum Upload {
    PathOnly,
    /// A script in a folder of its own may need the files beside it.
    WithSiblings,
}

/// The body of the request that submits `draft`.
pub fn pack(draft: &Draft, access: FileAccess) -> Result<Value> {
    let mut job = draft.resolve()?.job;
    let mut packer = Packer { draft, access, files: BTreeMap::new(), encoded_bytes: 0 };
    packer.add_files(&mut job)?;
    if access == FileAccess::Shared {
        make_folders_absolute(draft, &mut job)?;
    }
    if let Some(checkout) = &mut job.checkout
        && !checkout.url.contains(':')
    {
        checkout.url = absolute(draft, "checkout.url", checkout.url.as_ref())?.display().to_string();
    }
    if job.workspace.as_ref().is_some_and(|path| path.is_relative()) {
        let problem = "the server cannot see this folder; use a [checkout], or an absolute path on its side";
        return Err(draft.mistake("workspace", problem).into());
    }
    let mut body = serde_json::to_value(SentJob { job, files: packer.files })?;
    remove_defaults(draft, &mut body);
    Ok(body)
}

/// The jobs of a batch, on their way to a server.
pub struct PackedBatch {
    access: FileAccess,
    /// The first job's files. A later job leaves out those that it has too.
    shared_files: Option<Map<String, Value>>,
    runs: Vec<SentItem<Box<RawValue>>>,
    bytes: usize,
}

impl PackedBatch {
    pub fn new(access: FileAccess) -> Self {
        Self { access, shared_files: None, runs: Vec::new(), bytes: 0 }
    }

    pub fn add(&mut self, item: Item, draft: &Draft) -> Result<()> {
        let mut job = pack(draft, self.access)?;
        if let Some(files) = job["files"].as_object_mut() {
            let shared = self.shared_files.get_or_insert_with(|| files.clone());
            files.retain(|path, content| shared.get(path) != Some(content));
        }
        let job = to_raw_value(&job)?;
        self.bytes += job.get().len();
        ensure!(
            self.bytes < MAX_JOB_BYTES as usize,
            "a server takes 64 MiB of jobs at once; split the batch"
        );
        self.runs.push(SentItem { item, job });
        Ok(())
    }

    pub fn into_body(self, options: &Options) -> serde_json::Result<Vec<u8>> {
        let Options { id, jobs, budget_usd, .. } = options;
        let (files, runs) = (self.shared_files, self.runs);
        serde_json::to_vec(&SentBatch {
            id: id.clone(),
            jobs: Some(*jobs),
            budget_usd: *budget_usd,
            files,
            runs,
        })
    }
}

fn absolute(draft: &Draft, key: &str, path: &Path) -> io::Result<PathBuf> {
    std::path::absolute(draft.base(key).join(with_home(path)))
}

fn make_folders_absolute(draft: &Draft, job: &mut Job) -> io::Result<()> {
    if job.checkout.is_none() {
        job.workspace = Some(match &job.workspace {
            Some(workspace) => absolute(draft, "workspace", workspace)?,
            None => std::env::current_dir()?,
        });
    }
    for path in &mut job.sandbox.read {
        *path = absolute(draft, "sandbox.read", path)?;
    }
    for path in &mut job.sandbox.write {
        *path = absolute(draft, "sandbox.write", path)?;
    }
    Ok(())
}

/// Leaves in each section only the keys that `draft` sets, since defaults are the server's to choose.
fn remove_defaults(draft: &Draft, body: &mut Value) {
    let Value::Object(sections) = body else { return };
    for (section, keys) in sections {
        if section != "files"
            && let Value::Object(keys) = keys
        {
            keys.retain(|key, _| draft.has(&format!("{section}.{key}")));
        }
    }
}

/// Collects the files to send, and rewrites the job's paths to where the server will find them.
struct Packer<'a> {
    draft: &'a Draft,
    access: FileAccess,
    files: BTreeMap<String, FileContent>,
    encoded_bytes: u64,
}

impl Packer<'_> {
    fn add_files(&mut self, job: &mut Job) -> Result<()> {
        job.for_each_file(|key, path| self.add(key, path, Upload::PathOnly))?;
        for (key, path) in job.host_scripts_mut() {
            self.add(key, path, Upload::WithSiblings)?;
        }
        if let Some(hidden) = &mut job.validate.hidden {
            self.add("validate.hidden.files", &mut hidden.files, Upload::PathOnly)?;
        }
        for (section, agent) in job.agents_mut() {
            for path in &mut agent.skills {
                self.add(&format!("{section}.skills"), path, Upload::PathOnly)?;
            }
            for server in agent.mcp.values_mut() {
                if let McpServer::Command(argv) = server {
                    self.add_program(&format!("{section}.mcp"), argv)?;
                }
            }
            self.add_program(&format!("{section}.command"), &mut agent.command)?;
        }
        Ok(())
    }

    /// Sends a program that is named by a relative path. Any other is the server's to find.
    fn add_program(&mut self, key: &str, argv: &mut [String]) -> Result<()> {
        let Some(program) = argv.first_mut() else { return Ok(()) };
        if program.contains('/') && !program.starts_with('/') {
            let mut path = PathBuf::from(&program);
            self.add(key, &mut path, Upload::PathOnly)?;
            *program = path.display().to_string();
        }
        Ok(())
    }

    /// Sends what is at `path`, and rewrites `path` to its name on the server.
    fn add(&mut self, key: &str, path: &mut PathBuf, upload: Upload) -> Result<()> {
        let local = absolute(self.draft, key, path)?;
        // An absolute path that leads nowhere here is one on the server's side.
        if self.access == FileAccess::Shared || (path.is_absolute() && !local.exists()) {
            *path = local;
            return Ok(());
        }
        let has_own_folder =
            path.is_relative() && path.parent().is_some_and(|folder| folder.file_name().is_some());
        let root = match local.parent() {
            Some(folder) if upload == Upload::WithSiblings && has_own_folder => folder,
            _ => &local,
        };

        let draft = self.draft;
        let unreadable =
            |error: io::Error| draft.mistake(key, format!("cannot send {}: {error}", local.display()));
        local.metadata().map_err(unreadable)?;
        let walk = WalkDir::new(root).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| entry.file_name() != ".git") {
            let entry = entry.map_err(|error| unreadable(error.into()))?;
            let metadata = entry.metadata().map_err(|error| unreadable(error.into()))?;
            if !metadata.is_file() {
                continue;
            }
            self.reserve(key, metadata.len())?;
            let base64 = BASE64_STANDARD.encode(std::fs::read(entry.path()).map_err(unreadable)?);
            let executable = metadata.permissions().mode() & 0o100 != 0;
            let name = name_on_server(key, root, entry.path()).display().to_string();
            self.files.insert(name, FileContent::Bytes { base64, executable });
        }
        *path = name_on_server(key, root, &local);
        Ok(())
    }

    /// Counts one more file against the server's limits, before it is read.
    fn reserve(&mut self, key: &str, bytes: u64) -> Result<(), JobError> {
        // Base64 is a third larger.
        self.encoded_bytes += bytes / 3 * 4;
        if self.encoded_bytes >= MAX_JOB_BYTES || self.files.len() >= MAX_FILES {
            let problem = "there is too much here to send with a job; put it in a [checkout]";
            return Err(self.draft.mistake(key, problem));
        }
        Ok(())
    }
}

/// Each key's files go in a folder that is named after the key, from the last component of `root` on.
fn name_on_server(key: &str, root: &Path, file: &Path) -> PathBuf {
    let base = root.parent().unwrap_or(root);
    Path::new(key).join(file.strip_prefix(base).unwrap_or(file))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn held_out_files_go_with_the_job_and_the_choice_of_a_copy_stays_the_servers() {
        let source =
            "prompt = 'p'\nagent.kind = 'claude'\nvalidate = { command = 'x', hidden.files = 'templates' }";
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("job.toml");
        let body = pack(&Draft::from_file(&file, source.into()).unwrap(), FileAccess::Uploaded).unwrap();
        assert_eq!(body["validate"]["hidden"], json!({ "files": "validate.hidden.files/templates" }));
        assert!(body["files"]["validate.hidden.files/templates/agent.toml"].is_object(), "{body}");
        assert_eq!(body["sandbox"], json!({}));
    }
}

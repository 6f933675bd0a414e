//! Making a job fit to send to a server.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use base64::prelude::*;
use serde_json::Value;
use shotclock_client::api::{FileContent, JOB_BYTES, MOST_FILES, SentJob};
use shotclock_core::job::{Draft, Job, McpServer};
use shotclock_runner::with_home;
use walkdir::WalkDir;

/// A server that `shares_our_files` is given absolute paths. Any other is sent the files that the job names.
pub fn pack(draft: &Draft, shares_our_files: bool) -> Result<Value> {
    let mut job = draft.settle()?.0;
    let mut packer = Packer { draft, shares_our_files, files: BTreeMap::new(), bytes: 0 };
    packer.pack_files(&mut job)?;
    let absolute = |key, path: &Path| std::path::absolute(draft.base(key).join(with_home(path)));
    if shares_our_files {
        if job.checkout.is_none() {
            job.workspace =
                Some(absolute("workspace", job.workspace.as_deref().unwrap_or(&std::env::current_dir()?))?);
        }
        for (key, paths) in
            [("sandbox.read", &mut job.sandbox.read), ("sandbox.write", &mut job.sandbox.write)]
        {
            *paths = paths.iter().map(|path| absolute(key, path)).collect::<Result<_, _>>()?;
        }
    }
    if let Some(checkout) = job.checkout.as_mut().filter(|checkout| !checkout.url.contains(':')) {
        checkout.url = absolute("checkout.url", checkout.url.as_ref())?.display().to_string();
    }
    if job.workspace.as_ref().is_some_and(|path| path.is_relative()) {
        let problem = "the server cannot see this folder; use a [checkout], or an absolute path on its side";
        return Err(draft.mistake("workspace", problem).into());
    }
    let mut sent = serde_json::to_value(SentJob { job, files: packer.files })?;
    // Defaults are the server's to choose.
    for (section, keys) in
        sent.as_object_mut().into_iter().flatten().filter(|(section, _)| *section != "files")
    {
        keys.as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|key, _| draft.has(&format!("{section}.{key}"))));
    }
    Ok(sent)
}

struct Packer<'a> {
    draft: &'a Draft,
    shares_our_files: bool,
    files: BTreeMap<String, FileContent>,
    bytes: u64,
}

impl Packer<'_> {
    fn pack_files(&mut self, job: &mut Job) -> Result<()> {
        job.files_mut().try_for_each(|(key, path)| self.add(key, path, false))?;
        job.host_scripts_mut().try_for_each(|(key, path)| self.add(key, path, true))?;
        job.agent.skills.iter_mut().try_for_each(|path| self.add("agent.skills", path, false))?;
        let servers =
            job.agent.mcp.values_mut().filter_map(|server| {
                if let McpServer::Command(argv) = server { argv.first_mut() } else { None }
            });
        let programs = servers
            .map(|program| ("agent.mcp", program))
            .chain(job.agent.command.first_mut().map(|program| ("agent.command", program)));
        for (key, program) in
            programs.filter(|(_, program)| program.contains('/') && !program.starts_with('/'))
        {
            let mut path = PathBuf::from(&program);
            self.add(key, &mut path, false)?;
            *program = path.display().to_string();
        }
        Ok(())
    }

    /// Rewrites `path` to what the server is to go by. A script in a folder of its own may need `its_neighbours`.
    fn add(&mut self, key: &str, path: &mut PathBuf, its_neighbours: bool) -> Result<()> {
        let here = std::path::absolute(self.draft.base(key).join(with_home(path)))?;
        // An absolute path that leads nowhere here is one on the server's side.
        if self.shares_our_files || (path.is_absolute() && !here.exists()) {
            *path = here;
            return Ok(());
        }
        let has_own_folder =
            path.is_relative() && path.parent().is_some_and(|folder| folder.file_name().is_some());
        let root = here.parent().filter(|_| its_neighbours && has_own_folder).unwrap_or(&here);
        let there = |file: &Path| {
            Path::new(key).join(file.strip_prefix(root.parent().unwrap_or(root)).unwrap_or(file))
        };
        let unreadable = |error: std::io::Error| {
            self.draft.mistake(key, format!("cannot send {}: {error}", here.display()))
        };
        here.metadata().map_err(unreadable)?;
        for entry in WalkDir::new(root)
            .follow_links(true)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git")
        {
            let entry = entry.map_err(|error| unreadable(error.into()))?;
            let found = entry.metadata().map_err(|error| unreadable(error.into()))?;
            if found.is_file() {
                // As base64 it grows by a third.
                self.bytes += found.len() / 3 * 4;
                ensure!(
                    self.bytes < JOB_BYTES && self.files.len() < MOST_FILES,
                    self.draft
                        .mistake(key, "there is too much here to send with a job; put it in a [checkout]")
                );
                let base64 = BASE64_STANDARD.encode(std::fs::read(entry.path()).map_err(unreadable)?);
                self.files.insert(
                    there(entry.path()).display().to_string(),
                    FileContent::Bytes { base64, executable: found.permissions().mode() & 0o100 != 0 },
                );
            }
        }
        *path = there(&here);
        Ok(())
    }
}

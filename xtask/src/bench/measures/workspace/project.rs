//! A large repository with ignored dependencies, and what git and `cp` take to do things in it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use crate::bench::contestants::{commit_all, git};
use crate::bench::measures::timed;
use crate::bench::trial::Scratch;
use crate::shell::CommandExt;

const FILE_BYTES: usize = 4096;
const DEPENDENCIES: &str = "node_modules";
const WORDS: [&str; 12] = [
    "const",
    "value",
    "return",
    "await",
    "request",
    "=",
    "parse(input);",
    "if",
    "(error)",
    "{",
    "}",
    "export",
];

#[derive(Clone, Copy)]
pub struct Size {
    pub tracked: usize,
    pub ignored: usize,
    /// The size of one untracked file, which is absent if this is 0.
    pub untracked_bytes: usize,
}

/// What a worktree with a copy of the ignored files costs.
pub struct Worktree {
    pub seconds: f64,
    pub bytes: u64,
}

pub struct Project {
    pub scratch: Scratch,
}

/// A monorepo: packages of 200 files, in folders of 20.
pub fn source_file(number: usize) -> String {
    format!("packages/package{}/src/module{}/file{number}.ts", number / 200, number / 20 % 10)
}

/// Packages of 50 files, in folders of 10.
pub fn ignored_file(number: usize) -> String {
    format!("{DEPENDENCIES}/library{}/dist/part{}/file{number}.js", number / 50, number / 10 % 5)
}

impl Project {
    pub fn new(size: Size) -> Result<Self> {
        let project = Self { scratch: Scratch::new()? };
        let top = project.scratch.workspace();
        let mut random = fastrand::Rng::with_seed(1);
        let names = (0..size.tracked).map(source_file).chain((0..size.ignored).map(ignored_file));
        for name in names {
            let path = top.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&top))?;
            fs::write(path, source_text(&mut random))?;
        }
        fs::write(top.join(".gitignore"), format!("{DEPENDENCIES}/\n"))?;
        commit_all(&top)?;
        // A clone has its objects in a pack.
        git(&top).args(["repack", "-adq", "--window=0"]).run()?;
        if size.untracked_bytes > 0 {
            write_noise(&top.join("recording.bin"), size.untracked_bytes, &mut random)?;
        }
        Ok(project)
    }

    /// Takes back what runs have applied, and leaves the disk nothing to write during the next measurement.
    pub fn reset(&self) -> Result<()> {
        let top = self.scratch.workspace();
        git(&top).args(["checkout", "--quiet", "--", "."]).run()?;
        Ok(rustix::fs::syncfs(File::open(top)?)?)
    }

    /// Empties the state folder, so that the next run is the workspace's first.
    pub fn forget_runs(&self) -> Result<()> {
        match fs::remove_dir_all(self.state()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub fn add_worktree(&self) -> Result<Worktree> {
        self.reset()?;
        let top = self.scratch.workspace();
        let side = self.scratch.path("side");
        let started = Instant::now();
        git(&top).args(["worktree", "add", "--quiet", "--detach"]).arg(&side).run()?;
        Command::new("cp").arg("-a").arg(top.join(DEPENDENCIES)).arg(&side).run()?;
        let seconds = started.elapsed().as_secs_f64();

        let bytes = disk_bytes(&[side.clone(), top.join(".git/worktrees")]);
        fs::remove_dir_all(side)?;
        git(&top).args(["worktree", "prune"]).run()?;
        Ok(Worktree { seconds, bytes })
    }

    pub fn time_git_status(&self) -> Result<f64> {
        self.reset()?;
        timed(5, || git(&self.scratch.workspace()).arg("status").read().map(drop))
    }

    pub fn state(&self) -> PathBuf {
        self.scratch.path("state")
    }

    /// The size of the state folder, once the runs in it have stopped making copies.
    pub fn settled_state_bytes(&self) -> Result<u64> {
        let give_up_at = Instant::now() + Duration::from_secs(60);
        let mut bytes = disk_bytes(&[self.state()]);
        loop {
            std::thread::sleep(Duration::from_millis(250));
            let before = std::mem::replace(&mut bytes, disk_bytes(&[self.state()]));
            if bytes == before {
                return Ok(bytes);
            }
            ensure!(Instant::now() < give_up_at, "the state folder keeps changing in size");
        }
    }

    pub fn bytes_of_run(&self, name: &str) -> Result<u64> {
        let folders = ["runs", "private"].map(|folder| self.state().join(folder).join(name));
        ensure!(folders.iter().all(|folder| folder.is_dir()), "the run {name} lacks one of {folders:?}");
        Ok(disk_bytes(&folders))
    }

    pub fn kept_bytes(&self) -> Result<u64> {
        let folder = self.state().join("private/.workspaces");
        ensure!(folder.is_dir(), "{} does not exist", folder.display());
        Ok(disk_bytes(&[folder]))
    }
}

/// Lines of words, which differ from file to file.
fn source_text(random: &mut fastrand::Rng) -> String {
    let mut text = String::with_capacity(2 * FILE_BYTES);
    while text.len() < FILE_BYTES {
        text += WORDS[random.usize(..WORDS.len())];
        text.push(if random.u8(..8) == 0 { '\n' } else { ' ' });
    }
    text.truncate(FILE_BYTES - 1);
    text + "\n"
}

fn write_noise(path: &Path, bytes: usize, random: &mut fastrand::Rng) -> Result<()> {
    let mut file = File::create(path)?;
    let mut block = vec![0; 1 << 20];
    for start in (0..bytes).step_by(block.len()) {
        random.fill(&mut block);
        file.write_all(&block[..block.len().min(bytes - start)])?;
    }
    Ok(())
}

/// The blocks that `folders` take up, as `du` counts them: a file with several names counts once.
fn disk_bytes(folders: &[PathBuf]) -> u64 {
    let mut seen = HashSet::new();
    let mut bytes = 0;
    // A live run removes files under the walk, and an overlay's work folder is closed.
    for entry in folders.iter().flat_map(WalkDir::new).flatten() {
        if let Ok(metadata) = entry.metadata()
            && seen.insert(metadata.ino())
        {
            bytes += metadata.blocks() * 512;
        }
    }
    bytes
}

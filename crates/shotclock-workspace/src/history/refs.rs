//! A repository's refs, its `HEAD` and its stashes.
//!
//! They are read from git's files where that is possible, since most runs need no more than to see that
//! nothing has moved. A copy always has them as files, whatever the user's repository uses.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use shotclock_store::{At, remove_tree};

use super::files::{if_present, open_file, open_folder, write};
use crate::change::Head;
use crate::git::{Git, GitError, GitRunner, object_id};

pub(super) const STASH_LOG: &str = "logs/refs/stash";
/// These belong to one work tree of the user's, or are the work of other runs.
const LEFT_OUT: [&str; 4] = ["refs/bisect/", "refs/rewritten/", "refs/worktree/", "refs/shotclock/"];
/// What each file and folder costs of the reader's allowance, beside its content.
const ENTRY_BYTES: u64 = 256;
/// Git follows no longer chain of symbolic refs either.
const MAX_SYMBOLIC_DEPTH: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Target {
    Object(String),
    Symbolic(OsString),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Refs {
    pub head: Target,
    pub named: BTreeMap<OsString, Target>,
    /// The reflog of `refs/stash`, the oldest entry first.
    stash_log: Vec<u8>,
}

/// Reads files until their sizes add up to an allowance.
struct Reader {
    bytes_left: u64,
}

impl Refs {
    /// Reads a git folder that no agent has written.
    pub fn of_trusted(git_dir: &Path) -> shotclock_store::Result<Self> {
        let folder = open_folder(git_dir, Path::new("")).at("open", git_dir)?;
        Self::from_files(&folder, &folder, u64::MAX).at("read the refs in", git_dir)
    }

    /// `own` has the work tree's `HEAD`, and `common` all the rest. It fails for a reftable.
    pub fn from_files(own: &Dir, common: &Dir, max_bytes: u64) -> io::Result<Self> {
        if has_reftable(common) {
            return Err(io::Error::other("the refs are in a reftable"));
        }
        let mut reader = Reader { bytes_left: max_bytes };
        let Some(head) = Target::parse(&reader.read(own, Path::new("HEAD"))?) else {
            return Err(io::Error::other("HEAD names nothing"));
        };
        let stash_log = reader.read(common, Path::new(STASH_LOG))?;
        let mut refs = Self { head, named: BTreeMap::new(), stash_log };

        // Git packs a ref before it deletes its file, so in this order none is missed.
        refs.read_loose(common, &mut reader)?;
        for line in lines(&reader.read(common, Path::new("packed-refs"))?) {
            if let [object, name] = fields(line)[..] {
                refs.add(name, Target::parse(object));
            }
        }
        Ok(refs)
    }

    fn read_loose(&mut self, common: &Dir, reader: &mut Reader) -> io::Result<()> {
        if !common.symlink_metadata("refs")?.is_dir() {
            return Err(io::Error::other("refs is not a folder"));
        }
        let mut unsearched = vec![PathBuf::from("refs")];
        while let Some(folder) = unsearched.pop() {
            let Some(entries) = if_present(common.read_dir(&folder))? else { continue };
            for entry in entries {
                let entry = entry?;
                let path = folder.join(entry.file_name());
                reader.spend(ENTRY_BYTES + path.as_os_str().len() as u64)?;
                if entry.file_type()?.is_dir() {
                    unsearched.push(path);
                } else {
                    let target = Target::parse(&reader.read(common, &path)?);
                    self.add(path.as_os_str().as_bytes(), target);
                }
            }
        }
        Ok(())
    }

    /// Asks git, which knows every way to store refs.
    pub async fn from_git(git: &Git<'_, impl GitRunner>, max_bytes: u64) -> Result<Self, GitError> {
        let ask = async |args: &[&str]| git.output_at_most(args, Vec::new(), max_bytes).await;
        let head = match ask(&["symbolic-ref", "--quiet", "HEAD"]).await {
            Ok(branch) => [b"ref: ", &branch[..]].concat(),
            Err(_) => ask(&["rev-parse", "--verify", "HEAD"]).await?,
        };
        let head = Target::parse(&head).unwrap_or_else(|| Target::Symbolic("refs/heads/main".into()));
        let mut refs = Self { head, named: BTreeMap::new(), stash_log: Vec::new() };

        for line in lines(&ask(&["for-each-ref", "--format=%(refname) %(objectname) %(symref)"]).await?) {
            match fields(line)[..] {
                [name, object, b""] => refs.add(name, Target::parse(object)),
                [name, _, target] => refs.add(name, Target::parse(&[b"ref: ", target].concat())),
                _ => {}
            }
        }
        if refs.named.contains_key(OsStr::new("refs/stash")) {
            let format = "--format=%H %cn <%ce> %ct +0000%x09%gs";
            let log =
                ask(&["log", "--walk-reflogs", "--no-show-signature", format, "refs/stash", "--"]).await?;
            let mut previous = None;
            for line in lines(&log).rev() {
                let object = fields(line)[0];
                let nothing = vec![b'0'; object.len()];
                refs.stash_log.extend([previous.unwrap_or(&nothing[..]), b" ", line, b"\n"].concat());
                previous = Some(object);
            }
        }
        Ok(refs)
    }

    /// Git ignores broken refs too. The first target that is given for a name holds.
    fn add(&mut self, name: &[u8], target: Option<Target>) {
        if let Some(target) = target
            && is_ref_name(name)
            && !LEFT_OUT.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
        {
            self.named.entry(OsStr::from_bytes(name).into()).or_insert(target);
        }
    }

    /// Sets `name`, and drops the refs that could not exist beside it, such as `a` beside `a/b`.
    pub fn set(&mut self, name: &str, object: &str) {
        let path = Path::new(name);
        self.named.retain(|other, _| !path.starts_with(other) && !Path::new(other).starts_with(path));
        self.named.insert(name.into(), Target::Object(object.into()));
    }

    /// Replaces the refs of `git_dir`.
    pub fn write(&self, git_dir: &Path) -> shotclock_store::Result<()> {
        remove_tree(&git_dir.join("refs"))?;
        for folder in ["refs/heads", "refs/tags"] {
            std::fs::create_dir_all(git_dir.join(folder)).at("create", git_dir)?;
        }
        write(&git_dir.join("HEAD"), self.head.file_content())?;
        if !self.stash_log.is_empty() {
            write(&git_dir.join(STASH_LOG), &self.stash_log)?;
        }

        let mut packed = b"# pack-refs with: sorted \n".to_vec();
        for (name, target) in &self.named {
            // Build scripts watch the file of the current branch, and run every time if there is none.
            let is_current = matches!(&self.head, Target::Symbolic(branch) if branch == name);
            match target {
                Target::Object(object) if !is_current => {
                    packed.extend([object.as_bytes(), b" ", name.as_bytes(), b"\n"].concat());
                }
                _ => write(&git_dir.join(name), target.file_content())?,
            }
        }
        write(&git_dir.join("packed-refs"), packed)
    }

    pub fn checked_out(&self) -> Head {
        let branch = match &self.head {
            Target::Symbolic(name) if name.as_bytes().starts_with(b"refs/heads/") => name.to_str(),
            _ => None,
        };
        Head { branch: branch.map(String::from), commit: self.resolve(&self.head).map(String::from) }
    }

    pub fn resolve<'a>(&'a self, mut target: &'a Target) -> Option<&'a str> {
        for _ in 0..=MAX_SYMBOLIC_DEPTH {
            match target {
                Target::Object(object) => return Some(object),
                Target::Symbolic(name) => target = self.named.get(name)?,
            }
        }
        None
    }

    /// The commits of the stashes, the newest first.
    pub fn stashes(&self) -> impl Iterator<Item = String> {
        lines(&self.stash_log).rev().filter_map(|line| object_id(fields(line).get(1)?))
    }

    /// Every object that is named.
    pub fn objects(&self) -> impl Iterator<Item = String> {
        let targets = self.named.values().chain([&self.head]);
        targets.filter_map(|target| self.resolve(target)).map(String::from).chain(self.stashes())
    }

    /// An allowance that is enough to read these refs, even if each has a file.
    pub fn size(&self) -> u64 {
        let names: u64 = self.named.keys().map(|name| 2 * ENTRY_BYTES + name.len() as u64).sum();
        names + self.stash_log.len() as u64
    }
}

impl Target {
    fn parse(content: &[u8]) -> Option<Self> {
        let Some(name) = content.strip_prefix(b"ref:") else {
            return object_id(content.trim_ascii()).map(Self::Object);
        };
        let name = name.trim_ascii();
        is_ref_name(name).then(|| Self::Symbolic(OsStr::from_bytes(name).into()))
    }

    fn file_content(&self) -> Vec<u8> {
        match self {
            Self::Object(object) => format!("{object}\n").into(),
            Self::Symbolic(name) => [b"ref: ", name.as_bytes(), b"\n"].concat(),
        }
    }
}

impl Reader {
    fn spend(&mut self, bytes: u64) -> io::Result<()> {
        let left = self.bytes_left.checked_sub(bytes);
        self.bytes_left = left.ok_or_else(|| io::Error::other("there are too many refs"))?;
        Ok(())
    }

    /// An absent file reads as empty.
    fn read(&mut self, folder: &Dir, path: &Path) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        if let Some(file) = if_present(open_file(folder, path))? {
            let size = file.metadata()?.len();
            self.spend(size)?;
            file.take(size).read_to_end(&mut content)?;
        }
        Ok(content)
    }
}

pub(super) fn has_reftable(git_dir: &Dir) -> bool {
    git_dir.symlink_metadata("reftable").is_ok()
}

fn is_ref_name(name: &[u8]) -> bool {
    name.starts_with(b"refs/") && gix_validate::reference::name(name.into()).is_ok()
}

fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
}

/// The first two words of `line`, and the rest.
fn fields(line: &[u8]) -> Vec<&[u8]> {
    line.splitn(3, |byte| *byte == b' ').collect()
}

//! The compilers, runtimes and download caches that a project needs, without the credentials beside them.
//!
//! Each is at the same path as on the host, so that what was built there need not be built again.

use std::fs;
use std::path::{Path, PathBuf};

use shotclock_agents::profile;
use shotclock_core::job::{Agent, McpServer};
use shotclock_sandbox::Access;
use shotclock_store::text_file;
use shotclock_workspace::{Env, credentials};

use super::contents::{Contents, holds_the_home, real_home};
use super::home_settings::{
    add_home_settings, keep_cargos_database_in_memory, name_pnpm_store, turn_off_gos_telemetry,
};
use super::known_tools::{
    CERTIFICATES, HOME_SETTINGS, LAYERED_STORES, MARKS, RECEIPTS, SETTINGS, STORES, Store, is_every_programs,
    moved_base_of, place_of,
};
use super::url_tokens::without_url_tokens;
use crate::environment::host::Environment;
use crate::environment::variables::{self, Announcement};
use crate::plan::variables::host_variable;
use shotclock_sandbox::platform::is_executable;

/// These folders are long to list, and their links lead nowhere else.
const SYSTEM_PROGRAMS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

/// Without `lends_caches`, tools fill caches of their own in the sandbox's home.
pub(super) fn add_toolchains(contents: &mut Contents, environment: &Environment, lends_caches: bool) {
    let Environment { plan, workspace, .. } = environment;
    let run =
        environment.run_variables(Announcement::default(), workspace, &environment.folder.private.output());
    let env = variables::for_guest(&plan.job, &run, &Vec::new(), &environment.agent_files.tools());
    // The first folder is the runner's own.
    let path: Vec<_> = paths_in(&env, "PATH").skip(1).collect();
    let find =
        |program: &str| path.iter().map(|folder| folder.join(program)).find(|file| is_executable(file));

    let layered = if contents.kind.can_layer_caches() { LAYERED_STORES } else { &[] };
    for store in STORES.iter().chain(layered) {
        if lends_caches || store.parts.iter().all(|(_, access)| *access != Access::Cache) {
            contents.add_store(store, &env, environment.home.path());
        }
    }
    add_home_settings(contents);
    if contents.kind.has_own_mounts() && find("pnpm").is_some() {
        name_pnpm_store(contents);
    }
    if contents.kind.has_own_mounts() && find("cargo").is_some() {
        keep_cargos_database_in_memory(contents);
    }
    if find("go").is_some() {
        turn_off_gos_telemetry(contents);
    }
    for folder in path.iter().chain(&[workspace.join(".venv/bin"), workspace.join("venv/bin")]) {
        contents.add_programs_in(folder);
    }
    if let Some(program) = program_of(&plan.job.agent).and_then(find) {
        contents.add_program(&program);
    }

    let mut named = files_named_by(&plan.job.agent);
    for variable in CERTIFICATES.into_iter().chain(["LD_LIBRARY_PATH", "PKG_CONFIG_PATH"]) {
        named.extend(paths_in(&env, variable));
    }
    named.push(environment.own_program.clone());
    for path in named {
        contents.share(&path);
        contents.share_packages_of(&path);
    }

    for variable in ["JAVA_HOME", "GOROOT", "VIRTUAL_ENV", "CONDA_PREFIX"] {
        for root in paths_in(&env, variable) {
            contents.add_toolchain_of(&root.join("bin"));
        }
    }
    for folder in workspace.ancestors().skip(1) {
        contents.add_settings_in(folder);
    }
    tune_npm(contents);
    tune_cargo(contents, environment);
}

/// The absolute paths that a variable lists.
fn paths_in<'a>(env: &'a Env, name: &str) -> impl Iterator<Item = PathBuf> + use<'a> {
    std::env::split_paths(variables::lookup(env, name).unwrap_or_default()).filter(|path| path.is_absolute())
}

fn program_of(agent: &Agent) -> Option<&str> {
    match agent.command.first() {
        Some(program) => Some(program),
        None => Some(profile(agent.kind).vendor?.program),
    }
}

/// The files that the agent is started with, such as the script that an interpreter is to run.
fn files_named_by(agent: &Agent) -> Vec<PathBuf> {
    let mut words: Vec<_> = agent.command.iter().chain(&agent.args).collect();
    for server in agent.mcp.values() {
        if let McpServer::Command(argv) = server {
            words.extend(argv);
        }
    }
    let mut files: Vec<_> = words.into_iter().map(PathBuf::from).collect();
    files.retain(|path| path.is_absolute() && path.is_file());
    files.extend_from_slice(&agent.skills);
    files.extend(agent.script.clone());
    files
}

impl Contents {
    /// Whether an agent, this one or an earlier, could have made `path` lead where it does.
    pub(super) fn agent_could_redirect(&self, path: &Path) -> bool {
        let has_a_link = || path.canonicalize().is_ok_and(|real| real != path);
        let is_copied = |real: &Path| self.copied.as_ref().is_some_and(|copied| real.starts_with(copied));
        for folder in path.ancestors().skip(1) {
            match folder.canonicalize() {
                Ok(real) if self.layout.is_writable(&real) => return true,
                Ok(real) if is_copied(&real) && has_a_link() => return true,
                // There is no link from here up.
                Ok(real) if real == folder => break,
                _ => {}
            }
        }
        false
    }

    fn share(&mut self, path: &Path) {
        if !self.agent_could_redirect(path) {
            self.share_wherever_it_leads(path);
        }
    }

    fn share_wherever_it_leads(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else { return };
        if holds_the_home(&real) || real == Path::new("/tmp") {
            return;
        }
        // Root must not own the system's files merely because they are on its `PATH`.
        let is_the_systems = self.layout.access(&real) == Some(&Access::System);
        self.layout.grant(path, if is_the_systems { Access::System } else { Access::Read });
    }

    fn add_store(&mut self, store: &Store, env: &Env, runs: &Path) {
        let value_of =
            |name| variables::lookup(env, name).map(PathBuf::from).or(host_variable(name).map(PathBuf::from));
        let moved = store.variable.and_then(value_of).filter(|folder| folder.is_absolute());
        let Some(folder) = moved.or_else(|| place_of(store.usual?)) else { return };
        let Ok(real) = folder.canonicalize() else { return };
        let mut lent = store
            .parts
            .iter()
            .filter(|(_, access)| *access != Access::Scratch)
            .map(|(part, _)| real.join(part));
        if !real.is_dir()
            || lent.any(|path| holds_the_home(&path) || is_every_programs(&path) || runs.starts_with(path))
        {
            return;
        }
        if let Some(variable) = store.variable {
            self.set_path(variable, &folder);
        }
        if self.agent_could_redirect(&folder) {
            return;
        }
        if let Some(base) = store.usual.and_then(moved_base_of)
            && !holds_the_home(&base.folder)
            && !self.agent_could_redirect(&base.folder)
        {
            self.set_path(base.variable, &base.folder);
            self.layout.grant(&base.folder, Access::Scratch);
        }
        for (part, access) in store.parts {
            for path in matching(&folder, part) {
                self.layout.grant(&path, access.clone());
            }
        }
        for file in store.settings.iter().flat_map(|pattern| matching(&folder, pattern)) {
            self.add_settings(&file);
        }
    }

    fn add_programs_in(&mut self, folder: &Path) {
        self.share(folder);
        self.add_toolchain_of(folder);
        if SYSTEM_PROGRAMS.iter().any(|system| folder == Path::new(system)) {
            return;
        }
        let Ok(entries) = folder.read_dir() else { return };
        for entry in entries.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                self.add_program(&entry.path());
            }
        }
    }

    fn add_program(&mut self, program: &Path) {
        let Ok(real) = program.canonicalize() else { return };
        if !is_executable(&real) {
            return;
        }
        if !self.layout.is_readable(&real) {
            self.add_toolchain_of(real.parent().unwrap_or(&real));
        }
        if self.layout.access(&real) == Some(&Access::System) && self.layout.is_readable(program) {
            return;
        }
        if self.layout.is_readable(&real) || !self.agent_could_redirect(program) {
            self.share_wherever_it_leads(program);
            self.share_packages_of(&real);
        }
    }

    /// Shares the outermost `node_modules` that holds `script`.
    fn share_packages_of(&mut self, script: &Path) {
        if let Some(packages) = script.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
            self.share(packages);
        }
    }

    /// Shares the toolchain whose programs are in the folder `programs`, if there is one.
    fn add_toolchain_of(&mut self, programs: &Path) {
        if !["bin", "shims", "condabin", "libexec"].iter().any(|name| programs.ends_with(name)) {
            return;
        }
        let Some(root) = programs.parent() else { return };
        let Ok(real) = root.canonicalize() else { return };
        // `~/.local` also holds every program's data.
        if real.ends_with(".local")
            || self.layout.is_readable(&real)
            || holds_the_home(&real)
            || !is_toolchain(&real)
        {
            return;
        }
        self.layout.grant(root, Access::Read);
        self.add_settings_in(root);
        for name in RECEIPTS {
            self.add_settings(&root.join(name));
        }
        // Version managers look for themselves in the home.
        for (name, variable) in [(".asdf", "ASDF_DATA_DIR"), ("mise", "MISE_DATA_DIR")] {
            if root.ends_with(name) {
                self.set_path(variable, root);
            }
        }
    }

    fn add_settings_in(&mut self, folder: &Path) {
        // The sandbox's home has copies of these, which take writes.
        let is_copied = |name: &&str| {
            self.kind.has_own_mounts() && real_home() == Some(folder) && HOME_SETTINGS.contains(name)
        };
        let names: Vec<_> = SETTINGS.into_iter().filter(|name| !is_copied(name)).collect();
        for name in names {
            self.add_settings(&folder.join(name));
        }
    }

    fn add_settings(&mut self, file: &Path) {
        if !file.is_file() || self.agent_could_redirect(file) {
            return;
        }
        let Ok(text) = text_file::read(file, text_file::MAX_JOB_BYTES) else {
            // What cannot be searched may hold a credential.
            self.layout.grant(file, Access::Text(String::new()));
            return;
        };
        // A receipt has no key for a credential, and would be broken by the loss of a line about `tiktoken`.
        let stripped = if RECEIPTS.iter().any(|name| file.ends_with(name)) {
            Some(credentials::without_logins(&text))
        } else {
            credentials::strip(&text)
        };
        let lent = without_url_tokens(&credentials::without_proxy_logins(stripped.as_ref().unwrap_or(&text)));
        if lent == text {
            self.share(file);
        } else {
            self.layout.grant(file, Access::Text(lent));
        }
    }
}

/// The paths below `folder` that `pattern` stands for. A name in it that ends in `*` matches by its start.
fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = vec![folder.to_owned()];
    for name in pattern.split_terminator('/') {
        paths = match name.strip_suffix('*') {
            None => paths.iter().map(|path| path.join(name)).collect(),
            Some(start) => {
                let entries = paths.iter().flat_map(|path| path.read_dir()).flatten().flatten();
                let found = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
                found.map(|entry| entry.path()).collect()
            }
        };
    }
    paths
}

fn is_toolchain(root: &Path) -> bool {
    if MARKS.iter().any(|mark| root.join(mark).exists()) {
        return true;
    }
    // Python's library is in a folder that is named for its version.
    let Ok(libraries) = root.join("lib").read_dir() else { return false };
    libraries.flatten().any(|library| library.path().join("os.py").exists())
}

/// Tells package managers to make do with what they have, for a program that can reach no host.
pub(super) fn go_offline(contents: &mut Contents, workspace: &Path) {
    contents.set_variable("npm_config_prefer_offline", "true");
    // uv would rather fail than build with what it has cached, once the index's page is stale.
    contents.set_variable("UV_OFFLINE", "1");
    // With a lock file cargo asks only for what it lacks, and the refusal then names the host.
    if !workspace.ancestors().any(|folder| folder.join("Cargo.lock").exists()) {
        contents.set_variable("CARGO_NET_OFFLINE", "true");
    }
}

fn tune_npm(contents: &mut Contents) {
    contents.set_variable("npm_config_update_notifier", "false");
    if !contents.kind.can_layer_caches() {
        contents.home_variables.push(("npm_config_logs_dir", ".npm/_logs"));
    }
}

fn tune_cargo(contents: &mut Contents, environment: &Environment) {
    let workspace = &environment.workspace;
    // A member of a Cargo workspace builds at its top, which the sandbox may not be able to write to.
    let is_top = |folder: &&Path| {
        fs::read_to_string(folder.join("Cargo.toml")).is_ok_and(|text| text.contains("[workspace"))
    };
    let builds_in = workspace.ancestors().find(is_top).unwrap_or(workspace);
    let is_copied_elsewhere = environment.plan.job.is_private() && !contents.kind.has_own_mounts();
    if !is_copied_elsewhere && !contents.layout.is_writable(builds_in) {
        contents.home_variables.push(("CARGO_TARGET_DIR", "target"));
    }
}

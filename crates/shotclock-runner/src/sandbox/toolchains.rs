//! The compilers, runtimes and download caches that a project needs, without the credentials beside them.
//!
//! Each is at the same path as on the host, so that what was built there need not be built again.

use std::fs;
use std::path::{Path, PathBuf};

use shotclock_agents::{Content, profile};
use shotclock_core::job::McpServer;
use shotclock_sandbox::{Access, Walls};

use super::Sandbox;
use super::files::{holds_the_home, real_home};
use crate::context::Context;
use crate::credentials;
use crate::env::{self, Env, host_variable};
use crate::plan::is_executable;
use shotclock_store::text_file;

/// A folder that a tool keeps in the user's home.
struct Store {
    /// It is shared if this is on the `PATH`.
    program: &'static str,
    /// The variable that moves it, and its usual place.
    variable: &'static str,
    usual: &'static str,
    parts: &'static [(&'static str, Access)],
}

const fn store(
    program: &'static str,
    variable: &'static str,
    usual: &'static str,
    parts: &'static [(&'static str, Access)],
) -> Store {
    Store { program, variable, usual, parts }
}

#[rustfmt::skip]
const STORES: &[Store] = &[
    store("cargo", "CARGO_HOME", ".cargo", &[
        ("", Access::Scratch), ("registry", Access::Cache), ("git", Access::Cache),
        ("credentials.toml", Access::Hidden), ("credentials", Access::Hidden),
    ]),
    store("rustup", "RUSTUP_HOME", ".rustup", &[("", Access::Read)]),
    store("npm", "npm_config_cache", ".npm", &[("", Access::Scratch), ("_cacache", Access::Cache)]),
    store("python3", "PYTHONUSERBASE", ".local", &[("lib", Access::Read)]),
    store("go", "GOMODCACHE", "go/pkg/mod", &[("", Access::Cache)]),
];
/// Caches that are of no use to their tools unless they take writes.
const LAYERED_STORES: &[Store] = &[
    store("pip", "PIP_CACHE_DIR", ".cache/pip", &[("", Access::Cache)]),
    store("uv", "UV_CACHE_DIR", ".cache/uv", &[("", Access::Cache)]),
];

/// A folder with one of these in it is a whole toolchain, whose programs need the rest of it.
#[rustfmt::skip]
const MARKS: [&str; 10] = [
    "pyvenv.cfg", "conda-meta", "lib/node_modules", "include/node", "lib/rustlib", "pkg/tool", "lib/jrt-fs.jar",
    "lib/ruby", "Cellar", "shims",
];
/// Settings that a toolchain reads from its own folder, or from any above the workspace.
#[rustfmt::skip]
const SETTINGS: [&str; 11] = [
    ".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain", ".python-version", ".nvmrc",
    ".tool-versions", ".npmrc", "etc/npmrc", "pip.conf", ".condarc",
];
const CERTIFICATES: [&str; 6] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];

impl Sandbox {
    pub(super) fn add_toolchains(&mut self, context: &Context) {
        let Context { plan, workspace, desk, .. } = context;
        let env = env::confined(&plan.job, &context.facts(&desk.output()), &[], &desk.tools());
        let listed = |name| {
            std::env::split_paths(env::lookup(&env, name).unwrap_or_default())
                .filter(|path| path.is_absolute())
        };
        let path: Vec<_> = listed("PATH").skip(1).collect();
        let find =
            |program: &str| path.iter().map(|folder| folder.join(program)).find(|file| is_executable(file));

        let layered = LAYERED_STORES.iter().filter(|_| self.walls == Walls::Full);
        for store in
            STORES.iter().chain(layered).filter(|store| find(store.program).is_some()).collect::<Vec<_>>()
        {
            self.add_store(store, &env);
        }
        for folder in path.iter().chain(&[workspace.join(".venv/bin"), workspace.join("venv/bin")]) {
            self.add_programs_in(folder);
        }
        let agent = &plan.job.agent;
        let program = agent
            .command
            .first()
            .map(String::as_str)
            .or(profile(agent.kind).vendor.map(|vendor| vendor.program));
        let servers = agent
            .mcp
            .values()
            .flat_map(|server| if let McpServer::Command(argv) = server { &argv[..] } else { &[] });
        program.and_then(find).iter().for_each(|program| self.add_program(program));
        // Such as the script that an interpreter is to run.
        let named = agent.command.iter().chain(&agent.args).chain(servers).map(PathBuf::from);
        let named = named.filter(|path| path.is_absolute() && path.is_file()).chain(agent.skills.clone());
        let others = CERTIFICATES.into_iter().chain(["LD_LIBRARY_PATH", "PKG_CONFIG_PATH"]).flat_map(listed);
        for path in named.chain(agent.script.clone()).chain(others).chain([context.own_program.clone()]) {
            self.share(&path);
            self.share_packages_of(&path);
        }
        for root in ["JAVA_HOME", "GOROOT", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(listed) {
            self.add_toolchain_of(&root.join("bin"));
        }
        workspace.ancestors().skip(1).for_each(|folder| self.add_settings_in(folder));
        self.tune(context);
    }

    /// Whether an agent, this one or an earlier, could have made `path` lead where it does.
    fn is_the_agents(&self, path: &Path) -> bool {
        for folder in path.ancestors().skip(1) {
            match folder.canonicalize() {
                Ok(real) if self.layout.is_writable(&real) => return true,
                // There is no link from here up.
                Ok(real) if real == folder => break,
                _ => {}
            }
        }
        false
    }

    fn share(&mut self, path: &Path) {
        if !self.is_the_agents(path) {
            self.share_wherever(path);
        }
    }

    fn share_wherever(&mut self, path: &Path) {
        if let Some(real) =
            path.canonicalize().ok().filter(|real| !holds_the_home(real) && real != Path::new("/tmp"))
        {
            // Root must not own the system's files merely because they are on its `PATH`.
            let access = self.layout.access(&real).filter(|access| **access == Access::System).cloned();
            self.layout.grant(path, access.unwrap_or(Access::Read));
        }
    }

    fn add_store(&mut self, store: &Store, env: &Env) {
        let moved = env::lookup(env, store.variable)
            .map(PathBuf::from)
            .or_else(|| host_variable(store.variable).map(Into::into));
        let Some(folder) =
            moved.or_else(|| Some(real_home()?.join(store.usual))).filter(|folder| folder.is_dir())
        else {
            return;
        };
        self.set(store.variable, &folder);
        if !self.is_the_agents(&folder) {
            store
                .parts
                .iter()
                .for_each(|(part, access)| self.layout.grant(&folder.join(part), access.clone()));
        }
        if store.program == "cargo" {
            ["config.toml", "config"].iter().for_each(|name| self.add_settings(&folder.join(name)));
        }
    }

    fn add_programs_in(&mut self, folder: &Path) {
        self.share(folder);
        self.add_toolchain_of(folder);
        // These are long, and lead nowhere else.
        if !["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|system| folder == Path::new(system)) {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            links.for_each(|link| self.add_program(&link.path()));
        }
    }

    fn add_program(&mut self, program: &Path) {
        let Some(real) = program.canonicalize().ok().filter(|real| is_executable(real)) else { return };
        if !self.layout.is_readable(&real) {
            self.add_toolchain_of(real.parent().unwrap_or(&real));
        }
        if self.layout.access(&real) == Some(&Access::System) && self.layout.is_readable(program) {
            return;
        }
        if self.layout.is_readable(&real) || !self.is_the_agents(program) {
            self.share_wherever(program);
            self.share_packages_of(&real);
        }
    }

    fn share_packages_of(&mut self, script: &Path) {
        script
            .ancestors()
            .filter(|folder| folder.ends_with("node_modules"))
            .last()
            .iter()
            .for_each(|packages| self.share(packages));
    }

    fn add_toolchain_of(&mut self, programs: &Path) {
        let is_for_programs =
            ["bin", "shims", "condabin", "libexec"].iter().any(|name| programs.ends_with(name));
        let Some(root) = programs.parent().filter(|_| is_for_programs) else { return };
        let Ok(real) = root.canonicalize() else { return };
        // That one also holds every program's data.
        if real.ends_with(".local") || self.layout.is_readable(&real) {
            return;
        }
        let is_python = || {
            let libraries = real.join("lib").read_dir().into_iter().flatten().flatten();
            libraries.map(|entry| entry.path()).any(|library| library.join("os.py").exists())
        };
        if !holds_the_home(&real) && (MARKS.iter().any(|mark| real.join(mark).exists()) || is_python()) {
            self.layout.grant(root, Access::Read);
            self.add_settings_in(root);
            // Version managers look for themselves in the home.
            for (name, variable) in [(".asdf", "ASDF_DATA_DIR"), ("mise", "MISE_DATA_DIR")] {
                if root.ends_with(name) {
                    self.set(variable, root);
                }
            }
        }
    }

    fn add_settings_in(&mut self, folder: &Path) {
        SETTINGS.iter().for_each(|name| self.add_settings(&folder.join(name)));
    }

    fn add_settings(&mut self, file: &Path) {
        if !file.is_file() || self.is_the_agents(file) {
            return;
        }
        let text = text_file::read(file, text_file::JOB_BYTES).unwrap_or_default();
        match credentials::left_out_of(&text) {
            Some(text) => self.layout.grant(file, Access::Text(text)),
            None => self.share(file),
        }
    }

    /// Makes the tools use what they have, where they cannot fetch more.
    fn tune(&mut self, context: &Context) {
        let home = context.desk.home();
        // It names the registry that the cache was filled from.
        if let Some(text) =
            real_home().and_then(|real| text_file::read(&real.join(".npmrc"), text_file::JOB_BYTES).ok())
        {
            _ = context.desk.furnish_home(&[(
                ".npmrc".into(),
                Content::Text(credentials::left_out_of(&text).unwrap_or(text)),
            )]);
        }
        // A member of a Cargo workspace builds at its top, and a read-only workspace nowhere.
        let is_top = |folder: &Path| {
            fs::read_to_string(folder.join("Cargo.toml")).is_ok_and(|text| text.contains("[workspace"))
        };
        if !self.layout.is_writable(
            context.workspace.ancestors().find(|folder| is_top(folder)).unwrap_or(&context.workspace),
        ) {
            self.set("CARGO_TARGET_DIR", &home.join("target"));
        }
        self.variables.push(("npm_config_update_notifier", "false".into()));
        if self.walls == Walls::Files {
            self.set("npm_config_logs_dir", &home.join(".npm/_logs"));
        } else if context.plan.job.sandbox.allow_hosts.is_empty() {
            self.variables.push(("npm_config_prefer_offline", "true".into()));
            // With a lock file cargo asks only for what it lacks, and the refusal then names the host.
            if !context.workspace.ancestors().any(|folder| folder.join("Cargo.lock").exists()) {
                self.variables.push(("CARGO_NET_OFFLINE", "true".into()));
            }
        }
    }
}

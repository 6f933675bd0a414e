//! Where the usual toolchains keep their caches and settings.

use shotclock_sandbox::Access;

/// A folder that a tool keeps in the user's home.
pub(super) struct Store {
    /// The folder is shared if this program is on the `PATH`.
    pub program: &'static str,
    /// The variable that moves the folder.
    pub variable: &'static str,
    /// The folder's usual place, from the home.
    pub usual: &'static str,
    /// What the sandbox has of each path in the folder.
    pub parts: &'static [(&'static str, Access)],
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
pub(super) const STORES: &[Store] = &[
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
pub(super) const LAYERED_STORES: &[Store] = &[
    store("pip", "PIP_CACHE_DIR", ".cache/pip", &[("", Access::Cache)]),
    store("uv", "UV_CACHE_DIR", ".cache/uv", &[("", Access::Cache)]),
];

/// A folder with one of these in it is a whole toolchain, whose programs need the rest of it.
#[rustfmt::skip]
pub(super) const MARKS: [&str; 10] = [
    "pyvenv.cfg", "conda-meta", "lib/node_modules", "include/node", "lib/rustlib", "pkg/tool", "lib/jrt-fs.jar",
    "lib/ruby", "Cellar", "shims",
];
/// Settings that a toolchain reads from its own folder, or from any above the workspace.
#[rustfmt::skip]
pub(super) const SETTINGS: [&str; 11] = [
    ".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain", ".python-version", ".nvmrc",
    ".tool-versions", ".npmrc", "etc/npmrc", "pip.conf", ".condarc",
];
/// Variables that name the authorities which programs trust.
pub(super) const CERTIFICATES: [&str; 6] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];

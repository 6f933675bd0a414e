//! Where the usual toolchains keep their caches and settings.

use shotclock_sandbox::Access;

/// A folder that a tool keeps in the user's home.
pub(super) struct Store {
    /// The folder's usual place, from the home.
    pub usual: &'static str,
    /// The variable that moves the folder, if one does.
    pub variable: Option<&'static str>,
    /// What the sandbox has of each path in the folder.
    pub parts: &'static [(&'static str, Access)],
}

const fn store(
    usual: &'static str,
    variable: &'static str,
    parts: &'static [(&'static str, Access)],
) -> Store {
    Store { usual, variable: Some(variable), parts }
}

const fn fixed(usual: &'static str, parts: &'static [(&'static str, Access)]) -> Store {
    Store { usual, variable: None, parts }
}

const CACHE: &[(&str, Access)] = &[("", Access::Cache)];
const TOOLCHAIN: &[(&str, Access)] = &[("", Access::Read)];

/// The stores that are of use even if they take no writes, so that every sandbox has them.
#[rustfmt::skip]
pub(super) const STORES: &[Store] = &[
    store(".cargo", "CARGO_HOME", &[
        ("", Access::Scratch), ("bin", Access::Cache), ("registry", Access::Cache), ("git", Access::Cache),
        ("credentials.toml", Access::Hidden), ("credentials", Access::Hidden),
    ]),
    store(".rustup", "RUSTUP_HOME", TOOLCHAIN),
    store(".npm", "npm_config_cache", &[("", Access::Scratch), ("_cacache", Access::Cache)]),
    store(".local", "PYTHONUSERBASE", &[("bin", Access::Cache), ("lib", Access::Cache)]),
    store("go/pkg/mod", "GOMODCACHE", CACHE),
];
/// The stores that only a sandbox with mounts of its own has, since their tools write to them or look in `~`.
#[rustfmt::skip]
pub(super) const LAYERED_STORES: &[Store] = &[
    store(".cache/pip", "PIP_CACHE_DIR", CACHE),
    store(".cache/uv", "UV_CACHE_DIR", CACHE),
    store(".local/share/uv/python", "UV_PYTHON_INSTALL_DIR", CACHE),
    store(".local/share/uv/tools", "UV_TOOL_DIR", CACHE),
    store(".cache/pypoetry", "POETRY_CACHE_DIR", CACHE),
    fixed(".local/share/pypoetry", TOOLCHAIN),
    fixed(".local/share/pipx/venvs", TOOLCHAIN),
    fixed(".local/share/virtualenvs", CACHE),
    store(".cache/go-build", "GOCACHE", CACHE),
    store(".local/share/pnpm", "PNPM_HOME", CACHE),
    fixed(".cache/pnpm", CACHE),
    store(".cache/node/corepack", "COREPACK_HOME", CACHE),
    store(".cache/yarn", "YARN_CACHE_FOLDER", CACHE),
    fixed(".yarn/berry", CACHE),
    fixed(".m2", &[("repository", Access::Cache), ("wrapper", Access::Cache)]),
    store(".gradle", "GRADLE_USER_HOME", &[
        ("", Access::Scratch), ("caches", Access::Cache), ("wrapper", Access::Cache), ("jdks", Access::Cache),
    ]),
    store(".cache/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH", CACHE),
];
/// The settings in the user's home, of which a sandbox's home gets a copy without the credentials.
#[rustfmt::skip]
pub(super) const HOME_SETTINGS: &[&str] = &[
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml",
    ".config/pypoetry/config.toml", ".config/go/env", ".m2/settings.xml", ".tool-versions",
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

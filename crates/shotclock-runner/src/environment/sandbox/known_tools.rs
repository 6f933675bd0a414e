//! Where the usual toolchains keep their caches and settings.

use std::path::{Path, PathBuf};

use shotclock_sandbox::Access;

use super::contents::real_home;
use crate::plan::variables::host_variable;

/// A folder that a tool keeps in the user's home.
pub(super) struct Store {
    /// The folder's usual place, from the home, if it has one.
    pub usual: Option<&'static str>,
    /// The variable that moves the folder, if one does.
    pub variable: Option<&'static str>,
    /// What the sandbox has of each path in the folder. Here and in `settings`, a name may end in `*`.
    pub parts: Parts,
    /// The files in the folder that are lent without their credentials.
    pub settings: &'static [&'static str],
}

type Parts = &'static [(&'static str, Access)];

const fn store(usual: &'static str, variable: &'static str, parts: Parts) -> Store {
    Store { usual: Some(usual), variable: Some(variable), parts, settings: &[] }
}

const fn fixed(usual: &'static str, parts: Parts) -> Store {
    Store { usual: Some(usual), variable: None, parts, settings: &[] }
}

const fn named_by(variable: &'static str, parts: Parts) -> Store {
    Store { usual: None, variable: Some(variable), parts, settings: &[] }
}

impl Store {
    const fn with_settings(self, settings: &'static [&'static str]) -> Self {
        Self { settings, ..self }
    }
}

const CACHE: Parts = &[("", Access::Cache)];
const TOOLCHAIN: Parts = &[("", Access::Read)];
/// RubyGems has its credentials beside these.
const GEMS: Parts = &[("ruby", Access::Cache), ("specs", Access::Cache)];
const IN_VIRTUALENVS: &[&str] = &["*/pip.conf"];
const IN_PIPX: &[&str] = &["venvs/*/pipx_metadata.json", "venvs/*/pip.conf"];
const PIPX: Parts = &[("venvs", Access::Read), ("shared", Access::Read)];
#[rustfmt::skip]
const IN_INSTALLS: &[&str] = &[
    "installs/node*/*/etc/npmrc", "installs/python/*/pip.conf",
    "installs/pipx-*/*/*/uv-receipt.toml", "installs/pipx-*/*/venvs/*/pipx_metadata.json",
];

/// The stores that are of use even if they take no writes, so that every sandbox has them.
#[rustfmt::skip]
pub(super) const STORES: &[Store] = &[
    store(".cargo", "CARGO_HOME", &[
        ("", Access::Scratch), ("bin", Access::Cache), ("registry", Access::Cache), ("git", Access::Cache),
        ("credentials.toml", Access::Hidden), ("credentials", Access::Hidden),
    ]).with_settings(&["config.toml", "config"]),
    store(".rustup", "RUSTUP_HOME", TOOLCHAIN),
    store(".npm", "npm_config_cache", &[("", Access::Scratch), ("_cacache", Access::Cache)]),
    store(".local", "PYTHONUSERBASE", &[("bin", Access::Cache), ("lib", Access::Cache)]),
    store("go/pkg/mod", "GOMODCACHE", CACHE),
    // This is often `~/.gem`, which has the credentials.
    named_by("GEM_HOME", &[
        ("", Access::Scratch), ("bin", Access::Cache), ("bundler", Access::Cache), ("cache", Access::Cache),
        ("extensions", Access::Cache), ("gems", Access::Cache), ("plugins", Access::Cache),
        ("specifications", Access::Cache),
    ]),
];
/// The stores that only a sandbox with mounts of its own has, since their tools write to them or look in `~`.
#[rustfmt::skip]
pub(super) const LAYERED_STORES: &[Store] = &[
    // Python
    store(".cache/pip", "PIP_CACHE_DIR", CACHE),
    store(".cache/uv", "UV_CACHE_DIR", CACHE),
    store(".local/share/uv/python", "UV_PYTHON_INSTALL_DIR", CACHE),
    store(".local/share/uv/tools", "UV_TOOL_DIR", CACHE).with_settings(&["*/uv-receipt.toml"]),
    store(".cache/pypoetry", "POETRY_CACHE_DIR", CACHE).with_settings(&["virtualenvs/*/pip.conf"]),
    fixed(".local/share/pypoetry", TOOLCHAIN),
    fixed(".local/share/pipx", PIPX).with_settings(IN_PIPX),
    fixed(".local/pipx", PIPX).with_settings(IN_PIPX),
    fixed(".local/share/virtualenvs", CACHE).with_settings(IN_VIRTUALENVS),
    fixed(".cache/pipenv", CACHE),
    store(".cache/pdm", "PDM_CACHE_DIR", CACHE),
    fixed(".local/share/pdm", &[("venv*", Access::Cache), ("python", Access::Cache)]),
    store(".local/share/hatch", "HATCH_DATA_DIR", CACHE),
    store(".cache/pre-commit", "PRE_COMMIT_HOME", CACHE),
    store(".pyenv", "PYENV_ROOT", CACHE).with_settings(&["versions/*/pip.conf", "versions/*/envs/*/pip.conf"]),
    // Go
    store(".cache/go-build", "GOCACHE", CACHE),
    fixed("go/pkg/sumdb", CACHE),
    fixed(".cache/golangci-lint", CACHE),
    // JavaScript
    fixed(".npm/_npx", CACHE),
    store(PNPM_HOME, "PNPM_HOME", CACHE),
    fixed(".cache/pnpm", CACHE),
    store(".cache/node/corepack", "COREPACK_HOME", CACHE),
    fixed(".cache/node-gyp", CACHE),
    // `YARN_CACHE_FOLDER` would also move the cache that a project of Yarn 2 or later keeps in its own folder.
    fixed(".cache/yarn", CACHE),
    fixed(".yarn/berry", CACHE),
    store(".volta", "VOLTA_HOME", CACHE).with_settings(&["tools/image/node/*/etc/npmrc"]),
    store(".bun", "BUN_INSTALL", &[("", Access::Scratch), ("install", Access::Cache)]),
    // Deno also keeps what its programs store there.
    store(".cache/deno", "DENO_DIR", &[
        ("", Access::Scratch), ("remote", Access::Cache), ("deps", Access::Cache), ("npm", Access::Cache),
        ("gen", Access::Cache),
    ]),
    // Java
    fixed(".m2", &[("repository", Access::Cache), ("wrapper", Access::Cache)]),
    store(".gradle", "GRADLE_USER_HOME", &[
        ("", Access::Scratch), ("caches", Access::Cache), ("wrapper", Access::Cache), ("jdks", Access::Cache),
    ]),
    store(".sdkman", "SDKMAN_DIR", &[("candidates", Access::Read)]),
    fixed(".jdks", TOOLCHAIN),
    store(".cache/coursier/v1", "COURSIER_CACHE", CACHE),
    fixed(".ivy2", &[("cache", Access::Cache), ("local", Access::Cache)]),
    fixed(".sbt/boot", CACHE),
    // Ruby
    fixed(".gem", GEMS),
    fixed(".local/share/gem", GEMS),
    fixed(".cache/gem", CACHE),
    fixed(".bundle/cache", CACHE),
    store(".rbenv", "RBENV_ROOT", &[("", Access::Cache), ("vars", Access::Hidden)]),
    fixed(".rvm", &[("rubies", Access::Read), ("gems", Access::Cache)]),
    // Any language
    store(".asdf", "ASDF_DATA_DIR", CACHE).with_settings(IN_INSTALLS),
    store(".local/share/mise", "MISE_DATA_DIR", CACHE).with_settings(IN_INSTALLS),
    fixed(".local/state/mise/trusted-configs", CACHE),
    store(".cache/ccache", "CCACHE_DIR", CACHE).with_settings(&["ccache.conf"]),
    fixed(".ccache", CACHE).with_settings(&["ccache.conf"]),
    store(".cache/sccache", "SCCACHE_DIR", CACHE),
    // Browsers. Beside Playwright's are the profiles of its MCP server, with their cookies.
    store(".cache/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH", &[
        ("", Access::Scratch), ("chromium*", Access::Read), ("firefox*", Access::Read), ("webkit*", Access::Read),
        ("ffmpeg*", Access::Read),
    ]),
    store(".cache/puppeteer", "PUPPETEER_CACHE_DIR", CACHE),
    store(".cache/Cypress", "CYPRESS_CACHE_FOLDER", CACHE),
    store(".cache/selenium", "SE_CACHE_PATH", CACHE).with_settings(&["se-config.toml"]),
];
pub(super) const PNPM_HOME: &str = ".local/share/pnpm";
/// The settings in the user's home, of which a sandbox's home gets a copy without the credentials.
#[rustfmt::skip]
pub(super) const HOME_SETTINGS: &[&str] = &[
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc", ".config/pnpm/config.yaml", ".bunfig.toml",
    ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".config/pypoetry/config.toml", ".config/go/env",
    ".m2/settings.xml", ".m2/toolchains.xml", ".gradle/gradle.properties", ".tool-versions",
    ".config/ccache/ccache.conf", ".gemrc", ".bundle/config",
];
/// The folders of the home that a variable moves for every tool.
const BASE_FOLDERS: [(&str, &str); 4] = [
    (".cache", "XDG_CACHE_HOME"),
    (".config", "XDG_CONFIG_HOME"),
    (".local/share", "XDG_DATA_HOME"),
    (".local/state", "XDG_STATE_HOME"),
];

/// A base folder that the user has moved.
pub(super) struct MovedBase {
    pub variable: &'static str,
    pub folder: PathBuf,
    usual: &'static str,
}

/// The moved base folder that holds what is usually at `usual` in the home, if any.
pub(super) fn moved_base_of(usual: &str) -> Option<MovedBase> {
    let (base, variable) = BASE_FOLDERS.into_iter().find(|(base, _)| Path::new(usual).starts_with(base))?;
    let folder = PathBuf::from(host_variable(variable)?);
    folder.is_absolute().then_some(MovedBase { variable, folder, usual: base })
}

/// Where the host has what is usually at `usual` in the home.
pub(super) fn place_of(usual: &str) -> Option<PathBuf> {
    match moved_base_of(usual) {
        Some(base) => Some(base.folder.join(Path::new(usual).strip_prefix(base.usual).ok()?)),
        None => Some(real_home()?.join(usual)),
    }
}

/// Whether every program keeps files in `folder`, so that no variable can make it one tool's store.
pub(super) fn is_every_programs(folder: &Path) -> bool {
    let mut shared =
        BASE_FOLDERS.iter().filter_map(|(base, _)| place_of(base)).chain(["/tmp".into(), "/var/tmp".into()]);
    shared.any(|shared| shared.canonicalize().is_ok_and(|shared| shared.starts_with(folder)))
}

/// A folder with one of these in it is a whole toolchain, whose programs need the rest of it.
#[rustfmt::skip]
pub(super) const MARKS: [&str; 12] = [
    "pyvenv.cfg", "conda-meta", "lib/node_modules", "include/node", "lib/rustlib", "pkg/tool", "lib/jrt-fs.jar",
    "lib/ruby", "Cellar", "shims", "bin/m2.conf", "lib/plugins",
];
/// Settings that a toolchain reads from its own folder, or from any above the workspace.
#[rustfmt::skip]
pub(super) const SETTINGS: [&str; 12] = [
    ".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain", ".python-version", ".nvmrc",
    ".ruby-version", ".tool-versions", ".npmrc", "etc/npmrc", "pip.conf", ".condarc",
];
/// The files in which pipx and uv note where a tool came from, with the login, in the tool's virtualenv.
pub(super) const RECEIPTS: [&str; 2] = ["pipx_metadata.json", "uv-receipt.toml"];
/// Variables that name the authorities which programs trust.
pub(super) const CERTIFICATES: [&str; 6] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];

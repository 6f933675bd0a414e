//! Installs pinned tools into `target/tools`. Each function is cheap once its tool is there.

use std::env;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::apt::Apt;
use crate::arch::Arch;
use crate::shell::{CommandExt, cargo, root};

const NODE_MAJOR: u32 = 22;
const NPM_ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };

/// Node, with `npm` beside it.
pub fn node() -> Result<PathBuf> {
    match which::which("node") {
        Ok(node) if major_version(&node).is_some_and(|major| major >= NODE_MAJOR) => Ok(node),
        _ => conda("node", &format!("nodejs={NODE_MAJOR}")),
    }
}

fn major_version(node: &Path) -> Option<u32> {
    let version = Command::new(node).arg("--version").read().ok()?;
    version.strip_prefix('v')?.split('.').next()?.parse().ok()
}

pub fn shellcheck() -> Result<PathBuf> {
    which::which("shellcheck").or_else(|_| conda("shellcheck", "shellcheck=0.11"))
}

/// With the other programs that `srt` needs beside it.
pub fn bubblewrap() -> Result<PathBuf> {
    conda("bwrap", "bubblewrap=0.11 socat ripgrep")
}

/// A Python that has pytest.
pub fn python() -> Result<PathBuf> {
    conda("python", "pytest=8")
}

pub fn uv() -> Result<PathBuf> {
    conda("uv", "uv=0.12")
}

/// A folder with the wheels that a small Python project is built and tested with, and one that it may add.
pub fn wheels() -> Result<PathBuf> {
    download_wheels("wheels", "pytest==8.4.2 hatchling==1.27.0 editables==0.5 six==1.17.0")
}

/// A folder with the wheels of Poetry and of all that it needs.
pub fn poetry_wheels() -> Result<PathBuf> {
    download_wheels("poetry", "poetry==2.5.1")
}

fn download_wheels(name: &str, pins: &str) -> Result<PathBuf> {
    let python = python()?;
    install(name, pins, |dir| {
        Command::new(python)
            .args(["-m", "pip", "download", "--quiet", "--only-binary=:all:", "--dest"])
            .arg(dir)
            .args(pins.split(' '))
            .run()
    })
}

/// A folder for `PYTHONPATH`, with Harbor and the one library that its validator needs.
pub fn harbor() -> Result<PathBuf> {
    const PINS: [&str; 2] = ["pydantic==2.14.4", "--no-deps harbor==0.32.0"];
    let python = python()?;
    install("harbor", &PINS.join(" "), |dir| {
        for pins in PINS {
            Command::new(&python)
                .args(["-m", "pip", "install", "--quiet", "--only-binary=:all:", "--no-compile", "--target"])
                .arg(dir)
                .args(pins.split(' '))
                .run()?;
        }
        // Its scripts name this Python by its path, and none is used.
        Ok(fs::remove_dir_all(dir.join("bin"))?)
    })
}

/// With its client programs beside it.
pub fn postgres() -> Result<PathBuf> {
    conda("postgres", "postgresql=17")
}

pub fn rustup() -> Result<PathBuf> {
    which::which("rustup").context("rustup is needed, to test a toolchain that it manages")
}

/// The folder that Go's own archive unpacks to.
fn go_root() -> Result<PathBuf> {
    Ok(conda_prefix("go", "go-nocgo=1.26.3")?.join("go"))
}

/// Rust, Go, pnpm and uv, by the variables through which `xtask::installers` finds them.
pub fn usual_toolchains() -> Result<[(&'static str, PathBuf); 6]> {
    // Go's modules are published as zip files.
    which::which("zip").context("zip is needed: install it, as with `apt-get install zip`")?;
    Ok([
        ("RUSTUP", rustup()?),
        ("GO_ROOT", go_root()?),
        ("PNPM", pnpm()?),
        ("UV", uv()?),
        ("PYTHON_WITH_PYTEST", python()?),
        ("WHEELS", wheels()?),
    ])
}

/// The dependencies of the projects that the benchmark builds, by the variables through which it finds them.
pub fn libraries() -> Result<[(&'static str, PathBuf); 4]> {
    let go = "golang-github-google-go-cmp-dev golang-golang-x-text-dev golang-gopkg-yaml.v3-dev";
    Ok([
        ("RUST_LIBRARIES", crates()?),
        ("GO_LIBRARIES", debian("go-libraries", go)?.join("usr/share/gocode/src")),
        ("NODE_LIBRARIES", pnpm_store()?),
        ("PYTHON_LIBRARIES", download_wheels("python-libraries", "sympy==1.14.0 pydantic==2.14.4")?),
    ])
}

/// A Cargo project with no code, at the versions of our own lock file, and the `registry` that it has fetched.
fn crates() -> Result<PathBuf> {
    const MANIFEST: &str = "[package]\nname = 'shop'\nedition = '2024'\n\n[workspace]\n\n[dependencies]\n\
                            regex = '1'\nserde = { version = '1', features = ['derive'] }\nserde_json = '1'\n";
    install("rust-libraries", MANIFEST, |dir| {
        fs::create_dir_all(dir.join("src"))?;
        fs::write(dir.join("src/lib.rs"), "")?;
        fs::write(dir.join("Cargo.toml"), MANIFEST)?;
        fs::copy(root().join("Cargo.lock"), dir.join("Cargo.lock"))?;
        cargo().args(["fetch", "--quiet"]).env("CARGO_HOME", dir).current_dir(dir).run()
    })
}

/// The pnpm project `xtask/tools/builds`, with the `store` and the `cache` that an install of it has filled.
fn pnpm_store() -> Result<PathBuf> {
    let source = root().join("xtask/tools/builds");
    let pins = fs::read_to_string(source.join("pnpm-lock.yaml"))?;
    install("node-libraries", &pins, |dir| {
        fs::create_dir(dir)?;
        copy_files(&source, dir)?;
        with_node(pnpm()?)?
            .args(["install", "--frozen-lockfile", "--ignore-scripts", "--store-dir=store"])
            .env("XDG_CACHE_HOME", dir.join("cache"))
            .current_dir(dir)
            .read()?;
        Ok(())
    })
}

/// The folder that has Ruby's `bin` and `lib`.
pub fn ruby() -> Result<PathBuf> {
    let prefix = conda_prefix("ruby", "ruby=4.0")?;
    // conda-forge's settings would keep every gem in this folder, wherever a copy of it is.
    fs::write(prefix.join("etc/gemrc"), "{}\n")?;
    Ok(prefix)
}

pub fn bun() -> Result<PathBuf> {
    let arch = if cfg!(target_arch = "aarch64") { "aarch64" } else { NPM_ARCH };
    executable(npm("runtimes")?.join(format!("node_modules/@oven/bun-linux-{arch}/bin/bun")))
}

pub fn deno() -> Result<PathBuf> {
    executable(npm("runtimes")?.join(format!("node_modules/@deno/linux-{NPM_ARCH}-glibc/deno")))
}

pub fn chromium() -> Result<PathBuf> {
    which::which("chromium").context("Chromium is needed: install it, as with `apt-get install chromium`")
}

/// The folder with Chromium's own files. The program on `PATH` is a script that starts it from there.
pub fn chromium_folder() -> Result<PathBuf> {
    let script = chromium()?.canonicalize()?;
    Ok(script.ancestors().nth(2).context("Chromium is in no folder")?.join("lib/chromium"))
}

/// A conda prefix with a JDK, Maven and Gradle.
pub fn java() -> Result<PathBuf> {
    conda_prefix("java", "openjdk=21.0.10 maven=3.9.16 gradle=9.3.1")
}

/// conda-forge's Gradle is in a folder that is named for its version.
pub fn gradle_home(prefix: &Path) -> Result<PathBuf> {
    let program = prefix.join("bin/gradle").canonicalize()?;
    Ok(program.ancestors().nth(2).context("Gradle is in no folder")?.to_owned())
}

/// A Maven repository with JUnit and the plugins that `mvn test` needs, as the machine's Debian release has them.
pub fn maven_repository() -> Result<PathBuf> {
    let closure = Command::new("apt-cache")
        .args(["depends", "--recurse", "--important", "junit4", "libsurefire-java"])
        .args(["libmaven-compiler-plugin-java", "libmaven-resources-plugin-java"])
        .read()?;
    let is_library =
        |name: &&str| name.starts_with("junit") || (name.starts_with("lib") && name.ends_with("-java"));
    let mut libraries: Vec<_> = closure.lines().filter(is_library).collect();
    libraries.sort_unstable();
    Ok(debian("maven-repository", &libraries.join(" "))?.join("usr/share/maven-repo"))
}

pub fn actionlint() -> Result<PathBuf> {
    conda("actionlint", "actionlint=1.7")
}

pub fn cargo_deny() -> Result<PathBuf> {
    conda("cargo-deny", "cargo-deny")
}

pub fn schemathesis() -> Result<PathBuf> {
    Ok(virtual_environment("schemathesis", "schemathesis==4.32.5")?.join("bin/schemathesis"))
}

/// A build for the processor alone. The tests read its log, whose wording is that of this version.
pub fn llama_server() -> Result<PathBuf> {
    conda("llama-server", "llama.cpp=9222=cpu*")
}

/// A Python environment with the model hub's client, what the model's converter imports, and its linters.
pub fn model_tools() -> Result<PathBuf> {
    let pins = "gguf==0.19.0 numpy==2.4.6 huggingface-hub==2.4.0 ruff==0.17.5 ty==0.0.104";
    virtual_environment("model-tools", pins)
}

/// A small chat model, as the file that llama.cpp serves.
pub fn small_model() -> Result<PathBuf> {
    const NAME: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
    const FILES: [&str; 4] = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"];
    const CONVERTED: &str = "model.gguf";
    let programs = model_tools()?.join("bin");
    let converter = root().join("xtask/tools/model/to_gguf.py");
    let pins = NAME.to_owned() + &fs::read_to_string(&converter)?;
    let dir = install("model", &pins, |dir| {
        let checkpoint = tempfile::tempdir()?;
        Command::new(programs.join("hf"))
            .args(["download", "--quiet", NAME])
            .args(FILES)
            .arg("--local-dir")
            .arg(checkpoint.path())
            .read()?;
        fs::create_dir(dir)?;
        Command::new(programs.join("python"))
            .arg(converter)
            .arg(checkpoint.path())
            .arg(dir.join(CONVERTED))
            .run()
    })?;
    Ok(dir.join(CONVERTED))
}

/// Installs the packages of `pins` into a Python environment of their own, and returns its folder.
fn virtual_environment(name: &str, pins: &str) -> Result<PathBuf> {
    let python = python()?;
    install(name, pins, |dir| {
        Command::new(python).args(["-m", "venv"]).arg(dir).run()?;
        Command::new(dir.join("bin/pip")).args(["install", "--quiet"]).args(pins.split(' ')).run()
    })
}

pub fn claude() -> Result<PathBuf> {
    native_program(&npm("claude")?, "@anthropic-ai/claude-code", "claude")
}

/// A program from a package's build for this processor, without the Node launcher around it.
pub fn native_program(project: &Path, package: &str, file: &str) -> Result<PathBuf> {
    executable(project.join(format!("node_modules/{package}-linux-{NPM_ARCH}/{file}")))
}

fn pnpm() -> Result<PathBuf> {
    executable(npm("toolchains")?.join(format!("node_modules/@pnpm/exe.linux-{NPM_ARCH}/pnpm")))
}

fn executable(program: PathBuf) -> Result<PathBuf> {
    // Some packages leave this to an install script, and none of those is run.
    fs::set_permissions(&program, Permissions::from_mode(0o755))
        .with_context(|| format!("cannot use {}", program.display()))?;
    Ok(program)
}

/// Installs a copy of the npm project `xtask/tools/<name>`, and returns its folder.
pub fn npm(name: &str) -> Result<PathBuf> {
    let source = root().join("xtask/tools").join(name);
    let mut pins = fs::read_to_string(source.join("package.json"))?;
    pins += &fs::read_to_string(source.join("package-lock.json"))?;
    let dir = install(name, &pins, |dir| {
        fs::create_dir(dir)?;
        copy_files(&source, dir)?;
        with_node("npm")?
            .args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"])
            .current_dir(dir)
            .read()?;
        Ok(())
    })?;
    // Scripts and settings change without the pins changing.
    copy_files(&source, &dir)?;
    Ok(dir)
}

fn copy_files(from: &Path, to: &Path) -> Result<()> {
    for file in fs::read_dir(from)? {
        let file = file?;
        fs::copy(file.path(), to.join(file.file_name()))?;
    }
    Ok(())
}

/// A command that finds the right Node first on its `PATH`.
pub fn with_node(program: impl AsRef<Path>) -> Result<Command> {
    let node = node()?;
    let inherited = env::var_os("PATH").unwrap_or_default();
    let mut path = vec![node.parent().context("Node is in no folder")?.to_owned()];
    path.extend(env::split_paths(&inherited));
    let mut command = Command::new(program.as_ref());
    command.env("PATH", env::join_paths(path)?);
    Ok(command)
}

/// Unpacks Debian's `packages`, which installed would start services.
pub fn debian(name: &str, packages: &str) -> Result<PathBuf> {
    Apt::new(Arch::HOST)?.unpack(name, packages)
}

/// Installs `package`, which may list several, from conda-forge, and returns its `program`.
pub fn conda(program: &str, package: &str) -> Result<PathBuf> {
    Ok(conda_prefix(program, package)?.join("bin").join(program))
}

fn conda_prefix(name: &str, package: &str) -> Result<PathBuf> {
    install(name, package, |dir| {
        let micromamba = which::which("micromamba").with_context(|| {
            format!(
                "{package} is needed: put it on PATH, or install micromamba so that this task can fetch it"
            )
        })?;
        Command::new(micromamba)
            .args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(dir)
            .args(package.split(' '))
            .read()?;
        Ok(())
    })
}

/// Calls `create` on an absent folder, unless an installation of the same `pins` was completed there.
pub fn install(name: &str, pins: &str, create: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let tools = root().join("target/tools");
    fs::create_dir_all(&tools)?;
    // Two tasks may run at once.
    let lock = File::create(tools.join(format!("{name}.lock")))?;
    lock.lock()?;
    let dir = tools.join(name);
    let stamp = dir.join(".installed");
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == pins) {
        eprintln!("installing {name} into {}", dir.display());
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        create(&dir).with_context(|| format!("cannot install {name}"))?;
        fs::write(stamp, pins)?;
    }
    Ok(dir)
}

//! Puts real tools into a scratch home, where their usual installers put them.

use std::path::{Path, PathBuf};

use shotclock_testkit::Scratch;

/// A path that `cargo xtask` has handed to a suite or to the benchmark.
pub fn provided(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("`cargo xtask` has not set {variable}")).into()
}

pub fn on_path(program: &str) -> PathBuf {
    which::which(program).unwrap().canonicalize().unwrap()
}

pub fn prepend_to_path(scratch: Scratch, folder: &str) -> Scratch {
    let path = format!("{}:{}", scratch.path(folder).display(), scratch.sh("printf %s \"$PATH\""));
    scratch.env("PATH", path)
}

/// Copies the file or folder `from` to `to`, which is in the scratch folder.
pub fn copy(scratch: &Scratch, from: &Path, to: &str) {
    scratch.sh(&format!("mkdir -p $(dirname {to}) && cp -R {} {to}", from.display()));
}

/// The toolchain that built these tests.
pub fn with_rustup(scratch: Scratch) -> Scratch {
    let scratch = prepend_to_path(scratch, "home/.cargo/bin");
    copy(&scratch, &provided("RUSTUP"), "home/.cargo/bin/rustup");
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().parent().unwrap().display();
    scratch.sh(&format!(
        "set -e; mkdir -p home/.rustup/toolchains/own
         for tool in cargo rustc rustdoc; do ln -s rustup home/.cargo/bin/$tool; done
         cp -R {toolchain}/bin {toolchain}/lib home/.rustup/toolchains/own; rustup default own"
    ));
    scratch
}

pub const NODE: &str = "home/.nvm/versions/node/v22";

/// Node and npm, in [`NODE`].
pub fn with_nvm(scratch: Scratch) -> Scratch {
    scratch.sh(&format!(
        "set -e; mkdir -p {NODE}; cd {NODE}; mkdir -p bin lib/node_modules
         cp {0} bin; cp -R $(dirname {1})/.. lib/node_modules/npm; ln -s ../lib/node_modules/npm/bin/npm-cli.js bin/npm
         find $(dirname {0})/../lib -maxdepth 1 -name '*.so*' -exec cp -P -t lib {{}} +",
        on_path("node").display(),
        on_path("npm").display()
    ));
    prepend_to_path(scratch, &format!("{NODE}/bin"))
}

/// As after `npm install --global`. `script` is the path of `program` in `package`.
pub fn with_global_package(scratch: Scratch, package: &str, program: &str, script: &str) -> Scratch {
    let scratch = with_nvm(scratch);
    copy(&scratch, &provided("NODE_PACKAGES").join(package), &format!("{NODE}/lib/node_modules/{package}"));
    scratch.sh(&format!("ln -s ../lib/node_modules/{package}/{script} {NODE}/bin/{program}"));
    scratch
}

/// Copies a Python that has pytest to `folder`.
pub fn copy_python(scratch: &Scratch, folder: &str) {
    copy(scratch, provided("PYTHON_WITH_PYTEST").ancestors().nth(2).unwrap(), folder);
}

/// Installs `from` as SDKMAN! does its `candidate`.
pub fn with_sdkman(scratch: Scratch, candidate: &str, from: &Path) -> Scratch {
    let folder = format!("home/.sdkman/candidates/{candidate}");
    // conda-forge's JDK finds some libraries through links that lead out of it.
    scratch.sh(&format!(
        "mkdir -p {folder} && cp -RL {} {folder}/1 && ln -s 1 {folder}/current",
        from.display()
    ));
    let home = scratch.path(&format!("{folder}/current"));
    prepend_to_path(scratch, &format!("{folder}/current/bin"))
        .env(&format!("{}_HOME", candidate.to_uppercase()), home)
}

/// As `go install golang.org/dl/…` does.
pub fn with_go(scratch: Scratch) -> Scratch {
    copy(&scratch, &provided("GO_ROOT"), "home/sdk/go1");
    prepend_to_path(scratch, "home/sdk/go1/bin")
}

/// pnpm from its own installer, beside a Node of nvm's.
pub fn with_pnpm(scratch: Scratch) -> Scratch {
    copy(&scratch, &provided("PNPM"), "home/.local/share/pnpm/bin/pnpm");
    let home = scratch.path("home/.local/share/pnpm");
    prepend_to_path(with_nvm(scratch), "home/.local/share/pnpm/bin").env("PNPM_HOME", home)
}

/// uv from its own installer, with a Python that it manages.
pub fn with_uv(scratch: Scratch) -> Scratch {
    let name = "import platform as p; print(f'cpython-{p.python_version()}-linux-{p.machine()}-gnu', end='')";
    let name = scratch.sh(&format!("{} -c \"{name}\"", provided("PYTHON_WITH_PYTEST").display()));
    copy_python(&scratch, &format!("home/.local/share/uv/python/{name}"));
    copy(&scratch, &provided("UV"), "home/.local/bin/uv");
    prepend_to_path(scratch, "home/.local/bin")
}

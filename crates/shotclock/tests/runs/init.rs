//! Writing a job that fits a project.

use shotclock_testkit::{Ran, Scratch};
use toml::Table;

use crate::scratch;

const PACKAGE: (&str, &str) =
    ("package.json", r#"{"scripts": {"test": "jest"}, "devDependencies": {"jest": "1"}}"#);

type Files<'a> = &'a [(&'a str, &'a str)];

fn project(files: Files<'_>) -> Scratch {
    let scratch = scratch();
    for (path, content) in files {
        scratch.write(&format!("work/{path}"), content);
    }
    scratch
}

fn in_project(scratch: &Scratch, arguments: &str) -> Ran {
    scratch.spawn(scratch.shell(&format!("cd work && exec $0 {arguments}"))).finish()
}

/// The job that `init` writes, which must pass a dry run with no warning.
#[track_caller]
fn init(scratch: &Scratch) -> Table {
    for arguments in ["init", "run job.toml --dry-run"] {
        let ran = in_project(scratch, arguments);
        assert!(ran.code == Some(0) && (arguments == "init" || ran.stderr.is_empty()), "{ran:?}");
    }
    scratch.read("work/job.toml").parse().unwrap()
}

/// An empty text stands for no such command.
#[track_caller]
fn assert_commands(files: Files<'_>, setup: &str, check: &str) {
    let job = init(&project(files));
    let command =
        |section| job.get(section).and_then(|table| table.get("command")?.as_str()).unwrap_or_default();
    assert_eq!((command("setup"), command("validate")), (setup, check), "{files:?}");
    if !setup.is_empty() {
        assert_eq!(job["setup"]["allow_hosts"], vec!["*"].into());
    }
}

#[test]
fn cargo_and_go() {
    assert_commands(&[("Cargo.toml", "[package]")], "cargo fetch", "cargo test");
    assert_commands(
        &[("Cargo.toml", "[workspace]"), ("Cargo.lock", "")],
        "cargo fetch --locked",
        "cargo test --workspace",
    );
    assert_commands(&[("go.mod", "")], "", "go test ./...");
    assert_commands(&[("go.mod", ""), ("go.sum", "")], "go mod download", "go test ./...");
    assert_commands(&[("go.mod", ""), ("go.sum", ""), ("vendor/modules.txt", "")], "", "go test ./...");
    assert_commands(&[("go.work", "")], "go mod download", "go test $(go list -m -f '{{.Path}}/...')");
}

#[test]
fn each_package_manager_of_node_gets_its_frozen_install() {
    for (lock_file, setup, manager) in [
        ("package-lock.json", "npm ci --prefer-offline --no-audit --no-fund", "npm"),
        ("pnpm-lock.yaml", "CI=true pnpm install --frozen-lockfile", "pnpm"),
        ("yarn.lock", "yarn install --frozen-lockfile", "yarn"),
        ("bun.lock", "bun install --frozen-lockfile", "bun"),
        ("no-lock-file", "npm install --no-package-lock --no-audit --no-fund", "npm"),
    ] {
        assert_commands(&[PACKAGE, (lock_file, "")], setup, &format!("CI=true {manager} run test"));
    }
}

#[test]
fn a_package_says_which_manager_it_has_and_whether_it_has_tests() {
    let yarn = r#"{"packageManager": "yarn@4.1.0", "scripts": {"test": "echo 'Error: no test specified' && exit 1"}}"#;
    let files = [("package.json", yarn), ("pnpm-lock.yaml", ""), ("yarn.lock", ""), (".yarnrc.yml", "")];
    assert_commands(&files, "yarn install --immutable", "");
    assert_commands(
        &[("package.json", r#"{"scripts": {"test": "node --test"}}"#)],
        "",
        "CI=true npm run test",
    );
    let files = [("package.json", "{}"), ("pnpm-workspace.yaml", "")];
    assert_commands(&files, "pnpm install --no-lockfile", "CI=true pnpm --recursive run test");
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    for (name, text) in [
        ("package.json", "{\n\"packageManager\": \"pnpm@9\",\n\"scripts\": {\"test\": \"x\"}\n}\n"),
        ("Cargo.toml", "[workspace]\nmembers = []\n"),
        ("Makefile", "test:\n\ttrue\n"),
    ] {
        let plain = init(&project(&[(name, text)]));
        assert!(plain["validate"].get("command").is_some());
        assert_eq!(init(&project(&[(name, &format!("\u{feff}{}", text.replace('\n', "\r\n")))])), plain);
    }
}

#[test]
fn pythons_managers_install_what_has_pytest() {
    let uv = "uv run --no-sync python -m pytest";
    for (pyproject, flags) in [
        ("dependency-groups.dev = ['pytest']", ""),
        ("dependency-groups.test = ['pytest>=8']", " --group test"),
        ("project.optional-dependencies = { docs = ['sphinx'], tests = ['pytest'] }", " --extra tests"),
        ("project.optional-dependencies = { 'a; b' = ['pytest'] }", ""),
        ("[tool.pytest.ini_options]", " && uv pip install pytest"),
    ] {
        assert_commands(
            &[("pyproject.toml", pyproject), ("uv.lock", "")],
            &format!("uv sync --frozen --inexact{flags}"),
            uv,
        );
    }
    let poetry = [("pyproject.toml", "tool.poetry.group.dev.dependencies.pytest = '8'"), ("poetry.lock", "")];
    for files in [&poetry[..], &poetry[..1]] {
        assert_commands(files, "poetry install --no-interaction", "poetry run python -m pytest");
    }
}

#[test]
fn pip_installs_into_a_virtualenv_of_the_projects() {
    let new = "python3 -m venv .venv && echo '*' > .venv/.gitignore && .venv/bin/python -m pip install";
    let pytest = ".venv/bin/python -m pytest";
    let files = [("requirements.txt", ""), ("requirements-dev.txt", "pytest")];
    assert_commands(&files, &format!("{new} -r requirements.txt -r requirements-dev.txt"), pytest);
    let files = [("pyproject.toml", "project.optional-dependencies.test = ['pytest']")];
    assert_commands(&files, &format!("{new} -e '.[test]'"), pytest);
    assert_commands(&[("setup.py", ""), ("conftest.py", "")], &format!("{new} -e . pytest"), pytest);
    assert_commands(
        &[("requirements.txt", ""), ("venv/bin/pip", ""), ("tests/test_a.py", "")],
        "venv/bin/python -m pip install -r requirements.txt",
        "venv/bin/python -m unittest discover -s tests",
    );
}

#[test]
fn maven_and_gradle_use_their_wrappers() {
    for (files, maven) in [(&[("pom.xml", "")][..], "mvn"), (&[("pom.xml", ""), ("mvnw", "")], "sh ./mvnw")] {
        let setup = format!(
            "({maven} --batch-mode -Dmaven.test.failure.ignore test || {maven} --batch-mode -Dmaven.main.skip -Dmaven.test.skip test)"
        );
        assert_commands(files, &setup, &format!("{maven} --batch-mode --offline test"));
    }
    let setup = "gradle --version && (gradle --no-daemon --continue test \
                 || ! gradle --no-daemon --offline testClasses 2>&1 | grep 'for offline mode')";
    assert_commands(&[("build.gradle", "")], setup, "gradle --no-daemon --offline test");
    let job = init(&project(&[("settings.gradle.kts", "")]).program("work/gradlew", "true"));
    assert_eq!(job["validate"]["command"].as_str(), Some("./gradlew --no-daemon --offline test"));
}

#[test]
fn ruby_and_php() {
    let files = [("Gemfile", ""), ("Gemfile.lock", ""), (".rspec", "")];
    assert_commands(&files, "BUNDLE_FROZEN=true bundle install", "bundle exec rspec");
    assert_commands(
        &[("Gemfile", ""), ("Rakefile", ""), ("test/a_test.rb", "")],
        "bundle install",
        "bundle exec rake test",
    );
    assert_commands(
        &[("composer.json", ""), ("phpunit.xml", "")],
        "composer install --no-interaction",
        "vendor/bin/phpunit",
    );
}

#[test]
fn a_makefile_gives_the_check_where_nothing_else_does() {
    let makefile = ("Makefile", "test := no\n# test: no\nall:\n\techo test: no\nlint check: all\n");
    assert_commands(&[makefile], "", "make check");
    assert_commands(&[makefile, ("Gemfile", "")], "bundle install", "make check");
    assert_commands(&[makefile, ("go.mod", "")], "", "go test ./...");
    assert_commands(&[("Makefile", "all:\n")], "", "");
}

#[test]
fn a_project_of_several_tools_gets_all_their_commands() {
    assert_commands(
        &[("Cargo.toml", ""), PACKAGE, ("bun.lock", ""), ("pyproject.toml", "[tool.ruff]")],
        "cargo fetch && bun install --frozen-lockfile",
        "cargo test && CI=true bun run test",
    );
}

#[test]
fn only_tests_that_exist_are_protected_and_none_of_a_dependency() {
    let paths = [
        "go.mod",
        "tests/test_a.py",
        "a/b_test.go",
        "a/testdata/in",
        "node_modules/a/a.test.js",
        ".venv/b/test/c",
    ];
    let job = init(&project(&paths.map(|path| (path, ""))).folder("work/spec"));
    assert_eq!(job["validate"]["protect"], vec!["tests/", "**/*_test.go", "**/testdata/"].into());
}

#[test]
fn files_that_are_broken_or_no_files_still_give_a_job() {
    let scratch = project(&[
        ("package.json", "{ not json"),
        ("pyproject.toml", "project = 1\n["),
        ("Cargo.toml/x", ""),
    ]);
    scratch.sh("cd work; mkfifo setup.cfg; ln -s loop loop; ln -s /dev/zero tox.ini");
    assert_eq!(init(&scratch)["validate"]["command"].as_str(), Some("cargo test"));
}

#[test]
fn init_warns_of_an_install_that_would_be_part_of_the_change() {
    let warning = |files| in_project(&project(files), "init").stderr;
    assert!(warning(&[PACKAGE]).contains("add node_modules to .gitignore"));
    assert_eq!(warning(&[PACKAGE, (".gitignore", "/node_modules/\n")]), "");
}

#[test]
fn the_schema_line_names_a_file_that_accepts_the_job() {
    for files in [&[][..], &[PACKAGE, ("a.test.js", "")]] {
        let scratch = project(files);
        let job = serde_json::to_value(init(&scratch)).unwrap();
        assert!(scratch.read("work/job.toml").starts_with("#:schema ./job.schema.json\n"));
        let schema = serde_json::from_str(&scratch.read("work/job.schema.json")).unwrap();
        assert!(jsonschema::is_valid(&schema, &job));
    }
    let scratch = project(&[("job.schema.json", "mine")]);
    init(&scratch);
    assert_eq!(scratch.read("work/job.schema.json"), "mine");
}

#[test]
fn the_rehearsal_runs_the_projects_check_and_guards_its_tests() {
    // A stand-in for `make`, which the tests do not require.
    let scratch = project(&[("Makefile", "test:\n"), ("tests/a", "")]).program("bin/make", "echo made $1");
    let path = format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap());
    let scratch = scratch.env("PATH", path);
    init(&scratch);
    assert_eq!(in_project(&scratch, "run job.toml --json").ended("succeeded").check_output(), "made test\n");

    let ran = in_project(&scratch, "run job.toml --json --set validate.command=false");
    assert!(ran.ended("invalid/attempts").text("message").contains("`false` exited"));

    scratch.write("work/agent.toml", "[[turn]]\nsteps = [{ run = 'rm tests/a' }, { report = 'done' }]");
    let ran = in_project(&scratch, "run job.toml --json --set validate.max_iterations=1");
    assert!(ran.ended("invalid/attempts").text("message").contains("tests/a (removed)"));
}

#[test]
fn unittest_is_chosen_only_if_it_finds_every_test() {
    const CASE: &str = "import unittest\nclass TestA(unittest.TestCase):\n    def test_a(self): pass\n";
    let check = |files: Files<'_>| {
        let job = init(&project(&[&[("setup.cfg", ""), ("tests/test_a.py", CASE)], files].concat()));
        job["validate"]["command"].as_str().unwrap().to_owned()
    };
    let package = [("tests/unit/test_b.py", CASE), ("tests/unit/__init__.py", "")];
    assert_eq!(check(&package), "python3 -m unittest discover -s tests");
    for file in [
        ("tests/test_b.py", "def test_b(): assert False"),
        ("tests/test_b.py", "class TestB:\n    def test_b(self): assert False"),
        ("tests/unit/test_b.py", CASE),
        ("tests/b_test.py", CASE),
        ("shop/test_b.py", CASE),
        ("Makefile", "test:\n\tpytest\n"),
    ] {
        assert_eq!(check(&[file]), ".venv/bin/python -m pytest", "{file:?}");
    }
}

#[test]
fn a_member_of_a_workspace_has_the_workspaces_manager() {
    let setup = |top: Files<'_>, (name, text): (&str, &str)| {
        let scratch = project(top).file(&format!("work/apps/web/{name}"), text);
        scratch.sh("cd work/apps/web; $0 init");
        let job: Table = scratch.read("work/apps/web/job.toml").parse().unwrap();
        job["setup"]["command"].as_str().unwrap().to_owned()
    };
    let pnpm = [("package.json", "{}"), ("pnpm-workspace.yaml", ""), ("pnpm-lock.yaml", "")];
    assert_eq!(setup(&pnpm, PACKAGE), "CI=true pnpm install --frozen-lockfile");
    let yarn = [("package.json", r#"{"workspaces": ["apps/*"]}"#), ("yarn.lock", "")];
    assert_eq!(setup(&yarn, PACKAGE), "yarn install --frozen-lockfile");
    let unrelated = [("package.json", r#"{"workspaces": ["libs/*"]}"#), ("yarn.lock", "")];
    assert!(setup(&unrelated, PACKAGE).starts_with("npm install"));
    let uv = [("pyproject.toml", "tool.uv.workspace.members = ['apps/*']"), ("uv.lock", "")];
    assert_eq!(setup(&uv, ("pyproject.toml", "[project]")), "uv sync --frozen --inexact");
}

#[test]
fn init_says_what_the_job_may_lack() {
    let yarn = [PACKAGE, ("yarn.lock", "__metadata:\n"), (".gitignore", "node_modules\n")];
    let cases: [(Files<'_>, &str); 5] = [
        (&yarn, "add .pnp.cjs, .pnp.loader.mjs, .yarn/install-state.gz to .gitignore"),
        (&[PACKAGE, (".gitignore", "# node_modules\n")], "add node_modules"),
        (&[("package.json", "{ not json")], "package.json does not parse"),
        (&[("web/package.json", "{}"), ("api/go.mod", "")], "projects in api/, web/"),
        (
            &[("requirements.txt", ""), ("manage.py", ""), ("test_a.py", "def test_a(): pass")],
            "tests in test_a.py",
        ),
    ];
    for (files, warning) in cases {
        let ran = in_project(&project(files), "init");
        assert!(ran.stderr.contains(warning), "{ran:?}");
    }
    let ignored = project(&[yarn[0], yarn[1], (".gitignore", ".pnp.*\n.yarn/*\n!.yarn/releases\n")]);
    assert_eq!(in_project(&ignored, "init").stderr, "");
    let above = project(&[(".gitignore", "/web/node_modules\n"), ("web/package.json", PACKAGE.1)]);
    assert!(!above.sh("cd work/web; $0 init 2>&1").contains(".gitignore"));
}

//! A Go module, with its dependencies and the standard library in the host's caches.

use xtask::installers::with_go;
use xtask::registry::publish_go_module;

use super::{Attempt, CREDENTIAL, Project};

const LIBRARY: &str = "package shop\n\nimport \"example.com/first\"\n\nconst Answer = 41 * first.One\n";

fn test_of(package: &str, condition: &str) -> String {
    format!(
        "package {package}\n\nimport \"testing\"\n\n\
         func TestIt(t *testing.T) {{\n\tif !({condition}) {{\n\t\tt.Fatal(\"wrong answer\")\n\t}}\n}}\n"
    )
}

fn publish(project: &Project, name: &str) {
    let module = format!("example.com/{name}");
    project.scratch.write(&format!("{module}@v1.0.0/one.go"), format!("package {name}\n\nconst One = 1\n"));
    publish_go_module(&project.scratch, &module, "v1.0.0");
}

fn project() -> Project {
    // With -v, `go build` names each package that it compiles.
    let mut project = Project::new("go build -v ./... && go test ./...", "");
    project.scratch = with_go(project.scratch)
        .file("home/.netrc", format!("machine example.com login me password {CREDENTIAL}\n"))
        .file("work/shop.go", LIBRARY)
        .file("work/shop_test.go", test_of("shop", "Answer == 42"))
        .file("work/other/other.go", "package other\n\nconst Two = 2\n")
        .file("work/other/other_test.go", test_of("other", "Two == 2"));
    publish(&project, "first");
    publish(&project, "second");
    project.install(&format!(
        "go env -w GOPROXY={} GONOSUMDB=example.com GOFLAGS=-modcacherw; go mod init shop; go mod tidy",
        project.registry.url()
    ));
    project
}

/// One test has it all, since filling the build cache takes longer than the runs.
#[test]
fn go_works_from_the_hosts_caches_and_the_agents_flags_do_not_reach_the_check() {
    let project = project();

    let Attempt { agent, check, .. } =
        project.assert_fixed_by("test $(go env GOTELEMETRY) = off && sed -i s/41/42/ shop.go");
    for output in [agent, check] {
        let compiled: Vec<_> = output
            .lines()
            .filter(|line| !line.contains(char::is_whitespace) && *line != "finished")
            .collect();
        assert_eq!(compiled, ["shop"], "{output}");
        assert!(output.contains("shop/other\t(cached)"), "{output}");
    }

    let add = "go get example.com/second && sed -i 's/first/second/; s/41/42/' shop.go";
    project.assert_adds_dependency(add, &["go.mod", "go.sum", "shop.go"]);

    let text = "go env -w GOFLAGS=-run=NONE && go test ./...";
    let Attempt { check, .. } = project.attempt("", text, "invalid/attempts");
    assert!(check.contains("wrong answer"), "{check}");
}

//! A project for each toolchain, which the host has installed, built and tested.
//!
//! Each has a number of like modules. Those use real libraries, have a test each, and depend on the file that is edited.

use shotclock_testkit::Scratch;
use xtask::installers::{copy, provided, with_go, with_pnpm, with_rustup, with_uv};
use xtask::registry::{Registry, publish_go_module, publish_wheels};

use super::Work;

pub struct Project {
    pub scratch: Scratch,
    /// Shell text that builds the project and runs its tests.
    pub test: &'static str,
    /// The source that has the words `revision 0`.
    pub edited: &'static str,
    /// What is measured with this tool alone.
    pub other_work: Option<Work>,
}

impl Project {
    fn installed_by(self, install: &str) -> Self {
        self.scratch.sh(&format!(
            "set -e; cd work; exec >&2; {install}; git init -q; git add .
             git -c user.name=t -c user.email=t@example.com commit -qm start; {}",
            self.test
        ));
        self
    }
}

/// Writes `text` to `path` in the workspace for each module, with its number for `NUMBER` in both.
fn write_modules(scratch: &Scratch, modules: usize, path: &str, text: &str) {
    for number in (0..modules).map(|number| number.to_string()) {
        scratch.write(&format!("work/{}", path.replace("NUMBER", &number)), text.replace("NUMBER", &number));
    }
}

const RUST_MODULE: &str = r##"#[derive(Debug, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct Order {
    pub id: u32,
    pub code: String,
}

pub fn describe(json: &str) -> Option<String> {
    let order: Order = serde_json::from_str(json).ok()?;
    let is_valid = regex::Regex::new("^[a-z]+$").ok()?.is_match(&order.code);
    is_valid.then(|| format!("{} of {}", order.id, crate::revision()))
}

#[test]
fn describes() {
    assert!(describe(r#"{"id": NUMBER, "code": "abc"}"#).unwrap().starts_with("NUMBER of revision"));
}
"##;

pub fn cargo(scratch: Scratch, modules: usize) -> Project {
    let scratch = with_rustup(scratch).file("work/.gitignore", "/target\n");
    let libraries = provided("RUST_LIBRARIES");
    copy(&scratch, &libraries.join("registry"), "home/.cargo/registry");
    for file in ["Cargo.toml", "Cargo.lock"] {
        copy(&scratch, &libraries.join(file), &format!("work/{file}"));
    }
    let mut library: String = (0..modules).map(|number| format!("pub mod order{number};\n")).collect();
    library += "pub fn revision() -> &'static str { \"revision 0\" }\n";
    scratch.write("work/src/lib.rs", library);
    write_modules(&scratch, modules, "src/orderNUMBER.rs", RUST_MODULE);
    Project { scratch, test: "cargo test", edited: "src/lib.rs", other_work: None }
        .installed_by("cargo fetch --offline")
}

const GO_MODULE: &str = r#"package order

import (
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"gopkg.in/yaml.v3"
	"shop"
)

func Describe(text string) (string, error) {
	var order struct{ ID int }
	err := yaml.Unmarshal([]byte(text), &order)
	return message.NewPrinter(language.English).Sprintf("%d of %s", order.ID, shop.Revision), err
}
"#;
const GO_TEST: &str = r#"package order

import (
	"github.com/google/go-cmp/cmp"
	"shop"
	"testing"
)

func TestDescribe(t *testing.T) {
	text, err := Describe("id: NUMBER")
	if diff := cmp.Diff("NUMBER of "+shop.Revision, text); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}
"#;

pub fn go(scratch: Scratch, modules: usize) -> Project {
    let scratch = with_go(scratch).file("work/shop.go", "package shop\n\nconst Revision = \"revision 0\"\n");
    let libraries = [
        ("github.com/google/go-cmp", "v0.1.0"),
        ("golang.org/x/text", "v0.1.0"),
        ("gopkg.in/yaml.v3", "v3.0.0"),
    ];
    for (module, version) in libraries {
        copy(&scratch, &provided("GO_LIBRARIES").join(module), &format!("{module}@{version}"));
        publish_go_module(&scratch, module, version);
    }
    // Each package has a test program of its own to link.
    let packages = modules.div_ceil(10);
    write_modules(&scratch, packages, "orderNUMBER/order.go", GO_MODULE);
    write_modules(&scratch, packages, "orderNUMBER/order_test.go", GO_TEST);
    let registry = Registry::serve(scratch.path("registry"));
    // Go dates each entry of its cache anew when it uses one that is over an hour old.
    let age_caches = "find home/.cache/go-build -type f -exec touch -d '3 hours ago' {} +";
    let other_work = Some(Work::TestAfterPause { age_caches });
    Project { scratch, test: "go test ./...", edited: "shop.go", other_work }.installed_by(&format!(
        "go env -w GOPROXY={} GOSUMDB=off GOFLAGS=-modcacherw; go mod init shop; go mod tidy -e",
        registry.url()
    ))
}

const TYPESCRIPT_MODULE: &str = r#"import { formatISO } from "date-fns/formatISO";
import { z } from "zod";
import { revision } from "./revision.js";

const Order = z.object({ id: z.number(), placed: z.coerce.date() });

export function describe(json: string): string {
  const order = Order.parse(JSON.parse(json));
  return `${order.id} of ${revision} at ${formatISO(order.placed)}`;
}
"#;
const TYPESCRIPT_TEST: &str = r#"import { expect, test } from "vitest";
import { describe } from "./orderNUMBER.js";

test("describes", (): void => {
  expect(describe('{"id": NUMBER, "placed": 0}')).toContain("NUMBER of revision");
});
"#;
const TSCONFIG: &str = r#"{
  "compilerOptions": { "module": "nodenext", "strict": true, "skipLibCheck": true, "noEmit": true, "incremental": true }
}"#;

pub fn pnpm(scratch: Scratch, modules: usize) -> Project {
    let scratch = with_pnpm(scratch)
        .file("work/.gitignore", "node_modules/\n*.tsbuildinfo\n")
        .file("work/tsconfig.json", TSCONFIG)
        .file("work/src/revision.ts", "export const revision: string = \"revision 0\";\n");
    let libraries = provided("NODE_LIBRARIES");
    copy(&scratch, &libraries.join("store"), "home/.local/share/pnpm/store");
    copy(&scratch, &libraries.join("cache"), "home/.cache");
    for file in ["package.json", "pnpm-lock.yaml"] {
        copy(&scratch, &libraries.join(file), &format!("work/{file}"));
    }
    write_modules(&scratch, modules, "src/orderNUMBER.ts", TYPESCRIPT_MODULE);
    // Each file of tests has a process of its own, which loads the libraries anew.
    write_modules(&scratch, modules.div_ceil(20), "src/orderNUMBER.test.ts", TYPESCRIPT_TEST);
    let command = "pnpm install --offline";
    let other_work = Some(Work::Reinstall { folder: "node_modules", command });
    Project { scratch, test: "pnpm test", edited: "src/revision.ts", other_work }.installed_by(command)
}

const PYTHON_MODULE: &str = r#"import pydantic
import sympy

import shop


class Order(pydantic.BaseModel):
    price: str


def describe(json: str) -> str:
    return f"{sympy.sympify(Order.model_validate_json(json).price)} of {shop.REVISION}"
"#;
const PYTHON_TEST: &str = r#"from shop.orderNUMBER import describe


def test_describes() -> None:
    assert describe('{"price": "2 * NUMBER / 2"}').startswith("NUMBER of revision")
"#;
const PYPROJECT: &str = r#"[project]
name = "shop"
version = "1.0.0"
dependencies = ["pydantic", "sympy"]

[dependency-groups]
dev = ["pytest"]

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[tool.uv]
environments = ["sys_platform == 'linux'"]
"#;

pub fn uv(scratch: Scratch, modules: usize) -> Project {
    let registry = Registry::serve(scratch.path("registry"));
    let index = format!("[[tool.uv.index]]\nurl = '{}'\ndefault = true\n", registry.url());
    let scratch = with_uv(scratch)
        .file("work/.gitignore", "__pycache__/\n")
        .file("work/pyproject.toml", format!("{PYPROJECT}\n{index}"))
        .file("work/src/shop/__init__.py", "REVISION: str = \"revision 0\"\n");
    publish_wheels(&scratch, &provided("WHEELS"));
    publish_wheels(&scratch, &provided("PYTHON_LIBRARIES"));
    write_modules(&scratch, modules, "src/shop/orderNUMBER.py", PYTHON_MODULE);
    write_modules(&scratch, modules, "tests/test_orderNUMBER.py", PYTHON_TEST);
    let other_work = Some(Work::Reinstall { folder: ".venv", command: "uv sync --offline" });
    Project { scratch, test: "uv run pytest", edited: "src/shop/__init__.py", other_work }
        .installed_by("uv sync --managed-python")
}

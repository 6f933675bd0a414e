//! A Deno project, whose packages stay in the cache in the user's home.

use xtask::installers::{copy, prepend_to_path, provided};

use super::npm::javascript_project;

const TEST: &str = r#"import { answer } from "./shop.ts";
Deno.test("answer", (): void => { if (answer !== 42) throw new Error("wrong answer"); });
"#;

#[test]
fn deno_works_from_the_hosts_cache() {
    let mut project = javascript_project("deno test shop_test.ts", "");
    project.scratch.sh("rm work/*.js work/package.json");
    copy(&project.scratch, &provided("DENO"), "home/.deno/bin/deno");
    project.scratch = prepend_to_path(project.scratch, "home/.deno/bin")
        .file("work/deno.json", "{}")
        .file("work/shop.ts", "import one from 'first';\nexport const answer: number = 41 * one;\n")
        .file("work/shop_test.ts", TEST);
    project.install("deno add npm:first");

    project.assert_fixed_by("sed -i s/41/42/ shop.ts");
    let add = "deno add npm:second && sed -i 's/first/second/; s/41/42/' shop.ts";
    project.assert_adds_dependency(add, &["deno.json", "deno.lock", "shop.ts"]);
}

//! A page that is tested with Playwright, in a Chromium from the user's cache.

use xtask::installers::{copy, provided, with_nvm};

use super::{CREDENTIAL, Project};

const TEST: &str = r#"import assert from "node:assert";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { chromium } from "playwright-core";

const server = createServer((_, response) => response.end(readFileSync("index.html"))).listen(0, "127.0.0.1");
const browser = await chromium.launch({ channel: "chromium" });
const page = await browser.newPage();
await page.goto(`http://localhost:${server.address().port}`);
await page.click("button");
const answer = await page.textContent("button");
await page.screenshot();
await browser.close();
server.close();
assert.equal(answer, "42");
"#;

#[test]
fn playwright_drives_the_hosts_chromium() {
    let mut project = Project::new("node test.mjs", "work/node_modules");
    project.scratch = with_nvm(project.scratch)
        .file("home/.cache/ms-playwright/mcp-chrome/Cookies", CREDENTIAL)
        .file("work/.gitignore", "node_modules/\n")
        .file("work/index.html", "<!doctype html><button onclick='this.textContent = 41'>Ask</button>")
        .file("work/test.mjs", TEST);
    copy(&project.scratch, &provided("PLAYWRIGHT"), "work/node_modules/playwright-core");
    project.install(&format!(
        r#"program=$(node -p 'require("playwright-core").chromium.executablePath()'); folder=$(dirname $program)
           mkdir -p $folder; cp -RL {}/. $folder; mv $folder/chromium $program"#,
        provided("CHROMIUM_FOLDER").display()
    ));

    project.assert_fixed_by("sed -i s/41/42/ index.html");
    // Playwright passes the proxy's variables on, and the page's own server must not be asked through it.
    project.attempt(&project.online(), "sed -i s/41/42/ index.html && node test.mjs", "succeeded");
}

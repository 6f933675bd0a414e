// A walk through the pages. The tests share one tab, in order.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";

import {
  HOSTILE, ORIGIN, SHOTCLOCK_BIN, api, dir, env, page, repositoryOf, serve, server, signIn, step, submit, takeScreenshots,
  waitForStatus, waitForTranscript,
} from "./harness.mjs";

/** A run with something in every lane of its timeline. */
function submitShowcase() {
  const check = "sleep 1.2; grep -q round price.py || { echo 'FAILED test_total: 0.30000000000000004 != 0.3'; exit 1; }";
  const workspace = repositoryOf("shop", { "price.py": "def total(items):\n    return sum(item.price for item in items)\n", "test.sh": check });
  const settings = {
    name: "fix-the-tests", workspace, prompt: "Make the failing test pass, then publish the branch.", briefing: false, report: {},
    limits: { total: "18s" }, validate: { command: "sh test.sh" }, approvals: { ask: ["shell(git branch *)"] },
  };
  return submit("7c41e9a2", settings,
    [step("think", "1200ms"), step("say", "The total ignores quantities."), step("background", `{ run = "sleep 60", description = "dev server" }`),
      step("run", "sleep 1.5; sed -i 's/item.price/item.price * item.quantity/' price.py"), step("think", "900ms"), step("report", "Totals count quantities.")],
    [step("think", "1500ms"), step("say", "It also has to round to cents."), step("run", "sleep 1; sed -i 's/sum(.*)/round(&, 2)/' price.py"),
      step("think", "600ms"), step("run", "git branch fix-totals"), step("think", "800ms"),
      step("usage", "{ input_tokens = 48200, output_tokens = 3100, cost_usd = 0.19 }"), step("report", "Totals count quantities, and round to cents.")]);
}

test("signing in leads to the page that was asked for", async () => {
  await submitShowcase();
  await page.goto(`${ORIGIN}/approvals`);
  await takeScreenshots("sign-in");
  await signIn("wrong");
  await page.getByText("That is not the operator's token").waitFor();
  await signIn("operator");
  await page.getByRole("heading", { name: "Approvals" }).waitFor();
  assert.equal(await page.evaluate(() => document.cookie), "");
});

test("a request appears in the inbox and is approved by keyboard", async () => {
  await page.getByText("command: git branch fix-totals").waitFor();
  await takeScreenshots("approvals");
  await page.locator(`#run-7c41e9a2-a1`).focus();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.getByText("Nothing is waiting").waitFor();
  await page.goto(`${ORIGIN}/runs/7c41e9a2`);
  await waitForStatus("succeeded");
  await page.getByText("+    return round(").waitFor();
  assert.deepEqual(await page.locator(".lanes > span").allTextContents(), ["", "Iteration", "Model", "Tools", "Background", "Checks", "Paused"]);
  await page.reload();
  await takeScreenshots("run");
});

test("a live run with hostile text is watched, denied, answered, steered, cancelled and resumed", async () => {
  await submit("live", { name: HOSTILE, approvals: { ask: ["shell(rm *)"] } },
    [step("say", HOSTILE), step("run", `echo '${HOSTILE}'; echo '${HOSTILE}' > "$SHOTCLOCK_OUTPUT_DIR/<img src=x>.html"`),
      step("run", `rm -rf '${HOSTILE}' \u202e`), step("ask", HOSTILE), step("listen", true), step("say", "Turning left."), step("hang", true)],
    [step("say", "Back again.")]);
  await page.goto(ORIGIN);
  await page.locator("#run-live").click();
  await waitForTranscript(HOSTILE);
  await page.locator(".request").getByText(`rm -rf '${HOSTILE}' \\u{202e}`).waitFor();
  await takeScreenshots("hostile");

  // What is being typed outlasts the page's updates.
  await page.getByLabel("A message for the agent").fill("turn left");
  await page.getByLabel("A reason to deny it").fill("too risky");
  await page.keyboard.press("Enter");
  await waitForTranscript("a1 denied: too risky");
  await page.getByLabel("Your answer").fill("blue");
  await page.getByRole("button", { name: "Answer" }).click();
  await waitForStatus("running");
  const countdown = await page.getByRole("timer").textContent();
  await page.getByRole("timer").filter({ hasNotText: countdown }).waitFor();
  await page.getByRole("button", { name: "Send" }).click();
  await waitForTranscript("Turning left.");

  server.kill("SIGKILL");
  await once(server, "exit");
  await page.getByText("The server does not answer").waitFor();
  await serve();
  await page.getByText("The server does not answer").waitFor({ state: "hidden" });
  page.once("dialog", (dialog) => dialog.accept());
  await page.getByRole("button", { name: "Cancel run" }).click();
  await waitForStatus("cancelled");
  assert.equal(await page.locator("#transcript").getByText("Turning left.").count(), 1);

  await page.getByLabel("More time").fill("soon");
  await page.getByRole("button", { name: "Resume" }).click();
  await page.getByRole("alert").getByText("not a duration").waitFor();
  await page.getByLabel("More time").fill("+5m");
  await page.getByRole("button", { name: "Resume" }).click();
  await waitForStatus("succeeded");
  await page.getByText("Files", { exact: true }).click();
  await page.getByRole("link", { name: "<img src=x>.html" }).click();
  assert.equal((await page.locator("body").textContent()).trim(), HOSTILE);
});

test("the list is live and can be filtered, and a timeout shows what was open", async () => {
  await page.goto(ORIGIN);
  await submit("b90d13f7", { name: "nightly-bump", limits: { total: "3s", wrap_up: "off", idle: "off" } }, [step("think", "700ms"), step("run", "sleep 600 # npm install")]);
  await submit("e52a6c08", { name: "review" }, [step("fail", `{ message = "the key was refused", reason = "auth" }`)]);
  await submit("1f7b30dd", { name: "review" }, [step("usage", "{ cost_usd = 0.04 }"), step("think", "10m")]);
  await page.getByText("timed_out/total").last().waitFor();
  await takeScreenshots("runs");
  await page.getByLabel("State or outcome").selectOption("timed_out");
  await page.getByRole("button", { name: "Filter" }).click();
  await page.waitForURL(/status=timed_out/);
  await page.locator(".runs a").click();
  await page.getByText(/Open for .*sleep 600/).waitFor();
  await takeScreenshots("timed-out");
});

test("a page on another port cannot act with the cookie, and a link from another site needs no second sign-in", async () => {
  const form = `<form method=post action=${ORIGIN}/v1/runs/1f7b30dd/cancel><button>Go</button></form><a href=${ORIGIN}/runs/live>Look</a>`;
  const other = createServer((_, response) => response.setHeader("content-type", "text/html").end(form)).listen(7411, "127.0.0.1").unref();
  await once(other, "listening");
  await page.goto("http://127.0.0.1:7411");
  const [refused] = await Promise.all([page.waitForResponse(/cancel/), page.getByRole("button").click()]);
  assert.equal(refused.status(), 403);
  assert.equal((await api("/v1/runs/1f7b30dd")).state, "running");
  await page.goto("http://localhost:7411");
  await page.getByRole("link").click();
  await waitForStatus("succeeded");
});

test("a reviewer can only look and decide", async () => {
  await page.getByRole("button", { name: "Sign out" }).click();
  await signIn("reviewer");
  await waitForStatus("succeeded");
  await page.goto(`${ORIGIN}/runs/1f7b30dd`);
  await waitForStatus("running");
  assert.deepEqual(await page.getByRole("button").allTextContents(), ["Sign out"]);
});

test("a single-use link works without signing in", async () => {
  await page.context().clearCookies();
  // The open page reloads itself once it is signed out, which would interrupt the visit to the link.
  await page.getByLabel("Token").waitFor();
  const hook = { hooks: { on_approval: "notify.sh" }, files: { "notify.sh": `#!/bin/sh\necho $SHOTCLOCK_APPROVAL_URL > ${dir}/link` } };
  await submit("deploy", { ...hook, approvals: { ask: ["shell"], park_after: "1ms" } }, [step("run", "echo deployed")], [step("run", "echo deployed")]);
  await api("/v1/runs/deploy?wait=60");
  const link = readFileSync(join(dir, "link"), "utf8").trim();
  await page.goto(link);
  await takeScreenshots("link");
  await page.getByRole("button", { name: "Approve" }).click();
  await page.getByRole("heading", { name: "Approved" }).waitFor();
  assert.equal((await api("/v1/runs/deploy?wait=60")).outcome, "succeeded");
  assert.equal((await page.goto(link)).status(), 410);
});

test("a run's page works as a file", async () => {
  execFileSync(SHOTCLOCK_BIN, ["show", "live", "--html", join(dir, "live.html")], { env });
  await page.goto(`file://${dir}/live.html`);
  await waitForTranscript(HOSTILE);
  assert.equal(await page.locator("main").evaluate((main) => getComputedStyle(main).display), "flex");
});

// The pages with real agents, behind a proxy that ends TLS, and for a run on another machine.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { test } from "node:test";

import {
  ORIGIN, SHOTCLOCK_BIN, api, browser, env, eventually, folderOf, openTab, scriptOf, serve, step, submit, takeScreenshots,
} from "./harness.mjs";
import { startModel } from "./model.mjs";

const KEYS = { ANTHROPIC_API_KEY: "sk-ant-made-up-0123456789" };
const MODELS = { claude: "claude-sonnet-4-6", pi: "anthropic/claude-sonnet-4-5" };

/** A real agent may be slow to start on a busy machine. */
async function startAgent(context, id, kind, scripts, settings = {}) {
  await serve(ORIGIN, KEYS);
  const agent = { kind, model: MODELS[kind], base_url: await startModel(context, scripts), ...settings.agent };
  await api(`/v1/runs?id=${id}`, { prompt: "Do the main task.", ...settings, agent });
  const { tab } = await openTab(context, `/runs/${id}`);
  tab.setDefaultTimeout(90_000);
  return tab;
}

/** The first output below the call that has `text`. */
const resultOf = (tab, text) => tab.locator("#transcript [data-call]", { hasText: text }).locator("~ li:has(pre)").first();

for (const kind of ["claude", "pi"]) {
  test(`each of ${kind}'s parallel calls has its own result below it, live and after a reload`, async (context) => {
    // Claude Code runs only calls that change nothing side by side.
    const name = kind === "claude" ? "Bash" : "bash";
    const calls = ["sleep 1.5; cat slow.txt", "cat quick.txt", "false"].map((command) => ({ name, input: { command } }));
    const workspace = folderOf(kind, { "slow.txt": "tortoise\n", "quick.txt": "hare\n" });
    const tab = await startAgent(context, kind, kind, { "main task": [calls] }, { workspace });
    await tab.locator("#verdict", { hasText: "succeeded" }).waitFor();
    for (const look of [async () => {}, () => tab.reload()]) {
      await look();
      assert.match(await resultOf(tab, "slow.txt").textContent(), /^\s*tortoise\s*$/);
      assert.match(await resultOf(tab, "quick.txt").textContent(), /^\s*hare\s*$/);
      assert.match(await resultOf(tab, "false").getAttribute("class"), /bad/);
    }
  });
}

test("a subagent's calls are set in from the agent's own", async (context) => {
  const helper = { name: "Agent", input: { description: "Count the files", prompt: "Do the side task." } };
  const tab = await startAgent(context, "nested", "claude", {
    "main task": [["I will ask a helper.", helper]],
    "side task": [[{ name: "Bash", input: { command: "echo seven files" } }], ["There are seven."]],
  });
  await tab.locator("#verdict", { hasText: "succeeded" }).waitFor();
  await tab.locator("#transcript .nested[data-call]", { hasText: "echo seven files" }).waitFor();
  await tab.locator("#transcript .nested pre", { hasText: /^seven files$/ }).waitFor();
  await tab.locator("#transcript [data-call]:not(.nested)", { hasText: "Count the files" }).waitFor();
  await takeScreenshots("subagent", tab);
});

test("an edit, a call to an MCP server and a multiple-choice question are each decided on a card", async (context) => {
  const workspace = folderOf("cards", { "config.ini": "retries = 1\n" });
  const file_path = join(workspace, "config.ini");
  const options = [{ label: "Europe", description: "Near the users" }, { label: "America", description: "Near the data" }];
  const answers = [
    [{ name: "Read", input: { file_path } }],
    [{ name: "Edit", input: { file_path, old_string: "retries = 1", new_string: "retries = 3" } }],
    [{ name: "mcp__memory__search_nodes", input: { query: "regions" } }],
    [{ name: "AskUserQuestion", input: { questions: [{ question: "Which region?", header: "Region", multiSelect: false, options }] } }],
  ];
  const settings = { workspace, agent: { mcp: { memory: { command: ["mcp-server-memory"] } } }, approvals: { default: "ask", allow: ["read"] }, validate: { command: "true" } };
  const tab = await startAgent(context, "cards", "claude", { "main task": answers }, settings);

  await tab.locator("#request-cards-a1").getByText(/old_string: retries = 1/).getByText(/new_string: retries = 3/).waitFor();
  await tab.locator("#allow-cards-a1").click();
  await tab.locator("#request-cards-a2", { hasText: /search_nodes[^]*query: regions/ }).waitFor();
  await tab.locator("#deny-cards-a2").click();
  await tab.locator("#request-cards-a3", { hasText: /Which region\?[^]*Near the data/ }).waitFor();
  await takeScreenshots("cards", tab);
  await tab.getByRole("button", { name: "America" }).click();
  await tab.locator("#verdict", { hasText: "succeeded" }).waitFor();
  await tab.locator("#transcript").getByText("a3 answered: America").waitFor();
  assert.equal(readFileSync(file_path, "utf8"), "retries = 3\n");
});

test("the cookie and an approval link work behind a proxy that ends TLS", async (context) => {
  const publicUrl = "https://localhost:7443";
  const cwd = folderOf("tls", {});
  execFileSync("sh", ["-c", "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out cert 2>/dev/null"], { cwd });
  const proxy = https.createServer({ key: readFileSync(join(cwd, "key")), cert: readFileSync(join(cwd, "cert")) }, (incoming, outgoing) => {
    const pass = (answer) => answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers));
    const headers = { ...incoming.headers, host: "127.0.0.1:7410" };
    incoming.pipe(http.request(ORIGIN + incoming.url, { method: incoming.method, headers }, pass).on("error", () => outgoing.destroy()));
  });
  await once(proxy.listen(7443, "127.0.0.1"), "listening");
  context.after(() => proxy.close().closeAllConnections());
  await serve(publicUrl);
  const hook = { hooks: { on_approval: "notify.sh" }, files: { "notify.sh": `#!/bin/sh\necho $SHOTCLOCK_APPROVAL_URL >> ${cwd}/links` } };
  await submit("proxied", { ...hook, approvals: { ask: ["shell"] } }, [step("run", "echo one"), step("run", "echo two")]);

  const session = await browser.newContext({ ignoreHTTPSErrors: true });
  context.after(() => session.close());
  const tab = await session.newPage();
  await eventually("there is a link", () => existsSync(join(cwd, "links")) && readFileSync(join(cwd, "links"), "utf8").endsWith("\n"));
  await tab.goto(readFileSync(join(cwd, "links"), "utf8").trim());
  await tab.getByRole("button", { name: "Approve" }).click();
  await tab.getByRole("heading", { name: "Approved" }).waitFor();
  assert.ok(tab.url().startsWith(publicUrl));

  await tab.goto(`${publicUrl}/runs/last`);
  await tab.getByLabel("Token").fill("reviewer");
  await tab.keyboard.press("Enter");
  await tab.locator("#allow-proxied-a2").click();
  await tab.locator("#verdict", { hasText: "succeeded" }).waitFor();
  assert.equal(tab.url(), `${publicUrl}/runs/proxied`);
  assert.deepEqual((await session.cookies()).map(({ secure, httpOnly }) => [secure, httpOnly]), [[true, true]]);
});

test("a run that reports from another machine is decided on the page", async (context) => {
  await serve();
  const cwd = folderOf("elsewhere", {
    "job.toml": `prompt = "Deploy."\nworkspace = "work"\nagent = { kind = "script", script = "agent.toml" }\napprovals.ask = ["shell"]`,
    "agent.toml": scriptOf([step("run", "touch deployed")]), "work/file": "",
  });
  const flags = ["run", "job.toml", "--name", "remote", "--report-to", ORIGIN];
  const exited = once(spawn(SHOTCLOCK_BIN, flags, { cwd, env: { ...env, SHOTCLOCK_HOME: join(cwd, "state") }, stdio: "ignore" }), "exit");
  const { tab } = await openTab(context, "/approvals");
  await tab.locator("#request-remote-a1").getByText("on another machine").waitFor();
  await tab.locator("#allow-remote-a1").click();
  assert.deepEqual(await exited, [0, null]);
  await tab.goto(`${ORIGIN}/runs/remote`);
  await tab.locator(".changed summary", { hasText: "deployed" }).waitFor();
  assert.equal(await tab.getByRole("button", { name: "Undo" }).count(), 0);
});

// A server and a real Chromium for one file of tests, and what those tests do with them.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, afterEach, before } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import axe from "axe-core";
import { chromium } from "playwright-core";

const { CHROMIUM, SCREENSHOTS, PATH } = process.env;
export const { SHOTCLOCK_BIN } = process.env;
export const ORIGIN = "http://127.0.0.1:7410";
export const HOSTILE = `</pre></p><script>window.pwned=1</script><img src=x onerror=window.pwned=1><a href=javascript:1>`;
const SCREENS = { desktop: { width: 1200, height: 900 }, phone: { width: 375, height: 740 } };
export const dir = mkdtempSync(join(tmpdir(), "pages"));
export const env = { PATH, HOME: dir, SHOTCLOCK_HOME: join(dir, "state"), SHOTCLOCK_TOKEN: "operator", SHOTCLOCK_REVIEWER_TOKEN: "reviewer" };
const faults = [];
export let server;
export let browser;
export let page;

/** Starts the server, in the place of any that is running. */
export async function serve(publicUrl = ORIGIN, variables = {}) {
  if (server?.kill("SIGKILL")) await once(server, "exit");
  server = spawn(SHOTCLOCK_BIN, ["serve", "--public-url", publicUrl], { env: { ...env, ...variables }, stdio: ["ignore", "ignore", "pipe"] });
  await once(server.stderr, "data");
}

export async function api(path, body) {
  const headers = { authorization: "Bearer operator", "content-type": "application/json" };
  const response = await fetch(ORIGIN + path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  assert.ok(response.ok, await response.clone().text());
  return response.json();
}

/** One step of the script agent, as TOML. A string that is an inline table is taken as it stands. */
export function step(kind, value) {
  const isText = typeof value === "string" && !value.startsWith("{ ");
  return `{ ${kind} = ${isText ? JSON.stringify(value) : value} }`;
}

export const scriptOf = (...turns) => turns.map((steps) => `[[turn]]\nsteps = [${steps.join(", ")}]\n`).join("");

/** Writes `files` into a new folder, and returns its path. */
export function folderOf(name, files) {
  mkdirSync(join(dir, name));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name, path)), { recursive: true });
    writeFileSync(join(dir, name, path), content);
  }
  return join(dir, name);
}

export function repositoryOf(name, files) {
  const cwd = folderOf(name, files);
  execFileSync("sh", ["-c", "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m start"], { cwd });
  return cwd;
}

/** Returns the run's record once it has ended or parked. */
export async function atRest(run) {
  let record;
  await eventually(`${run} is at rest`, async () => ["ended", "parked"].includes((record = await api(`/v1/runs/${run}?wait=20`)).state));
  return record;
}

export function submit(id, settings, ...turns) {
  const files = { "agent.toml": scriptOf(...turns), ...settings.files };
  return api(`/v1/runs?id=${id}`, { prompt: "Do the task.", agent: { kind: "script", script: "agent.toml" }, ...settings, files });
}

/** The text whose contrast fails WCAG AA. */
async function hardToRead(tab) {
  await tab.evaluate(axe.source);
  const { violations } = await tab.evaluate(() => window.axe.run({ runOnly: ["color-contrast"] }));
  return violations.flatMap((violation) => violation.nodes.map((node) => `${node.html}: ${node.any[0].message}`));
}

/** Also checks that the page fits each screen, and can be read in the light and in the dark. */
export async function takeScreenshots(name, tab = page) {
  for (const [screen, size] of Object.entries(SCREENS)) {
    await tab.setViewportSize(size);
    for (const colorScheme of ["dark", "light"]) {
      await tab.emulateMedia({ colorScheme });
      await tab.screenshot({ path: join(SCREENSHOTS, `${name}-${screen}-${colorScheme}.png`), fullPage: true, caret: "initial" });
      if (screen === "desktop") assert.deepEqual(await hardToRead(tab), [], `${name} in the ${colorScheme}`);
    }
    assert.ok(await tab.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is wider than a ${screen}`);
  }
  await tab.setViewportSize(SCREENS.desktop);
}

export const waitForStatus = (text) => page.locator("#verdict", { hasText: text }).waitFor();
export const waitForTranscript = (text) => page.locator("#transcript").getByText(text).first().waitFor();

export async function signIn(token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

/** Polls until `condition` gives something true. */
export async function eventually(what, condition) {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
    await sleep(20);
  }
}

/** The ids of the requests of `run` that wait for a person. */
export async function pendingIn(run) {
  const { approvals } = await api(`/v1/runs/${run}`);
  return approvals.map((approval) => approval.id);
}

/** Starts a run whose one call waits for a person, and returns once it does. */
export async function submitRequest(id, command = `echo ${id}`) {
  await submit(id, { approvals: { ask: ["shell"] } }, [step("run", command)]);
  await eventually(`${id} asks`, async () => (await pendingIn(id)).length === 1);
}

/** Starts a run that asks about `count` calls at once. A shell stands in for Claude Code. */
export async function submitRequests(id, count) {
  let script = "read -r _\n";
  for (let number = 1; number <= count; number++) {
    const request = { subtype: "can_use_tool", tool_name: "Bash", tool_use_id: `t${number}`, input: { command: `echo ${number}` } };
    script += `echo '${JSON.stringify({ type: "control_request", request_id: `r${number}`, request })}'\n`;
  }
  const agent = { kind: "claude", login: "none", command: ["sh", "-c", `${script}sleep 600`] };
  await api(`/v1/runs?id=${id}`, { prompt: "Do the task.", agent, approvals: { ask: ["shell"] } });
  await eventually(`${id} asks`, async () => (await pendingIn(id)).length === count);
}

export async function cancelRuns(...ids) {
  for (const id of ids) {
    const { state } = await api(`/v1/runs/${id}`);
    if (state !== "ended") await api(`/v1/runs/${id}/cancel`, {}).catch(() => api(`/v1/runs/${id}?wait=60`));
  }
}

/** A signed-in tab of its own. `decisions` lists the decisions that it sends, as `RUN/ID`. */
export async function openTab(context, path, options = {}) {
  const session = await browser.newContext({ viewport: SCREENS.desktop, ...options });
  context.after(() => session.close());
  await session.request.post(`${ORIGIN}/sign-in`, { form: { token: "operator" } });
  const tab = await session.newPage();
  const decisions = [];
  tab.on("pageerror", (error) => faults.push(error.message));
  tab.on("console", (message) => {
    if (message.text().includes("Content Security Policy")) faults.push(message.text());
  });
  tab.on("request", (request) => {
    const decided = /\/v1\/runs\/(.+)\/approvals\/(.+)/.exec(request.url());
    if (decided && request.method() === "POST") decisions.push(`${decided[1]}/${decided[2]}`);
  });
  await tab.goto(ORIGIN + path);
  return { tab, decisions };
}

const isUpdate = (request) => "shotclock-update" in request.headers();

/** Returns once the tab has taken in an update that it asked for after this call. */
export async function nextUpdate(tab) {
  await tab.waitForRequest(isUpdate);
  await tab.waitForRequest(isUpdate);
}

before(async () => {
  await serve();
  browser = await chromium.launch({ executablePath: CHROMIUM, args: ["--disable-background-networking"] });
  page = await (await browser.newContext({ viewport: SCREENS.desktop })).newPage();
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (message.text().includes("Content Security Policy")) faults.push(message.text());
  });
  page.on("request", (request) => {
    const isLocal = /^(http:\/\/(127\.0\.0\.1|localhost):|file:|data:)/.test(request.url());
    if (!isLocal) faults.push(request.url());
  });
});

afterEach(async () => {
  assert.deepEqual(faults.splice(0), []);
  assert.equal(await page.evaluate(() => window.pwned ?? document.querySelector("main img, main script, [href^=javascript]")), null);
});

after(async () => {
  await browser?.close();
  const { runs } = await api("/v1/runs");
  await Promise.all(runs.filter((run) => run.state !== "ended").map((run) => api(`/v1/runs/${run.run}/cancel`, {})));
  if (server.kill()) await once(server, "exit");
  rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
});

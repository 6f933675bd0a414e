// The pages, used as a person would in a real Chromium. The tests share one server, and the first ones one tab, in order.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

const { SHOTCLOCK_BIN, CHROMIUM, SCREENSHOTS, PATH } = process.env;
const ORIGIN = "http://127.0.0.1:7410";
const HOSTILE = `</pre></p><script>window.pwned=1</script><img src=x onerror=window.pwned=1><a href=javascript:1>`;
const SCREENS = { desktop: { width: 1200, height: 900 }, phone: { width: 375, height: 740 } };
const dir = mkdtempSync(join(tmpdir(), "pages"));
const env = { PATH, HOME: dir, SHOTCLOCK_HOME: join(dir, "state"), SHOTCLOCK_TOKEN: "operator", SHOTCLOCK_REVIEWER_TOKEN: "reviewer" };
const faults = [];
let server;
let browser;
let page;
let showcase;

async function serve() {
  server = spawn(SHOTCLOCK_BIN, ["serve", "--public-url", ORIGIN], { env, stdio: ["ignore", "ignore", "pipe"] });
  await once(server.stderr, "data");
}

async function api(path, body) {
  const headers = { authorization: "Bearer operator", "content-type": "application/json" };
  const response = await fetch(ORIGIN + path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  assert.ok(response.ok, await response.clone().text());
  return response.json();
}

/** One step of the script agent, as TOML. A string that is an inline table is taken as it stands. */
function step(kind, value) {
  const isText = typeof value === "string" && !value.startsWith("{ ");
  return `{ ${kind} = ${isText ? JSON.stringify(value) : value} }`;
}

function submit(id, settings, ...turns) {
  const script = turns.map((steps) => `[[turn]]\nsteps = [${steps.join(", ")}]\n`).join("");
  const files = { "agent.toml": script, ...settings.files };
  return api(`/v1/runs?id=${id}`, { prompt: "Do the task.", agent: { kind: "script", script: "agent.toml" }, ...settings, files });
}

/** A run with something in every lane of its timeline. */
function submitShowcase() {
  const workspace = join(dir, "shop");
  mkdirSync(workspace);
  writeFileSync(join(workspace, "price.py"), "def total(items):\n    return sum(item.price for item in items)\n");
  execFileSync("sh", ["-c", "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm start"], { cwd: workspace });
  const check = "sleep 1.2; grep -q round price.py || { echo 'FAILED test_total: 0.30000000000000004 != 0.3'; exit 1; }";
  const settings = {
    name: "fix-the-tests", workspace, prompt: "Make the failing test pass, then publish the branch.", briefing: false, report: {},
    limits: { total: "18s" }, validate: { command: "sh test.sh" }, approvals: { ask: ["shell(git branch *)"] },
  };
  writeFileSync(join(workspace, "test.sh"), check);
  return submit("7c41e9a2", settings,
    [step("think", "1200ms"), step("say", "The total ignores quantities."), step("background", `{ run = "sleep 60", description = "dev server" }`),
      step("run", "sleep 1.5; sed -i 's/item.price/item.price * item.quantity/' price.py"), step("think", "900ms"), step("report", "Totals count quantities.")],
    [step("think", "1500ms"), step("say", "It also has to round to cents."), step("run", "sleep 1; sed -i 's/sum(.*)/round(&, 2)/' price.py"),
      step("think", "600ms"), step("run", "git branch fix-totals"), step("think", "800ms"),
      step("usage", "{ input_tokens = 48200, output_tokens = 3100, cost_usd = 0.19 }"), step("report", "Totals count quantities, and round to cents.")]);
}

async function takeScreenshots(name, tab = page) {
  for (const [screen, size] of Object.entries(SCREENS)) {
    await tab.setViewportSize(size);
    for (const colorScheme of ["dark", "light"]) {
      await tab.emulateMedia({ colorScheme });
      await tab.screenshot({ path: join(SCREENSHOTS, `${name}-${screen}-${colorScheme}.png`), fullPage: true, caret: "initial" });
    }
    assert.ok(await tab.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is wider than a ${screen}`);
  }
  await tab.setViewportSize(SCREENS.desktop);
}

const waitForStatus = (text) => page.locator("#verdict", { hasText: text }).waitFor();
const waitForTranscript = (text) => page.locator("#transcript").getByText(text).first().waitFor();

async function signIn(token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

/** Polls until `condition` gives something true. */
async function eventually(what, condition) {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
    await sleep(20);
  }
}

/** The ids of the requests of `run` that wait for a person. */
async function pendingIn(run) {
  const { approvals } = await api(`/v1/runs/${run}`);
  return approvals.map((approval) => approval.id);
}

/** Starts a run whose one call waits for a person, and returns once it does. */
async function submitRequest(id, command = `echo ${id}`) {
  await submit(id, { approvals: { ask: ["shell"] } }, [step("run", command)]);
  await eventually(`${id} asks`, async () => (await pendingIn(id)).length === 1);
}

/** Starts a run that asks about `count` calls at once. A shell stands in for Claude Code. */
async function submitRequests(id, count) {
  let script = "read -r _\n";
  for (let number = 1; number <= count; number++) {
    const request = { subtype: "can_use_tool", tool_name: "Bash", tool_use_id: `t${number}`, input: { command: `echo ${number}` } };
    script += `echo '${JSON.stringify({ type: "control_request", request_id: `r${number}`, request })}'\n`;
  }
  const agent = { kind: "claude", login: "none", command: ["sh", "-c", `${script}sleep 600`] };
  await api(`/v1/runs?id=${id}`, { prompt: "Do the task.", agent, approvals: { ask: ["shell"] } });
  await eventually(`${id} asks`, async () => (await pendingIn(id)).length === count);
}

async function cancelRuns(...ids) {
  for (const id of ids) {
    const { state } = await api(`/v1/runs/${id}`);
    if (state !== "ended") await api(`/v1/runs/${id}/cancel`, {}).catch(() => api(`/v1/runs/${id}?wait=60`));
  }
}

/** A signed-in tab of its own. `decisions` lists the decisions that it sends, as `RUN/ID`. */
async function openTab(context, path, options = {}) {
  const session = await browser.newContext({ viewport: SCREENS.desktop, ...options });
  context.after(() => session.close());
  await session.request.post(`${ORIGIN}/sign-in`, { form: { token: "operator" } });
  const tab = await session.newPage();
  const decisions = [];
  tab.on("pageerror", (error) => faults.push(error.message));
  tab.on("request", (request) => {
    const decided = /\/v1\/runs\/(.+)\/approvals\/(.+)/.exec(request.url());
    if (decided) decisions.push(`${decided[1]}/${decided[2]}`);
  });
  await tab.goto(ORIGIN + path);
  return { tab, decisions };
}

/** The middle of a button, once it takes clicks. */
async function aimAt(button) {
  await button.click({ trial: true });
  const { x, y, width, height } = await button.boundingBox();
  return [x + width / 2, y + height / 2];
}

/**
 * Clicks the button `id` in the very task in which an update makes it appear or move, as a person does who
 * was already on the way to that spot. Unlike a real pointer, this cannot be late on a busy machine.
 */
function clickOnceItMoves(tab, id) {
  return tab.evaluate((target) => {
    const top = () => document.getElementById(target)?.getBoundingClientRect().top;
    const start = top();
    const observer = new MutationObserver(() => {
      if (top() === start) return;
      observer.disconnect();
      for (const type of ["pointerdown", "pointerup", "click"]) {
        document.getElementById(target).dispatchEvent(new PointerEvent(type, { bubbles: true, cancelable: true, detail: 1 }));
      }
      document.body.dataset.clicked = target;
    });
    observer.observe(document.body, { childList: true, subtree: true });
  }, id);
}

const isUpdate = (request) => "shotclock-update" in request.headers();

/** Returns once the tab has taken in an update that it asked for after this call. */
async function nextUpdate(tab) {
  await tab.waitForRequest(isUpdate);
  await tab.waitForRequest(isUpdate);
}

before(async () => {
  await serve();
  showcase = await submitShowcase();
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
  server.kill();
  rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
});

test("signing in leads to the page that was asked for", async () => {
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
  await page.locator(`#run-${showcase.run}-a1`).focus();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.getByText("Nothing is waiting").waitFor();
  await page.goto(`${ORIGIN}/runs/${showcase.run}`);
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
  await waitForTranscript("a1 denied too risky");
  await page.getByLabel("Your answer").fill("blue");
  await page.getByRole("button", { name: "Answer" }).click();
  await waitForStatus("running");
  const countdown = await page.getByRole("timer").textContent();
  await page.getByRole("timer").filter({ hasNotText: countdown }).waitFor();
  await page.getByRole("button", { name: "Send" }).click();
  await waitForTranscript("Turning left.");

  server.kill("SIGKILL");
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

for (const pointer of ["click", "tap"]) {
  for (const place of ["inbox", "run"]) {
    test(`a double ${pointer} on the ${place} page decides one request`, async (context) => {
      const run = `${pointer}-${place}`;
      const gaps = [80, 200, 400];
      await submitRequests(run, gaps.length + 1);
      context.after(() => cancelRuns(run));
      const { tab, decisions } = await openTab(context, place === "inbox" ? "/approvals" : `/runs/${run}`, { hasTouch: true });
      const press = (spot) => (pointer === "tap" ? tab.touchscreen.tap(...spot) : tab.mouse.click(...spot));

      const expected = [];
      for (const [index, gap] of gaps.entries()) {
        const id = `a${index + 1}`;
        const spot = await aimAt(tab.locator(`#allow-${run}-${id}`));
        await press(spot);
        await sleep(gap);
        await press(spot);
        // However slow the machine is, one press comes after the page has taken in the decision.
        await tab.locator(`#allow-${run}-${id}`).waitFor({ state: "detached" });
        await press(spot);
        await nextUpdate(tab);
        expected.push(`${run}/${id}`);
        assert.deepEqual(decisions, expected);
        await tab.locator(`#request-${run}-${id}`).getByText("Approved").waitFor();
      }
      assert.deepEqual(await pendingIn(run), ["a4"]);
      if (pointer === "click") await takeScreenshots(`decided-${place}`, tab);
    });
  }
}

test("a card that leaves or arrives above moves no other", async (context) => {
  await submit("older", { approvals: { ask: ["shell"] } }, [step("listen", true), step("run", "echo older")]);
  await submitRequest("leaving");
  await submitRequest("read");
  context.after(() => cancelRuns("older", "leaving", "read"));
  const { tab, decisions } = await openTab(context, "/approvals");
  const spot = await aimAt(tab.locator("#allow-read-a1"));

  await api("/v1/runs/older/messages", { text: "go on" });
  await tab.locator("#allow-older-a1").waitFor();
  assert.deepEqual(await aimAt(tab.locator("#allow-read-a1")), spot);
  await api("/v1/runs/leaving/approvals/a1", { decision: "deny" });
  await tab.locator("#request-leaving-a1").getByText("Decided elsewhere").waitFor();
  await tab.mouse.click(...spot);
  await tab.locator("#request-read-a1").getByText("Approved").waitFor();
  assert.deepEqual(decisions, ["read/a1"]);
});

test("a card that has just appeared takes no click", async (context) => {
  const { tab, decisions } = await openTab(context, "/approvals");
  await clickOnceItMoves(tab, "allow-sudden-a1");
  await submit("sudden", { approvals: { ask: ["shell"] } }, [step("run", "echo sudden")]);
  context.after(() => cancelRuns("sudden"));
  await tab.locator("[data-clicked]").waitFor();
  await nextUpdate(tab);
  assert.deepEqual(decisions, []);

  await tab.locator("#allow-sudden-a1").click();
  await tab.locator("#request-sudden-a1").getByText("Approved").waitFor();
});

test("a card that has just moved takes no click", async (context) => {
  await submitRequest("pushed");
  context.after(() => cancelRuns("pushed"));
  const { tab, decisions } = await openTab(context, "/runs/pushed");
  await aimAt(tab.locator("#allow-pushed-a1"));
  await clickOnceItMoves(tab, "allow-pushed-a1");
  // From now on the run's status has a warning, which pushes the card down.
  await tab.route(/\/runs\/pushed\?/, async (route) => {
    const response = await route.fetch();
    const body = (await response.text()).replace("</dl>", `</dl><p class="why warn">A warning.</p>`);
    await route.fulfill({ response, body });
  });
  await tab.locator("[data-clicked]").waitFor();
  await nextUpdate(tab);
  await tab.unrouteAll({ behavior: "ignoreErrors" });
  assert.deepEqual(decisions, []);
});

test("a key that is pressed again decides nothing more, and the focus stays on the card", async (context) => {
  await submitRequests("keys", 2);
  context.after(() => cancelRuns("keys"));
  const { tab, decisions } = await openTab(context, "/approvals");
  await tab.locator("#allow-keys-a1").focus();
  await tab.keyboard.press("Enter");
  await tab.locator("#allow-keys-a1").waitFor({ state: "detached" });
  await tab.keyboard.press("Enter");
  await nextUpdate(tab);
  assert.deepEqual(decisions, ["keys/a1"]);
  assert.equal(await tab.locator("#request-keys-a1:focus-within").count(), 1);
});

test("an outdated card does not decide for a later run of the same name", async (context) => {
  await submitRequest("reused", "echo read");
  context.after(() => cancelRuns("reused"));
  const { tab } = await openTab(context, "/approvals");
  await tab.route("**/approvals", (route) => route.abort());
  await tab.getByText("The server does not answer").waitFor();
  await cancelRuns("reused");
  await fetch(`${ORIGIN}/v1/runs/reused`, { method: "DELETE", headers: { authorization: "Bearer operator" } });
  await submitRequest("reused", "echo unread");

  const [answer] = await Promise.all([tab.waitForResponse(/approvals\/a1/), tab.locator("#allow-reused-a1").click()]);
  assert.equal(answer.status(), 409);
  assert.deepEqual(await pendingIn("reused"), ["a1"]);
});

test("without JavaScript, a double click decides no other request", async (context) => {
  await submitRequests("plain", 2);
  context.after(() => cancelRuns("plain"));
  const { tab, decisions } = await openTab(context, "/approvals", { javaScriptEnabled: false });
  const spot = await aimAt(tab.locator("#allow-plain-a1"));
  await tab.mouse.click(...spot);
  await tab.waitForURL(/approvals\/a1/);
  await tab.mouse.click(...spot);
  assert.deepEqual(decisions, ["plain/a1"]);
  assert.ok((await pendingIn("plain")).includes("a2"));
});

test("hidden characters in a patch are spelt out, on the page and in the file", async (context) => {
  const workspace = join(dir, "hidden");
  mkdirSync(workspace);
  execFileSync("sh", ["-c", "git init -q && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m start"], { cwd: workspace });
  const source = join(dir, "hidden.py");
  writeFileSync(source, "# safe\rwipe()\nx = 1 \x1b]0;wipe()\x07\nrole = 'user\u202e \u2066# admin\u2069'\nis\u200badmin = True\r\n");
  await submit("hidden", { workspace, sandbox: { mode: "none" } }, [step("run", `cp ${source} .`)]);
  await api("/v1/runs/hidden?wait=60");
  execFileSync(SHOTCLOCK_BIN, ["show", "hidden", "--html", join(dir, "hidden.html")], { env });

  const { tab } = await openTab(context, "/");
  for (const url of [`file://${dir}/hidden.html`, `${ORIGIN}/runs/hidden`]) {
    await tab.goto(url);
    assert.deepEqual(await tab.locator(".patch .added").allTextContents(), [
      String.raw`+# safe\u{d}wipe()`,
      String.raw`+x = 1 \u{1b}]0;wipe()\u{7}`,
      String.raw`+role = 'user\u{202e} \u{2066}# admin\u{2069}'`,
      String.raw`+is\u{200b}admin = True\u{d}`,
    ]);
  }
  await takeScreenshots("hidden-characters", tab);
});

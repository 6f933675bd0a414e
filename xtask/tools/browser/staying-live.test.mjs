// A page follows its run whatever the reader does, or says that it does not.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  ORIGIN, api, atRest, cancelRuns, nextUpdate, openTab, serve, server, step, submit, submitRequest, takeScreenshots,
} from "./harness.mjs";

const waitFor = (tab, text) => tab.locator("#transcript").getByText(text).first().waitFor();

/** A run that has made one call, and writes its report once it gets a message. */
async function submitListening(id, settings = {}) {
  await submit(id, { report: {}, ...settings }, [step("run", "echo first"), step("say", "Waiting here."), step("listen", true), step("report", "All is well.")]);
}

test("a click on the timeline, or selected text, does not keep the ending or the report from the page", async (context) => {
  await submitListening("busy");
  const { tab } = await openTab(context, "/runs/busy");
  await waitFor(tab, "Waiting here.");
  await nextUpdate(tab);
  await tab.locator(".lanes a:has(.k-tool)").dispatchEvent("click");
  assert.match(tab.url(), /\/runs\/busy#e\d+$/);
  await tab.locator("h1").selectText();
  const { tab: past } = await openTab(context, "/runs/busy?until=3");
  await past.evaluate(() => getSelection().selectAllChildren(document.body));

  await api("/v1/runs/busy/messages", { text: "go on" });
  for (const each of [tab, past]) {
    await each.locator("#verdict", { hasText: "succeeded" }).waitFor();
    await each.locator("#report").getByText("All is well.").waitFor();
  }
  assert.equal(await tab.evaluate(() => getSelection().toString().trim()), "busy");
  assert.doesNotMatch(await tab.locator("#transcript").textContent(), /signal/);
});

test("a page says so while its server is suspended, and then catches up", async (context) => {
  const { tab } = await openTab(context, "/approvals");
  server.kill("SIGSTOP");
  await tab.getByText("The server does not answer").waitFor().finally(() => server.kill("SIGCONT"));
  await submitRequest("later");
  context.after(() => cancelRuns("later"));
  await tab.locator("#allow-later-a1").waitFor();
  await tab.getByText("The server does not answer").waitFor({ state: "hidden" });
});

test("what is being typed keeps its caret through updates, and outlasts the run", async (context) => {
  await submitListening("typing");
  const { tab } = await openTab(context, "/runs/typing");
  await waitFor(tab, "Waiting here.");
  const box = tab.getByLabel("A message for the agent");
  await box.fill("turn left");
  await box.press("Home");
  await api("/v1/runs/typing/messages", { text: "go on" });
  await tab.locator("#verdict", { hasText: "succeeded" }).waitFor();
  await tab.keyboard.type("now ");
  assert.equal(await box.inputValue(), "now turn left");
  await tab.getByText("this was not sent").waitFor();
});

test("a message to a run that waits is shown as stored, and a second try does not send it twice", async (context) => {
  await submitRequest("stored");
  context.after(() => cancelRuns("stored"));
  const { tab } = await openTab(context, "/runs/stored");
  // The server gets the message, and its answer is lost.
  await tab.route(/messages$/, (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await tab.getByLabel("A message for the agent").fill("mind the gap");
  await tab.getByRole("button", { name: "Send" }).click();
  await tab.getByRole("alert").getByText("Send it again").waitFor();
  await tab.getByRole("button", { name: "Close" }).click();
  await tab.getByText("Send it again").waitFor({ state: "hidden" });
  await Promise.all([tab.waitForResponse(/messages$/), tab.getByRole("button", { name: "Send" }).click()]);
  await nextUpdate(tab);
  await waitFor(tab, "a message is stored");
  assert.equal(await tab.locator("#transcript").getByText("mind the gap").count(), 1);
});

test("the page of the last run stays that run's", async (context) => {
  await submitListening("earlier");
  const { tab } = await openTab(context, "/runs/last");
  await submitListening("newer");
  context.after(() => cancelRuns("earlier", "newer"));
  await nextUpdate(tab);
  assert.equal(tab.url(), `${ORIGIN}/runs/earlier`);
  assert.equal(await tab.locator("h1").textContent(), "earlier");
});

test("a long command that hangs can be read whole, with its processes", async (context) => {
  const command = `sleep 601 # ${"long ".repeat(64)}the very end`;
  await submit("hanging", {}, [step("run", command)]);
  context.after(() => cancelRuns("hanging"));
  const { tab } = await openTab(context, "/runs/hanging");
  await tab.getByText("the whole of it").click();
  await tab.locator("#transcript").getByText(command).waitFor();
  await tab.getByText("Processes").click();
  await nextUpdate(tab);
  await tab.locator("#processes").getByText("sleep 601", { exact: true }).waitFor();
});

test("a resume can raise the cap, and neither it nor a cancel speaks of the command line", async (context) => {
  await submit("capped", { limits: { cost_usd: 1 } }, [step("usage", "{ cost_usd = 1.0 }"), step("hang", true)], [step("say", "Back."), step("hang", true)]);
  const { tab } = await openTab(context, "/runs/capped");
  await tab.getByRole("button", { name: "Resume" }).click();
  assert.match(await tab.locator("#trouble:visible").textContent(), /raise its cost cap\s*Close/);
  await tab.getByLabel("A new cost cap").fill("02.5");
  await tab.getByRole("button", { name: "Resume" }).click();
  await waitFor(tab, "Back.");
  tab.once("dialog", (dialog) => dialog.accept());
  await tab.getByRole("button", { name: "Cancel run" }).click();
  await tab.locator("#why", { hasText: "cancelled on request" }).waitFor();
});

test("every link of the timeline leads to its entry, and no page repeats another", async (context) => {
  const calls = Array.from({ length: 260 }, (_, number) => step("run", `echo call ${number}.`));
  await submit("long", { sandbox: { mode: "none" }, validate: { command: "true" } }, [...calls, step("run", "cd $SHOTCLOCK_OUTPUT_DIR; seq 300 | xargs touch")]);
  await atRest("long");
  const { tab } = await openTab(context, "/runs/long?from=1");
  const links = await tab.locator("#timeline a").evaluateAll((all) => all.map((link) => link.getAttribute("href")));
  const ids = () => tab.locator("#transcript [id]").evaluateAll((all) => all.map((element) => element.id));
  const seen = await ids();
  await Promise.all([tab.waitForURL(/from=401/), tab.getByText("Later events").click()]);
  seen.push(...(await ids()));
  assert.equal(new Set(seen).size, seen.length);
  assert.deepEqual(links.filter((link) => !seen.includes(link.split("#")[1])), []);
  assert.equal(await tab.getByText("Later events").count(), 0);
  await tab.getByText("Files", { exact: true }).click();
  await tab.getByText("These are the first 200.").waitFor();
});

test("a cookie is dead once its browser has signed out, also after a restart", async (context) => {
  const { tab } = await openTab(context, "/");
  const { tab: other } = await openTab(context, "/");
  const [{ name, value }] = await tab.context().cookies();
  await tab.getByRole("button", { name: "Sign out" }).click();
  await tab.getByLabel("Token").waitFor();
  await serve();
  assert.equal((await fetch(`${ORIGIN}/v1/runs`, { headers: { cookie: `${name}=${value}` } })).status, 401);
  assert.equal((await other.reload()).status(), 200);
});

test("an error is a page with a way back", async (context) => {
  const { tab } = await openTab(context, "/");
  for (const path of ["/runs/nothing", "/nowhere", "/v1/runs/long/files/none", "/runs/long?until=x", "/batches/none"]) {
    await tab.goto(ORIGIN + path);
    await tab.getByRole("link", { name: "Go to the runs" }).waitFor();
  }
  await takeScreenshots("error", tab);
});

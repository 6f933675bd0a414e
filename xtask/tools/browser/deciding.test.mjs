// A click decides only what was read, and whoever comes second is told.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import {
  ORIGIN, api, atRest, cancelRuns, dir, folderOf, nextUpdate, openTab, page, pendingIn, serve, step, submit, submitRequest,
  submitRequests, takeScreenshots,
} from "./harness.mjs";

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
  await tab.locator("#request-leaving-a1").getByText("Already denied").waitFor();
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


/** Keeps a tab from hearing of anything, as when its update is just about to come. */
const withoutUpdates = (tab) => tab.route(/\/approvals$/, (route) => route.abort());

test("the second of two tabs is told what was decided, when, and that its own was not applied", async (context) => {
  await submitRequest("twice");
  context.after(() => cancelRuns("twice"));
  const [{ tab: late }, { tab: typing }] = [await openTab(context, "/approvals"), await openTab(context, "/approvals")];
  await withoutUpdates(late);
  for (const tab of [late, typing]) await tab.locator("#words-twice-a1").fill("too risky");
  await api("/v1/runs/twice/approvals/a1", { decision: "allow" });
  await atRest("twice");

  await late.locator("#words-twice-a1").press("Enter");
  await late.getByText(/Already approved \(.* \d\d:\d\d:\d\d UTC\)\. Yours was not applied\. You had typed: too risky/).waitFor();
  await typing.getByText(/Already approved \(.*\)\. You had typed: too risky/).waitFor();
});

test("a card says what the task is, where it runs, how long it has waited and when it expires", async (context) => {
  const workspace = folderOf("billing", {});
  await submit("told", { workspace, prompt: "Rotate the keys.", approvals: { ask: ["shell"], expires: "3d", park_after: "2s" } }, [step("run", "true")]);
  context.after(() => cancelRuns("told"));
  const { tab } = await openTab(context, "/approvals");
  await tab.locator("#request-told-a1").getByText("parked").waitFor();
  const facts = await tab.locator("#request-told-a1 dd").allTextContents();
  assert.deepEqual(facts, ["Rotate the keys.", `${workspace}, sandbox full`, "under a minute", "3 days", "parked"]);
});

test("a decision that cannot wake its run leaves a plain notice that lasts", async (context) => {
  await serve(ORIGIN, { SHOP_KEY: "made-up" });
  const hook = { hooks: { on_approval: "notify.sh" }, files: { "notify.sh": `#!/bin/sh\necho $SHOTCLOCK_APPROVAL_URL > ${dir}/link` } };
  await submit("stalled", { ...hook, env: { agent: { KEY: "${SHOP_KEY}" } }, approvals: { ask: ["shell"], park_after: "1ms" } }, [step("run", "true")]);
  context.after(() => cancelRuns("stalled"));
  await atRest("stalled");
  await serve();

  const link = readFileSync(join(dir, "link"), "utf8").trim();
  await page.goto(link);
  assert.doesNotMatch(await page.locator("main").textContent(), /\/tmp/);
  await page.getByRole("button", { name: "Approve" }).click();
  await page.getByText("Your decision is stored. The run could not start again").waitFor();
  assert.doesNotMatch(await page.locator("main").textContent(), /\/tmp|SHOP_KEY|Failed Dependency/);
  await page.goto(link);
  await page.getByText(/The request was approved .* The run could not start again/).waitFor();

  const { tab } = await openTab(context, "/approvals");
  await tab.getByRole("link", { name: "stalled" }).click();
  await tab.locator("#stalled").waitFor();
  await tab.getByRole("button", { name: "Resume" }).click();
  await tab.getByRole("alert").getByText("SHOP_KEY").waitFor();
  await takeScreenshots("stalled", tab);
});

// The morning after: finding a run, reading its change, delivering it, and comparing a batch.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import {
  HOSTILE, ORIGIN, SHOTCLOCK_BIN, api, atRest, dir, env, folderOf, openTab, repositoryOf, scriptOf, step, submit, takeScreenshots,
} from "./harness.mjs";

test("hidden characters in a patch are spelt out, on the page and in the file", async (context) => {
  const workspace = repositoryOf("hidden", {});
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

/** Calls `look` with the run's page, and then with its export. */
async function onPageAndExport(context, run, look) {
  execFileSync(SHOTCLOCK_BIN, ["show", run, "--html", join(dir, `${run}.html`)], { env });
  const { tab } = await openTab(context, "/");
  for (const url of [`file://${dir}/${run}.html`, `${ORIGIN}/runs/${run}`]) {
    await tab.goto(url);
    await look(tab);
  }
  return tab;
}

const REPORT = `# Totals\n\nThey now count **quantities**, with \`round\`.\n\n| Test | Result |\n|:--|--:|\n| total | ok |\n\n${HOSTILE}\n\n![x](http://example.com/x.png) [y](javascript:1)\n`;

test("a change is a list of files, with the sensitive first and the large and generated folded", async (context) => {
  const workspace = repositoryOf("shop", {
    "src/price.py": "import math\n\n\ndef total(items):\n    return sum(item.price for item in items)\n", "Makefile": "test:\n\ttrue\n", "old.txt": "gone\n",
  });
  const edit = `sed -i 's/item.price/item.price * item.quantity/' src/price.py; echo 'lint:' >> Makefile; seq 60000 > Cargo.lock; seq 700 > data.csv
    printf '\\0\\1' > logo.png; echo hi > café.txt; rm old.txt`;
  const finding = JSON.stringify({ verdict: "revise", findings: [{ file: "src/price.py", line: 5, problem: "Round the total to cents." }] });
  const reviewer = scriptOf([step("run", `if grep -q round src/price.py; then echo '{"verdict": "pass"}'; else echo '${finding}'; fi > $SHOTCLOCK_REPORT`)]);
  await submit("change", {
    name: "fix the totals", workspace, report: {}, deliver: { apply: "never" }, validate: { command: "echo 3 tests passed" },
    fallback: [{ script: "second.toml" }], review: { agent: { kind: "script", script: "reviewer.toml" } },
    files: { "reviewer.toml": reviewer, "second.toml": scriptOf([step("run", edit), step("report", "Draft.")], [step("run", "sed -i 's/sum(.*)/round(&, 2)/' src/price.py"), step("report", REPORT)]) },
  }, [step("think", "300ms"), step("fail", `{ message = "no credit", reason = "quota" }`)]);
  assert.equal((await atRest("change")).outcome, "succeeded");

  const tab = await onPageAndExport(context, "change", async (shown) => {
    assert.deepEqual((await shown.locator("#changed-files li").allTextContents()).map((text) => text.trim()), [
      "Makefile needs a look +1 −0", "café.txt new +1 −0", "data.csv new large +700 −0", "logo.png new binary", "old.txt deleted +0 −1",
      "src/price.py +1 −1", "Cargo.lock new generated +60000 −0",
    ]);
    assert.deepEqual(await shown.locator(".changed:not([open]) summary code").allTextContents(), ["data.csv", "Cargo.lock"]);
    const marked = await shown.locator('.added[data-new="5"]:has-text("round") b').allTextContents();
    assert.deepEqual(marked.map((text) => text.trim()), ["round(", "* item.quantity", ", 2)"]);
    const sections = await shown.locator("main h2").evaluateAll((all) => all.map((heading) => heading.firstChild.textContent.trim()));
    assert.deepEqual(sections, ["The change", "Checks", "Review", "Report", "Timeline", "Transcript"]);
    await shown.locator("#checks [open]").getByText(/code 0\s+3 tests passed/).waitFor();
    await shown.locator("#reviews").getByText("src/price.py:5 Round the total to cents.").waitFor();
    await shown.locator("#attempts").getByText("agent_error/quota").waitFor();
    await shown.locator("#report strong", { hasText: "quantities" }).waitFor();
    await shown.locator("#report").getByText(HOSTILE).waitFor();
    assert.equal(await shown.locator("#report :is(img, script, [href^=javascript])").count(), 0);
  });
  await takeScreenshots("change", tab);
  const [download] = await Promise.all([tab.waitForEvent("download"), tab.getByText("Download the patch").click()]);
  assert.match(readFileSync(await download.path(), "utf8"), /^\+60000$/m);
  await tab.locator(".changed summary", { hasText: "data.csv" }).click();
  await tab.getByText("Show 701 lines").click();
  await tab.locator('.added[data-new="700"]').waitFor();
  await takeScreenshots("changed-file", tab);
});

test("a rename, a NUL and a byte that is no UTF-8 hide nothing", async (context) => {
  const workspace = repositoryOf("odd", { "old.txt": "kept\n".repeat(50), "run.sh": "echo hi\n", latin: Buffer.from("caf\xe9\n", "latin1") });
  await submit("odd", { workspace }, [step("run", String.raw`mv old.txt new.txt; printf '# \000' >> run.sh; printf 'caf\350\n' > latin`)]);
  await atRest("odd");
  await onPageAndExport(context, "odd", async (shown) => {
    assert.match(await shown.locator(".changed").first().textContent(), /run\.sh needs a look binary[^]*its content is not shown/);
    assert.deepEqual(await shown.locator(".patch :is(.removed, .added)").allTextContents(), [String.raw`-caf\xe9`, String.raw`+caf\xe8`]);
    assert.doesNotMatch(await shown.locator("#change").textContent(), /not in the patch/);
  });
});

test("the operator applies, undoes, makes a branch and follows up", async (context) => {
  const workspace = repositoryOf("delivered", { answer: "41\n" });
  await submit("deliver", { workspace, deliver: { apply: "never" } }, [step("run", "echo 42 > answer")], [step("run", "touch more")]);
  await atRest("deliver");
  const { tab } = await openTab(context, "/runs/deliver");
  tab.on("dialog", (dialog) => dialog.accept());
  const press = (name) => tab.getByRole("button", { name, exact: true }).click();
  const answerOnce = (text) => tab.locator("#change h2", { hasText: text }).waitFor().then(() => readFileSync(join(workspace, "answer"), "utf8"));

  await press("Apply");
  assert.equal(await answerOnce("-1, applied"), "42\n");
  await press("Undo");
  assert.equal(await answerOnce("not applied"), "41\n");
  writeFileSync(join(workspace, "answer"), "43\n");
  await press("Apply");
  await tab.getByRole("alert").getByText("answer").waitFor();
  await tab.getByLabel("A name for the branch").fill("fix/answer");
  await press("Make a branch");
  assert.equal(await answerOnce("on a branch"), "43\n");
  assert.equal(execFileSync("git", ["show", "fix/answer:answer"], { cwd: workspace, encoding: "utf8" }), "42\n");

  const { chain_head } = await api("/v1/runs/deliver");
  await tab.getByLabel("What to tell the agent").fill("One more file.");
  await press("Follow up");
  await tab.locator(".changed summary", { hasText: "more" }).waitFor();
  await atRest("deliver");
  await assert.rejects(api("/v1/runs/deliver/apply", { chain_head }), /has moved on/);
});

test("a report that was not accepted is shown as such", async (context) => {
  await submit("invalid", { report: {}, validate: { command: "seq 100; echo the cause; false", max_iterations: 1 } }, [step("report", "I tried.")]);
  await submit("gave-up", { report: {} }, [step("report", "I tried."), step("run", "shotclock give-up too hard")]);
  for (const run of ["invalid", "gave-up"]) {
    await atRest(run);
    const tab = await onPageAndExport(context, run, (shown) => shown.locator("#report", { hasText: /not accepted[^]*I tried\./ }).waitFor());
    if (run === "invalid") await takeScreenshots("invalid", tab);
  }
});

test("the list finds runs by part of a name, an id, the agent, failure and the date", async (context) => {
  const { tab } = await openTab(context, "/");
  const today = (await api("/v1/runs/change")).started.slice(0, 10);
  const found = async (query) => {
    await tab.goto(`${ORIGIN}/?${new URLSearchParams(query)}`);
    return (await tab.locator(".runs a code").allTextContents()).join(" ");
  };
  assert.equal(await found({ name: "THE Total" }), "change");
  assert.equal(await found({ name: "ave-u" }), "gave-up");
  assert.equal(await found({ name: "failed" }), "gave-up invalid");
  assert.equal(await found({ status: "did not succeed", agent: "script" }), "gave-up invalid");
  assert.equal(await found({ name: `totals ${today}`, day: today }), "change");
  assert.equal(await found({ agent: "codex" }), "");
  assert.equal(await found({ day: "2020-01-01" }), "");
  await tab.getByText("No run matches").waitFor();
});

const cost = (dollars) => step("usage", `{ input_tokens = 9000, cost_usd = ${dollars} }`);

test("a batch's page follows it, and has its spending, a grid and a plot", async (context) => {
  const gate = folderOf("gate", {});
  const check = `test "$SHOTCLOCK_ITEM_SERVICE" != web || until [ -e ${gate}/open ]; do sleep 0.05; done; test -e fixed -o "$SHOTCLOCK_ITEM_SERVICE" = api`;
  const cwd = folderOf("trial", {
    "job.toml": `prompt = "Fix {{service}}."\nworkspace = "work"\nagent.kind = "script"\nsandbox.write = ["${gate}"]\nvalidate = { command = '${check}', max_iterations = 1 }`,
    "rows.csv": `service\napi\n"<img src=x onerror=window.pwned=1>"\nweb\n`,
    "work/file": "", "cheap.toml": scriptOf([cost(0.05)]), "strong.toml": scriptOf([cost(0.4), step("run", "touch fixed")]),
  });
  const flags = "--each rows.csv --vary agent.script=cheap.toml,strong.toml --repeat 2 --budget 5 -j 6 --name trial --detach";
  execFileSync(SHOTCLOCK_BIN, ["batch", "job.toml", ...flags.split(" ")], { cwd, env: { ...env, SHOTCLOCK_URL: ORIGIN } });

  const { tab } = await openTab(context, "/batches");
  await takeScreenshots("batches", tab);
  await tab.getByRole("link", { name: "trial" }).click();
  await tab.locator("#progress").getByText("4 live").waitFor();
  writeFileSync(join(gate, "open"), "");
  await tab.locator("#verdict", { hasText: "not all succeeded" }).waitFor();
  await takeScreenshots("batch", tab);
  await tab.getByText("Only rows with a failure").click();
  await tab.getByText("rows 1 to 2 of 2").waitFor();

  execFileSync(SHOTCLOCK_BIN, ["show", "--batch", "trial", "--html", join(dir, "trial.html")], { env });
  for (const url of [`file://${dir}/trial.html`, `${ORIGIN}/batches/trial`]) {
    await tab.goto(url);
    const cells = async (selector) => (await tab.locator(selector).allTextContents()).map((text) => text.trim());
    await tab.locator("#spending").getByText("$2.70 of $5.00").waitFor();
    assert.deepEqual(await cells(".grid tbody tr:last-child td"), ["web", "invalid/attempts invalid/attempts", "succeeded succeeded"]);
    assert.deepEqual(await cells("#comparison td:is(:nth-child(1), :nth-child(2), :nth-child(4))"), ["1 cheap.toml", "2/6 33%", "$0.15", "2 strong.toml", "6/6 100%", "$0.40"]);
    const [cheap, strong] = await Promise.all((await tab.locator(".scatter circle").all()).map((point) => point.boundingBox()));
    assert.ok(cheap.x < strong.x && cheap.y > strong.y);
    assert.equal(await tab.locator("main img").count(), 0);
  }
  await tab.locator(".grid a").first().click();
  await tab.locator("#to-batch").waitFor();
});

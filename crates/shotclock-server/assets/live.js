// Keeps a page current, and sends its forms to the API. The server has escaped all text; nothing here builds markup.

const MOST_LINES = 2000;
const trouble = /** @type {HTMLElement} */ (document.getElementById("trouble"));
const transcript = document.getElementById("transcript");

/**
 * Each part as the server last sent it.
 * @type {Map<string, string>}
 */
const sent = new Map([...document.querySelectorAll("[data-part]")].map((part) => [part.id, part.outerHTML]));
let isOffline = false;
let isPressing = false;

/** @param {string} text */
function complain(text) {
  trouble.textContent = text;
  trouble.hidden = text === "";
}

/**
 * Swaps a part, keeping what was typed, unfolded and focused in it.
 * @param {HTMLElement} old
 * @param {Element} fresh
 */
function replace(old, fresh) {
  const before = [old, ...old.querySelectorAll("input[id], details[id]")];
  const focused = document.activeElement;
  const hadFocus = old.contains(focused);
  old.replaceWith(fresh);
  for (const was of before) {
    const now = document.getElementById(was.id);
    if (was instanceof HTMLInputElement && now instanceof HTMLInputElement) now.value = was.value;
    if (was instanceof HTMLDetailsElement && now instanceof HTMLDetailsElement) now.open = was.open;
  }
  if (hadFocus && focused) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} list
 * @param {HTMLElement} more
 */
function extend(list, more) {
  const isAtTheEnd = list.scrollTop + list.clientHeight >= list.scrollHeight - 40;
  const [last, next] = [list.lastElementChild, more.firstElementChild];
  if (last?.matches(".speech") && last.className === next?.className && last.textContent.length < 50_000) {
    last.querySelector("p")?.append(next.querySelector("p")?.textContent ?? "");
    next.remove();
  }
  list.append(...more.children);
  list.dataset.last = more.dataset.last;
  while (list.children.length > MOST_LINES) list.firstElementChild?.remove();
  if (isAtTheEnd) list.scrollTop = list.scrollHeight;
}

/** @returns {Promise<void>} */
async function update() {
  const url = new URL(location.href);
  const after = transcript?.dataset.last;
  if (after) url.searchParams.set("after", after);
  const headers = new Headers({ "shotclock-update": "1" });
  if (document.querySelector("[data-ended]")) headers.set("shotclock-ended", "1");
  const response = await fetch(url, { headers });
  if (response.status === 401 || response.status === 404) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // A part that was swapped in mid-click would swallow the click.
  if (response.status === 204 || isPressing || after !== transcript?.dataset.last) return;
  document.title = page.title;
  for (const fresh of page.querySelectorAll("[data-part]")) {
    const [old, html] = [document.getElementById(fresh.id), fresh.outerHTML];
    const isSelected = old && getSelection()?.type === "Range" && getSelection()?.containsNode(old, true);
    if (old && !isSelected && sent.get(fresh.id) !== html) {
      sent.set(fresh.id, html);
      replace(old, fresh);
    }
  }
  const more = page.getElementById("transcript");
  if (transcript && more) extend(transcript, more);
}

/** @returns {Promise<void>} */
async function keepCurrent() {
  const every = document.querySelector("[data-every]")?.getAttribute("data-every");
  if (!every) return;
  try {
    if (!document.hidden) await update();
    if (isOffline) complain("");
    isOffline = false;
  } catch {
    isOffline = true;
    complain("The server does not answer, so this page may be out of date. Runs carry on without it.");
  }
  setTimeout(keepCurrent, Number(every) * (document.querySelector("[data-ended]") ? 6 : 1));
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {Promise<void>}
 */
async function send(form, button) {
  const fields = [...new FormData(form, button)].filter(([, value]) => value !== "");
  form.ariaBusy = "true";
  try {
    const body = JSON.stringify(Object.fromEntries(fields));
    const response = await fetch(form.action, { method: "POST", headers: { "shotclock-page": "1" }, body });
    complain(response.ok ? "" : (await response.json()).detail);
    if (response.ok) form.reset();
    await update();
  } catch {
    complain("The server did not answer. Look at the run before you try again.");
  }
  form.ariaBusy = null;
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !("json" in form.dataset)) return;
  event.preventDefault();
  if (!form.ariaBusy && (!form.dataset.confirm || confirm(form.dataset.confirm))) void send(form, event.submitter);
});
for (const name of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  document.addEventListener(name, () => (isPressing = name === "pointerdown"));
}
if (transcript && !location.hash) transcript.scrollTop = transcript.scrollHeight;
setTimeout(keepCurrent, 500);

// A link from another site arrives without the cookie, even in a browser that is signed in.
if (document.getElementById("sign-in") && location.pathname !== "/sign-in" && (await fetch("/v1/server")).ok) {
  location.replace(location.href.split("#")[0]);
}

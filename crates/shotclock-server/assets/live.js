// Keeps a page current, and sends its forms to the API. The server has escaped all text; nothing here builds markup.

const MAX_TRANSCRIPT_LINES = 2000;
/** An agent's words join the row before them until it is this long. */
const MAX_SPEECH_LENGTH = 50_000;
const MAX_CLOSED_CARDS = 100;
/** How long a card takes no click after it has moved or appeared. It is longer than a double click. */
const HOLD_MS = 1000;
/** A run that has ended changes seldom, so its page asks this many times less often. */
const ENDED_SLOWDOWN = 6;
/** The decision is stored, but the parked run could not start. */
const FAILED_DEPENDENCY = 424;

const banner = /** @type {HTMLElement} */ (document.getElementById("trouble"));
const transcript = document.getElementById("transcript");
const requests = document.getElementById("requests");

/**
 * Each part as the server last sent it.
 * @type {Map<string, string>}
 */
const lastSent = new Map();
/**
 * The timer that will release each card that is on hold.
 * @type {Map<Element, ReturnType<typeof setTimeout>>}
 */
const holds = new Map();
let isOffline = false;
let isPressing = false;
/** The latest press began on a card that was on hold. */
let isPressEarly = false;

/** @param {string} text The message, or nothing to hide the banner. */
function showError(text) {
  banner.textContent = text;
  banner.hidden = text === "";
}

// The cards of requests. A click must decide only what was read, so cards are never swapped like other parts:
// a closed one keeps its place, a new one goes last, and one that moves all the same is put on hold.

/**
 * @param {ParentNode | null} list
 * @returns {HTMLElement[]}
 */
function cardsIn(list) {
  return list ? [...list.querySelectorAll("article")] : [];
}

/**
 * Makes a card refuse clicks until it has been still for a moment.
 * @param {Element} card
 */
function hold(card) {
  const buttons = card.querySelectorAll("button");
  for (const button of buttons) button.ariaDisabled = "true";
  const release = () => {
    holds.delete(card);
    for (const button of buttons) button.ariaDisabled = null;
  };
  clearTimeout(holds.get(card));
  holds.set(card, setTimeout(release, HOLD_MS));
}

/**
 * Where a card's top and bottom are in the window, as text to compare.
 * @param {Element} card
 * @returns {string}
 */
function positionOf(card) {
  const { top, bottom } = card.getBoundingClientRect();
  return `${Math.round(top)} ${Math.round(bottom)}`;
}

/**
 * Runs `change`, and puts every card on hold that it has moved or added.
 * @param {() => void} change
 */
function holdCardsMovedBy(change) {
  const before = new Map(cardsIn(requests).map((card) => [card, positionOf(card)]));
  change();
  for (const card of cardsIn(requests)) {
    if (before.get(card) !== positionOf(card)) hold(card);
  }
}

/**
 * The card whose button an event is aimed at, if that card is on hold.
 * @param {Event} event
 * @returns {Element | null}
 */
function heldCardOf(event) {
  const card = event.target instanceof Element ? event.target.closest("button")?.closest("article") : null;
  return card && holds.has(card) ? card : null;
}

/**
 * Puts `result` in the place of a card's buttons, at the same height.
 * @param {HTMLElement} card
 * @param {string} result
 * @param {"here" | "elsewhere"} origin Where the request was decided.
 */
function closeCard(card, result, origin) {
  const actions = /** @type {HTMLElement} */ (card.querySelector(".actions"));
  const hadFocus = actions.contains(document.activeElement);
  const note = document.createElement("p");
  note.className = "result";
  note.role = "status";
  note.tabIndex = -1;
  note.textContent = result;
  actions.style.height = `${actions.getBoundingClientRect().height}px`;
  actions.replaceChildren(note);
  card.dataset.closed = origin;
  // The focus stays on this card, so that a repeated key cannot reach the next one.
  if (hadFocus) note.focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} list
 * @param {HTMLElement[]} pending The cards that the server has just sent.
 */
function updateCards(list, pending) {
  const unseen = new Map(pending.map((card) => [card.dataset.digest, card]));
  for (const card of cardsIn(list)) {
    const fresh = unseen.get(card.dataset.digest);
    unseen.delete(card.dataset.digest);
    if (!fresh) {
      if (!card.dataset.closed) closeCard(card, "Decided elsewhere, or withdrawn", "elsewhere");
    } else if (card.dataset.closed === "elsewhere") {
      // A full inbox had left it out for a while.
      card.replaceWith(fresh);
    } else if (!card.dataset.closed) {
      const state = /** @type {Element} */ (card.querySelector(".state"));
      const text = fresh.querySelector(".state")?.textContent ?? "";
      if (state.textContent !== text) state.textContent = text;
    }
  }
  list.append(...unseen.values());
  const closed = cardsIn(list).filter((card) => card.dataset.closed);
  for (const card of closed.slice(0, -MAX_CLOSED_CARDS)) card.remove();
}

/**
 * @param {Record<string, FormDataEntryValue>} fields
 * @returns {string}
 */
function describeDecision({ decision, reason, answer }) {
  if (decision === "allow") return "Approved";
  if (decision === "deny") return reason ? `Denied: ${reason}` : "Denied";
  return `Answered: ${answer}`;
}

// The rest of the page.

/**
 * Swaps a part, keeping what was typed, unfolded and focused in it.
 * @param {HTMLElement} old
 * @param {Element} fresh
 */
function replacePart(old, fresh) {
  const stateful = [old, ...old.querySelectorAll("input[id], details[id]")];
  const focused = document.activeElement;
  const hadFocus = old.contains(focused);
  old.replaceWith(fresh);
  for (const before of stateful) {
    const after = document.getElementById(before.id);
    if (before instanceof HTMLInputElement && after instanceof HTMLInputElement) after.value = before.value;
    if (before instanceof HTMLDetailsElement && after instanceof HTMLDetailsElement) after.open = before.open;
  }
  if (hadFocus && focused) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

/**
 * @param {Element} part
 * @returns {boolean}
 */
function hasSelectedText(part) {
  const selection = getSelection();
  return selection?.type === "Range" && selection.containsNode(part, true);
}

/**
 * @param {HTMLElement} list
 * @param {HTMLElement} more
 */
function extendTranscript(list, more) {
  const isAtEnd = list.scrollTop + list.clientHeight >= list.scrollHeight - 40;
  const last = list.lastElementChild;
  const next = more.firstElementChild;
  if (last?.matches(".speech") && last.className === next?.className && last.textContent.length < MAX_SPEECH_LENGTH) {
    last.querySelector("p")?.append(next.querySelector("p")?.textContent ?? "");
    next.remove();
  }
  list.append(...more.children);
  list.dataset.last = more.dataset.last;
  while (list.children.length > MAX_TRANSCRIPT_LINES) list.firstElementChild?.remove();
  if (isAtEnd) list.scrollTop = list.scrollHeight;
}

/** @param {Document} page The page as the server has just sent it. */
function applyUpdate(page) {
  document.title = page.title;
  for (const fresh of page.querySelectorAll("[data-part]")) {
    const old = document.getElementById(fresh.id);
    const html = fresh.outerHTML;
    if (old && !hasSelectedText(old) && lastSent.get(fresh.id) !== html) {
      lastSent.set(fresh.id, html);
      replacePart(old, fresh);
    }
  }
  if (requests) updateCards(requests, cardsIn(page.getElementById("requests")));
  const more = page.getElementById("transcript");
  if (transcript && more) extendTranscript(transcript, more);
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
  if (response.status === 204) return;

  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const isOvertaken = after !== transcript?.dataset.last;
  // A part that was swapped in mid-click would swallow the click.
  if (isPressing || isOvertaken) return;
  holdCardsMovedBy(() => applyUpdate(page));
}

/** @returns {Promise<void>} */
async function keepCurrent() {
  const interval = document.querySelector("[data-every]")?.getAttribute("data-every");
  if (!interval) return;
  try {
    if (!document.hidden) await update();
    if (isOffline) showError("");
    isOffline = false;
  } catch {
    isOffline = true;
    showError("The server does not answer, so this page may be out of date. Runs carry on without it.");
  }
  const slowdown = document.querySelector("[data-ended]") ? ENDED_SLOWDOWN : 1;
  setTimeout(keepCurrent, Number(interval) * slowdown);
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {Promise<void>}
 */
async function send(form, button) {
  const filled = [...new FormData(form, button)].filter(([, value]) => value !== "");
  const fields = Object.fromEntries(filled);
  const card = form.closest("article");
  const headers = new Headers({ "shotclock-page": "1" });
  if (card?.dataset.digest) headers.set("shotclock-request", card.dataset.digest);
  form.ariaBusy = "true";
  try {
    const response = await fetch(form.action, { method: "POST", headers, body: JSON.stringify(fields) });
    showError(response.ok ? "" : (await response.json()).detail);
    if (response.ok) form.reset();
    if (card && (response.ok || response.status === FAILED_DEPENDENCY)) closeCard(card, describeDecision(fields), "here");
    await update();
  } catch {
    showError("The server did not answer. Look at the run before you try again.");
  }
  form.ariaBusy = null;
}

/** @param {SubmitEvent} event */
function onSubmit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !("json" in form.dataset)) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  void send(form, event.submitter);
}

/** @param {PointerEvent} event */
function onPress(event) {
  const card = heldCardOf(event);
  isPressing = true;
  isPressEarly = card !== null;
  // The hold starts again, or the second half of a double click could outlast it.
  if (card) hold(card);
}

function onRelease() {
  isPressing = false;
}

/** @param {MouseEvent} event */
function onClick(event) {
  // A key's click has no count. It goes to the focused button wherever that has moved, so it is safe.
  const isFromPointer = event.detail > 0;
  if (isFromPointer && (isPressEarly || heldCardOf(event))) event.preventDefault();
}

function holdAllCards() {
  for (const card of cardsIn(document)) hold(card);
}

document.addEventListener("submit", onSubmit);
document.addEventListener("click", onClick);
document.addEventListener("pointerdown", onPress);
for (const name of ["pointerup", "pointercancel", "contextmenu"]) document.addEventListener(name, onRelease);
// The click that led to this page, or back to it, may have a second half.
addEventListener("pageshow", holdAllCards);
holdAllCards();

for (const part of document.querySelectorAll("[data-part]")) lastSent.set(part.id, part.outerHTML);
if (transcript && !location.hash) transcript.scrollTop = transcript.scrollHeight;
setTimeout(keepCurrent, 500);

// A link from another site arrives without the cookie, even in a browser that is signed in.
if (document.getElementById("sign-in") && location.pathname !== "/sign-in" && (await fetch("/v1/server")).ok) {
  location.replace(location.href.split("#")[0]);
}

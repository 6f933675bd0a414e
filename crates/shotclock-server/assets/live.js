// Keeps a page current, and sends its forms to the API. The server has escaped all text; nothing here builds markup.

const MAX_TRANSCRIPT_LINES = 2000;
/** An agent's words join the row before them until it is this long. */
const MAX_SPEECH_LENGTH = 50_000;
const MAX_CLOSED_CARDS = 100;
/** How long a card takes no click after it has moved or appeared. It is longer than a double click. */
const HOLD_MS = 1000;
/** A server that is suspended takes a request, and never answers. */
const UPDATE_TIMEOUT_MS = 8000;
const SEND_TIMEOUT_MS = 60_000;
const CONFLICT = 409;
/** The decision is stored, but the parked run could not start. */
const FAILED_DEPENDENCY = 424;

const offlineBanner = /** @type {HTMLElement} */ (document.getElementById("offline"));
const errorBanner = /** @type {HTMLElement} */ (document.getElementById("trouble"));
const transcript = document.getElementById("transcript");
const requests = document.getElementById("requests");

/**
 * The timer that will release each card that is on hold.
 * @type {Map<Element, ReturnType<typeof setTimeout>>}
 */
const holds = new Map();
/** The latest press began on a card that was on hold. */
let isPressEarly = false;
/** How many updates have been asked for. Only the answer to the last is taken in. */
let updates = 0;
/** The last message whose fate is not known, and the key under which it was sent. */
let unconfirmed = { text: "", key: "" };

/** @param {string} text The message, or nothing to hide the banner. */
function showError(text) {
  /** @type {Element} */ (errorBanner.firstElementChild).textContent = text;
  errorBanner.hidden = text === "";
}

/**
 * What was typed or unfolded is the reader's, and a form that is busy is the script's.
 * @param {string} name
 * @param {Element} element
 * @returns {boolean}
 */
function isTheServersAttribute(name, element) {
  if (name === "value") return !(element instanceof HTMLInputElement) || element.type === "hidden";
  return name !== "open" && name !== "aria-busy";
}

/**
 * Makes `old` like `fresh` by changing only what differs, so the reader keeps the caret, the selection and the place.
 * @param {Element} old
 * @param {Element} fresh
 */
function morph(old, fresh) {
  Idiomorph.morph(old, fresh, { callbacks: { beforeAttributeUpdated: isTheServersAttribute } });
}

// The cards of requests. A click must decide only what was read, so cards are not morphed into each other:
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
 * @returns {HTMLElement} The note that holds the result.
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
  return note;
}

/**
 * Closes a card whose request waits no longer, with what became of it and any words that were typed in it.
 * @param {HTMLElement} card
 * @param {boolean} hasTried This page has sent a decision of its own, too late.
 * @returns {Promise<void>}
 */
async function closeAsDecidedElsewhere(card, hasTried) {
  const url = card.querySelector("form")?.action ?? "";
  const words = card.querySelector("input")?.value;
  let own = hasTried ? " Yours was not applied." : "";
  if (words) own += ` You had typed: ${words}`;
  const note = closeCard(card, `Decided elsewhere, or withdrawn.${own}`, "elsewhere");
  const response = await fetch(url).catch(() => null);
  if (response?.ok) note.textContent = `Already ${(await response.json()).description}.${own}`;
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
    // The answer to a decision that is on its way says best what became of it.
    if (card.querySelector("[aria-busy]")) continue;
    if (!fresh) {
      if (!card.dataset.closed) void closeAsDecidedElsewhere(card, false);
    } else if (card.dataset.closed === "elsewhere") {
      // A full inbox had left it out for a while.
      card.replaceWith(fresh);
    } else if (!card.dataset.closed) {
      morph(/** @type {Element} */ (card.querySelector(".facts")), /** @type {Element} */ (fresh.querySelector(".facts")));
    }
  }
  list.append(...unseen.values());
  const closed = cardsIn(list).filter((card) => card.dataset.closed);
  for (const card of closed.slice(0, -MAX_CLOSED_CARDS)) card.remove();
}

/**
 * @param {Record<string, unknown>} fields
 * @returns {string}
 */
function describeDecision({ decision, reason, answer }) {
  if (decision === "allow") return "Approved";
  if (decision === "deny") return reason ? `Denied: ${reason}` : "Denied";
  return `Answered: ${answer}`;
}

// The transcript, which only grows.

/**
 * Adds a row: words to the words before them, a result below its call, and anything else at the end.
 * @param {HTMLElement} list
 * @param {HTMLElement} row
 */
function addRow(list, row) {
  const last = list.lastElementChild;
  const id = row.dataset.resultOf;
  const call = id === undefined ? undefined : [...list.querySelectorAll(`[data-call="${CSS.escape(id)}"]`)].at(-1);
  if (call) {
    for (const label of row.querySelectorAll("time, span, p")) label.replaceChildren();
    row.classList.toggle("nested", call.matches(".nested"));
    const hasLaterCalls = call.matches(":has(~ [data-call])");
    (hasLaterCalls ? call : last)?.after(row);
  } else if (last?.matches(".speech") && last.className === row.className && last.textContent.length < MAX_SPEECH_LENGTH) {
    last.querySelector("p")?.append(row.querySelector("p")?.textContent ?? "", ...row.querySelectorAll("i"));
  } else {
    list.append(row);
  }
}

/**
 * @param {HTMLElement} list
 * @param {HTMLElement} more
 */
function extendTranscript(list, more) {
  const isAtEnd = list.scrollTop + list.clientHeight >= list.scrollHeight - 40;
  for (const row of more.querySelectorAll("li")) addRow(list, row);
  list.dataset.last = more.dataset.last;
  if (list.children.length > MAX_TRANSCRIPT_LINES) dropEarliestRows(list);
  if (isAtEnd) list.scrollTop = list.scrollHeight;
}

/** @param {HTMLElement} list */
function dropEarliestRows(list) {
  while (list.children.length >= MAX_TRANSCRIPT_LINES) list.firstElementChild?.remove();
  const link = document.createElement("a");
  link.href = `?until=${Number(list.querySelector("[id]")?.id.slice(1)) - 1}#transcript`;
  link.textContent = "Earlier events";
  const row = document.createElement("li");
  row.className = "more";
  row.append(link);
  list.prepend(row);
}

// The whole page.

/** @param {Document} page The page as the server has just sent it. */
function applyUpdate(page) {
  document.title = page.title;
  for (const fresh of page.querySelectorAll("[data-part]")) {
    const old = document.getElementById(fresh.id);
    if (old) morph(old, fresh);
  }
  if (requests) updateCards(requests, cardsIn(page.getElementById("requests")));
  const more = page.getElementById("transcript");
  if (transcript?.dataset.last && more) extendTranscript(transcript, more);
}

/** @returns {Promise<void>} */
async function update() {
  const number = ++updates;
  const url = new URL(location.href);
  if (transcript?.dataset.last) url.searchParams.set("after", transcript.dataset.last);
  const headers = { "shotclock-update": "1", "shotclock-results": document.getElementById("results")?.dataset.version ?? "" };
  try {
    const response = await fetch(url, { headers, signal: AbortSignal.timeout(UPDATE_TIMEOUT_MS) });
    if (response.status === 401 || response.status === 404) location.reload();
    const html = await response.text();
    offlineBanner.hidden = response.ok;
    if (response.ok && number === updates) holdCardsMovedBy(() => applyUpdate(new DOMParser().parseFromString(html, "text/html")));
  } catch {
    offlineBanner.hidden = false;
  }
}

/** @returns {Promise<void>} */
async function keepCurrent() {
  if (!document.hidden) await update();
  setTimeout(keepCurrent, Number(document.querySelector("[data-every]")?.getAttribute("data-every")));
}

/**
 * What a form sends. A number whose field is named `set:KEY` goes into the object `set`, and an empty one is left out.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {Record<string, unknown>}
 */
function fieldsOf(form, button) {
  const filled = [...new FormData(form, button)].filter(([, value]) => value !== "");
  const keys = filled.filter(([name]) => name.startsWith("set:")).map(([name, value]) => [name.slice("set:".length), String(Number(value))]);
  const fields = Object.fromEntries(filled.filter(([name]) => !name.startsWith("set:")));
  return keys.length > 0 ? { ...fields, set: Object.fromEntries(keys) } : fields;
}

/**
 * The same key for each try at sending one message, so that the agent gets it once.
 * @param {string} text
 * @returns {string}
 */
function keyOf(text) {
  if (text !== unconfirmed.text) unconfirmed = { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  return unconfirmed.key;
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {Promise<void>}
 */
async function send(form, button) {
  const fields = fieldsOf(form, button);
  const body = JSON.stringify(fields);
  const card = form.closest("article");
  const isAMessage = "once" in form.dataset;
  const headers = new Headers({ "shotclock-page": "1" });
  if (card?.dataset.digest) headers.set("shotclock-request", card.dataset.digest);
  if (isAMessage) headers.set("idempotency-key", keyOf(body));
  form.ariaBusy = "true";
  try {
    const response = await fetch(form.action, { method: "POST", headers, body, signal: AbortSignal.timeout(SEND_TIMEOUT_MS) });
    const answer = response.status === 204 ? {} : await response.json();
    const isTooLate = response.status === CONFLICT && answer.detail.includes(" was already ");
    // An apply answers with its own warnings, beside the record.
    const warnings = answer.record ? answer.warnings.join("\n") : "";
    showError(response.ok || isTooLate ? warnings : answer.detail);
    if (response.ok && isAMessage) unconfirmed = { text: "", key: "" };
    // What was typed while the answer was on its way stays.
    if (response.ok && body === JSON.stringify(fieldsOf(form, null))) form.reset();
    if (card && isTooLate) await closeAsDecidedElsewhere(card, true);
    if (card && (response.ok || response.status === FAILED_DEPENDENCY)) closeCard(card, describeDecision(fields), "here");
  } catch {
    showError(isAMessage ? "The server did not answer. Send it again: the agent gets it once." : "The server did not answer. Look at the run before you try again.");
  }
  form.ariaBusy = null;
  await update();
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
  isPressEarly = card !== null;
  // The hold starts again, or the second half of a double click could outlast it.
  if (card) hold(card);
}

/** @param {MouseEvent} event */
function onClick(event) {
  // A key's click has no count. It goes to the focused button wherever that has moved, so it is safe.
  const isFromPointer = event.detail > 0;
  if (isFromPointer && (isPressEarly || heldCardOf(event))) event.preventDefault();

  // A link to an entry needs no other page if this one has that entry.
  const link = event.target instanceof Element ? event.target.closest("#timeline a") : null;
  const entry = link?.getAttribute("href")?.split("#")[1];
  if (entry && document.getElementById(entry)) {
    event.preventDefault();
    location.hash = entry;
  }
}

function holdAllCards() {
  for (const card of cardsIn(document)) hold(card);
}

document.addEventListener("submit", onSubmit);
document.addEventListener("click", onClick);
document.addEventListener("pointerdown", onPress);
document.getElementById("dismiss")?.addEventListener("click", () => showError(""));
// The click that led to this page, or back to it, may have a second half.
addEventListener("pageshow", holdAllCards);
holdAllCards();

if (transcript?.dataset.last && !location.hash.startsWith("#e")) transcript.scrollTop = transcript.scrollHeight;
if (document.querySelector("[data-every]")) {
  setTimeout(keepCurrent, 500);
  document.addEventListener("visibilitychange", () => void (document.hidden || update()));
}

// A link from another site arrives without the cookie, even in a browser that is signed in.
if (document.getElementById("sign-in") && location.pathname !== "/sign-in" && (await fetch("/v1/server")).ok) {
  location.replace(location.href.split("#")[0]);
}

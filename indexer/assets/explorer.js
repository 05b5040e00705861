// Live pages, search as you type, and copy buttons. Every page works without this.
//
// It builds no markup, and has one rule: on any event, on a timer and whenever a page is shown
// again, it asks the server for that page, and merges the answer into this one.

const TYPING_MS = 120;
/** The least and the most rest between two updates. A page that is slow to make rests longer. */
const LEAST_REST_MS = 1_000;
const MOST_REST_MS = 5_000;
/** With no event, ages, statuses and warnings are still updated this often. */
const IDLE_MS = 15_000;
const RETRY_MS = 3_000;
const NOTICE_MS = 4_000;
/** An indexer answers within 30 seconds, and a quiet feed sends a comment every 15. */
const TIMEOUT_MS = 35_000;

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((one) => one instanceof HTMLElement);
}

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const address = () => location.pathname + location.search;

let noticeTimer = 0;

/**
 * @param {string} text
 * @param {boolean} lasts Whether it stays until the next one.
 */
function notify(text, lasts = false) {
  const [notice] = all("#notice");
  notice?.replaceChildren(text);
  clearTimeout(noticeTimer);
  if (!lasts) noticeTimer = window.setTimeout(() => notice?.replaceChildren(), NOTICE_MS);
}

// Merging

/**
 * The explorer's page at `url`, or null if the indexer cannot give it now. Unlike `fetch`, this needs
 * no string parsed as HTML, which the content security policy forbids.
 * @param {string} url
 * @returns {Promise<Document | null>}
 */
function load(url) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", url);
    request.responseType = "document";
    request.timeout = TIMEOUT_MS;
    request.onloadend = () => {
      const page = request.responseXML;
      resolve(request.status < 500 && page?.getElementById("page") ? page : null);
    };
    request.send();
  });
}

/**
 * Makes this page what `fresh` is, but for what its reader has typed, opened, scrolled and focused.
 * @param {Document} fresh
 * @param {(node: Node) => void} added Hears of each new part.
 */
function merge(fresh, added = () => undefined) {
  const [[page], [freshPage]] = [all("#page"), all("#page", fresh)];
  if (!page || !freshPage) return;
  // An element that has to be moved loses these.
  const focused = document.activeElement;
  const scrolled = all("[tabindex], .choices")
    .map((box) => ({ box, top: box.scrollTop, left: box.scrollLeft }))
    .filter(({ top, left }) => top || left);

  document.title = fresh.title;
  void Idiomorph.morph(page, freshPage, {
    restoreFocus: false,
    callbacks: {
      beforeNodeMorphed: mayMorph,
      beforeAttributeUpdated: (name) => name !== "open",
      afterNodeAdded: added,
    },
  });

  for (const { box, top, left } of scrolled) box.scrollTo(left, top);
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  document.dispatchEvent(new Event("toolbooth:merged"));
}

/**
 * Whether `old` is the server's to change. Of what is not, this takes over what it may.
 * @param {Node} old
 * @param {Node} fresh
 */
function mayMorph(old, fresh) {
  if (!(old instanceof HTMLElement && fresh instanceof HTMLElement)) return true;
  if (old.dataset.wallet) {
    Object.assign(old.dataset, fresh.dataset);
    return false;
  }
  if (isTextField(old)) {
    // What was typed stays. The default is what WebKit puts back when its reader returns.
    old.defaultValue = fresh.getAttribute("value") ?? "";
    return false;
  }
  return !old.matches("#feed, noscript");
}

/**
 * @param {unknown} target
 * @returns {target is HTMLInputElement}
 */
function isTextField(target) {
  return target instanceof HTMLInputElement && !["radio", "checkbox"].includes(target.type);
}

/**
 * Merges what the reader did not ask for: what they are reading stays put, and new rows light up.
 * @param {Document} fresh
 */
function mergeQuietly(fresh) {
  // Not every browser anchors its scrolling. A row of a ranking may move far, and is no anchor.
  const read = scrollY > 0 ? document.elementFromPoint(innerWidth / 2, innerHeight / 3) : null;
  const anchor = read?.closest("[id]:not(.cards > li, tr)");
  const top = anchor?.getBoundingClientRect().top ?? 0;
  merge(fresh, (node) => {
    const isRow = node instanceof Element && node.matches("li[id], tr[id]");
    if (isRow) node.animate([{ backgroundColor: "var(--flash)" }, {}], 2_500);
  });
  const moved = anchor?.isConnected ? anchor.getBoundingClientRect().top - top : 0;
  if (Math.abs(moved) >= 1) scrollBy(0, moved);
}

// Searching

const search = {
  /** Rises with each search and each move in the history, and so outdates what was asked before. */
  turn: 0,
  isUnderWay: false,
  timer: 0,
  /** The address that the page shows. */
  shown: address(),
  /** @type {unknown} The field whose typing made this entry of the history. More of it makes no other. */
  typedIn: null,
  /** Whether to go to the first result, once there is one. */
  isFirstWanted: false,
};

const searchForm = () => all("#search").find((form) => form instanceof HTMLFormElement);

/**
 * Shows the page at `url` in place of this one, and then calls `done`. It tries until it can.
 * @param {string} url
 * @param {number} delay
 * @param {() => void} done
 */
function go(url, delay, done) {
  const turn = ++search.turn;
  search.isUnderWay = true;
  searchForm()?.setAttribute("aria-busy", "true");

  async function attempt() {
    const page = await load(url);
    if (turn !== search.turn) return;
    if (!page) {
      // The old results would pass for those of the new search.
      for (const part of all("#results, #count, #clear")) part.hidden = true;
      notify("The indexer is not answering. This page keeps trying.", true);
      search.timer = window.setTimeout(() => void attempt(), RETRY_MS);
      return;
    }
    if (all("#results[hidden]").length) notify("");
    merge(page);
    done();
    revealChoices();
    if (search.isFirstWanted) stops()[1]?.focus();
    Object.assign(search, { isUnderWay: false, isFirstWanted: false, shown: address() });
  }
  clearTimeout(search.timer);
  search.timer = window.setTimeout(() => void attempt(), delay);
}

/** @param {Event} event */
function onSearch(event) {
  const form = searchForm();
  if (!(event.target instanceof Node && form?.contains(event.target))) return;
  event.preventDefault();
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(form)) {
    if (typeof value === "string" && value.trim()) query.set(name, value);
  }
  const url = query.size ? `/?${query.toString()}` : "/";
  const isTyping = isTextField(event.target);
  const field = event.target === form ? document.activeElement : event.target;
  if (isTyping) search.isFirstWanted = false;

  go(url, isTyping ? TYPING_MS : 0, () => {
    const isNew = url !== address();
    if (isNew) history[field === search.typedIn ? "replaceState" : "pushState"](null, "", url);
    if (isNew || !isTyping) search.typedIn = isTyping ? field : null;
  });
}

function onHistory() {
  search.typedIn = null;
  // A link within the page makes an entry too, which keeps the search of its time.
  if (address() !== search.shown || search.isUnderWay) go(address(), 0, () => searchForm()?.reset());
}

/** Scrolls each long list of a facet's values to the one that is chosen. */
function revealChoices() {
  for (const list of all(".choices")) {
    const chosen = list.querySelector("label:has(:checked)")?.getBoundingClientRect();
    const { top, bottom, height } = list.getBoundingClientRect();
    if (chosen && (chosen.top < top - 1 || chosen.bottom > bottom + 1)) {
      list.scrollTop += chosen.top - top - height / 2;
    }
  }
}

const stops = () => all("#q, #results .shortcut, #results .cards h3 a");

/**
 * `/` goes to the search box, and the arrows from there through the results.
 * @param {KeyboardEvent} event
 */
function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const places = stops();
  const at = places.findIndex((stop) => stop === target);
  const isTyping = isTextField(target) || target instanceof HTMLTextAreaElement;

  let next;
  if (key === "/" && !isTyping) next = places[0];
  // The list that is shown is about to go.
  else if (key === "ArrowDown" && at === 0 && search.isUnderWay) search.isFirstWanted = true;
  else if (key === "ArrowDown" && at >= 0) next = places[at + 1];
  else if (key === "ArrowUp" && at > 0) next = places[at - 1];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

// Following the chain

const live = {
  isPaused: false,
  /** @type {"Connecting" | "Reconnecting" | "Open"} */
  feed: "Connecting",
  /** @type {boolean | null} Whether the last update worked. Null before the first on this feed. */
  isCurrent: null,
  following: new AbortController(),
  /** @type {(value?: unknown) => void} Asks for an update. */
  wake: () => undefined,
};

function showState() {
  const isWhole = live.isCurrent && !all("#warning:not([hidden])").length;
  const whenOpen = live.isCurrent === null ? "Connecting" : isWhole ? "Live" : "Delayed";
  const state = live.isPaused ? "Paused" : live.feed === "Open" ? whenOpen : live.feed;
  for (const button of all("#feed")) button.textContent = button.dataset.state = state;
}

/** @param {() => boolean} isStopped */
async function keepCurrent(isStopped) {
  const nextChange = () =>
    new Promise((resolve) => {
      live.wake = resolve;
      setTimeout(resolve, IDLE_MS);
    });
  let change = nextChange();
  for (await change; !isStopped(); await change) {
    change = nextChange();
    const [turn, started] = [search.turn, performance.now()];
    const page = await load(address());
    if (isStopped()) return;
    const isOvertaken = turn !== search.turn || search.isUnderWay;
    if (page && !isOvertaken) mergeQuietly(page);
    else live.wake();
    if (!isOvertaken) live.isCurrent = page !== null;
    showState();
    const rest = Math.max(3 * (performance.now() - started), page ? LEAST_REST_MS : RETRY_MS);
    await sleep(Math.min(rest, MOST_REST_MS));
  }
}

/**
 * Reads the feed until it ends. An `EventSource` hears only the kinds of event that it names.
 * @param {AbortSignal} stopped
 */
async function listen(stopped) {
  const silent = new AbortController();
  const giveUp = () => window.setTimeout(silent.abort.bind(silent), TIMEOUT_MS);
  let timer = giveUp();
  const signal = AbortSignal.any([stopped, silent.signal]);
  const response = await fetch("/v1/events", { signal, cache: "no-store" });
  const reader = response.ok ? response.body?.getReader() : undefined;
  while (reader && !(await reader.read()).done) {
    clearTimeout(timer);
    timer = giveUp();
    if (live.feed !== "Open") Object.assign(live, { feed: "Open", isCurrent: null });
    showState();
    live.wake();
  }
}

/** Starts afresh. A browser opens only six connections to a host, so a hidden tab gives its own back. */
async function follow() {
  live.following.abort();
  Object.assign(live, { following: new AbortController(), feed: "Connecting" });
  showState();
  if (live.isPaused || document.hidden) return;

  const { signal } = live.following;
  const isStopped = () => signal.aborted;
  void keepCurrent(isStopped);
  while (!isStopped()) {
    await listen(signal).catch(() => undefined);
    if (isStopped()) return;
    if (live.feed === "Connecting") live.wake();
    live.feed = "Reconnecting";
    showState();
    await sleep(RETRY_MS);
  }
}

// Copying

/** @param {Element} code */
async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    notify("Copied");
  } catch {
    // A page that came over plain HTTP has no clipboard.
    getSelection()?.selectAllChildren(code);
    notify("Selected: now copy it with your keyboard or menu");
  }
}

/** @param {MouseEvent} event */
function onClick({ target }) {
  if (!(target instanceof Element)) return;
  if (target.matches("[data-copy]") && target.previousElementSibling) {
    void copy(target.previousElementSibling);
  } else if (target.matches("#feed")) {
    live.isPaused = !live.isPaused;
    void follow();
  }
}

// An update can bring or take any element, so only the document and the window listen.
document.addEventListener("click", onClick);
document.addEventListener("keydown", onKey);
document.addEventListener("input", onSearch);
document.addEventListener("submit", onSearch);
document.addEventListener("focusin", ({ target }) => {
  if (isTextField(target)) search.typedIn = null;
});
document.addEventListener("toggle", revealChoices, { capture: true });
document.addEventListener("visibilitychange", () => void follow());
document.addEventListener("toolbooth:refresh", () => {
  live.wake();
});
window.addEventListener("popstate", onHistory);
window.addEventListener("pageshow", ({ persisted }) => {
  if (persisted) void follow();
});
revealChoices();
void follow();

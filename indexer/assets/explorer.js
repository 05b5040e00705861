// Search as you type, copy buttons and the live feed. Every page works without this.
//
// It builds no markup. It asks the server for a page, and moves parts of that into this one.

const TYPING_MS = 120;
/** The least time between two refreshes, however busy the feed is. */
const REFRESH_MS = 1_000;
/** With no event, warnings and ages such as "5 minutes ago" are still refreshed this often. */
const IDLE_MS = 15_000;
const RETRY_MS = 3_000;
const NOTICE_MS = 4_000;
const TIMEOUT_MS = 35_000;
/** The kinds of event that can change a list of tools. */
const LISTING_KINDS = ["registered", "updated", "status_changed"];

/**
 * The page at `url`, whatever its status, or null. Unlike `fetch`, this needs no string parsed as
 * HTML, which the content security policy forbids.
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
      resolve(request.responseXML);
    };
    request.send();
  });
}

/**
 * Gives each of `parts` the content of its namesake in `page`, and keeps the focus in place.
 * A part with a version is left as its reader has opened or scrolled it, until that changes.
 * @param {HTMLElement[]} parts
 * @param {Document} page
 */
function adopt(parts, page) {
  for (const part of parts) {
    const fresh = page.getElementById(part.id);
    if (!fresh || fresh.isEqualNode(part)) continue;
    const { version } = fresh.dataset;
    if (version && version === part.dataset.version) continue;
    if (version) part.dataset.version = version;
    const focused = part.contains(document.activeElement) ? document.activeElement : null;
    part.hidden = fresh.hidden;
    part.replaceChildren(...fresh.childNodes);
    if (!focused) continue;
    const stops = all("a, input, button, [tabindex]", part);
    (stops.find((stop) => isSame(stop, focused)) ?? stops[0])?.focus({ preventScroll: true });
  }
}

/**
 * Whether two controls are one and the same in two renderings, whichever is checked.
 * @param {Element} one
 * @param {Element} other
 */
function isSame(one, other) {
  const areInputs = one instanceof HTMLInputElement && other instanceof HTMLInputElement;
  return areInputs ? one.name === other.name && one.value === other.value : one.isEqualNode(other);
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((one) => one instanceof HTMLElement);
}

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

/** @param {HTMLFormElement} form */
function searchAsYouType(form) {
  let timer = 0;
  let latest = 0;
  let shown = location.search;
  /**
   * The facet that all changes since the last results were made in, which stays as it is. Its
   * counts leave out its own choice, so only another change can have moved them.
   * @type {HTMLElement | null}
   */
  let kept = null;

  async function search() {
    const turn = latest;
    const query = new URLSearchParams();
    for (const [name, value] of new FormData(form)) {
      if (typeof value === "string" && value.trim()) query.set(name, value);
    }
    const url = query.size ? `/?${query.toString()}` : "/";
    const page = await load(url);
    if (turn !== latest) return;
    if (!page?.getElementById("results")) {
      // The old results would pass for those of the new search.
      for (const part of all("#results, #count, #clear")) part.hidden = true;
      notify("The indexer is not answering. This page keeps trying.", true);
      timer = window.setTimeout(() => void search(), RETRY_MS);
      return;
    }
    if (all("#results[hidden]").length) notify("");
    form.ariaBusy = null;
    adopt(all("[data-result]").filter((part) => part !== kept), page);
    history.replaceState(null, "", url);
    shown = location.search;
  }

  /** @param {Event} event */
  function changed(event) {
    event.preventDefault();
    const facet = event.target instanceof Element ? event.target.closest("fieldset") : null;
    kept = !form.ariaBusy || facet === kept ? facet : null;
    latest += 1;
    form.ariaBusy = "true";
    clearTimeout(timer);
    timer = window.setTimeout(() => void search(), event instanceof InputEvent ? TYPING_MS : 0);
  }
  form.addEventListener("input", changed);
  form.addEventListener("submit", changed);
  // A link within the page makes an entry in the history, which keeps the search of its time.
  window.addEventListener("popstate", () => {
    if (location.search !== shown) location.reload();
  });
}

/** @param {HTMLElement} button Shows the feed's state, pauses it, and says what it is to follow. */
function followFeed(button) {
  const { source = "", tool = "", kinds = "" } = button.dataset;
  /** @type {EventSource | null} */
  let feed = null;
  let paused = false;
  let wanted = false;
  let refreshing = false;
  /** Whether the search's results may have changed too. They cost more to ask for. */
  let listWanted = false;
  let isAnswering = true;
  let isFirst = true;
  let retryTimer = 0;

  async function refresh() {
    wanted = true;
    if (refreshing) return;
    refreshing = true;
    while (wanted) {
      wanted = false;
      const [url, withList] = [location.href, listWanted];
      listWanted = false;
      const page = await load(withList || !source ? url : source);
      isAnswering = Boolean(page?.getElementById("head"));
      if (page && feed) adoptNews(page);
      const isSearching = url !== location.href || all("#search[aria-busy]").length > 0;
      if (page && feed && withList && !isSearching) adopt(all("[data-result]"), page);
      listWanted ||= withList && !isAnswering;
      show();
      await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    }
    refreshing = false;
  }

  /** @param {MessageEvent<string>} message */
  function heard(message) {
    listWanted ||= LISTING_KINDS.includes(message.type);
    if (message.data.includes(tool)) void refresh();
  }

  /** @param {string} waiting What to call a feed that is not open. */
  function show(waiting = "Reconnecting") {
    const isCurrent = isAnswering && all("#warning[hidden]").length > 0;
    const open = isCurrent ? "Live" : "Delayed";
    const state = !feed ? "Paused" : feed.readyState === EventSource.OPEN ? open : waiting;
    button.textContent = button.dataset.state = state;
  }

  // A browser opens only six connections to a host, so a hidden tab gives its own back.
  function connect() {
    feed?.close();
    feed = paused || document.hidden ? null : new EventSource("/v1/events");
    clearTimeout(retryTimer);
    show(isFirst ? "Connecting" : undefined);
    feed?.addEventListener("error", () => {
      show();
      // The browser retries a lost feed by itself, but not a refused one.
      if (feed?.readyState === EventSource.CLOSED) retryTimer = window.setTimeout(connect, RETRY_MS);
    });
    feed?.addEventListener("open", () => {
      // A list that is empty may have been filled since the page was made.
      listWanted ||= !isFirst || all("#results .empty").length > 0;
      isFirst = false;
      show();
      void refresh();
    });
    for (const kind of kinds.split(" ")) feed?.addEventListener(kind, heard);
  }

  button.addEventListener("click", () => {
    paused = !paused;
    connect();
  });
  document.addEventListener("visibilitychange", connect);
  setInterval(() => {
    if (feed?.readyState === EventSource.OPEN) void refresh();
  }, IDLE_MS);
  connect();
}

/**
 * Updates the live parts, and highlights the rows that are new.
 * @param {Document} page
 */
function adoptNews(page) {
  const rows = () => all("[data-live] [id]");
  const known = new Set(rows().map((row) => row.id));
  adopt(all("[data-live]"), page);
  for (const row of rows().filter((row) => !known.has(row.id))) {
    row.animate([{ backgroundColor: "var(--flash)" }, {}], 2_500);
  }
}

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

/**
 * `/` goes to the search box, and the arrows from there through the results.
 * @param {KeyboardEvent} event
 */
function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const stops = all("#q, #results .shortcut, #results .cards h3 a");
  const at = stops.findIndex((stop) => stop === target);
  const typing = target instanceof HTMLInputElement && !["radio", "checkbox"].includes(target.type);

  let next;
  if (key === "/" && !typing) next = stops[0];
  else if (key === "ArrowDown" && at >= 0) next = stops[at + 1];
  else if (key === "ArrowUp" && at > 0) next = stops[at - 1];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

document.addEventListener("keydown", onKey);
document.addEventListener("click", ({ target }) => {
  const isButton = target instanceof Element && target.matches("[data-copy]");
  if (isButton && target.previousElementSibling) void copy(target.previousElementSibling);
});
all("#search").filter((form) => form instanceof HTMLFormElement).forEach(searchAsYouType);
all("#feed").forEach(followFeed);

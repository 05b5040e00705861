// Search as you type, copy buttons and the live feed. Every page works without this.
//
// It builds no markup. It asks the server for a page, and moves parts of that into this one.

const TYPING_MS = 120;
/** The least time between two refreshes, however busy the feed is. */
const REFRESH_MS = 1_000;
/** With no event, ages such as "5 minutes ago" are still refreshed this often. */
const IDLE_MS = 60_000;
const NOTICE_MS = 4_000;
const TIMEOUT_MS = 35_000;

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
 * @param {HTMLElement[]} parts
 * @param {Document} page
 */
function adopt(parts, page) {
  for (const part of parts) {
    const fresh = page.getElementById(part.id);
    if (!fresh || fresh.isEqualNode(part)) continue;
    const focused = part.contains(document.activeElement) ? document.activeElement : null;
    part.hidden = fresh.hidden;
    part.replaceChildren(...fresh.childNodes);
    if (!focused) continue;
    const stops = all("a, input, button", part);
    (stops.find((stop) => stop.isEqualNode(focused)) ?? stops[0])?.focus({ preventScroll: true });
  }
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((one) => one instanceof HTMLElement);
}

let noticeTimer = 0;

/** @param {string} text */
function notify(text) {
  const [notice] = all("#notice");
  notice?.replaceChildren(text);
  clearTimeout(noticeTimer);
  noticeTimer = window.setTimeout(() => notice?.replaceChildren(), NOTICE_MS);
}

/** @param {HTMLFormElement} form */
function searchAsYouType(form) {
  let timer = 0;
  let latest = 0;

  /** @param {HTMLElement | null} facet The facet that was just chosen from, which stays as it is. */
  async function search(facet) {
    const turn = latest;
    const query = new URLSearchParams();
    for (const [name, value] of new FormData(form)) {
      if (typeof value === "string" && value.trim()) query.set(name, value);
    }
    const url = query.size ? `/?${query.toString()}` : "/";
    const page = await load(url);
    if (turn !== latest) return;
    form.ariaBusy = null;
    if (!page?.getElementById("results")) {
      notify("The indexer is not answering, so these results are old. Press Enter to try again.");
      return;
    }
    adopt(all("[data-result]").filter((part) => part !== facet), page);
    history.replaceState(null, "", url);
  }

  /** @param {Event} event */
  function changed(event) {
    event.preventDefault();
    const facet = event.target instanceof Element ? event.target.closest("fieldset") : null;
    // A facet's counts leave out its own choice, so only another change can have moved them.
    const kept = form.ariaBusy ? null : facet;
    latest += 1;
    form.ariaBusy = "true";
    clearTimeout(timer);
    timer = window.setTimeout(() => void search(kept), event instanceof InputEvent ? TYPING_MS : 0);
  }
  form.addEventListener("input", changed);
  form.addEventListener("submit", changed);
}

/** @param {HTMLElement} button Shows the feed's state, pauses it, and says what it is to follow. */
function followFeed(button) {
  const { source = "", tool = "", kinds = "" } = button.dataset;
  /** @type {EventSource | null} */
  let feed = null;
  let paused = false;
  let wanted = false;
  let refreshing = false;

  async function refresh() {
    wanted = true;
    if (refreshing) return;
    refreshing = true;
    while (wanted) {
      wanted = false;
      const page = await load(source || location.href);
      if (page && feed) adoptNews(page);
      await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    }
    refreshing = false;
  }

  /** @param {MessageEvent<string>} message */
  function heard(message) {
    if (message.data.includes(tool)) void refresh();
  }

  /** @param {string} state */
  function show(state) {
    button.textContent = button.dataset.state = state;
  }

  // A browser opens only six connections to a host, so a hidden tab gives its own back.
  function connect() {
    feed?.close();
    feed = paused || document.hidden ? null : new EventSource("/v1/events");
    show(feed ? "Connecting" : "Paused");
    feed?.addEventListener("error", () => {
      show("Reconnecting");
    });
    feed?.addEventListener("open", () => {
      show("Live");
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
    // The browser retries a lost feed by itself, but not a refused one.
    if (feed?.readyState === EventSource.CLOSED) connect();
    else if (feed) void refresh();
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

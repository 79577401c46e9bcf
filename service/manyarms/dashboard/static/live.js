// Shows one page and keeps it fresh. A page has a `title`, `view(data)` and, if it is live, `load()`.

import { html, update } from "./dom.js";
import { dateTime } from "./format.js";
import { emptyState } from "./parts.js";

const SHORTEST_PAUSE_MS = 3_000;
const LONGEST_PAUSE_MS = 60_000;
// A page that is slow to load, on a busy service or with many arms, asks less often.
const REST_PER_WORK = 40;

const main = document.querySelector("main");
const trouble = document.querySelector("#trouble");

let page, shown, timer;
let newestLoad = 0;

export async function show(next) {
  [page, shown] = [next, null];
  update(trouble);
  document.title = `${page.title} · manyarms`;
  main.replaceChildren(html.p({ class: "loading" }, "Loading…"));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  await refresh();
  main.querySelector("[autofocus]")?.focus();
}

export async function refresh() {
  clearTimeout(timer);
  const [thisLoad, started] = [++newestLoad, performance.now()];
  const outcome = await Promise.resolve(page.load?.()).then((data) => ({ data }), (error) => ({ error }));
  if (thisLoad !== newestLoad) return;
  const pause = Math.max(SHORTEST_PAUSE_MS, REST_PER_WORK * (performance.now() - started));
  if (page.load) timer = setTimeout(refreshIfVisible, Math.min(pause, LONGEST_PAUSE_MS));
  if (outcome.error) return report(outcome.error);
  shown = { data: outcome.data, time: Date.now() };
  update(trouble);
  update(main, page.view(shown.data));
}

function report({ status, message }) {
  if (shown && status !== 404) {
    return update(trouble, `${message} These figures are from ${dateTime(shown.time)}. Trying again…`);
  }
  shown = null;
  update(trouble);
  const title = status === 404 ? "Nothing here" : "This page could not be loaded";
  update(main, emptyState(title, message, html.a({ class: "button", href: "#/" }, "All experiments")));
}

function refreshIfVisible() {
  if (!document.hidden && page?.load) refresh();
}

document.addEventListener("visibilitychange", refreshIfVisible);

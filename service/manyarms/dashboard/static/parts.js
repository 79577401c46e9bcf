// The pieces that every page is made of.

import { html, svg, update } from "./dom.js";
import { currentSearch, setInPlace, tagLink } from "./place.js";

const { bdi, dd, div, dl, dt, h2, header, p, section, span, tbody, td, th, thead, tr } = html;
const TOAST_MS = 5_000;
const TYPING_PAUSE_MS = 150;

let toastTimer, typingTimer;

/** A user's text, isolated so that a right-to-left name cannot reorder its surroundings. */
export const name = (text) => bdi({ class: "name" }, text);
export const note = (...content) => p({ class: "note" }, content);
export const badge = (text, tone = text) => span({ class: `badge ${tone}` }, text);

export const tagLinks = (tags) => tags.length > 0 &&
  div({ class: "tags" }, tags.map((tag) => html.a({ class: "badge", href: tagLink(tag) }, name(tag))));

export const button = (label, onclick, kind = "", attributes = {}) =>
  html.button({ type: "button", class: kind, onclick, ...attributes }, label);

// The second half of a double click would hit whatever the first put there, such as Resume after Pause.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button:not([data-repeats])")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

export const card = (title, tools, ...content) =>
  section({ class: "card", "aria-label": title },
    header({}, h2({}, title), div({ class: "tools" }, tools)), content);

/** `known` maps labels to what they say. One that says nothing is left out. */
export const facts = (known) =>
  dl({ class: "facts" }, Object.entries(known).filter(([, fact]) => fact).map(([label, fact]) => [dt({}, label), dd({}, fact)]));

export const emptyState = (title, text, action) =>
  div({ class: "empty", "data-key": title }, h2({}, title), p({}, text), action);

/** What is typed is kept in the address, where `currentSearch()` reads it. */
export const searchBox = (label, onSearch) =>
  html.input({
    type: "search", placeholder: label, "aria-label": label, maxlength: 128, value: currentSearch(),
    oninput({ target }) {
      clearTimeout(typingTimer);
      typingTimer = setTimeout(onSearch, TYPING_PAUSE_MS);
      setInPlace("search", target.value);
    },
  });

/** Buttons of which one is pressed. `choices` maps labels to values. */
export const toggle = (label, choices, chosen, onChoose) =>
  div({ class: "toggle", role: "group", "aria-label": label },
    Object.entries(choices).map(([text, value]) =>
      button(text, () => onChoose(value), "", { "aria-pressed": String(value === chosen) })));

/** A column has a `label` and `cell(row)`, and may have a `kind`, a `heading` and an `order`. */
export function table(columns, rows, keyOf = () => null) {
  const shown = columns.filter(Boolean);
  return html.table({},
    thead({}, tr({}, shown.map(({ label, heading = label, kind, order }) =>
      th({ scope: "col", class: kind, "aria-sort": order }, heading)))),
    tbody({}, rows.map((row) => tr({ "data-key": keyOf(row) },
      shown.map(({ label, kind, cell }) => td({ class: kind, "data-label": label }, cell(row)))))));
}

export const controlsColumn = (cell) =>
  ({ label: "", heading: span({ class: "unseen" }, "Actions"), kind: "controls", cell });

/** A button in a row. Every row has one, so its name for a screen reader says whose it is. */
export const rowButton = (label, subject, onclick) => button(label, onclick, "quiet", { "aria-label": `${label} ${subject}` });

export const meter = (share, text) =>
  span({ class: "meter" },
    svg.svg({ "aria-hidden": "true" }, svg.rect({ width: `${100 * share}%`, height: "100%" })),
    text && span({}, text));

export function toast(...message) {
  const element = document.querySelector("#toast");
  update(element, message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => update(element), TOAST_MS);
}

/** For an action that has no form in which to show its failure. */
export const attempt = (action) => action().catch((error) => toast(error.message));

export function copyable(text) {
  async function copy({ target }) {
    getSelection().selectAllChildren(target.previousSibling);
    // Pages served over plain HTTP have only the older way.
    await (navigator.clipboard?.writeText(text) ?? document.execCommand("copy"));
    update(target, "Copied");
  }
  return div({ class: "copyable" }, html.pre({ tabindex: 0 }, text), button("Copy", copy));
}

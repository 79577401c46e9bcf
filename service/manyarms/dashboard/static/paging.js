// Long tables, a page at a time.

import { html } from "./dom.js";
import { count } from "./format.js";
import { button, note } from "./parts.js";

/** A step that cannot be taken is falsy. Its button stays focusable, so the keyboard keeps its place. */
const pager = (text, previous, next) =>
  (previous || next) && html.div({ class: "pager" }, note(text),
    Object.entries({ Previous: previous, Next: next }).map(([label, step]) =>
      button(label, step || null, "", { "aria-disabled": String(!step), "data-repeats": true })));

/** The `rows` of a page, or of the first if that page is gone, and its `pager(turnTo)`. */
export function pageOf(all, size, wanted) {
  const page = wanted * size < all.length ? wanted : 0;
  const [first, last] = [page * size, Math.min((page + 1) * size, all.length)];
  return {
    rows: all.slice(first, last),
    pager: (turnTo) => pager(`${count(first + 1)}–${count(last)} of ${count(all.length)}`,
      page && (() => turnTo(page - 1)), last < all.length && (() => turnTo(page + 1))),
  };
}

/** For a list that the service pages. `cursors` led to the page on show, and `turnTo` gets those of another. */
export const cursorPager = (cursors, next, turnTo) => pager(`Page ${cursors.length + 1}`,
  cursors.length && (() => turnTo(cursors.slice(0, -1))), next && (() => turnTo([...cursors, next])));

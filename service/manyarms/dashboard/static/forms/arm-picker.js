// Picks one of up to thousands of arms. A <select> would cut their names, and has no search.

import { html, update } from "../dom.js";
import { count, matcher } from "../format.js";
import { name, note } from "../parts.js";

const { div, fieldset, input, label, legend } = html;
const MOST_WITHOUT_SEARCH = 8;
const MOST_SHOWN = 50;

/** The first key is chosen at the start. An arm that the search hides is never submitted. */
export function armPicker(field, title, keys) {
  let chosen = keys[0];
  const options = div({ class: "options" });

  function show(search) {
    const found = keys.filter(matcher(search));
    options.replaceChildren();
    update(options,
      found.slice(0, MOST_SHOWN).map((key) => label({},
        input({ type: "radio", name: field, value: key, checked: key === chosen, onchange: () => (chosen = key) }),
        name(key))),
      found.length > MOST_SHOWN && note(`Search to see the other ${count(found.length - MOST_SHOWN)}.`),
      !found.length && note(search ? "No arm's key contains that text." : "Every arm is paused or has ended."));
  }

  show("");
  const search = keys.length > MOST_WITHOUT_SEARCH && input({
    type: "search", placeholder: "Search arms", "aria-label": "Search arms", oninput: () => show(search.value),
  });
  // Enter would send the form.
  if (search) search.onkeydown = ({ key }) => key !== "Enter";
  return {
    element: fieldset({ class: "picker" }, legend({}, title), search, options),
    read: () => ({ [field]: options.querySelector(":checked")?.value ?? null }),
  };
}

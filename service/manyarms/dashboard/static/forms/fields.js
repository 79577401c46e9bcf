// A field has an `element`, can `read()` and `fill(values)` by name, and may `reveal(values)` itself.
// An empty field reads as null.

import { html } from "../dom.js";
import { parseJson } from "../format.js";

const { details, div, input, label, option, select, small, summary, textarea } = html;

let fieldCount = 0;

function field(name, title, control, { hint, parse = String, show = String, trim = true }) {
  const id = `field-${++fieldCount}`;
  Object.assign(control, { id, name });
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  return {
    element: div({ class: "field" }, label({ for: id }, title), control, hint && small({ id: `${id}-hint` }, hint)),
    read() {
      const typed = trim ? control.value.trim() : control.value;
      return { [name]: typed === "" ? null : parse(typed) };
    },
    fill(values) {
      if (values[name] != null) control.value = show(values[name]);
    },
  };
}

export const text = (name, title, { hint, parse, show, ...attributes } = {}) =>
  field(name, title, input({ autocomplete: "off", spellcheck: "false", ...attributes }), { hint, parse, show });

export const number = (name, title, options) =>
  text(name, title, { type: "number", min: 0, step: "any", parse: Number, ...options });

export const list = (name, title, options) =>
  text(name, title, { parse: (typed) => typed.split(",").map((item) => item.trim()).filter(Boolean), ...options });

export const moment = (name, title) => text(name, title, {
  type: "datetime-local",
  hint: `In your time zone, ${Intl.DateTimeFormat().resolvedOptions().timeZone}.`,
  parse: (typed) => new Date(typed).toISOString(),
  show(time) {
    const offset = 60_000 * new Date(time).getTimezoneOffset();
    return new Date(Date.parse(time) - offset).toISOString().slice(0, "2000-01-01T00:00".length);
  },
});

/** `choices` is a Map or an object, from values to labels. */
export function choice(name, title, choices, options = {}) {
  const pairs = choices instanceof Map ? [...choices] : Object.entries(choices);
  const control = select({}, pairs.map(([value, words]) => option({ value }, words)));
  return field(name, title, control, { trim: false, ...options });
}

/** JSON if it reads as JSON, and otherwise text. */
export const payload = (title, hint) =>
  field("payload", title, textarea({ rows: 1, spellcheck: "false", placeholder: "Text or JSON" }), {
    hint,
    parse(typed) {
      if (isJson(typed)) return parseJson(typed);
      if (/^[{[]/.test(typed)) throw new Error("A payload starts like JSON but is not. If it is text, put it in double quotes.");
      return typed;
    },
    show: (value) => (isPlainText(value) ? value : JSON.stringify(value, null, 2)),
  });

/** A number that would be written otherwise, such as the price 19.90, is text. */
function isJson(typed) {
  try {
    const value = parseJson(typed);
    return typeof value !== "number" || String(value) === typed;
  } catch {
    return false;
  }
}

/** Whether it would be read back as it is, without quotes. */
const isPlainText = (value) =>
  typeof value === "string" && value === value.trim() && !isJson(value) && !/^[{[]/.test(value);

export function group(members, wrap = (elements) => div({ class: "fields" }, elements)) {
  const fields = members.filter(Boolean);
  return {
    element: wrap(fields.map(({ element }) => element)),
    read: () => Object.assign({}, ...fields.map((each) => each.read())),
    fill: (values) => fields.forEach((each) => each.fill?.(values)),
    reveal: (values) => fields.forEach((each) => each.reveal?.(values)),
  };
}

export const row = (...fields) => group(fields, (elements) => div({ class: "row" }, elements));

export const folded = (title, ...fields) => group(fields, (elements) => {
  const fold = details({}, summary({}, title), div({ class: "fields" }, elements));
  // The browser cannot point at a fault that is out of sight.
  fold.addEventListener("invalid", () => (fold.open = true), { capture: true });
  return fold;
});

/** A field that exists only while the choice `name` has one of the `wanted` values. */
export const onlyFor = (name, wanted, inner) => ({
  ...inner,
  read: () => (inner.element.hidden ? {} : inner.read()),
  reveal(values) {
    if (!(name in values)) return;
    inner.element.hidden = inner.element.querySelector("input").disabled = !wanted.includes(values[name]);
  },
});

// The one range of time that the totals, tables, charts and export share. It is kept in the address.

import { DAY, HOUR, MINUTE, startOfPeriod } from "../charts/periods.js";
import { html } from "../dom.js";
import { dateTime, timeZone } from "../format.js";
import { formDialog } from "../forms/dialog.js";
import { moment, row } from "../forms/fields.js";
import { refresh } from "../live.js";
import { note, toggle } from "../parts.js";
import { place, setInPlace } from "../place.js";

const CHOICES = { All: null, Week: "week", Day: "day", Hour: "hour", Custom: "custom" };
/** So many periods of this length, of which the last is under way. */
const PRESETS = new Map([["week", [7, DAY]], ["day", [24, HOUR]], ["hour", [60, MINUTE]]]);

/** Its `name`, and `limits` for a query. Null for the whole experiment. */
export function currentRange() {
  const name = place().get("range");
  if (PRESETS.has(name)) {
    const [count, length] = PRESETS.get(name);
    const from = startOfPeriod(Date.now(), length, 1 - count);
    return { name, limits: { from: new Date(from).toISOString(), to: null } };
  }
  const [from, to] = ["from", "to"].map((limit) => new Date(place().get(limit) ?? NaN).toJSON());
  return from || to ? { name: "custom", limits: { from, to } } : null;
}

function remember(range, { from, to } = {}) {
  for (const [name, value] of Object.entries({ range, from, to })) setInPlace(name, value);
}

export function rangeBar(range) {
  function choose(name) {
    if (name === "custom") return askForRange(range);
    remember(name);
    refresh();
  }
  return html.div({ class: "tools range" },
    toggle("Time range", CHOICES, range?.name ?? null, choose),
    note(range ? inWords(range.limits) : "The whole experiment", `, in ${timeZone} time.`,
      range && " The verdict and the guardrails still go by the whole experiment, and some cards show only under All."));
}

const inWords = ({ from, to }) =>
  `Decisions from ${from ? dateTime(from) : "the start"} until ${to ? dateTime(to) : "now"}`;

const askForRange = (range) => formDialog("Choose a range", {
  intro: "A reward counts at the time of its decision. Leave a time empty for an open end.",
  fields: [row(moment("from", "From"), moment("to", "To"))],
  initial: range?.limits,
  action: "Show",
  submit({ from, to }) {
    if (from && to && from >= to) throw new Error("“From” must be before “To”.");
    remember(null, { from, to });
  },
});

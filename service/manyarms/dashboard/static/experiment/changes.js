// The record of changes.

import { html } from "../dom.js";
import { asText, dateTime, plural, strategyText } from "../format.js";
import { refresh } from "../live.js";
import { card, name, note, pager } from "../parts.js";

const { li, ol, p } = html;
const LONGEST_VALUE = 80;

const DESCRIPTIONS = {
  create: ({ arm_count }) => `Created with ${plural(arm_count, "arm")}`,
  reset: () => "Reset",
  repair: ({ arms }) =>
    arms.length ? `Corrected the counters of ${plural(arms.length, "arm")}` : "Corrected the time series",
  change: (settings) => ["Changed", listed(settings)],
  add_arm: ({ key, ...settings }) => ["Added ", name(key), listed(settings)],
  change_arm: ({ key, ...settings }) => ["Changed ", name(key), listed(settings)],
};

function listed({ clear = [], ...settings }) {
  const set = Object.entries(settings).map(([setting, value]) => {
    const text = setting.endsWith("_at") ? dateTime(value) : asText(setting === "strategy" ? strategyText(value) : value);
    return `${setting} ${text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text}`;
  });
  const all = [...set, ...clear.map((setting) => `no ${setting}`)];
  return all.length > 0 && `: ${all.join(", ")}`;
}

/** `cursors` leads to the page on show, and is changed to turn it. */
export function changesCard({ changes, next }, cursors) {
  const depth = cursors.length;
  const turn = (kept, ...added) => () => {
    cursors.splice(kept, Infinity, ...added);
    refresh();
  };
  return card("Changes", null,
    ol({ class: "changes" }, changes.map(({ action, details, time, by }) =>
      li({}, p({}, DESCRIPTIONS[action](details)), note(dateTime(time), " by ", name(by))))),
    pager("Newest first", depth && turn(depth - 1), next && turn(depth, next)));
}

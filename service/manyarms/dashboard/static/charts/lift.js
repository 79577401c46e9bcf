// Lifts with their intervals, drawn on one scale around zero.

import { html, svg } from "../dom.js";
import { leastLift, lift, range } from "../format.js";
import { note } from "../parts.js";
import { axis } from "./plot.js";

const { div, strong } = html;
// One very wide interval must not shrink the others to dots. It runs off the edge instead.
const WIDEST_REACH = 1.5;
const NARROWEST_REACH = 0.01;

/** A function that draws the cell of any of these arms. */
export function liftBars(arms, better = "higher") {
  const sizes = arms.filter((arm) => !saysNothing(arm.lift_interval)).flatMap((arm) => [arm.lift ?? 0, ...arm.lift_interval]).map(Math.abs);
  const reach = Math.min(WIDEST_REACH, 1.05 * Math.max(NARROWEST_REACH, ...sizes));
  const scale = axis(-reach, reach);
  const at = (value) => `${Math.max(0, Math.min(100, scale.at(value)))}%`;

  return ({ position, lift: estimate, lift_interval: interval }) =>
    div({ class: `lift ${position ? direction(interval, better) : "baseline"}` },
      svg.svg({ "aria-hidden": "true" },
        svg.line({ class: "zero", x1: "50%", x2: "50%", y2: "100%" }),
        position > 0 && !saysNothing(interval) && [
          svg.line({ class: "interval", x1: at(interval[0]), x2: at(interval[1] ?? reach), y1: "50%", y2: "50%" }),
          estimate != null && svg.circle({ cx: at(estimate), cy: "50%", r: 4 }),
        ]),
      position > 0
        ? div({}, figures(estimate, interval))
        : note("baseline"));
}

export const saysNothing = (interval) => !interval || (interval[0] <= -1 && interval[1] == null);

function figures(estimate, interval) {
  if (saysNothing(interval)) return note("too little data");
  const bounds = interval[1] == null ? `at least ${leastLift(interval[0])}` : range(interval, lift);
  return estimate == null ? strong({}, bounds) : [strong({}, lift(estimate)), note(bounds)];
}

export function direction(interval, better) {
  if (!interval) return "open";
  const [rise, fall] = better === "lower" ? ["worse", "better"] : ["better", "worse"];
  if (interval[0] > 0) return rise;
  return (interval[1] ?? Infinity) < 0 ? fall : "open";
}

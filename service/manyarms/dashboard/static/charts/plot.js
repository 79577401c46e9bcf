// Axes and legends. Positions are percentages, so a chart fits any width while its text keeps its size.

import { html, svg } from "../dom.js";
import { name } from "../parts.js";

const { li, span, strong, ul } = html;
const TICKS = 4;

/** `at(value)` runs from 0 to 100 between `low` and `high`. Ticks are pairs of a value and its label. */
export const axis = (low, high, ticks = []) => ({ ticks, at: (value) => (100 * (value - low)) / (high - low) });

/** An axis that is widened to round numbers. */
export function roundAxis(low, high, format) {
  const rough = (high - low || Math.abs(high) || 1) / TICKS;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 2.5, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.floor(low / step);
  const last = Math.max(Math.ceil(high / step), first + 1);
  const values = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step || 0);
  return axis(values[0], values.at(-1), values.map((value) => [value, format(value)]));
}

/** Path data through points that are pairs of values. */
export const through = (points, x, y) =>
  `M${points.map(([across, up]) => `${x.at(across).toFixed(2)} ${(100 - y.at(up)).toFixed(2)}`).join("L")}`;

export const plot = (description, x, y, marks) =>
  html.div({ class: "plot" }, svg.svg({ role: "img", "aria-label": description },
    svg.g({}, y.ticks.map(([value, label]) => {
      const height = `${100 - y.at(value)}%`;
      return [
        svg.line({ class: "grid", x2: "100%", y1: height, y2: height }),
        svg.text({ class: "y", x: -8, y: height }, label),
      ];
    })),
    svg.g({}, x.ticks.map(([value, label]) => svg.text({ class: "x", x: `${x.at(value)}%`, y: "100%", dy: 20 }, label))),
    svg.svg({ viewBox: "0 0 100 100", preserveAspectRatio: "none" }, marks)));

export const legend = (arms, figureOf = () => null) =>
  ul({ class: "legend" }, arms.map((arm) =>
    li({}, span({ class: `swatch ${arm.colour}` }), name(arm.key), strong({}, figureOf(arm)))));

// Each arm's Beta(alpha, beta) curve.

import { svg } from "../dom.js";
import { MEASURES, amount, sum } from "../format.js";
import { card, emptyState, note } from "../parts.js";
import { axis, legend, plot, roundAxis, through } from "./plot.js";

const SAMPLES = 100;
const DEVIATIONS = 4;

export function posteriorChart({ reward }, arms) {
  const played = arms.filter((arm) => arm.n);
  const subject = reward.type === "binary" ? "overall rate" : "chance of earning anything";
  return card("Posterior curves", note(`Where each arm's ${subject} may lie`),
    played.length ? curves(played, subject) : emptyState("No plays", "These arms have not been played."));
}

function curves(arms, subject) {
  const densities = arms.map(density);
  const points = densities.flat();
  const rates = points.map(([rate]) => rate);
  const x = roundAxis(Math.min(...rates), Math.max(...rates), MEASURES.binary.tick);
  const y = axis(0, 1.05 * Math.max(...points.map(([, height]) => height)), [[0, ""]]);
  const marks = densities.map((curve, index) => svg.path({
    class: `line area ${arms[index].colour}`,
    d: through([[curve[0][0], 0], ...curve, [curve.at(-1)[0], 0]], x, y),
  }));
  return [
    plot(`The posterior of each arm's ${subject}`, x, y, marks),
    legend(arms, ({ alpha, beta }) => `α ${amount(alpha)}  β ${amount(beta)}`),
  ];
}

/** Pairs of a rate and its density, worked out in logarithms since the powers would underflow. */
export function density({ alpha, beta }) {
  const mean = alpha / (alpha + beta);
  const reach = DEVIATIONS * Math.sqrt((mean * (1 - mean)) / (alpha + beta + 1));
  const low = Math.max(0, mean - reach);
  const step = (Math.min(1, mean + reach) - low) / SAMPLES;
  const rates = Array.from({ length: SAMPLES }, (_, index) => low + (index + 0.5) * step);
  const logs = rates.map((rate) => (alpha - 1) * Math.log(rate) + (beta - 1) * Math.log1p(-rate));
  const peak = Math.max(...logs);
  const heights = logs.map((log) => Math.exp(log - peak));
  const area = step * sum(heights);
  return rates.map((rate, index) => [rate, heights[index] / area]);
}

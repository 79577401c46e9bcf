// What a reader in a hurry needs: warnings, the verdict, and the totals.

import { html } from "../dom.js";
import { MEASURES, amount, count, gain, plural, range, sum } from "../format.js";
import { name, note } from "../parts.js";

const { dd, div, dl, dt, h2, p, section, strong } = html;

export function overview(experiment, results) {
  const plays = sum(results.arms.map((arm) => arm.n));
  const rewards = sum(results.arms.map((arm) => arm.n * arm.q));
  const measure = MEASURES[experiment.reward.type];
  const unit = results.ranked_by === "value" ? "Value" : "Reward";
  return [
    div({}, results.warnings.map(({ message }) => p({ class: "warning" }, strong({}, "Warning. "), message))),
    section({ class: `card verdict ${results.verdict.state}`, "aria-label": "Verdict" },
      div({ class: "finding" },
        h2({}, headline(results.verdict, plays)),
        p({}, results.verdict.summary),
        standstill(experiment)),
      dl({ class: "figures" },
        figure("Plays", count(plays), `over ${plural(results.arms.length, "arm")}`),
        figure(measure.label, measure.format(plays ? rewards / plays : null), `${amount(rewards)} in rewards`),
        earning(`${unit} over the control`, results.earnings.over_control),
        earning(`${unit} over an even split`, results.earnings.over_even_split))),
  ];
}

function headline({ state, arm }, plays) {
  if (state === "winner") return [name(arm), " wins"];
  if (state === "good_enough") return [name(arm), " is good enough"];
  return plays ? "No verdict so far" : "Waiting for the first visitor";
}

function standstill({ status, winner }) {
  if (status === "finished") return note("Finished: visitors get ", name(winner), ", and nothing is counted.");
  return status === "paused" && note("Paused: visitors get the fallback arm, and nothing is counted.");
}

const figure = (label, value, detail) => div({}, dt({}, label), dd({}, strong({}, value), note(detail)));

const earning = (label, earned) =>
  figure(label, gain(earned?.estimate), earned ? `likely ${range(earned.interval, gain)}` : "no estimate");

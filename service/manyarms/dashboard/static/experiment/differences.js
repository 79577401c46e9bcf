// Says why the table's plain means may seem to contradict the verdict, the lifts or the charts.

import { saysNothing } from "../charts/lift.js";
import { MEASURES, plural } from "../format.js";
import { note } from "../parts.js";

export const hasLifts = ({ arms }) => arms.some((arm) => !saysNothing(arm.lift_interval));

/** `observed` counts the plays of the charted arms that came as observations. */
export function differences(experiment, results, charted, observed) {
  const mean = MEASURES[experiment.reward.type].label.toLowerCase();
  const extent = charted.length < experiment.arms.length ? "at least " : "";
  const { arm_count: unlisted, n } = results.unlisted;
  return [
    unlisted > 0 && `The table and the charts leave out ${plural(unlisted, "archived arm")}, with ${plural(n, "play")}.`,
    observed > 0 && `The table includes ${extent}${plural(observed, "play")} from a warm start. `
      + "The verdict, the lifts and the charts over time leave them out.",
    results.slot_effects.length > 1 && `An arm's ${mean} mixes all its slots, so it also depends on where the arm `
      + "was placed. “Traffic now” is for the top slot, and the charts count every slot.",
    experiment.context.length + experiment.features.length > 0 && experiment.strategy.type !== "split"
      && `An arm's ${mean} also depends on which audiences it was shown to.`,
    hasLifts(results) && "The lifts and the verdict compare arms only where either could have been shown, "
      + `so they can differ from what the ${mean}s suggest. Go by the lifts.`,
  ].filter(Boolean).map((line) => note(line));
}

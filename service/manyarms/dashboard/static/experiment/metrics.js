// What is measured beside the reward, and where each guardrail stands.

import { session } from "../api.js";
import { direction, liftBars } from "../charts/lift.js";
import { html } from "../dom.js";
import { MEASURES, amount, count, dateTime, lift, range, shareText } from "../format.js";
import { addMetric, editMetric } from "../forms/metric.js";
import { badge, button, card, name, note, table } from "../parts.js";

const { div, h3, header, p, section, strong } = html;

const GUARDRAIL = { safe: ["safe", "winner"], breached: ["breached"], open: ["too early to tell", "plain"] };

/** `rows` are the arms that the table of arms has on show. */
export function metricsCard(experiment, { metrics }, rows) {
  if (!metrics.length && !session.isAdmin) return null;
  return card("Metrics", session.isAdmin && button("Add metric", () => addMetric(experiment)),
    metrics.length
      ? metrics.map((metric) => metricSection(experiment, metric, rows))
      : note("Measure more than the reward, such as revenue or errors. A guardrail pauses an arm that does too much harm."));
}

function metricSection(experiment, metric, rows) {
  const measure = MEASURES[metric.type];
  const byKey = new Map(metric.arms.map((arm, position) => [arm.key, { ...arm, position }]));
  const arms = rows.map(({ key }) => byKey.get(key)).filter(Boolean);
  const guarded = metric.guardrail != null;
  const columns = [
    { label: "Arm", kind: "subject", cell: (arm) => div({ class: "arm" }, name(arm.key), !arm.position && badge("control", "plain")) },
    { label: "Plays", kind: "number", cell: (arm) => count(arm.n) },
    { label: "In all", kind: "number", cell: (arm) => amount(arm.reward_sum) },
    { label: measure.label, kind: "number", cell: (arm) => measure.format(arm.n ? arm.q : null) },
    { label: "Change from the control", kind: "wide", cell: liftBars(arms, metric.better) },
    { label: "Finding", cell: (arm) => arm.position > 0 && finding(arm, metric) },
    guarded && { label: "Guardrail", cell: (arm) => arm.guardrail && badge(...GUARDRAIL[arm.guardrail]) },
  ];
  const limit = guarded ? ` An arm that is shown to be ${harm(metric)} is paused.` : "";
  return section({ class: "metric", "aria-label": metric.key, "data-key": metric.key },
    header({},
      h3({}, name(metric.key)),
      note(`${metric.better === "lower" ? "Lower" : "Higher"} is better.${limit}`),
      session.isAdmin && button("Edit", () => editMetric(experiment, metric.key), "quiet", { "aria-label": `Edit the metric ${metric.key}` })),
    arms.length ? table(columns, arms, (arm) => arm.key) : note("Its figures are being worked out."));
}

function finding({ shown, lift_interval: interval }, { better }) {
  if (shown) return `Shown to be ${shown}`;
  const soFar = direction(interval, better);
  return ["better", "worse"].includes(soFar) ? `Looks ${soFar} so far` : note("No clear difference");
}

const harm = ({ guardrail }) => (guardrail ? `more than ${shareText(guardrail)} worse than the control` : "worse than the control");

const measured = ({ lift: estimate, lift_interval: interval }) =>
  (estimate == null ? "" : ` (${lift(estimate)}${interval?.[1] == null ? "" : `, likely ${range(interval, lift)}`})`);

/** One for each arm and guardrail that it has breached. */
export const breachWarnings = ({ metrics }, withLifts) => metrics.flatMap((metric) =>
  metric.arms.filter(({ guardrail }) => guardrail === "breached").map((arm) =>
    p({ class: "warning" }, strong({}, "Guardrail. "), "On ", name(metric.key), ", ", name(arm.key),
      ` is ${harm(metric)}${withLifts ? measured(arm) : ""}, so it cannot win.`,
      arm.paused_at && ` It was paused on ${dateTime(arm.paused_at)}.`)));

/** For the record of changes. */
export const pauseReason = (reason) =>
  p({ class: "setting" }, "Reason: on ", name(reason.metric), ` it was ${harm(reason)}${measured(reason)}`);

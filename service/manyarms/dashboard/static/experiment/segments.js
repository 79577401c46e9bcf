// The arms' results for each value of one attribute.

import { liftBars } from "../charts/lift.js";
import { html } from "../dom.js";
import { MEASURES, amount, count, rewardsLabel } from "../format.js";
import { refresh } from "../live.js";
import { card, emptyState, name, note, pager, table, toggle } from "../parts.js";

const { div, span } = html;
const ROWS_PER_PAGE = 16;

/** `view` has the attribute to go `by`, the `metric` (null for the reward) and the `page`. The controls change it. */
export function segmentsCard(experiment, { segments }, arms, view) {
  const setting = (option) => (value) => {
    Object.assign(view, { page: 0, [option]: value });
    refresh();
  };
  const choices = (keys) => Object.fromEntries(keys.map((key) => [key, key]));
  const metric = experiment.metrics.find(({ key }) => key === view.metric);
  const metrics = [experiment.reward.metric, ...experiment.metrics.map(({ key }) => key)];
  const perPage = Math.ceil(ROWS_PER_PAGE / Math.max(arms.length, 1));
  const first = view.page * perPage < segments.length ? view.page * perPage : 0;
  const shown = segments.slice(first, first + perPage);
  const rows = shown.flatMap((segment) => rowsOf(segment, metric, arms));
  const measure = MEASURES[(metric ?? experiment.reward).type];
  const columns = [
    { label: view.by, kind: "segment", cell: ({ value, leads }) => leads && (value == null ? note("Missing or rare") : name(value)) },
    { label: "Arm", kind: "subject", cell: (arm) => div({ class: "arm" }, span({ class: `swatch ${arm.colour}` }), name(arm.key)) },
    { label: "Plays", kind: "number", cell: (arm) => count(arm.n) },
    { label: metric ? "In all" : rewardsLabel(experiment), kind: "number", cell: (arm) => amount(arm.reward_sum) },
    { label: measure.label, kind: "number", cell: (arm) => measure.format(arm.n ? arm.q : null) },
    { label: "Change from the control", kind: "wide", cell: liftBars(rows, metric?.better) },
  ];
  const [page, last] = [first / perPage, first + shown.length];
  const turn = (step) => () => setting("page")(page + step);
  return card("Segments",
    [
      toggle("Attribute", choices(experiment.context), view.by, setting("by")),
      metrics.length > 1 && toggle("Metric", choices(metrics), metric?.key ?? metrics[0], setting("metric")),
    ],
    note("Exploratory: among many segments, some differ by chance. Confirm a finding in a test of its own."),
    rows.length
      ? table(columns, rows)
      : view.by && emptyState("No segments", "They appear once choices come with a context."),
    pager(`${count(first + 1)}–${count(last)} of ${count(segments.length)}`, first && turn(-1), last < segments.length && turn(1)));
}

function rowsOf({ value, arms: ofReward, metrics }, metric, arms) {
  const outcomes = metric ? metrics.find(({ key }) => key === metric.key)?.arms ?? [] : ofReward;
  return arms.flatMap(({ key, position, colour }) =>
    outcomes.filter((each) => each.key === key).map((each) => ({ ...each, position, colour })))
    .map((arm, index) => ({ ...arm, value, leads: index === 0 }));
}

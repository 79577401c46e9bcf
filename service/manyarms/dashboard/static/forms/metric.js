import { patch, path } from "../api.js";
import { asPatch, formDialog } from "./dialog.js";
import { choice, inHours, inPercent, keyField, number, onlyFor, row } from "./fields.js";

function terms() {
  const better = choice("better", "Better is", { higher: "Higher, as for purchases", lower: "Lower, as for errors" });
  const isUnreachable = (share) => share >= 1 && better.read().better === "higher";
  return [
    better,
    row(
      number("guardrail", "Guardrail in %", {
        ...inPercent,
        placeholder: "None",
        hint: "An arm that is shown to be worse than the control by more than this is paused.",
        fault: (share) => isUnreachable(share) && "Where higher is better, this must be below 100.",
      }),
      number("wait_seconds", "Wait in hours", {
        ...inHours,
        placeholder: "None",
        hint: "For a slow metric, such as purchases: how long a visitor has before the guardrail judges.",
      })),
  ];
}

const clip = () => number("clip", "Most that one visitor counts for", { placeholder: "Worked out from the data" });

const save = ({ key }, metric) => patch(path`experiments/${key}`, { metrics: [metric] });

export const addMetric = (experiment) => formDialog("Add a metric", {
  intro: "Your code sends it by its key, to /track or with a reward. It cannot be removed later.",
  fields: [
    keyField("key", "Key", {
      required: true,
      placeholder: "revenue",
      fault: (key) => (key === experiment.reward.metric || experiment.metrics.some((each) => each.key === key))
        && "Another metric has this key.",
    }),
    choice("type", "Kind", { binary: "Yes or no, such as an error", real: "An amount, such as revenue" }),
    ...terms(),
    onlyFor("type", ["real"], clip()),
  ],
  action: "Add metric",
  submit: (metric) => save(experiment, metric),
});

export function editMetric(experiment, key) {
  const metric = experiment.metrics.find((each) => each.key === key);
  formDialog(`Edit ${key}`, {
    fields: [...terms(), metric.type === "real" && clip()],
    initial: metric,
    action: "Save",
    submit: (_, edited) => save(experiment, { key, ...asPatch(edited) }),
  });
}

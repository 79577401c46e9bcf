import { patch, path, post } from "../api.js";
import { asPatch, formDialog } from "./dialog.js";
import { moment, number, payload, row, text } from "./fields.js";

const terms = ({ strategy, time_zone }) => [
  payload("Payload", "Optional. It comes back with each decision, and /click goes to its url."),
  row(
    number("value", "Value", { required: true, hint: "What one unit of its reward is worth." }),
    strategy.type === "split" && number("weight", "Weight", { required: true, hint: "Its part of the traffic." })),
  row(moment("starts_at", "Starts"), moment("ends_at", "Ends")),
  row(
    number("max_decisions", "Cap in all", { step: 1, placeholder: "None", hint: "The most decisions it may get." }),
    number("max_decisions_per_day", "Cap per day", { step: 1, placeholder: "None", hint: `Days are in ${time_zone}.` })),
];

export const addArm = (experiment) => formDialog("Add an arm", {
  fields: [text("key", "Key", { required: true }), ...terms(experiment)],
  initial: { value: 1, weight: 1 },
  action: "Add arm",
  submit: (arm) => post(path`experiments/${experiment.key}/arms`, arm),
});

export const editArm = (experiment, arm, route) => formDialog(`Edit ${arm.key}`, {
  fields: terms(experiment),
  initial: arm,
  action: "Save",
  submit: (_, edited) => patch(route, asPatch(edited)),
});

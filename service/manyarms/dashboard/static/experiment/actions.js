// What an admin can do to the experiment as a whole. An analyst can only export it.

import { downloadAddress, patch, path, session } from "../api.js";
import { html } from "../dom.js";
import { armPicker } from "../forms/arm-picker.js";
import { connect } from "../forms/connect.js";
import { formDialog } from "../forms/dialog.js";
import { choice, moment, row, text } from "../forms/fields.js";
import { refresh } from "../live.js";
import { attempt, button, toast } from "../parts.js";
import { tagsOf } from "./delivery.js";

export function actions(experiment, results, range) {
  const route = path`experiments/${experiment.key}`;
  const exporting = button("Export", () => exportLog(route, range, tagsOf(experiment)));
  if (!session.isAdmin) return html.div({ class: "tools" }, exporting);
  return html.div({ class: "tools" },
    experiment.status === "running"
      ? button("Pause", () => setStatus(route, "paused"))
      : button("Resume", () => resume(route, experiment)),
    experiment.status !== "finished" && button("Finish", () => finish(route, experiment, results)),
    exporting,
    button("Get the code", () => connect(experiment), "primary"));
}

const setStatus = (route, status) => attempt(() => patch(route, { status }).then(refresh));

// What has finished an experiment would finish it again at once.
function resume(route, { status, ends_at, finish_when }) {
  const clear = [Date.parse(ends_at) <= Date.now() && "ends_at", finish_when && "finish_when"].filter(Boolean);
  if (status !== "finished" || !clear.length) return setStatus(route, "running");
  const endings = { ends_at: "its end date", finish_when: "its rule to finish by itself" };
  formDialog("Resume the experiment", {
    intro: `This removes ${clear.map((setting) => endings[setting]).join(" and ")}.`,
    action: "Resume",
    submit: () => patch(route, { status: "running", clear }),
  });
}

function finish(route, { arms }, { verdict }) {
  const servable = arms.filter(({ status, ends_at }) => status === "active" && !(Date.parse(ends_at) <= Date.now()));
  const best = verdict.arm ?? verdict.leader;
  const keys = servable.map(({ key }) => key).sort((a, b) => (b === best) - (a === best));
  formDialog("Finish the experiment", {
    intro: [
      "From now on every visitor gets one arm, as far as its dates and caps allow. The results stay, and you can resume.",
      verdict.arm == null && " There is no verdict yet, so an arm's lead may be chance.",
    ],
    fields: [armPicker("winner", "Arm to serve", keys)],
    action: "Finish",
    submit({ winner }) {
      if (winner == null) throw new Error("Choose the arm to serve.");
      return patch(route, { status: "finished", winner });
    },
  });
}

const exportLog = (route, range, tags) => formDialog("Export the log", {
  intro: "Leave the times empty for all. Rewards are selected by when they arrived.",
  fields: [
    choice("table", "One row for each", {
      decisions: "Decision, with its arm, context and reward",
      rewards: "Reward, with its time and order id",
      delivery: "Day of a booked or tagged arm, with its plays and rewards",
    }),
    tags.length > 0 && text("tag", "Only arms with the tag", {
      placeholder: "Any", fault: (tag) => tag !== null && !tags.includes(tag) && "No arm has this tag.",
    }),
    choice("format", "Format", { csv: "CSV", ndjson: "JSON, one object a line" }),
    row(moment("from", "From"), moment("to", "To")),
  ],
  initial: range?.limits,
  action: "Download",
  async submit(values) {
    // Without a byte-order mark, Excel does not read a CSV as UTF-8.
    const query = { ...values, bom: values.format === "csv" || null };
    html.a({ href: await downloadAddress(`${route}/export`, query), download: true }).click();
    toast("The export has started. Your browser's downloads show how far it is.");
  },
});

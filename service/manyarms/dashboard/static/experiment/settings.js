import { session } from "../api.js";
import { html } from "../dom.js";
import { dateTime, duration, strategyText } from "../format.js";
import { FINISH_WHEN, deleteExperiment, editExperiment, resetExperiment } from "../forms/experiment.js";
import { button, card } from "../parts.js";

const { dd, dl, dt } = html;

export function settingsCard(experiment) {
  const { strategy, reward, sticky, context, time_zone, ends_at, finish_when } = experiment;
  const facts = {
    "Strategy": strategyText(strategy),
    "Reward": `${reward.type}, within ${duration(reward.window_seconds)}`,
    "Name of the reward": reward.metric,
    "Without a reward": reward.missing === "zero" ? "A play that earned 0" : "Not a play",
    "Returning users": sticky ? "Keep their arm" : "Get a new decision",
    "Learns from": context.join(", ") || "No context",
    "Time zone": time_zone,
    "Ends": ends_at ? dateTime(ends_at) : "No date",
    "Finishes by itself": FINISH_WHEN[finish_when ?? ""],
  };
  const tools = session.isAdmin && [
    button("Reset", () => resetExperiment(experiment), "quiet"),
    button("Delete", () => deleteExperiment(experiment), "quiet"),
    button("Edit settings", () => editExperiment(experiment)),
  ];
  return card("Settings", tools,
    dl({ class: "facts" }, Object.entries(facts).map(([label, fact]) => [dt({}, label), dd({}, fact)])));
}

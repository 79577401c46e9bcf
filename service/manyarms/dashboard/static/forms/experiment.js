import { patch, path, post, remove } from "../api.js";
import { html } from "../dom.js";
import { button, name, note } from "../parts.js";
import { experimentLink } from "../place.js";
import { asPatch, formDialog } from "./dialog.js";
import { enrolmentFields } from "./enrolment.js";
import { choice, folded, keyField, list, moment, number, onlyFor, paragraph, payload, row, text } from "./fields.js";
import { planFields } from "./plan.js";
import { TAKEN } from "./refusals.js";

const { div, fieldset, legend } = html;
const DAY = 86_400;

const STRATEGIES = {
  auto: "auto: earns the most while it learns",
  race: "race: the quickest way to a verdict",
  split: "split: a classic A/B test",
  thompson: "thompson: Thompson sampling",
  epsilon_greedy: "epsilon_greedy: the leader, with some exploring",
  ucb1: "ucb1: upper confidence bounds",
};
const LEARNERS = ["auto", "thompson", "epsilon_greedy", "ucb1"];
const STICKINESS = { "": "As the strategy prefers", true: "Keep their arm", false: "Get a new decision" };

export const FINISH_WHEN = { "": "Never", winner: "When there is a winner", good_enough: "When an arm is good enough" };

const inDays = {
  parse: (days) => days * DAY,
  show: (seconds) => seconds / DAY,
  fault: (seconds) => seconds === 0 && "This must be more than 0.",
};

const strategyFields = () => [
  choice("type", "Strategy", STRATEGIES),
  onlyFor("type", ["epsilon_greedy"], number("epsilon", "Epsilon", {
    max: 1, placeholder: "0.1", hint: "The share of traffic that is spread over all arms.",
  })),
];

const aboutFields = () => [
  paragraph("description", "Description", { maxlength: 2_000, placeholder: "What is being tested, and why" }),
  list("tags", "Tags", { placeholder: "newsroom, home page", hint: "Separated by commas. The list can be filtered by them." }),
];

const lifeFields = () => [
  row(moment("ends_at", "Ends"), choice("finish_when", "Finishes by itself", FINISH_WHEN)),
  row(
    text("time_zone", "Time zone", { required: true, hint: "For daily caps, such as Europe/Berlin." }),
    onlyFor("type", LEARNERS, number("half_life_seconds", "Half-life in days", {
      ...inDays, placeholder: "None", hint: "For arms that wear out.",
    }))),
];

function armsField() {
  const rows = [];
  const container = div({ class: "fields" });

  const filled = () => rows.filter(({ element }) =>
    [...element.querySelectorAll("input, textarea")].some(({ value }) => value.trim()));

  function addRow() {
    const earlier = [...rows];
    const place = rows.length + 1;
    const fault = (key) => (key === null
      ? filled().includes(rows[place - 1]) && "Give this arm a key, or empty its payload."
      : earlier.some((each) => each.key.read().key === key) && TAKEN.arm_exists.message);
    const key = keyField("key", `Arm ${place}`, { required: place === 1, fault });
    rows.push({ key, ...row(key, payload(`Payload ${place}`)) });
    container.append(rows.at(-1).element);
    rows.at(-1).element.querySelector("input").focus();
  }

  addRow();
  addRow();
  return {
    element: fieldset({}, legend({}, "Arms"),
      note("The first is the control. A payload is optional, and comes back with each decision."),
      container, button("Another arm", addRow, "", { "data-repeats": true })),
    read: () => ({ arms: filled().map((each) => each.read()) }),
    check: () => rows.forEach((each) => each.check()),
    find: ([first, index, ...rest]) => first === "arms" && filled()[index]?.find(rest),
  };
}

export const createExperiment = () => formDialog("New experiment", {
  fields: [
    keyField("key", "Key", {
      required: true, placeholder: "home-ad", hint: "The name by which your code asks for it.",
    }),
    armsField(),
    ...strategyFields(),
    choice("reward", "Reward", { binary: "Yes or no, such as a click", real: "An amount, such as revenue" }),
    folded("Who takes part", ...enrolmentFields()),
    folded("Audiences, ending and more",
      ...aboutFields(),
      list("context", "Context", {
        placeholder: "country, device",
        hint: "Attributes by which results are broken down, and from which auto and thompson learn.",
      }),
      list("features", "Features", {
        placeholder: "spend, age, interests", hint: "Up to 64 attributes for auto to learn from: numbers, texts or lists.",
      }),
      keyField("metric", "Name of the reward", {
        placeholder: "reward", hint: "Such as purchase, for /track. Add other metrics on the experiment's page.",
      }),
      ...lifeFields(),
      row(
        choice("sticky", "Returning users", STICKINESS, { parse: JSON.parse }),
        number("window_seconds", "Days to wait for a reward", { ...inDays, max: 3_650, placeholder: "30" })),
      choice("missing", "A decision without a reward", { zero: "Earned 0", ignore: "Is left out, as for ratings" })),
    planFields(),
  ],
  initial: { time_zone: "UTC" },
  action: "Create experiment",
  async submit({ type, epsilon, half_life_seconds, reward, metric, missing, window_seconds, ...settings }) {
    const { key } = await post("experiments", {
      ...settings,
      strategy: { type, epsilon, half_life_seconds },
      reward: { type: reward, metric, missing, window_seconds },
    });
    location.hash = experimentLink(key);
  },
});

export const editExperiment = (experiment) => formDialog("Edit the settings", {
  intro: "No counter is lost.",
  fields: [...strategyFields(), ...lifeFields(), ...aboutFields()],
  initial: { ...experiment, ...experiment.strategy },
  action: "Save",
  submit({ type, epsilon, half_life_seconds }, edited) {
    const isOfStrategy = (setting) => ["type", "epsilon", "half_life_seconds"].includes(setting);
    const change = Object.fromEntries(Object.entries(edited).filter(([setting]) => !isOfStrategy(setting)));
    if (Object.keys(edited).some(isOfStrategy)) {
      // Settings that the form does not show are kept, unless they belong to another type.
      change.strategy = { ...(!edited.type && experiment.strategy), type, epsilon, half_life_seconds };
    }
    return patch(path`experiments/${experiment.key}`, asPatch(change));
  },
});

export const resetExperiment = ({ key }) => formDialog("Reset this experiment?", {
  intro: ["The counters, decisions and verdict of ", name(key), " are discarded for good. Its settings stay."],
  action: "Reset",
  danger: true,
  submit: () => post(path`experiments/${key}/reset`),
});

export const deleteExperiment = ({ key }) => formDialog("Delete this experiment?", {
  intro: [name(key), " and all its decisions are deleted for good. Code that asks for it will get an error."],
  action: "Delete",
  danger: true,
  async submit() {
    await remove(path`experiments/${key}`);
    location.hash = "#/";
  },
});

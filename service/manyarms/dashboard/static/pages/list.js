import { get, session } from "../api.js";
import { html } from "../dom.js";
import { MEASURES, count, date } from "../format.js";
import { createExperiment } from "../forms/experiment.js";
import { refresh } from "../live.js";
import { badge, button, emptyState, name, note, pager, searchBox, table } from "../parts.js";
import { currentSearch, experimentLink } from "../place.js";

const { a, div, h1, header, section } = html;
const PAGE_SIZE = 50;

const COLUMNS = [
  {
    label: "Experiment",
    kind: "subject",
    cell: ({ key, winner }) => [
      a({ href: experimentLink(key) }, name(key)),
      winner && note("Finished on ", name(winner)),
    ],
  },
  { label: "Status", cell: ({ status }) => badge(status) },
  { label: "Strategy", cell: ({ strategy }) => strategy.type },
  { label: "Arms", kind: "number", cell: ({ arm_count }) => count(arm_count) },
  { label: "Plays", kind: "number", cell: ({ n }) => count(n) },
  { label: "Mean reward", kind: "number", cell: ({ n, q, reward }) => MEASURES[reward.type].format(n ? q : null) },
  { label: "Created", kind: "number", cell: ({ created_at }) => date(created_at) },
];

export function listPage() {
  let cursors = [];

  function turnTo(path) {
    cursors = path;
    refresh();
  }

  async function load() {
    const search = currentSearch().trim();
    return { search, ...await get("experiments", { search, cursor: cursors.at(-1), limit: PAGE_SIZE }) };
  }

  const nothing = (search) => search
    ? emptyState("No match", `No experiment's key contains “${search}”.`)
    : emptyState("No experiments yet",
      "An experiment shows each visitor one of several arms, such as headlines or ads, and learns which does best.",
      session.isAdmin && button("Create the first one", createExperiment));

  return {
    title: "Experiments",
    load,
    view: ({ search, experiments, next }) => [
      header({ class: "heading" }, h1({}, "Experiments"),
        div({ class: "tools" },
          searchBox("Search experiments", () => turnTo([])),
          session.isAdmin && button("New experiment", createExperiment, "primary"))),
      section({ class: "card" },
        experiments.length ? table(COLUMNS, experiments, ({ key }) => key) : nothing(search),
        pager(`Page ${cursors.length + 1}`,
          cursors.length && (() => turnTo(cursors.slice(0, -1))),
          next && (() => cursors.at(-1) !== next && turnTo([...cursors, next])))),
    ],
  };
}

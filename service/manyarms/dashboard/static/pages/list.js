import { get, session } from "../api.js";
import { html } from "../dom.js";
import { MEASURES, count, date } from "../format.js";
import { createExperiment } from "../forms/new-experiment.js";
import { refresh } from "../live.js";
import { badge, button, emptyState, name, note, pager, searchBox, table, tagLinks, toggle } from "../parts.js";
import { currentSearch, experimentLink, place, setInPlace } from "../place.js";

const { a, div, h1, header, section } = html;
const PAGE_SIZE = 50;
const DESCRIPTION_PREVIEW = 120;
const STATUSES = { All: null, Running: "running", Paused: "paused", Finished: "finished" };

const preview = ([...text]) => text.slice(0, DESCRIPTION_PREVIEW).join("") + (text[DESCRIPTION_PREVIEW] ? "…" : "");

const COLUMNS = [
  {
    label: "Experiment",
    kind: "subject",
    cell: ({ key, winner, description, tags }) => [
      a({ href: experimentLink(key) }, name(key)),
      description && note(name(preview(description))),
      winner && note("Finished on ", name(winner)),
      tagLinks(tags),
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

  function filterBy(field, value) {
    setInPlace(field, value);
    turnTo([]);
  }

  async function load() {
    const filters = { search: currentSearch().trim(), status: place().get("status"), tag: place().get("tag") };
    return { filters, ...await get("experiments", { ...filters, cursor: cursors.at(-1), limit: PAGE_SIZE }) };
  }

  const nothing = ({ search, status, tag }) => search || status || tag
    ? emptyState("No match", status || tag ? "No experiment passes these filters." : `No experiment's key contains “${search}”.`)
    : emptyState("No experiments yet",
      "An experiment shows each visitor one of several arms, such as headlines or ads, and learns which does best.",
      session.isAdmin && button("Create the first one", createExperiment));

  return {
    title: "Experiments",
    load,
    view: ({ filters, experiments, next }) => [
      header({ class: "heading" }, h1({}, "Experiments"),
        div({ class: "tools" },
          filters.tag && button([name(filters.tag), " ×"], () => filterBy("tag", null), "",
            { "aria-label": `Stop filtering by the tag ${filters.tag}` }),
          toggle("Show", STATUSES, filters.status, (status) => filterBy("status", status)),
          searchBox("Search experiments", () => turnTo([])),
          session.isAdmin && button("New experiment", createExperiment, "primary"))),
      section({ class: "card" },
        experiments.length ? table(COLUMNS, experiments, ({ key }) => key) : nothing(filters),
        pager(`Page ${cursors.length + 1}`,
          cursors.length && (() => turnTo(cursors.slice(0, -1))),
          next && (() => cursors.at(-1) !== next && turnTo([...cursors, next])))),
    ],
  };
}

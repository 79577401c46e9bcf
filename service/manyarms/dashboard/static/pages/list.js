import { get, session } from "../api.js";
import { html } from "../dom.js";
import { MEASURES, count, date } from "../format.js";
import { createExperiment } from "../forms/new-experiment.js";
import { adjust } from "../live.js";
import { cursorPager } from "../paging.js";
import { badge, button, emptyState, name, note, searchBox, table, tagLinks, toggle } from "../parts.js";
import { currentSearch, experimentLink, place, setInPlace } from "../place.js";

const { a, div, h1, header, section } = html;
const PAGE_SIZE = 50;
const DESCRIPTION_PREVIEW = 120;
const STATUSES = { All: null, Running: "running", Paused: "paused", Finished: "finished" };

const preview = ([...text]) => text.slice(0, DESCRIPTION_PREVIEW).join("") + (text[DESCRIPTION_PREVIEW] ? "…" : "");

const COLUMNS = [
  {
    label: "Experiment",
    kind: "subject described",
    cell: ({ key, winner, description, tags }) => [
      div({ class: "title" }, a({ href: experimentLink(key) }, name(key)), tagLinks(tags)),
      description && note(name(preview(description))),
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
  const wanted = { cursors: [] };
  const turnTo = (cursors) => adjust(wanted, { cursors });

  function filterBy(field, value) {
    setInPlace(field, value);
    turnTo([]);
  }

  async function load() {
    const filters = { search: currentSearch().trim(), status: place().get("status"), tag: place().get("tag") };
    const { cursors } = wanted;
    return { filters, cursors, ...await get("experiments", { ...filters, cursor: cursors.at(-1), limit: PAGE_SIZE }) };
  }

  const nothing = ({ search, status, tag }) => search || status || tag
    ? emptyState("No match", status || tag ? "No experiment passes these filters." : `No experiment's key contains “${search}”.`)
    : emptyState("No experiments yet",
      "An experiment shows each visitor one of several arms, such as headlines or ads, and learns which does best.",
      session.isAdmin && button("Create the first one", createExperiment));

  return {
    title: "Experiments",
    load,
    view: ({ filters, cursors, experiments, next }) => [
      header({ class: "heading" }, h1({}, "Experiments"),
        div({ class: "tools" },
          filters.tag && button([name(filters.tag), " ×"], () => filterBy("tag", null), "",
            { "aria-label": `Stop filtering by the tag ${filters.tag}` }),
          toggle("Show", STATUSES, filters.status, (status) => filterBy("status", status)),
          searchBox("Search experiments", () => turnTo([])),
          session.isAdmin && button("New experiment", createExperiment, "primary"))),
      section({ class: "card" },
        experiments.length ? table(COLUMNS, experiments, ({ key }) => key) : nothing(filters),
        cursorPager(cursors, next, turnTo)),
    ],
  };
}

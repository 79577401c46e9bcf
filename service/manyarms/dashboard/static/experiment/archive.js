// The archived arms. There may be very many, so the experiment's own table has only the earliest.

import { get, patch, path, session } from "../api.js";
import { html, update } from "../dom.js";
import { MEASURES, count } from "../format.js";
import { openDialog } from "../forms/dialog.js";
import { refresh } from "../live.js";
import { button, controlsColumn, name, note, pager, table } from "../parts.js";

const PAGE_SIZE = 20;

export function showArchive({ key, reward }) {
  const route = path`experiments/${key}/arms`;
  const measure = MEASURES[reward.type];
  const [listing, problem] = [html.div({}), html.p({ class: "problem", role: "alert" })];
  const trying = (action) => () => action().then(() => update(problem), (error) => update(problem, error.message));

  async function show(cursors) {
    const { arms, next } = await get(route, { status: "archived", cursor: cursors.at(-1), limit: PAGE_SIZE });
    const restore = (arm) => trying(async () => {
      await patch(route + path`/${arm.key}`, { status: "paused" });
      refresh();
      await show(cursors);
    });
    const columns = [
      { label: "Arm", kind: "subject", cell: (arm) => name(arm.key) },
      { label: "Plays", kind: "number", cell: ({ n }) => count(n) },
      { label: measure.label, kind: "number", cell: ({ n, q }) => measure.format(n ? q : null) },
      session.isAdmin && controlsColumn((arm) =>
        button("Restore", restore(arm), "quiet", { "aria-label": `Restore ${arm.key}` })),
    ];
    update(listing,
      arms.length ? table(columns, arms, (arm) => arm.key) : note("There are no more."),
      pager(`Page ${cursors.length + 1}`,
        cursors.length && trying(() => show(cursors.slice(0, -1))),
        next && trying(() => show([...cursors, next]))));
  }

  openDialog("Archived arms", note("They keep their history. A restored arm comes back paused."), listing, problem);
  trying(() => show([]))();
}

// The table of arms.

import { patch, path, session } from "../api.js";
import { liftBars } from "../charts/lift.js";
import { html } from "../dom.js";
import { MEASURES, amount, asText, count, dateTime, frequencyText, percent, rewardsLabel, targetingText } from "../format.js";
import { addArm, editArm } from "../forms/arm.js";
import { refresh } from "../live.js";
import {
  attempt, badge, button, card, controlsColumn, emptyState, meter, name, note, pager, searchBox, table,
} from "../parts.js";
import { showArchive } from "./archive.js";
import { hasLifts } from "./differences.js";

const { div, span } = html;
const PAYLOAD_PREVIEW = 200;
const NEXT_STATUS = { active: ["Pause", "paused"], paused: ["Resume", "active"], archived: ["Restore", "paused"] };

export function armsCard(experiment, results, { rows, page, first, found, searchable }, list, footnotes) {
  const measure = MEASURES[experiment.reward.type];
  const byValue = results.ranked_by === "value";
  const arranging = (change) => () => {
    change();
    refresh();
  };
  const sortable = (label, field, kind, cell) => ({
    label, kind, cell,
    heading: button(label, arranging(() => list.sortBy(field))),
    order: list.sortedBy === field && (field ? "descending" : "other"),
  });
  const columns = [
    sortable("Arm", null, "subject", (arm) => subject(arm, results.verdict)),
    sortable("Plays", "n", "number", (arm) => count(arm.n)),
    sortable(rewardsLabel(experiment), "reward_sum", "number", (arm) => amount(arm.reward_sum)),
    sortable(measure.label, "q", "number", (arm) => measure.format(arm.n ? arm.q : null)),
    byValue && { label: "Value per play", kind: "number", cell: valuePerPlay },
    sortable("Traffic now", "share", "share", (arm) => meter(arm.share ?? 0, percent(arm.share))),
    hasLifts(results) && sortable("Lift over the control", "lift", "wide", liftBars(rows)),
    rows.some((arm) => booking(arm).length) && { label: "Booking", kind: "booking", cell: booking },
    session.isAdmin && controlsColumn((arm) => controls(experiment, arm)),
  ];
  const turn = (step) => arranging(() => (list.page = page + step));
  const last = first + rows.length;
  return card("Arms",
    [
      note(`Judged by ${byValue ? "value × " : ""}${measure.label.toLowerCase()}`),
      searchable && searchBox("Search arms", arranging(() => (list.page = 0))),
      experiment.archived_count > 0 && button(`${count(experiment.archived_count)} archived`, () => showArchive(experiment)),
      session.isAdmin && button("Add arm", () => addArm(experiment)),
    ],
    found ? table(columns, rows, (arm) => arm.key) : emptyState("No match", "No arm's key contains that text."),
    pager(`${count(first + 1)}–${count(last)} of ${count(found)}`, first && turn(-1), last < found && turn(1)),
    div({ class: "footnotes" }, footnotes));
}

const subject = (arm, verdict) => [
  div({ class: "arm" },
    span({ class: `swatch ${arm.colour ?? "uncharted"}` }),
    name(arm.key),
    arm.position === 0 && badge("control", "plain"),
    arm.key === verdict.arm && badge(verdict.state.replace("_", " "), verdict.state),
    arm.beaten && badge("beaten"),
    arm.status !== "active" && badge(arm.status)),
  arm.payload != null && div({ class: "note preview" },
    name(asText(arm.payload.title ?? arm.payload).slice(0, PAYLOAD_PREVIEW))),
  arm.warning && note(arm.warning),
];

const valuePerPlay = ({ n, q, value }) => [amount(n ? q * value : null), note(`value ${amount(value)}`)];

function booking(arm) {
  const used = (taken, cap, period) => cap != null && `${count(taken)} of ${count(cap)} ${period}`;
  return [
    arm.starts_at && `From ${dateTime(arm.starts_at)}`,
    arm.ends_at && `Until ${dateTime(arm.ends_at)}`,
    arm.deliver != null && `${count(arm.deliver)} plays sold`,
    arm.max_per_user && `Per user, ${frequencyText(arm.max_per_user)}`,
    used(arm.decisions, arm.max_decisions, "in all"),
    used(arm.decisions_today, arm.max_decisions_per_day, "today"),
    arm.targeting && `Only if ${targetingText(arm.targeting)}`,
    arm.weight !== 1 && `Weight ${amount(arm.weight)}`,
  ].filter(Boolean).map((line) => note(line));
}

function controls(experiment, arm) {
  const [verb, status] = NEXT_STATUS[arm.status];
  const control = (label, onclick) => button(label, onclick, "quiet", { "aria-label": `${label} ${arm.key}` });
  const route = path`experiments/${experiment.key}/arms/${arm.key}`;
  return [
    control("Edit", () => editArm(experiment, arm, route)),
    control(verb, () => attempt(() => patch(route, { status }).then(refresh))),
  ];
}

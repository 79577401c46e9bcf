// What was sold and delivered, for all bookings or for one advertiser.

import { get } from "../api.js";
import { dayOf, deliveryChart } from "../charts/delivery.js";
import { html } from "../dom.js";
import { percent } from "../format.js";
import { adjust } from "../live.js";
import { pageOf } from "../paging.js";
import { button, card, emptyState, meter, name, note, table } from "../parts.js";
import { figureColumn, rewardColumns } from "./columns.js";

const { div, h3, option, select } = html;
const ARMS_PER_PAGE = 10;
const DAYS_PER_PAGE = 7;

const towardSold = ({ delivered, earlier }) => delivered - earlier;

function presentBooking(arm) {
  const days = arm.days.filter((day) => day.planned != null || !day.earlier).map((day) => ({ ...day, delivered: towardSold(day) }));
  return days.length ? { ...arm, days } : arm;
}

export const tagsOf = ({ arms }) => [...new Set(arms.flatMap(({ tags }) => tags))].sort();

/** Null if no arm has a booking or a tag. `view` has the `tag`, the `arm` and the pages on show. */
export async function loadDelivery(route, experiment, view) {
  const [tags, hasBookings] = [tagsOf(experiment), experiment.arms.some(({ deliver }) => deliver != null)];
  if (!tags.includes(view.tag)) view.tag = hasBookings ? null : tags[0];
  if (!hasBookings && !tags.length) return null;
  return get(`${route}/delivery`, { tag: view.tag }).catch((error) => {
    if (error.status !== 422) throw error;
    return { arms: [], refusal: error.message };
  });
}

export function deliveryCard(experiment, { arms, refusal }, view) {
  const show = (changes) => adjust(view, changes);
  const earned = rewardColumns(experiment.reward);
  const chosen = arms.find(({ key }) => key === view.arm) ?? arms[0];
  const columns = [
    {
      label: "Arm", kind: "subject",
      cell: ({ key }) => button(name(key), () => show({ arm: key, dayPage: 0 }), "link", { "aria-pressed": String(key === chosen.key) }),
    },
    figureColumn("Sold", "sold"),
    figureColumn("Delivered", "delivered"),
    arms.some(({ earlier }) => earlier) && figureColumn("Before this booking", "earlier"),
    { label: "Of what was sold", kind: "wide", cell: (arm) => arm.sold > 0 && meter(towardSold(arm) / arm.sold, percent(towardSold(arm) / arm.sold)) },
    figureColumn("Expected", "expected"),
    ...earned,
  ];
  const paged = (shownColumns, rows, size, field) => {
    const { rows: shown, pager } = pageOf(rows, size, view[field]);
    return [table(shownColumns, shown), pager((page) => show({ [field]: page }))];
  };
  const today = new Date().toLocaleDateString("sv", { timeZone: experiment.time_zone });
  const dayColumns = [{ label: "Day", kind: "subject", cell: dayOf }, figureColumn("Plan", "planned"), figureColumn("That day", "delivered"), ...earned];
  const tags = tagsOf(experiment);
  return card("Delivery",
    [
      note(`Days are in ${experiment.time_zone}`),
      tags.length > 0 && select({ "aria-label": "Tag", onchange: ({ target }) => show({ tag: target.value, armPage: 0, dayPage: 0 }) },
        experiment.arms.some(({ deliver }) => deliver != null) && option({ value: "" }, "All bookings"),
        tags.map((tag) => option({ value: tag, selected: tag === view.tag }, tag))),
    ],
    chosen ? paged(columns, arms, ARMS_PER_PAGE, "armPage") : emptyState("Nothing to show", refusal),
    chosen?.days.length > 0 && div({ class: "delivery" },
      div({}, h3({}, name(chosen.key)), deliveryChart(presentBooking(chosen), today)),
      div({}, paged(dayColumns, chosen.days.filter(({ date }) => date <= today).reverse(), DAYS_PER_PAGE, "dayPage"))));
}

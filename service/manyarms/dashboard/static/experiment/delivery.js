// What was sold and delivered, for all bookings or for one advertiser.

import { get } from "../api.js";
import { dayOf, deliveryChart } from "../charts/delivery.js";
import { html } from "../dom.js";
import { MEASURES, amount, count, percent, rewardsLabel } from "../format.js";
import { refresh } from "../live.js";
import { button, card, emptyState, meter, name, note, pager, table } from "../parts.js";

const { div, h3, option, select } = html;
const ARMS_PER_PAGE = 10;
const DAYS_PER_PAGE = 7;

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
  const show = (changes) => {
    Object.assign(view, changes);
    refresh();
  };
  const measure = MEASURES[experiment.reward.type];
  const figure = (label, field, format = count) => ({ label, kind: "number", cell: (row) => format(row[field]) });
  const earned = [figure(rewardsLabel(experiment), "reward_sum", amount), figure(measure.label, "q", measure.format)];
  const chosen = arms.find(({ key }) => key === view.arm) ?? arms[0];
  const columns = [
    {
      label: "Arm", kind: "subject",
      cell: ({ key }) => button(name(key), () => show({ arm: key, dayPage: 0 }), "quiet", { "aria-pressed": String(key === chosen.key) }),
    },
    figure("Sold", "sold"),
    figure("Delivered", "delivered"),
    { label: "Of what was sold", kind: "wide", cell: ({ sold, delivered }) => sold > 0 && meter(delivered / sold, percent(delivered / sold)) },
    figure("Expected", "expected"),
    ...earned,
  ];
  const paged = (shownColumns, rows, size, field) => {
    const page = view[field] * size < rows.length ? view[field] : 0;
    const [first, last] = [page * size, Math.min((page + 1) * size, rows.length)];
    const turn = (step) => () => show({ [field]: page + step });
    return [
      table(shownColumns, rows.slice(first, last)),
      pager(`${count(first + 1)}–${count(last)} of ${count(rows.length)}`, first && turn(-1), last < rows.length && turn(1)),
    ];
  };
  const today = new Date().toLocaleDateString("sv", { timeZone: experiment.time_zone });
  const dayColumns = [{ label: "Day", kind: "subject", cell: dayOf }, figure("Plan", "planned"), figure("That day", "delivered"), ...earned];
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
      div({}, h3({}, name(chosen.key)), deliveryChart(chosen, today)),
      div({}, paged(dayColumns, chosen.days.filter(({ date }) => date <= today).reverse(), DAYS_PER_PAGE, "dayPage"))));
}

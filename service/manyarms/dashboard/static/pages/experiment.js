import { get, path, session } from "../api.js";
import { historyCharts } from "../charts/history.js";
import { posteriorChart } from "../charts/posterior.js";
import { html } from "../dom.js";
import { actions } from "../experiment/actions.js";
import { ArmList } from "../experiment/arm-list.js";
import { armsCard } from "../experiment/arms.js";
import { audiencesCard, slotsCard } from "../experiment/audiences.js";
import { changesCard } from "../experiment/changes.js";
import { differences } from "../experiment/differences.js";
import { exclusionsCard } from "../experiment/exclusions.js";
import { metricsCard } from "../experiment/metrics.js";
import { settingsCard } from "../experiment/settings.js";
import { overview } from "../experiment/verdict.js";
import { sum } from "../format.js";
import { badge, name, tagLinks } from "../parts.js";
import { currentSearch } from "../place.js";

const { div, h1, header } = html;
const CHANGES_PER_PAGE = 6;

export function experimentPage(key) {
  const route = path`experiments/${key}`;
  const armList = new ArmList();
  const chartOptions = { seconds: null, cumulative: true };
  const changeCursors = [];
  let observed = 0;

  async function load() {
    const [experiment, results, changes, excluded] = await Promise.all([
      get(route),
      get(`${route}/results`),
      get(`${route}/changes`, { limit: CHANGES_PER_PAGE, cursor: changeCursors.at(-1) }),
      session.isAdmin && get(`${route}/exclusions`),
    ]);
    const listing = armList.arrange(experiment, results, currentSearch());
    const { seconds } = chartOptions;
    // Naming no arm would ask for all of them.
    const history = listing.charted.length === 0 ? { points: [] } : await get(`${route}/timeseries`, {
      arm: listing.charted.map((arm) => arm.key),
      from: seconds && Date.now() - 1000 * seconds,
    });
    // Observations are in an arm's plays, and not in its time series.
    const plays = (rows) => sum(rows.map(({ n }) => n));
    if (!seconds) observed = plays(listing.charted) - plays(history.points);
    return { experiment, results, changes, excluded, listing, history };
  }

  const view = ({ experiment, results, changes, excluded, listing, history }) => [
    header({ class: "heading" },
      div({ class: "title" }, h1({}, name(key)), badge(experiment.status)),
      session.mayExport && actions(experiment, results)),
    (experiment.description || experiment.tags.length > 0) && div({},
      html.p({ class: "description" }, name(experiment.description)), tagLinks(experiment.tags)),
    overview(experiment, results),
    armsCard(experiment, results, listing, armList, differences(experiment, results, listing.charted, observed)),
    metricsCard(experiment, results, listing.rows),
    div({ class: "columns" },
      results.arms.some((arm) => arm.n) && [
        historyCharts(experiment, listing.charted, history, chartOptions),
        posteriorChart(experiment, listing.charted),
      ],
      experiment.context.length > 0 && audiencesCard(experiment, results),
      slotsCard(results)),
    div({ class: "columns" }, settingsCard(experiment, results), changesCard(changes, changeCursors)),
    excluded && exclusionsCard(`${route}/exclusions`, excluded.exclusions),
  ];

  return { title: key, load, view };
}

// Turns a time series into as many periods as a chart has room for.

import { clock, day, sum } from "../format.js";
import { axis } from "./plot.js";

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const LENGTHS = [MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, DAY, 7 * DAY, 28 * DAY, 364 * DAY];
const MOST_PERIODS = 84;
const FEWEST_PERIODS = 12;
const MOST_TICKS = 5;

/** Each period has a `start`, an `end`, the `plays` of all arms, and `sums` by arm. */
export function toPeriods({ step, points }) {
  const span = Date.parse(points.at(-1).time) - Date.parse(points[0].time);
  const length = LENGTHS.find((each) => each % (1000 * step) === 0 && span <= each * MOST_PERIODS) ?? 1000 * step;
  const grouped = Map.groupBy(points, ({ time }) => Math.floor(Date.parse(time) / length) * length);
  return Array.from(grouped, ([start, members]) => {
    const sums = new Map();
    const playsByTime = new Map();
    for (const { arm, time, n, reward_sum, share } of members) {
      const earlier = sums.get(arm) ?? { n: 0, reward: 0 };
      sums.set(arm, { n: earlier.n + n, reward: earlier.reward + reward_sum });
      // Shares also count the arms that were not asked for.
      playsByTime.set(time, Math.round(n / share));
    }
    return { start, end: start + length, sums, plays: sum([...playsByTime.values()]) };
  });
}

export function timeAxis(periods) {
  const [{ start }, last] = [periods[0], periods.at(-1)];
  const end = Math.max(last.end, start + FEWEST_PERIODS * (last.end - last.start));
  const spacings = LENGTHS.flatMap((length) => [length, 2 * length, 4 * length]).sort((a, b) => a - b);
  const spacing = spacings.find((each) => end - start <= each * MOST_TICKS) ?? end - start;
  const offset = new Date(start).getTimezoneOffset() * MINUTE;
  const ticks = [];
  for (let time = Math.ceil((start - offset) / spacing) * spacing + offset; time <= end; time += spacing) {
    ticks.push([time, (time - offset) % DAY ? clock(time) : day(time)]);
  }
  return axis(start, end, ticks);
}

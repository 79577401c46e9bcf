// Turns a time series into as many periods as a chart has room for. They follow the browser's clock.

import { clock, date, dateTime, day, sum } from "../format.js";
import { axis } from "./plot.js";

export const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const LENGTHS = [MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, DAY, 7 * DAY, 28 * DAY, 364 * DAY];
const MOST_PERIODS = 84;
const FEWEST_PERIODS = 12;
const MOST_TICKS = 5;

/** Of the period that holds this time, or of one so many `later`. A day may have 23 hours, or 25. */
export function startOfPeriod(time, length, later = 0) {
  const onTheClock = time - new Date(time).getTimezoneOffset() * MINUTE;
  const shift = later * length - (onTheClock % length);
  // The clock shows one hour twice in autumn, so short periods are not found by reading it.
  if (length <= HOUR) return time + shift;
  return Date.parse(new Date(onTheClock + shift).toISOString().replace("Z", ""));
}

export function periodText({ start, end, length }) {
  if (length < DAY) return `${dateTime(start)} to ${clock(end)}`;
  return length === DAY ? date(start) : `${day(start)} to ${date(end - 1)}`;
}

/** Each period has a `start`, an `end`, a `length`, the `plays` of all arms, and `sums` by arm. */
export function toPeriods({ step, points }) {
  const span = Date.parse(points.at(-1).time) - Date.parse(points[0].time);
  const length = LENGTHS.find((each) => each % (1000 * step) === 0 && span <= each * MOST_PERIODS) ?? 1000 * step;
  const grouped = Map.groupBy(points, ({ time }) => startOfPeriod(Date.parse(time), length));
  return Array.from(grouped, ([start, members]) => {
    const sums = new Map();
    const playsByTime = new Map();
    for (const { arm, time, n, reward_sum, share } of members) {
      const earlier = sums.get(arm) ?? { n: 0, reward: 0 };
      sums.set(arm, { n: earlier.n + n, reward: earlier.reward + reward_sum });
      // Shares also count the arms that were not asked for.
      playsByTime.set(time, Math.round(n / share));
    }
    return { start, end: startOfPeriod(start, length, 1), length, sums, plays: sum([...playsByTime.values()]) };
  });
}

export function timeAxis(periods) {
  const [{ start }, last] = [periods[0], periods.at(-1)];
  const end = Math.max(last.end, start + FEWEST_PERIODS * (last.end - last.start));
  const spacings = LENGTHS.flatMap((length) => [length, 2 * length, 4 * length]).sort((a, b) => a - b);
  const spacing = spacings.find((each) => end - start <= each * MOST_TICKS) ?? end - start;
  const ticks = Array.from({ length: MOST_TICKS + 2 }, (_, later) => startOfPeriod(start, spacing, later))
    .filter((time) => start <= time && time <= end)
    .map((time) => [time, time === startOfPeriod(time, DAY) ? day(time) : clock(time)]);
  return axis(start, end, ticks);
}

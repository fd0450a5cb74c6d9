// The table's rows over time: one for every period that was asked for, with readings or without.

import { periodLabel } from "../shared/chart.js";
import { coverageOfWhole } from "../shared/period.js";

const HOUR_MS = 3_600_000;
const KEY_LENGTHS = { day: 10, month: 7, year: 4 };
const MOST_PERIODS = 20_000;

export function periodRows(rows, asked, timeZone) {
  const { step } = asked;
  const keyOf = (start) => (step === "hour" ? Date.parse(start) : start.slice(0, KEY_LENGTHS[step]));
  const known = new Map(rows.map((row) => [keyOf(row.period_start), row]));
  const label = periodLabel(step, step === "hour" ? timeZone : "UTC", { year: "numeric" });
  const keys = step === "hour" ? hoursAmong([...known.keys()]) : new Set(daysOf(asked).map(keyOf));
  const all = [...keys].length > MOST_PERIODS ? known.keys() : keys;
  return [...all].map((key) => {
    const start = new Date(key).toISOString();
    const isCut = coverageOfWhole({ period_start: start, coverage: 1 }, step, asked) < 1;
    const row = known.get(key) ?? { coverage: 0, period_start: step === "hour" ? start : start.slice(0, 10) };
    return { ...row, name: row.period_start, label: label(start) + (isCut ? " (a part)" : "") };
  });
}

const every = (first, last, ms) =>
  Array.from({ length: Math.round((last - first) / ms) + 1 }, (_, index) => first + index * ms);

const hoursAmong = (starts) =>
  [...new Set([...every(starts[0], starts.at(-1), HOUR_MS), ...starts])].sort((a, b) => a - b);

const daysOf = ({ from, to }) =>
  every(Date.parse(from), Date.parse(to), 24 * HOUR_MS).map((ms) => new Date(ms).toISOString());

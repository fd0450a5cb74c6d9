// A period is its first and last day, both included, in the site's time zone.

import { fill, h, options } from "./dom.js";

const BACKWARDS = Object.assign(new Error("The last day is before the first. Choose a later one."), {
  isFinal: true,
});

const DAY_MS = 86_400_000;
const PRESETS = [
  ["Last day", 1],
  ["Last 7 days", 7],
  ["Last 30 days", 30],
  ["Last 365 days", 365],
];

const shifted = (day, days) => new Date(Date.parse(day) + days * DAY_MS).toISOString().slice(0, 10);

const isDay = (text) => /^(19|2\d)\d\d-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));

/** "Last" counts back from the latest reading, since files may arrive months late. */
const lastDays = (meters, days) => ({ from: shifted(meters.last_day, 1 - days), to: meters.last_day });

const isBackwards = ({ from, to }) => isDay(from) && isDay(to) && from > to;

/** The periods that have a name, such as "Last 7 days". */
export const presetsOf = (meters) =>
  new Map([
    ["All readings", { from: meters.first_day, to: meters.last_day }],
    ...PRESETS.map(([name, days]) => [name, lastDays(meters, days)]),
  ]);

/** The share of a row's whole month or year that has readings, though fewer of its days were asked for. */
export function coverageOfWhole({ period_start: start, coverage }, step, { from, to }) {
  const months = { month: 1, year: 12 }[step];
  if (!months) return coverage;
  const first = new Date(start.slice(0, 10));
  const after = Date.UTC(first.getUTCFullYear(), first.getUTCMonth() + months);
  const asked = Math.min(after, Date.parse(to) + DAY_MS) - Math.max(first, Date.parse(from));
  return (coverage * asked) / (after - first);
}

/** The wanted period if it is one, else the readings of the last year. */
export function periodOr(meters, { from, to }) {
  if (isDay(from) && isDay(to)) return { from, to };
  const year = lastDays(meters, 365);
  return year.from < meters.first_day ? { from: meters.first_day, to: meters.last_day } : year;
}

export function periodParameters({ from, to }) {
  if (isBackwards({ from, to })) throw BACKWARDS;
  return { from, to: shifted(to, 1) };
}

export function stepFor({ from, to }) {
  const days = (Date.parse(to) - Date.parse(from)) / DAY_MS + 1;
  return days <= 7 ? "hour" : days <= 100 ? "day" : days <= 3700 ? "month" : "year";
}

/**
 * Returns the controls, and `show(period)` for a period that was chosen elsewhere. `choose` is given the
 * period, even one that is backwards, and the name of its preset.
 */
export function periodPicker(meters, choose) {
  const presets = presetsOf(meters);
  const list = h("select", {
    "aria-label": "Period",
    onchange: () => pick(presets.get(list.value), list.value),
  });
  const [from, to] = ["First day", "Last day"].map((name) =>
    h("input", { type: "date", "aria-label": name, onchange: typed }),
  );

  function typed() {
    if (isDay(from.value) && isDay(to.value)) pick({ from: from.value, to: to.value });
  }
  function pick(period, preset) {
    show(period);
    choose(period, preset);
  }
  function show(period) {
    // Setting an equal value would interrupt someone who is typing in the field.
    if (from.value !== period.from) from.value = period.from;
    if (to.value !== period.to) to.value = period.to;
    to.setCustomValidity(isBackwards(period) ? BACKWARDS.message : "");
    const matches = [...presets].filter(([, each]) => each.from === period.from && each.to === period.to);
    const name = matches.find(([each]) => each === list.value)?.[0] ?? matches[0]?.[0];
    fill(
      list,
      options(
        [...presets.keys()].map((each) => [each, each]),
        name,
      ),
      !name && h("option", { selected: true, disabled: true }, "Chosen days"),
    );
  }
  return { node: h("div", { class: "period" }, list, from, to), show };
}

// A period is its first and last day, both included, in the site's time zone.

import { fill, h, options } from "./dom.js";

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

/** The wanted period if it is one, else the readings of the last year. */
export function periodOr(meters, { from, to }) {
  if (isDay(from) && isDay(to) && from <= to) return { from, to };
  const year = lastDays(meters, 365);
  return year.from < meters.first_day ? { from: meters.first_day, to: meters.last_day } : year;
}

export const periodParameters = ({ from, to }) => ({ from, to: shifted(to, 1) });

export function stepFor({ from, to }) {
  const days = (Date.parse(to) - Date.parse(from)) / DAY_MS + 1;
  return days <= 7 ? "hour" : days <= 100 ? "day" : days <= 3700 ? "month" : "year";
}

/** Returns the controls, and `show(period)` for a period that was chosen elsewhere. */
export function periodPicker(meters, choose) {
  const presets = new Map([
    ["All readings", { from: meters.first_day, to: meters.last_day }],
    ...PRESETS.map(([name, days]) => [name, lastDays(meters, days)]),
  ]);
  const list = h("select", { "aria-label": "Period", onchange: () => pick(presets.get(list.value)) });
  const [from, to] = ["First day", "Last day"].map((name) =>
    h("input", { type: "date", "aria-label": name, onchange: typed }),
  );

  function typed() {
    to.setCustomValidity(from.value > to.value ? "The last day is before the first." : "");
    if (isDay(from.value) && isDay(to.value) && to.validity.valid) pick({ from: from.value, to: to.value });
  }
  function pick(period) {
    show(period);
    choose(period);
  }
  function show(period) {
    // Setting an equal value would interrupt someone who is typing in the field.
    if (from.value !== period.from) from.value = period.from;
    if (to.value !== period.to) to.value = period.to;
    to.setCustomValidity("");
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

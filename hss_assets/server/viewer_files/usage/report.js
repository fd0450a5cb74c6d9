// An answer about usage: a total for each carrier and direction, and the chosen one's chart and table.

import { download } from "../shared/api.js";
import { chart } from "../shared/chart.js";
import { action, h, note } from "../shared/dom.js";
import { amount, capitalised, flowName, isPartial, percent, quantity } from "../shared/format.js";
import { NO_VALUE, categoryColour } from "../shared/palette.js";
import { coverageOfWhole } from "../shared/period.js";
import { periodRows } from "./periods.js";
import { usageTable } from "./table.js";

const MOST_SERIES = 12;
const PADDING = 42;

const flowOf = (row) => `${row.carrier}/${row.direction}`;

/** `usage` is by period, as `overTime` asks for it; `whole` is by group alone, if there are groups. */
export function report({ usage, whole, asked, overTime }, width, change) {
  if (!usage.totals.length)
    return h("div", { class: "card empty" }, note("There are no readings in this period."));
  const totals = [...usage.totals].sort((a, b) => (b.direction === "import") - (a.direction === "import"));
  const total = totals.find((each) => flowOf(each) === asked.flow) ?? totals[0];
  const ofFlow = ({ rows }) => rows.filter((row) => flowOf(row) === flowOf(total));
  const rows = ofFlow(usage).map((row) => ({ ...row, coverage: coverageOfWhole(row, asked.step, asked) }));
  const used = total.energy_kwh === null ? ["volume_m3", "m³"] : ["energy_kwh", "kWh"];
  const [column, unit] = asked.show === "carbon" ? ["carbon_kg", "kg CO₂e"] : used;
  const key = ["meter", "provider", "event"].includes(asked.by)
    ? `${asked.by}_id`
    : asked.by.replaceAll(":", "_");
  const groups = grouped(whole ? ofFlow(whole) : [total], rows, key, column);
  // Stacked, a sub-meter would be counted again on top of its main meter.
  const overlap = rows.some((row) => Math.abs(row.energy_kwh - row.counted_kwh) > 1e-6);
  const series = overlap ? groups.slice(0, MOST_SERIES) : withRest(groups);
  const coverage = new Map();
  for (const row of rows) add(coverage, row.period_start, row.coverage / groups.length);
  const drawing = { step: asked.step, timeZone: usage.time_zone, unit, coverage, lines: overlap };
  const table = whole
    ? usageTable({ key, title: capitalised(asked.by.replace("location:", "")) }, groups, total, overlap)
    : usageTable(
        { key: "period_start", title: capitalised(asked.step) },
        periodRows(ofFlow(usage), asked, usage.time_zone),
        total,
        false,
      );
  const gaps = usage.gaps.filter((gap) => flowOf(gap) === flowOf(total));
  const flow = { carrier: total.carrier, direction: total.direction };
  return [
    h(
      "div",
      { class: "totals" },
      totals.map((each) => totalCard(each, each === total, change)),
    ),
    h(
      "section",
      { class: "card" },
      h("h2", {}, flowName(total)),
      total[column] === null
        ? note("No carbon factor applies to this energy.")
        : chart(series, { ...drawing, width: width - PADDING, height: 300 }),
      overlap && note("Some of these are sub-meters of others. The total counts each once."),
      overlap && groups.length > MOST_SERIES && note(`The chart has the largest ${MOST_SERIES}.`),
      isPartial(total.coverage) &&
        gaps.length > 0 &&
        h("p", { class: "note warning" }, `Meters that lack readings: ${lacking(gaps)}.`),
      total.carbon_kg !== null &&
        total.kwh_without_factor > 0 &&
        note(`The carbon leaves out ${quantity(total.kwh_without_factor, "kWh")} with no factor.`),
      h(
        "div",
        { id: "exports" },
        whole &&
          action(`Figures per ${asked.step}`, () =>
            download(`usage-per-${asked.step}.csv`, "api/v1/usage", { ...overTime, ...flow, format: "csv" }),
          ),
        action("Export CSV", table.save),
      ),
      table.node,
    ),
  ];
}

const lacking = (meters) =>
  meters
    .slice(0, MOST_SERIES)
    .map(({ meter, coverage }) => `${meter} has ${percent(coverage)}`)
    .join(", ") + (meters.length > MOST_SERIES ? `, and ${meters.length - MOST_SERIES} more` : "");

const totalCard = (total, isChosen, change) =>
  h(
    "button",
    {
      class: "card",
      "aria-pressed": String(isChosen),
      "data-key": flowOf(total),
      onclick: () => change({ flow: flowOf(total) }),
    },
    h("span", {}, flowName(total)),
    h("strong", {}, amount(total)),
    h(
      "span",
      { class: "note" },
      total.carbon_kg === null ? "No carbon figure" : quantity(total.carbon_kg, "kg CO₂e"),
    ),
    isPartial(total.coverage) &&
      h(
        "span",
        { class: "note warning" },
        `Incomplete: readings cover ${percent(total.coverage)} of these days`,
      ),
  );

/** Each of `sums` with its name, its colour and its `values` over time, the largest first. */
function grouped(sums, rows, key, column) {
  const idOf = (row) => JSON.stringify([row[key], key === "meter_id" && row.provider_id]);
  const periods = Map.groupBy(rows, idOf);
  const namesakes = Map.groupBy(sums, (row) => row[key]);
  return sums
    .toSorted((a, b) => b[column] - a[column])
    .map((row, index) => ({
      ...row,
      name:
        (key ? row[key] || "Not given" : "Whole site") +
        (key === "meter_id" && namesakes.get(row[key]).length > 1 ? ` (${row.provider_id})` : ""),
      colour: index < MOST_SERIES ? categoryColour(index) : NO_VALUE,
      values: new Map(
        (periods.get(idOf(row)) ?? [])
          .filter((period) => period[column] !== null)
          .map((period) => [period.period_start, period[column]]),
      ),
    }));
}

function withRest(groups) {
  const values = new Map();
  for (const group of groups.slice(MOST_SERIES))
    group.values.forEach((value, start) => add(values, start, value));
  return [...groups.slice(0, MOST_SERIES), { name: "All others", colour: NO_VALUE, values }];
}

const add = (sums, key, value) => sums.set(key, (sums.get(key) ?? 0) + value);

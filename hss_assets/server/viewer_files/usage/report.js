// An answer about usage: a total for each carrier and direction, and the chosen one's chart and table.

import { chart } from "../shared/chart.js";
import { h, note, swatch } from "../shared/dom.js";
import { amount, flowName, number, quantity } from "../shared/format.js";
import { NO_VALUE, categoryColour } from "../shared/palette.js";

const MOST_SERIES = 12;
const MOST_ROWS = 500;
const PADDING = 42;

const flowOf = (row) => `${row.carrier}/${row.direction}`;

export function report(usage, question, width, change) {
  if (!usage.totals.length)
    return h("div", { class: "card empty" }, note("There are no readings in this period."));
  const totals = [...usage.totals].sort((a, b) => (b.direction === "import") - (a.direction === "import"));
  const total = totals.find((each) => flowOf(each) === question.flow) ?? totals[0];
  const rows = usage.rows.filter((row) => flowOf(row) === flowOf(total));
  const used = total.energy_kwh === null ? ["volume_m3", "m³"] : ["energy_kwh", "kWh"];
  const [column, unit] = question.show === "carbon" ? ["carbon_kg", "kg CO₂e"] : used;
  const groups = grouped(rows, question.by, column);
  // Stacked, a sub-meter would be counted again on top of its main meter.
  const overlap = rows.some((row) => Math.abs(row.energy_kwh - row.counted_kwh) > 1e-6);
  const series = overlap ? groups.slice(0, MOST_SERIES) : withRest(groups);
  const drawing = {
    step: question.step,
    timeZone: usage.time_zone,
    unit,
    width: width - PADDING,
    height: 300,
    lines: overlap,
  };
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
      total[column] === null ? note("No carbon factor applies to this energy.") : chart(series, drawing),
      overlap && note("Some of these are sub-meters of others. The total counts each once."),
      overlap && groups.length > MOST_SERIES && note(`The chart has the largest ${MOST_SERIES}.`),
      total.carbon_kg !== null &&
        total.kwh_without_factor > 0 &&
        note(`The carbon leaves out ${quantity(total.kwh_without_factor, "kWh")} with no factor.`),
      question.by !== "" && table(groups, total, used),
    ),
  ];
}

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
  );

/** Largest first. */
function grouped(rows, by, column) {
  const key = ["meter", "provider", "event"].includes(by) ? `${by}_id` : by.replaceAll(":", "_");
  const groups = new Map();
  const providers = Map.groupBy(rows, (row) => row.meter_id);
  providers.forEach((own, id) => providers.set(id, new Set(own.map((row) => row.provider_id)).size));
  for (const row of rows) {
    let name = by ? row[key] || "Not given" : "Whole site";
    if (by === "meter" && providers.get(name) > 1) name += ` (${row.provider_id})`;
    if (!groups.has(name))
      groups.set(name, { name, values: new Map(), energy_kwh: 0, volume_m3: 0, carbon_kg: null });
    const group = groups.get(name);
    if (row[column] !== null) add(group.values, row.period_start, row[column]);
    group.energy_kwh += row.energy_kwh;
    group.volume_m3 += row.volume_m3 ?? 0;
    if (row.carbon_kg !== null) group.carbon_kg += row.carbon_kg;
  }
  const sorted = [...groups.values()].sort((a, b) => b[column] - a[column]);
  return sorted.map((group, index) => ({
    ...group,
    colour: index < MOST_SERIES ? categoryColour(index) : NO_VALUE,
  }));
}

function withRest(groups) {
  const values = new Map();
  for (const group of groups.slice(MOST_SERIES))
    group.values.forEach((value, start) => add(values, start, value));
  return [...groups.slice(0, MOST_SERIES), { name: "All others", colour: NO_VALUE, values }];
}

const add = (sums, key, value) => sums.set(key, (sums.get(key) ?? 0) + value);

function table(groups, total, [column, unit]) {
  const row = (heading, sums) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, heading),
      h("td", {}, quantity(sums[column], unit)),
      h("td", {}, quantity(sums.carbon_kg, "kg")),
      h("td", {}, total[column] ? `${number((100 * sums[column]) / total[column])} %` : "–"),
    );
  return [
    h(
      "table",
      { class: "figures" },
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          ["Group", unit === "kWh" ? "Energy" : "Volume", "CO₂e", "Share"].map((text) =>
            h("th", { scope: "col" }, text),
          ),
        ),
      ),
      h(
        "tbody",
        {},
        groups.slice(0, MOST_ROWS).map((group) => row([swatch(group.colour), group.name], group)),
      ),
      h("tfoot", {}, row("Whole site", total)),
    ),
    groups.length > MOST_ROWS && note(`The CSV file has the other ${number(groups.length - MOST_ROWS)}.`),
  ];
}

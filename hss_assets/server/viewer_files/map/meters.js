// The site's meters, the period that is looked at, and the chart of a selected thing's meters.

import { getJson, isRefusal } from "../shared/api.js";
import { chart } from "../shared/chart.js";
import { fill, h, note, swatch } from "../shared/dom.js";
import { amount, flowName, isPartial, percent, quantity } from "../shared/format.js";
import { categoryColour } from "../shared/palette.js";
import { coverageOfWhole, periodOr, periodParameters, periodPicker, stepFor } from "../shared/period.js";
import { state, update, watch } from "./state.js";

export const chosenPeriod = () => periodOr(state.meters, state.period);

export async function refreshMeters() {
  const found = await getJson("api/v1/site/meters").catch((error) =>
    isRefusal(error) ? null : state.meters,
  );
  const meters = found?.last_day ? found : null;
  if (JSON.stringify(meters) !== JSON.stringify(state.meters)) update({ meters });
}

/** All of these show the same period. */
export function sharedPeriodPicker() {
  const holder = h("div");
  let picker = null;
  let days;
  watch(["meters"], () => {
    const span = `${state.meters?.first_day} ${state.meters?.last_day}`;
    if (span === days) return;
    days = span;
    picker = state.meters && periodPicker(state.meters, (period) => update({ period }));
    fill(holder, picker?.node);
  });
  watch(["meters", "period"], () => picker?.show(chosenPeriod()));
  return holder;
}

/** The usage of the first of `things` that has meters, or null. Each has one id, such as `building`, and a `title`. */
export async function usageOf(things) {
  if (!state.meters) return null;
  const period = chosenPeriod();
  const step = stepFor(period);
  for (const { title, ...thing } of things) {
    const usage = await getJson("api/v1/site/usage", { ...thing, ...periodParameters(period), by: step });
    if (usage.meters.length) return { ...usage, title, step, period };
  }
  return null;
}

export function usageChart(usage, modelledArea) {
  const { meters, rows, totals, step, period, time_zone: timeZone } = usage;
  const floorArea = usage.floor_area_m2 ?? modelledArea;
  const names = note(
    `${meters.length > 1 ? "Meters" : "Meter"}: ${meters.map((meter) => meter.meter_id).join(", ")}`,
  );
  if (!totals.length) return [note("There are no readings in this period."), names];
  const series = totals.map((total, index) => ({
    total,
    name: flowName(total),
    colour: categoryColour(index),
    below: total.direction !== "import",
    values: new Map(
      rows
        .filter((row) => flowName(row) === flowName(total) && row.energy_kwh !== null)
        .map((row) => [row.period_start, row.energy_kwh]),
    ),
  }));
  const line = (heading, text) => h("tr", {}, h("th", { scope: "row" }, heading), h("td", {}, text));
  const sum = (column) =>
    totals.filter((total) => total.direction === "import").reduce((all, total) => all + total[column], 0);
  const lacksFactor =
    sum("kwh_without_factor") > 0 ||
    totals.some((total) => total.carrier !== "water" && total.m3_without_energy);
  const coverage = new Map();
  for (const row of rows) {
    const share = coverageOfWhole(row, step, period) / totals.length;
    coverage.set(row.period_start, (coverage.get(row.period_start) ?? 0) + share);
  }
  const covered = (total) =>
    isPartial(total.coverage) &&
    h("p", { class: "note warning" }, `readings cover ${percent(total.coverage)}`);
  return [
    chart(series, { step, timeZone, coverage, unit: "kWh", width: 330, height: 160 }),
    h(
      "table",
      { class: "figures" },
      series.map(({ colour, name, total }) => line([swatch(colour), name], [amount(total), covered(total)])),
      floorArea > 0 && line("Imported per floor area", quantity(sum("energy_kwh") / floorArea, "kWh/m²")),
      totals.some((total) => total.carbon_kg !== null) &&
        line(
          lacksFactor ? "Carbon, where a factor is known" : "Carbon",
          quantity(sum("carbon_kg"), "kg CO₂e"),
        ),
    ),
    names,
  ];
}

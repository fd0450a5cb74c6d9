// Colourings of whole buildings, by the figures of the annual report.

import { getJson, isRefusal } from "../shared/api.js";
import { CHANGE, HEAT, NO_VALUE, SELECTED_IN_HEAT } from "../shared/palette.js";
import { binOf, binned } from "./bins.js";
import { chosenPeriod } from "./meters.js";
import { state } from "./state.js";

const CHANGE_BREAKS = [-0.1, -0.03, 0.03, 0.1];
const CHANGE_NAMES = ["Over 10 % less", "3 to 10 % less", "Within 3 %", "3 to 10 % more", "Over 10 % more"];

export async function byYearlyEnergy() {
  const { year, buildings } = await chosenYear();
  const known = buildings.filter((line) => line.kwh_per_m2 !== null);
  const bins = binned(
    known.map((line) => line.kwh_per_m2),
    HEAT,
    "kWh/m²",
  );
  return {
    ...ofBuildings(known, (line) => bins.colourOf(line.kwh_per_m2)),
    legend: bins.legend,
    note: known.length
      ? `Imported in ${year}, over all carriers.`
      : "No building has both a floor area and a whole year of readings.",
  };
}

/** With the weather taken out where any building has that, since the two kinds cannot share a legend. */
export async function byChange() {
  const { year, buildings } = await chosenYear();
  const isAdjusted = buildings.some((line) => line.weather_adjusted_change !== null);
  const changeOf = (line) => (isAdjusted ? line.weather_adjusted_change : line.change);
  const known = buildings.filter((line) => changeOf(line) !== null);
  return {
    ...ofBuildings(known, (line) => CHANGE[binOf(changeOf(line), CHANGE_BREAKS)]),
    legend: [...CHANGE.map((colour, bin) => [colour, CHANGE_NAMES[bin]]), [NO_VALUE, "No figure"]],
    note: known.length
      ? `${year} against ${year - 1}, ${isAdjusted ? "with the weather taken out" : "not adjusted for the weather"}.`
      : "No building has two whole years of readings.",
  };
}

export async function byHeatNeed() {
  const found = await getJson("api/v1/site/heat").catch((error) =>
    isRefusal(error) ? {} : Promise.reject(error),
  );
  const needs = new Map(Object.entries(found));
  const bins = binned([...needs.values()], HEAT, "kWh/m²");
  return {
    selected: SELECTED_IN_HEAT,
    colourOf(_, feature) {
      const need = needs.get(feature.getProperty("GlobalId"));
      return need === undefined ? null : bins.colourOf(need);
    },
    legend: bins.legend,
    note: needs.size
      ? "A year's need as built and under standard use, by TABULA's method. It is not metered energy."
      : "No building has a heat need. It takes a table at tabula/<country>.csv.",
  };
}

/** The latest whole year, unless the chosen period ends before it. */
async function chosenYear() {
  if (!state.meters) return { buildings: [] };
  const latest = await getJson("api/v1/site/years");
  const year = Number(chosenPeriod().to.slice(0, 4));
  return year < latest.year ? getJson("api/v1/site/years", { year }) : latest;
}

function ofBuildings(lines, colourOf) {
  const by = (key) => new Map(lines.filter((line) => line[key]).map((line) => [line[key], colourOf(line)]));
  const [inCity, models] = [by("object_id"), by("group_name")];
  return {
    selected: SELECTED_IN_HEAT,
    colourOf: (layer, feature) =>
      inCity.get(feature.getProperty("GlobalId")) ?? models.get(layer.group) ?? null,
  };
}

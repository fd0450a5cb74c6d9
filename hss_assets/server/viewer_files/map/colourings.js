// The ways to colour the map. Each makes `colourOf(layer, feature)`, a `legend` of colours and their
// meanings, and perhaps a `note` and a colour for what is `selected`.

import { getJson } from "../shared/api.js";
import { DEPTH, HEAT, NO_VALUE, SELECTED_IN_HEAT, categoryColour } from "../shared/palette.js";
import { periodParameters } from "../shared/period.js";
import { featureIdOf } from "./appearance.js";
import { binLegend, binOf, binned } from "./bins.js";
import { chosenPeriod } from "./meters.js";
import { byRequirements } from "./requirement_colouring.js";
import { BY_LEVEL, HEIGHT_BREAKS_M } from "./shading.js";
import { state } from "./state.js";
import { byChange, byHeatNeed, byYearlyEnergy } from "./yearly_colourings.js";

const TABULA_TYPES = {
  SFH: "Single-family house",
  TH: "Terraced house",
  MFH: "Multi-family house",
  AB: "Apartment block",
};

export const COLOURINGS = new Map([
  ["", { title: "Own colours", make: () => null }],
  ["class", { title: "Class", make: () => byCategory("Class", "No layer has classes.") }],
  ["storey", { title: "Storey", make: () => byCategory("Storey", "No layer has storeys.") }],
  ["height", { title: "Height", make: byHeight }],
  [
    "tabula",
    {
      title: "TABULA type",
      make: () =>
        byCategory("TabulaType", "No building has a type. Types come from tabula/<country>.csv.", tabulaName),
    },
  ],
  ["energy", { title: "Energy", usesMeters: true, make: () => byEnergy("kWh", (thing) => thing.energy_kwh) }],
  [
    "energy-per-area",
    {
      title: "Energy per floor area",
      usesMeters: true,
      make: () =>
        byEnergy("kWh/m²", (thing) => (thing.floor_area_m2 ? thing.energy_kwh / thing.floor_area_m2 : null)),
    },
  ],
  ["yearly-energy", { title: "A year's kWh/m²", usesMeters: true, make: byYearlyEnergy }],
  ["change", { title: "Change on last year", usesMeters: true, make: byChange }],
  ["heat-need", { title: "Heat need", make: byHeatNeed }],
  ["requirements", { title: "Requirements", usesLayers: true, make: byRequirements }],
]);

export const tabulaName = (type) =>
  Object.hasOwn(TABULA_TYPES, type) ? `${TABULA_TYPES[type]} (${type})` : type;

function byCategory(property, absent, nameOf = String) {
  const colours = new Map(state.values[property].map((value, index) => [value, categoryColour(index)]));
  return {
    colourOf: (_, feature) => colours.get(String(feature.getProperty(property))),
    legend: [...[...colours].map(([value, colour]) => [colour, nameOf(value)]), [NO_VALUE, "None"]],
    note: colours.size ? null : absent,
  };
}

function byHeight() {
  return {
    banded: true,
    colourOf(_, feature) {
      const height = feature.getProperty("Height");
      return Number.isFinite(height) ? DEPTH[binOf(height, HEIGHT_BREAKS_M)] : BY_LEVEL;
    },
    legend: binLegend(HEIGHT_BREAKS_M, DEPTH, "m"),
    note: "A city's buildings by their ridge; models by the level above their lowest point.",
  };
}

async function byEnergy(unit, valueOf) {
  const things = state.meters ? await getJson("api/v1/site/energy", periodParameters(chosenPeriod())) : [];
  const keyOf = (...parts) => JSON.stringify(parts);
  const values = new Map(
    things
      .filter((thing) => ["building", "element"].includes(thing.kind) && valueOf(thing) !== null)
      .map((thing) => [
        thing.group_name === null ? keyOf(thing.id) : keyOf(thing.group_name, thing.feature_id),
        valueOf(thing),
      ]),
  );
  const bins = binned([...values.values()], HEAT, unit);
  return {
    selected: SELECTED_IN_HEAT,
    colourOf(layer, feature) {
      const value =
        values.get(keyOf(feature.getProperty("GlobalId"))) ??
        values.get(keyOf(layer.group, featureIdOf(layer, feature))) ??
        values.get(keyOf(layer.group, null));
      return value === undefined ? null : bins.colourOf(value);
    },
    legend: bins.legend,
    note: values.size
      ? "Imported in the period, over all carriers."
      : "Nothing on the map has a figure for this period.",
  };
}

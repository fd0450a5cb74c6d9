// The ways to colour the map. Each makes `colourOf(layer, feature)`, a `legend` of colours and their
// meanings, and perhaps a `note` and a colour for what is `selected`.

import { getJson } from "../shared/api.js";
import { number } from "../shared/format.js";
import { DEPTH, HEAT, NO_VALUE, SELECTED_IN_HEAT, categoryColour } from "../shared/palette.js";
import { periodParameters } from "../shared/period.js";
import { featureIdOf } from "./appearance.js";
import { chosenPeriod } from "./meters.js";
import { BY_LEVEL, HEIGHT_BREAKS_M } from "./shading.js";
import { state } from "./state.js";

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
      .filter((thing) => valueOf(thing) !== null)
      .map((thing) => [
        thing.group_name === null ? keyOf(thing.id) : keyOf(thing.group_name, thing.feature_id),
        valueOf(thing),
      ]),
  );
  const breaks = quantiles([...values.values()]);
  const colours = [...breaks, null].map(
    (_, bin) => HEAT[Math.round((bin * (HEAT.length - 1)) / (breaks.length || 1))],
  );
  return {
    selected: SELECTED_IN_HEAT,
    colourOf(layer, feature) {
      const value =
        values.get(keyOf(feature.getProperty("GlobalId"))) ??
        values.get(keyOf(layer.group, featureIdOf(layer, feature))) ??
        values.get(keyOf(layer.group, null));
      return value === undefined ? null : colours[binOf(value, breaks)];
    },
    legend: [
      ...(breaks.length
        ? binLegend(breaks, colours, unit)
        : [...new Set(values.values())].map((value) => [colours[0], `${number(value)} ${unit}`])),
      [NO_VALUE, "No figure"],
    ],
    note: values.size
      ? "Imported in the period, over all carriers."
      : "Nothing on the map has a figure for this period.",
  };
}

/** Round numbers that share the values out among the colours: energy spans too many powers of ten for equal steps. */
function quantiles(values) {
  const sorted = [...new Set(values)].sort((a, b) => a - b);
  const at = (bin) => sorted[Math.floor((bin * sorted.length) / HEAT.length)];
  const cuts = sorted.length > 1 ? HEAT.slice(1).map((_, bin) => Number(at(bin + 1).toPrecision(2))) : [];
  const inside = [...new Set(cuts)].filter((cut) => cut > sorted[0]);
  return inside.length || sorted.length < 2 ? inside : [sorted.at(-1)];
}

const binOf = (value, breaks) => breaks.filter((limit) => value >= limit).length;

function binLegend(breaks, colours, unit) {
  const texts = breaks.map((limit) => number(limit, 4));
  return colours.map((colour, bin) => {
    if (bin === 0) return [colour, `Under ${texts[0]} ${unit}`];
    return [
      colour,
      bin === texts.length
        ? `${texts[bin - 1]} ${unit} or more`
        : `${texts[bin - 1]} to ${texts[bin]} ${unit}`,
    ];
  });
}

// A feature's values as tables: a building's main figures, its columns, then its property sets.

import { h, note } from "../shared/dom.js";
import { number } from "../shared/format.js";
import { tabulaName } from "./colourings.js";

const FIGURES = [
  ["footprint_area", "Footprint", "m²"],
  ["area_total_floor", "Floor area", "m²"],
  ["area_total_roof", "Roof area", "m²"],
  ["area_total_wall", "Wall area", "m²"],
  ["area_party_wall", "Party walls", "m²"],
  ["solid_volume", "Volume", "m³"],
  ["max_height", "Height", "m"],
  ["number_of_storeys", "Storeys", ""],
];

const UNITS = [
  [/area/, "m²"],
  [/volume/, "m³"],
  [/height$/, "m"],
];

/** Of a column of a city's building. */
const unitOf = (column) => UNITS.find(([pattern]) => pattern.test(column))?.[1];

export const isBuilding = (values) => "footprint_area" in values;

export function buildingFigures(values) {
  const figure = (name, value, wide) =>
    h("div", { class: wide && "wide" }, h("dt", {}, name), h("dd", {}, value));
  const type = [values.tabula_type && tabulaName(values.tabula_type), values.tabula_variant_code].filter(
    Boolean,
  );
  return h(
    "dl",
    { class: "key-figures" },
    FIGURES.map(([column, name, unit]) =>
      figure(name, Number.isFinite(values[column]) ? `${number(values[column])} ${unit}` : "–", false),
    ),
    figure("TABULA type", [type.join(", ") || "Not matched", doubts(values)], true),
  );
}

const doubts = (values) => [
  values.not_residential && note("TABULA describes homes, and this building is not one."),
  values.age_is_guessed && note("The type's age is a guess from the building's shape."),
  values.year_mismatch && note(`It was built in ${values.construction_year}, outside this type's years.`),
];

export function propertyTables(values) {
  const { properties, ...columns } = values;
  const sets = new Map();
  for (const { pset, name, value, unit } of Array.isArray(properties) ? properties : []) {
    const title = pset || "Properties";
    if (!sets.has(title)) sets.set(title, []);
    sets.get(title).push([name, value, unit]);
  }
  const own = Object.entries(Array.isArray(properties) ? columns : values).filter(
    ([, value]) => value !== null && value !== "",
  );
  return [
    table(
      "General",
      own.map(([name, value]) => [name, value, isBuilding(values) && unitOf(name)]),
      !isBuilding(values),
    ),
    [...sets].map(([title, rows]) => table(title, rows, true)),
  ];
}

const table = (title, rows, open) =>
  h(
    "details",
    { open },
    h("summary", {}, title),
    h(
      "table",
      { class: "properties" },
      rows.map(([name, value, unit]) => h("tr", {}, h("th", { scope: "row" }, name), cell(value, unit))),
    ),
  );

/** Exporters write 0.95 as 0.949999999999992. The tooltip has every digit. */
function cell(value, unit) {
  const whole = value !== null && typeof value === "object" ? JSON.stringify(value) : String(value ?? "");
  const shown = /^-?\d{1,9}\.\d{11,}$/.test(whole) ? String(Number(Number(whole).toPrecision(10))) : whole;
  return h("td", { title: shown !== whole && whole }, shown, unit ? ` ${unit}` : null);
}

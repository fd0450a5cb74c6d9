// Each building's year beside the one before, with its cost, and the report of that year.

import { download, getJson } from "../shared/api.js";
import { action, byId, h, note, options, slot } from "../shared/dom.js";
import { capitalised, change, inOrder, number } from "../shared/format.js";

const FIRST_ROWS = 100;
const UNKNOWN = "–";

const figure = (value) => (value === null ? UNKNOWN : number(value, Math.abs(value) < 10 ? 1 : 0));
const marked = (text, isWhole) =>
  isWhole || text === UNKNOWN ? text : h("span", { class: "warning" }, `${text}*`);
const costs = (sum) =>
  Object.entries(sum.costs)
    .map(([currency, cost]) => `${figure(cost)} ${currency}`.trim())
    .join(" and ") || UNKNOWN;
const cost = (sum) => (sum ? marked(costs(sum), sum.cost_is_whole) : UNKNOWN);
const energy = (sum) => (sum ? marked(figure(sum.energy_kwh), sum.is_whole) : UNKNOWN);

/** Each has its `title`, the `value` that it is sorted by, and its `cell`. */
const columnsOf = (year) => [
  { title: "Area, m²", value: (line) => line.floor_area_m2, cell: (line) => figure(line.floor_area_m2) },
  { title: "kWh/m²", value: (line) => line.kwh_per_m2, cell: (line) => figure(line.kwh_per_m2) },
  { title: `${year}, kWh`, value: (line) => line.now.energy_kwh, cell: (line) => energy(line.now) },
  {
    title: `${year - 1}, kWh`,
    value: (line) => line.before?.energy_kwh,
    cell: (line) => energy(line.before),
  },
  { title: "Change", value: (line) => line.change, cell: (line) => change(line.change) },
  {
    title: "Weather-adjusted",
    value: (line) => line.weather_adjusted_change,
    cell: (line) => change(line.weather_adjusted_change),
  },
  {
    title: "Cost",
    value: (line) => Object.values(line.now.costs)[0],
    cell: (line) => cost(line.now),
  },
  {
    title: `Cost in ${year - 1}`,
    value: (line) => Object.values(line.before?.costs ?? {})[0],
    cell: (line) => cost(line.before),
  },
  {
    title: "CO₂e, kg",
    value: (line) => line.now.carbon_kg,
    cell: (line) => marked(figure(line.now.carbon_kg), line.now.carbon_is_whole),
  },
  {
    title: "Coverage",
    value: (line) => line.now.coverage,
    cell: (line) => `${Math.floor(100 * line.now.coverage + 1e-6)} %`,
  },
];

const show = slot(byId("buildings"));
const wanted = { year: null, carrier: "", sortedBy: null, showsAll: false };
let answer = null;

export function hideBuildings() {
  answer = null;
  byId("buildings").hidden = true;
  return show(async () => null);
}

export function refreshBuildings() {
  answer = null;
  return draw();
}

const draw = (changes = {}) =>
  show(async () => {
    Object.assign(wanted, changes);
    byId("buildings").hidden = false;
    if (!answer || changes.year) answer = await getJson("api/v1/site/years", { year: wanted.year });
    byId("buildings").hidden = !answer.years.length;
    return answer.years.length ? card(answer) : null;
  });

function card({ year, years, total, buildings, notes }) {
  const carriers = total?.carriers.map((line) => line.carrier) ?? [];
  const carrier = carriers.includes(wanted.carrier) ? wanted.carrier : "";
  const ofCarrier = (line) => (carrier ? line.carriers.find((part) => part.carrier === carrier) : line);
  const choice = (label, key, pairs, chosen) =>
    h(
      "select",
      { "aria-label": label, "data-key": key, onchange: ({ target }) => draw({ [key]: target.value }) },
      options(pairs, chosen),
    );
  const report = (text, format) =>
    action(text, () => download(`energy-${year}.${format}`, "api/v1/site/report", { year, format }));
  const named = carriers.map((name) => [name, capitalised(name)]);
  const lacks = notes.missing.map((text) => h("li", {}, text));
  return [
    h(
      "div",
      { class: "heading" },
      h("h2", {}, "Buildings by year"),
      choice(
        "Year",
        "year",
        years.map((each) => [each, each]),
        year,
      ),
      choice("Carrier", "carrier", [["", "All carriers"], ...named], carrier),
      total && [report("Annual report", "html"), report("As a workbook", "xlsx")],
    ),
    total
      ? table(year, buildings.map(ofCarrier).filter(Boolean), ofCarrier(total))
      : note("It has no readings."),
    lacks.length > 0 &&
      h(
        "details",
        {},
        h("summary", { class: "warning" }, "A figure marked * lacks something. See what is missing"),
        h("ul", {}, lacks),
      ),
  ];
}

function table(year, lines, total) {
  const columns = columnsOf(year);
  const value = columns[wanted.sortedBy]?.value;
  const sorted = lines.toSorted((a, b) =>
    value
      ? (value(b) ?? -Infinity) - (value(a) ?? -Infinity) || 0
      : !a.name - !b.name || inOrder(a.name, b.name),
  );
  const heading = (title, place) =>
    h(
      "th",
      { scope: "col", "aria-sort": place === wanted.sortedBy && (value ? "descending" : "ascending") },
      h(
        "button",
        { class: "link", "data-key": `by-${place}`, onclick: () => draw({ sortedBy: place }) },
        title,
      ),
    );
  const row = (line, name) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, name),
      columns.map(({ cell }) => h("td", {}, cell(line))),
    );
  const shown = wanted.showsAll ? sorted : sorted.slice(0, FIRST_ROWS);
  return h(
    "div",
    { class: "scrolls" },
    h(
      "table",
      { class: "figures" },
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          heading("Building", null),
          columns.map(({ title }, place) => heading(title, place)),
        ),
      ),
      h(
        "tbody",
        {},
        shown.map((line) => row(line, line.name ?? "In no building")),
      ),
      h("tfoot", {}, row(total, "All buildings")),
    ),
    shown.length < sorted.length &&
      h(
        "button",
        { class: "link", onclick: () => draw({ showsAll: true }) },
        `Show all ${number(sorted.length)} rows`,
      ),
  );
}

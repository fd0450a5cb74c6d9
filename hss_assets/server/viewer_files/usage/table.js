// The figures under the chart. The page and the CSV file are made from the same rows.

import { saveCsv } from "../shared/csv.js";
import { fill, h, swatch } from "../shared/dom.js";
import { isPartial, number, percent, quantity } from "../shared/format.js";

const FIRST_ROWS = 400;
const TOTAL = "Whole site";

/** `heading` has a `title` and a `key`. Each of `rows` has a `name`, its figures, and perhaps a `colour`. */
export function usageTable(heading, rows, total, overlap) {
  const [used, unit] = total.energy_kwh === null ? ["volume_m3", "m³"] : ["energy_kwh", "kWh"];
  const amount = (key, title, unitOf) => ({ key, title, text: (value) => quantity(value ?? null, unitOf) });
  const share = (value) => (value === null ? "–" : percent(value));
  const columns = [
    amount(used, unit === "kWh" ? "Energy" : "Volume", unit),
    overlap && amount("counted_kwh", "Of that, in the total", "kWh"),
    unit === "kWh" && total.m3_without_energy > 0 && amount("volume_m3", "Volume", "m³"),
    total.carbon_kg !== null && amount("carbon_kg", "CO₂e", "kg"),
    { key: "share", title: "Share", text: share },
    { key: "coverage", title: "Coverage", text: share, isWary: isPartial },
  ].filter(Boolean);
  const all = [...rows, { ...total, name: TOTAL, counted_kwh: total.energy_kwh }].map((row) => ({
    ...row,
    share: total[used] && Number.isFinite(row[used]) ? Number((row[used] / total[used]).toFixed(6)) : null,
  }));

  const line = (row) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, row.colour && swatch(row.colour), row.label ?? row.name),
      columns.map(({ key, text, isWary }) =>
        h("td", { class: isWary?.(row[key]) && "warning" }, text(row[key])),
      ),
    );
  const body = h("tbody", {}, all.slice(0, Math.min(rows.length, FIRST_ROWS)).map(line));
  const showAll = ({ target }) => {
    target.remove();
    fill(body);
    for (const row of all.slice(0, -1)) body.append(line(row));
  };
  const titles = [heading, ...columns].map(({ title }) => h("th", { scope: "col" }, title));
  return {
    node: h(
      "div",
      { class: "scrolls" },
      h(
        "table",
        { class: "figures" },
        h("thead", {}, h("tr", {}, titles)),
        body,
        h("tfoot", {}, line(all.at(-1))),
      ),
      rows.length > FIRST_ROWS &&
        h("button", { class: "link", onclick: showAll }, `Show all ${number(rows.length)} rows`),
    ),
    save: () =>
      saveCsv("usage.csv", [
        [heading.key, "carrier", "direction", ...columns.map(({ key }) => key)],
        ...all.map((row) => [
          row.name,
          total.carrier,
          total.direction,
          ...columns.map(({ key }) => row[key]),
        ]),
      ]),
  };
}

// Amounts over time, as stacked bars or as lines.

import { svg } from "./dom.js";
import { number, quantity } from "./format.js";

const HOUR_MS = 3_600_000;
const STEPS = {
  hour: { ms: HOUR_MS, label: { day: "numeric", month: "short", hour: "numeric", minute: "numeric" } },
  day: { ms: 24 * HOUR_MS, label: { day: "numeric", month: "short" } },
  month: { ms: 730 * HOUR_MS, label: { month: "short", year: "numeric" } },
  year: { ms: 8766 * HOUR_MS, label: { year: "numeric" } },
};
const MARGIN = { left: 52, right: 8, top: 24, bottom: 22 };
const LABEL_WIDTH = 110;

/**
 * Each of `series` has a `name`, a `colour`, `values` (a Map from a period's start to its amount), and
 * `below` if it hangs under the axis. A period with no value is a gap.
 */
export function chart(series, { step, timeZone, unit, width, height, lines = false }) {
  const starts = [...new Set(series.flatMap((each) => [...each.values.keys()]))];
  starts.sort((a, b) => Date.parse(a) - Date.parse(b));
  const marks = place(series, lines);
  const ticks = niceTicks(marks.flat());
  const [plotWidth, plotHeight] = [width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom];
  const [first, { ms }] = [Date.parse(starts[0]), STEPS[step]];
  const slot = (plotWidth * ms) / (Date.parse(starts.at(-1)) + ms - first);
  const x = (start) => MARGIN.left + ((Date.parse(start) - first) / ms + 0.5) * slot;
  const y = (value) => MARGIN.top + (plotHeight * (ticks.at(-1) - value)) / (ticks.at(-1) - ticks[0]);
  const dates = new Intl.DateTimeFormat(undefined, { ...STEPS[step].label, timeZone });
  const label = (start) => dates.format(new Date(start));
  const scale = { x, y, slot };

  let free = 0;
  const labelled = starts.filter((start) => {
    const fits = x(start) >= free && x(start) < width - LABEL_WIDTH / 3;
    if (fits) free = x(start) + LABEL_WIDTH * (step === "hour" ? 1 : 0.65);
    return fits;
  });
  const tip = (start) =>
    [
      label(start),
      ...series
        .filter((s) => s.values.has(start))
        .map((s) => `${s.name}: ${quantity(s.values.get(start), unit)}`),
    ].join("\n");

  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${unit} by ${step}` },
    svg("text", { x: 0, y: 11 }, `${unit} per ${step}`),
    ticks.map((tick) => [
      svg("line", {
        class: tick ? "grid" : "axis",
        x1: MARGIN.left,
        x2: width - MARGIN.right,
        y1: y(tick),
        y2: y(tick),
      }),
      svg("text", { x: MARGIN.left - 6, y: y(tick) + 4, "text-anchor": "end" }, tickText(Math.abs(tick))),
    ]),
    labelled.map((start) =>
      svg("text", { x: x(start), y: height - 5, "text-anchor": "middle" }, label(start)),
    ),
    series.map(({ colour }, index) => (lines ? line : bars)(marks[index], colour, scale)),
    slot >= 1 &&
      starts.map((start) =>
        svg(
          "rect",
          { class: "period-area", x: x(start) - slot / 2, y: MARGIN.top, width: slot, height: plotHeight },
          svg("title", {}, tip(start)),
        ),
      ),
  );
}

/** For each series, where each of its marks begins and ends on the value axis. */
function place(series, lines) {
  const stacks = { up: new Map(), down: new Map() };
  return series.map(({ values, below }) =>
    [...values].map(([start, amount]) => {
      const value = below ? -amount : amount;
      const stack = value < 0 ? stacks.down : stacks.up;
      const from = lines ? 0 : (stack.get(start) ?? 0);
      stack.set(start, from + value);
      return { start, from, to: from + value };
    }),
  );
}

function niceTicks(marks) {
  const low = marks.reduce((least, { to }) => Math.min(least, to), 0);
  const high = marks.reduce((most, { to }) => Math.max(most, to), 0) || (low ? 0 : 1);
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const gap = [1, 2, 5, 10].map((factor) => factor * power).find((each) => (high - low) / each <= 5.001);
  const first = Math.floor(low / gap);
  return Array.from({ length: Math.ceil(high / gap) - first + 1 }, (_, index) => (first + index) * gap);
}

const tickText = (value) =>
  value < 1e5 ? number(value, 4) : value.toLocaleString("en", { notation: "compact" });

function bars(marks, colour, { x, y, slot }) {
  const width = Math.min(slot > 4 ? slot * 0.8 : slot, 56);
  const outline = marks.map(
    ({ start, from, to }) => `M${x(start) - width / 2} ${y(from)}V${y(to)}h${width}V${y(from)}z`,
  );
  return svg("path", { class: "series", d: outline.join(""), fill: colour });
}

function line(marks, colour, { x, y, slot }) {
  const path = marks.map(({ start, to }, index) => {
    const follows = index > 0 && x(start) - x(marks[index - 1].start) < 1.5 * slot;
    return `${follows ? "L" : "M"}${x(start)} ${y(to)}h0`;
  });
  return svg("path", {
    class: "series line",
    d: path.join(""),
    stroke: colour,
    "stroke-width": marks.length > 1 ? 2 : 8,
  });
}

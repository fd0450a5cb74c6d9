// Amounts over time, as stacked bars or as lines.

import { svg } from "./dom.js";
import { isPartial, number, percent, quantity } from "./format.js";

const HOUR_MS = 3_600_000;
const STEPS = {
  hour: { ms: HOUR_MS, label: { day: "numeric", month: "short", hour: "numeric", minute: "numeric" } },
  day: { ms: 24 * HOUR_MS, label: { day: "numeric", month: "short" } },
  month: { ms: 730 * HOUR_MS, label: { month: "short", year: "numeric" } },
  year: { ms: 8766 * HOUR_MS, label: { year: "numeric" } },
};
const MARGIN = { left: 52, right: 8, top: 28, bottom: 22 };
const LABEL_WIDTH = 110;
const SHARE_WIDTH = 24;

/** Returns what gives a period's name from its start. */
export function periodLabel(step, timeZone, more) {
  const dates = new Intl.DateTimeFormat(undefined, { ...STEPS[step].label, ...more, timeZone });
  return (start) => dates.format(new Date(start));
}

/**
 * Each of `series` has a `name`, a `colour`, `values` (a Map from a period's start to its amount), and
 * `below` if it hangs under the axis. `coverage` is a Map from a period's start to the share of it that has
 * readings. A period that lacks some or all is shaded.
 */
export function chart(series, { step, timeZone, unit, width, height, coverage, lines = false }) {
  const starts = [...new Set(series.flatMap((each) => [...each.values.keys()]))];
  starts.sort((a, b) => Date.parse(a) - Date.parse(b));
  const marks = place(series, lines);
  const ticks = niceTicks(marks.flat());
  const [plotWidth, plotHeight] = [width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom];
  const [first, { ms }] = [Date.parse(starts[0]), STEPS[step]];
  const slot = (plotWidth * ms) / (Date.parse(starts.at(-1)) + ms - first);
  const x = (start) => MARGIN.left + ((Date.parse(start) - first) / ms + 0.5) * slot;
  const y = (value) => MARGIN.top + (plotHeight * (ticks.at(-1) - value)) / (ticks.at(-1) - ticks[0]);
  const label = periodLabel(step, timeZone);
  const lacking = lackingSpans(starts, coverage, x, slot);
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
      ...(isPartial(coverage.get(start)) ? [`Readings cover only ${percent(coverage.get(start))}`] : []),
      ...series
        .filter((s) => s.values.has(start))
        .map((s) => `${s.name}: ${quantity(s.values.get(start), unit)}`),
    ].join("\n");

  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${unit} by ${step}` },
    svg("text", { x: 0, y: 11 }, `${unit} per ${step}`),
    lacking.length > 0 && [
      svg("rect", { class: "lacking", x: width - 118, y: 2, width: 11, height: 11 }),
      svg("text", { x: width - 102, y: 11 }, "Readings missing"),
    ],
    lacking.map(({ left, right }) =>
      svg("rect", { class: "lacking", x: left, y: MARGIN.top, width: right - left, height: plotHeight }),
    ),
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
    lacking
      .filter(({ left, right }) => right - left >= SHARE_WIDTH)
      .map(({ left, right, share }) =>
        svg("text", { class: "coverage", x: (left + right) / 2, y: MARGIN.top - 1 }, percent(share)),
      ),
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

/** The stretches of the time axis whose periods have some of their readings, or none. */
function lackingSpans(starts, coverage, x, slot) {
  return starts.flatMap((start, index) => {
    const [left, right] = [x(start) - slot / 2, x(start) + Math.max(slot / 2, 0.5)];
    const before = index ? x(starts[index - 1]) + slot / 2 : left;
    return [
      ...(left - before > slot / 2 ? [{ left: before, right: left, share: 0 }] : []),
      ...(isPartial(coverage.get(start)) ? [{ left, right, share: coverage.get(start) }] : []),
    ];
  });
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

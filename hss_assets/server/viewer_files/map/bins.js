// Figures in ranges of colour.

import { number } from "../shared/format.js";
import { NO_VALUE } from "../shared/palette.js";

/** Gives `colourOf(value)` and a `legend`. */
export function binned(values, scale, unit) {
  const breaks = quantiles(values, scale);
  const colours = [...breaks, null].map(
    (_, bin) => scale[Math.round((bin * (scale.length - 1)) / (breaks.length || 1))],
  );
  const ranges = breaks.length
    ? binLegend(breaks, colours, unit)
    : [...new Set(values)].map((value) => [colours[0], `${number(value)} ${unit}`]);
  return { colourOf: (value) => colours[binOf(value, breaks)], legend: [...ranges, [NO_VALUE, "No figure"]] };
}

/** Round numbers that share the values out among the colours: energy spans too many powers of ten for equal steps. */
function quantiles(values, scale) {
  const sorted = [...new Set(values)].sort((a, b) => a - b);
  const at = (bin) => sorted[Math.floor((bin * sorted.length) / scale.length)];
  const cuts = sorted.length > 1 ? scale.slice(1).map((_, bin) => Number(at(bin + 1).toPrecision(2))) : [];
  const inside = [...new Set(cuts)].filter((cut) => cut > sorted[0]);
  return inside.length || sorted.length < 2 ? inside : [sorted.at(-1)];
}

export const binOf = (value, breaks) => breaks.filter((limit) => value >= limit).length;

export function binLegend(breaks, colours, unit) {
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

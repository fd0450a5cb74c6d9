const AGES = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

export const inOrder = new Intl.Collator(undefined, { numeric: true }).compare;

export const number = (value, digits = 1) =>
  value.toLocaleString(undefined, { maximumFractionDigits: digits });

export const quantity = (value, unit) => (value === null ? "–" : `${number(value)} ${unit}`);

/** A total's energy; for water, and gas with no calorific value, its volume. */
export const amount = ({ energy_kwh: kwh, volume_m3: m3, m3_without_energy: more }) =>
  kwh === null && m3
    ? quantity(m3, "m³")
    : quantity(kwh, "kWh") + (more ? ` and ${quantity(more, "m³")}` : "");

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function age(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const [unit, length] = AGES.find(([, each]) => seconds >= each) ?? [];
  return unit ? relative.format(-Math.floor(seconds / length), unit) : "just now";
}

/** Such as "Electricity imported". */
export function flowName({ carrier, direction }) {
  const done = { import: "imported", export: "exported", generation: "generated" }[direction] ?? direction;
  return `${capitalised(carrier)} ${done}`;
}

const WHOLE = 0.995;

/** Of a share of the time that has readings. */
export const isPartial = (coverage) => coverage < WHOLE;

export const percent = (share) => `${number(100 * share, share > 0 && share < 0.01 ? 1 : 0)} %`;

/** Such as "+4.5 %" for 0.045. */
export function change(share) {
  if (share === null) return "–";
  const digits = { minimumFractionDigits: 1, maximumFractionDigits: 1, signDisplay: "exceptZero" };
  return `${(100 * share).toLocaleString(undefined, digits).replace("-", "−")} %`;
}

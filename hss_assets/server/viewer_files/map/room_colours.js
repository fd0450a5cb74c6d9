// The ways to colour rooms. Each gives `colourOf(room)`, a `legend`, and perhaps a `note`.

import { getJson } from "../shared/api.js";
import { inOrder } from "../shared/format.js";
import { DEPTH, HEAT, NO_VALUE, categoryColour } from "../shared/palette.js";
import { periodParameters } from "../shared/period.js";
import { binned } from "./bins.js";
import { chosenPeriod } from "./meters.js";
import { layerOf, state } from "./state.js";

const MOST_NAMED = 40;

export const ROOM_COLOURS = new Map([
  ["name", { title: "By name", make: (rooms) => byValue(rooms, (room) => room.long_name || room.label) }],
  ["level", { title: "By level", make: (rooms) => byValue(rooms, (room) => room.level) }],
  ["area", { title: "By area", make: (rooms) => byFigure(rooms, (room) => room.area_m2, "m²") }],
  ["volume", { title: "By volume", make: (rooms) => byFigure(rooms, (room) => room.volume_m3, "m³") }],
  ["objects", { title: "By contents", make: (rooms) => byFigure(rooms, (room) => room.objects, "objects") }],
  ["energy", { title: "By energy", usesMeters: true, make: (rooms) => byEnergy(rooms, "kWh", () => 1) }],
  [
    "energy-per-area",
    {
      title: "By energy per area",
      usesMeters: true,
      make: (rooms) => byEnergy(rooms, "kWh/m²", (room) => room.area_m2),
    },
  ],
]);

/** For rooms that were asked for with a property. Numbers in several units cannot share a scale. */
export function byProperty(rooms) {
  const given = rooms.filter(({ value }) => value?.trim());
  const units = new Set(given.map(({ unit }) => unit ?? ""));
  const isFigure = units.size === 1 && given.every(({ value }) => Number.isFinite(Number(value)));
  if (isFigure) return byFigure(rooms, ({ value }) => (value?.trim() ? Number(value) : null), [...units][0]);
  return byValue(rooms, ({ value, unit }) => value && [value, unit].filter(Boolean).join(" "));
}

function byValue(rooms, valueOf) {
  const values = [...new Set(rooms.map(valueOf).filter(Boolean))].sort(inOrder);
  const colours = new Map(values.map((value, index) => [value, categoryColour(index)]));
  const legend = [...colours].slice(0, MOST_NAMED).map(([value, colour]) => [colour, value]);
  return {
    colourOf: (room) => colours.get(valueOf(room)) ?? NO_VALUE,
    legend: rooms.every(valueOf) ? legend : [...legend, [NO_VALUE, "None"]],
    note: values.length > MOST_NAMED && `And ${values.length - MOST_NAMED} more.`,
  };
}

function byFigure(rooms, valueOf, unit, scale = DEPTH) {
  const { colourOf, legend } = binned(rooms.map(valueOf).filter(Number.isFinite), scale, unit);
  return {
    colourOf: (room) => (Number.isFinite(valueOf(room)) ? colourOf(valueOf(room)) : NO_VALUE),
    legend,
  };
}

async function byEnergy(rooms, unit, per) {
  const things = state.meters ? await getJson("api/v1/site/energy", periodParameters(chosenPeriod())) : [];
  const kwh = new Map(
    things
      .filter(({ kind }) => kind === "space")
      .map((thing) => [`${thing.group_name} ${thing.id}`, thing.energy_kwh]),
  );
  return {
    ...byFigure(
      rooms,
      (room) => kwh.get(`${layerOf(room.layer).group} ${room.global_id}`) / per(room),
      unit,
      HEAT,
    ),
    note: kwh.size
      ? "Imported in the period, over all carriers."
      : "No room has a meter with readings in this period.",
  };
}

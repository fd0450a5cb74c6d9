// What a model's data says of the selected element or room, in its panel.

import { h, note } from "../shared/dom.js";
import { number } from "../shared/format.js";
import { tableButtons } from "./model.js";
import { isWithin } from "./parts.js";
import { reveal, systemsOf } from "./selecting.js";
import { state, update } from "./state.js";

const MEASURES = [
  ["length", "m", "Length", "m"],
  ["area", "m2", "Area", "m²"],
  ["volume", "m3", "Volume", "m³"],
];

const measured = (value, unit) => `${number(value, value < 1 ? 4 : 2)} ${unit}`;

export function factsPanel(layer, facts) {
  const go = (label, selection) =>
    h("button", { class: "link wraps", onclick: () => reveal({ layer: layer.key, ...selection }) }, label);
  const goTo = ({ label, feature_id: feature, global_id: id }) =>
    go(label, feature === null ? { objectId: id } : { featureId: String(feature) });
  const line = (heading, content) =>
    content && h("tr", {}, h("th", { scope: "row" }, heading), h("td", {}, content));
  const sources = facts.quantities ?? facts;
  const figures = MEASURES.filter(([name, suffix]) => Number.isFinite(facts[`${name}_${suffix}`])).map(
    ([name, suffix, title, unit]) =>
      h(
        "div",
        {},
        h("dt", {}, title),
        h("dd", {}, measured(facts[`${name}_${suffix}`], unit), note(sources[`${name}_source`])),
      ),
  );
  const systems = systemsOf(layer.key, facts);
  return [
    figures.length > 0 && h("dl", { class: "key-figures" }, figures),
    h(
      "table",
      { class: "properties" },
      line("Of the type", facts.type_name),
      line("In the room", facts.room && go(facts.room.label, { spaceId: facts.room.global_id })),
      line("Part of", facts.whole && goTo(facts.whole)),
      (facts.materials ?? []).map(({ material, volume_m3: m3 }) =>
        line(material, m3 !== null && measured(m3, "m³")),
      ),
      line("Connected to", facts.connected?.length > 0 && facts.connected.map(goTo)),
    ),
    systems.length > 0 &&
      h(
        "section",
        { id: "systems" },
        h("h3", {}, "Systems"),
        systems.map((each) => system(layer, each)),
      ),
    facts.contents && contents(layer, facts, goTo),
  ];
}

function system(layer, { part, members }) {
  const isLit = Boolean(state.lit && isWithin(part, state.lit));
  return h(
    "div",
    { class: "downloads" },
    h(
      "button",
      {
        "aria-pressed": String(isLit),
        "data-key": part.label,
        onclick: () => update({ lit: isLit ? null : part }),
      },
      part.label,
      members && h("span", { class: "note" }, ` ${number(members)}`),
    ),
    tableButtons(layer, () => ({ only: [[part.scope]] }), part.label),
  );
}

const contents = (layer, room, goTo) =>
  h(
    "section",
    { id: "contents" },
    h("h3", {}, "In this room"),
    !room.objects && note("The models put nothing here."),
    [...Map.groupBy(room.contents, (each) => each.class)].map(([kind, own]) =>
      h("details", { open: room.objects <= 12 }, h("summary", {}, `${kind} (${own.length})`), own.map(goTo)),
    ),
    room.objects > room.contents.length && note(`The table has all ${number(room.objects)}.`),
  );

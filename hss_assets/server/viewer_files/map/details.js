// The panel of the selected element, room or building.

import { byId, fill, h, loading, note, slot } from "../shared/dom.js";
import { flyToSelection } from "./camera.js";
import { factsPanel } from "./facts.js";
import { sharedPeriodPicker, usageChart, usageOf } from "./meters.js";
import { factsOf, scopeOf, tableButtons } from "./model.js";
import { buildingFigures, isBuilding, propertyTables } from "./properties.js";
import { deselect } from "./selecting.js";
import { layerOf, state, update, watch } from "./state.js";
import { getFeature } from "./wfs.js";

export function startDetails() {
  const panel = byId("details");
  const [head, tables, data, energyTitle, energyChart, body] = ["div", "div", "div", "h3", "div", "div"].map(
    (tag) => h(tag),
  );
  const energy = h("section", { id: "energy", hidden: true }, energyTitle, sharedPeriodPicker(), energyChart);
  const [showHead, showData, showEnergy, showBody] = [head, data, energyChart, body].map(slot);
  const seeThrough = h(
    "button",
    { onclick: () => update({ seeThrough: state.seeThrough === "all" ? "" : "all" }) },
    "See through the rest",
  );
  tables.className = "downloads";
  fill(
    panel,
    h("button", { class: "close", "aria-label": "Close", onclick: deselect }, "×"),
    head,
    h(
      "div",
      { class: "actions" },
      h("button", { onclick: () => flyToSelection(state.selection) }, "Fly here"),
      seeThrough,
      tables,
    ),
    data,
    energy,
    body,
  );

  let shown = null;
  const drawEnergy = () =>
    shown &&
    showEnergy(async () => {
      const { layer, selection } = shown;
      const described = await describe(layer, selection).catch(() => ({ values: {} }));
      const usage = await usageOf(thingsOf(layer, selection, described)).catch((error) => ({ error }));
      if (shown?.selection !== selection) return null;
      energy.hidden = !usage;
      fill(energyTitle, usage?.title ?? "Energy");
      if (usage?.error) throw usage.error;
      return usage && usageChart(usage, usage.floor_area_m2 ?? described.values.area_total_floor);
    });
  const drawData = () => {
    const { layer, selection } = shown ?? {};
    // The heading reports a failure.
    const facts = shown && factsOf(layer, selection).catch(() => null);
    if (shown) showData(async () => (await facts) && factsPanel(layer, await facts));
  };
  function draw() {
    const { layer, selection } = shown;
    energy.hidden = true;
    fill(head, loading());
    fill(body);
    fill(data);
    fill(
      tables,
      layer.hasObjects && tableButtons(layer, () => ({ only: [[scopeOf(selection)]] }), "the selection"),
    );
    // "Try again" runs this once more, and so mends the whole panel.
    showHead(async () => {
      const described = await describe(layer, selection);
      if (shown?.selection !== selection) return null;
      showBody(async () => propertyTables(described.values));
      drawData();
      drawEnergy();
      return heading(layer, selection, described);
    });
  }

  watch(["selection", "layers"], () => {
    const { selection } = state;
    const layer = selection && layerOf(selection.layer);
    if (layer && shown?.selection === selection && shown.layer.version === layer.version) return;
    shown = layer ? { layer, selection } : null;
    panel.hidden = !shown;
    if (shown) draw();
  });
  watch(["meters", "period"], drawEnergy);
  watch(["lit"], drawData);
  watch(["seeThrough"], () => seeThrough.setAttribute("aria-pressed", state.seeThrough === "all"));
}

/** With no WFS, what the tile itself says is all there is. */
async function describe(layer, selection) {
  const [feature, facts] = await Promise.all([
    selection.featureId && getFeature(layer, selection.featureId),
    factsOf(layer, selection),
  ]);
  const undrawn = facts && {
    GlobalId: facts.global_id,
    Name: facts.label ?? facts.name,
    Class: facts.class ?? "Room",
    Storey: facts.storey,
    SourceFile: facts.source_file,
    properties: facts.properties,
  };
  return { values: feature?.properties ?? undrawn ?? selection.tileValues ?? {}, facts };
}

/** The things whose meters speak for it, the nearest first. */
function thingsOf(layer, selection, { values, facts }) {
  if (isBuilding(values)) return [{ building: values.GlobalId }];
  const systems = facts?.systems ?? [];
  return [
    values.GlobalId && { [selection.spaceId ? "space" : "element"]: values.GlobalId },
    ...systems.map(({ system_id: system, label }) => ({ system, title: `Energy of the system ${label}` })),
    facts?.storey_id && { storey: facts.storey_id, title: `Energy of the whole of ${facts.level}` },
    { building: layer.group, title: `Energy of the whole of ${layer.title}` },
  ]
    .filter(Boolean)
    .map((thing) => ({ ...thing, group: layer.group }));
}

const heading = (layer, selection, { values, facts }) => [
  h("h2", {}, values.Name || values.GlobalId || `Feature ${selection.featureId ?? ""}`),
  note([values.Class, facts?.level ?? values.Storey, layer.title].filter(Boolean).join(" · ")),
  !Object.keys(values).length && note("This version of the layer has no such feature."),
  selection.objectId && facts && note("It has no shape of its own."),
  isBuilding(values) && buildingFigures(values),
];

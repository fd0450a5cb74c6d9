// The panel of the selected element or building.

import { byId, fill, h, loading, note, slot } from "../shared/dom.js";
import { flyToFeature } from "./camera.js";
import { sharedPeriodPicker, usageChart, usageOf } from "./meters.js";
import { buildingFigures, isBuilding, propertyTables } from "./properties.js";
import { layerOf, state, update, watch } from "./state.js";
import { getFeature } from "./wfs.js";

export function startDetails() {
  const panel = byId("details");
  const [head, energyTitle, energyChart, body] = [h("div"), h("h3"), h("div"), h("div")];
  const energy = h("section", { id: "energy", hidden: true }, energyTitle, sharedPeriodPicker(), energyChart);
  const [showHead, showEnergy, showBody] = [head, energyChart, body].map(slot);
  const seeThrough = h(
    "button",
    { onclick: () => update({ seeThrough: !state.seeThrough }) },
    "See through the rest",
  );
  fill(
    panel,
    h("button", { class: "close", "aria-label": "Close", onclick: closeDetails }, "×"),
    head,
    h(
      "div",
      { class: "actions" },
      h("button", { onclick: () => flyToFeature(state.selection) }, "Fly here"),
      seeThrough,
    ),
    energy,
    body,
  );

  let shown = null;
  const drawEnergy = () =>
    shown &&
    showEnergy(async () => {
      const { layer, selection } = shown;
      const values = await valuesOf(layer, selection).catch(() => ({}));
      const usage = await usageOf(thingsOf(layer, values)).catch((error) => ({ error }));
      if (shown?.selection !== selection) return null;
      energy.hidden = !usage;
      fill(
        energyTitle,
        usage?.thing?.building === layer.group ? `Energy of the whole of ${layer.title}` : "Energy",
      );
      if (usage?.error) throw usage.error;
      return usage && usageChart(usage, values.area_total_floor);
    });

  watch(["selection", "layers"], () => {
    const { selection } = state;
    const layer = selection && layerOf(selection.layer);
    if (layer && shown?.selection === selection && shown.layer.version === layer.version) return;
    shown = layer ? { layer, selection } : null;
    panel.hidden = !shown;
    if (!shown) return;
    energy.hidden = true;
    fill(head, loading());
    fill(body);
    showHead(async () => heading(layer, selection, await valuesOf(layer, selection)));
    showBody(() => valuesOf(layer, selection).then(propertyTables, () => null));
    drawEnergy();
  });
  watch(["meters", "period"], drawEnergy);
  watch(["seeThrough"], () => seeThrough.setAttribute("aria-pressed", state.seeThrough));
}

export function closeDetails() {
  if (byId("details").contains(document.activeElement)) byId("map").focus();
  update({ selection: null, seeThrough: false });
}

/** With no WFS, what the tile itself says is all there is. */
async function valuesOf(layer, selection) {
  return (await getFeature(layer, selection.featureId))?.properties ?? selection.tileValues ?? {};
}

function thingsOf(layer, values) {
  if (isBuilding(values)) return [{ building: values.GlobalId }];
  return [...(values.GlobalId ? [{ element: values.GlobalId }] : []), { building: layer.group }];
}

const heading = (layer, selection, values) => [
  h("h2", {}, values.Name || values.GlobalId || `Feature ${selection.featureId}`),
  note([values.Class, values.Storey, layer.title].filter(Boolean).join(" · ")),
  !Object.keys(values).length && note("This version of the layer has no such feature."),
  isBuilding(values) && buildingFigures(values),
];

// The section plane's controls.

import { byId, fill, h, options } from "../shared/dom.js";
import { number } from "../shared/format.js";
import { Cesium } from "./cesium.js";
import { heightsOf } from "./extent.js";
import { modeCard } from "./modes.js";
import { camera } from "./scene.js";
import { layerOf, shownLayers, state, update, watch } from "./state.js";

export function startSection() {
  const show = modeCard("section-card", "Remove the section", () => update({ section: null }));
  byId("section").addEventListener("click", () => {
    const layer = !state.section && (layerOf(state.selection?.layer) ?? inView());
    update({ section: layer?.tileset ? levelCut(layer) : null, plan: null });
  });
  let drawnFor;
  const position = h("output");
  watch(["section", "layers"], () => {
    const { section } = state;
    const layer = section && layerOf(section.layer);
    byId("section").setAttribute("aria-pressed", Boolean(section));
    if (section) {
      const from = section.heading === null ? "above its lowest point" : "from its middle";
      fill(position, `${number(section.at, 2)} m ${from}`);
    }
    // Drawing a slider again would drop it from the hand that drags it.
    const key = JSON.stringify([layer?.version, section?.layer, section?.heading === null]);
    if (key !== drawnFor) show(layer?.tileset && controls(layer, section, position));
    drawnFor = key;
  });
}

/** The model nearest to the line of sight; a city only if none is near. */
function inView() {
  const off = ({ tileset: { boundingSphere: sphere }, ground }) => {
    const toIt = Cesium.Cartesian3.subtract(sphere.center, camera.positionWC, new Cesium.Cartesian3());
    const angle = Cesium.Cartesian3.angleBetween(toIt, camera.directionWC);
    return Cesium.Cartesian3.magnitude(toIt) * (0.1 + angle) * (ground.length ? 100 : 1);
  };
  return shownLayers().sort((a, b) => off(a) - off(b))[0];
}

const heightOf = ({ tileset }) => heightsOf(tileset).top - heightsOf(tileset).bottom;

const levelCut = (layer) => ({
  layer: layer.key,
  at: Number((heightOf(layer) / 2).toFixed(2)),
  heading: null,
});

const uprightCut = (layer) => ({
  layer: layer.key,
  at: 0,
  heading: Math.round(Cesium.Math.toDegrees(camera.heading)) % 360,
});

function controls(layer, section, position) {
  const isLevel = section.heading === null;
  const { radius } = layer.tileset.boundingSphere;
  const slider = (name, key, min, max, step) =>
    h(
      "label",
      {},
      h("span", { class: "note" }, name.split(" ")[0]),
      h("input", {
        type: "range",
        "aria-label": name,
        min,
        max,
        step,
        value: section[key],
        oninput: ({ target }) => update({ section: { ...state.section, [key]: Number(target.value) } }),
      }),
    );
  const list = (name, pairs, chosen, cut) =>
    h(
      "select",
      { "aria-label": name, onchange: ({ target }) => update({ section: cut(target.value) }) },
      options(pairs, chosen),
    );
  const kinds = { level: levelCut, upright: uprightCut };
  const kind = isLevel ? "level" : "upright";
  return [
    list(
      "Layer to cut",
      shownLayers().map(({ key, title }) => [key, title]),
      layer.key,
      (key) => kinds[kind](layerOf(key)),
    ),
    list(
      "Kind of section",
      [
        ["level", "Horizontal"],
        ["upright", "Vertical"],
      ],
      kind,
      (chosen) => kinds[chosen](layer),
    ),
    isLevel
      ? slider("Position of the section", "at", 0, Math.ceil(heightOf(layer)), 0.05)
      : slider("Position of the section", "at", -Math.ceil(radius), Math.ceil(radius), 0.05),
    !isLevel && slider("Direction of the section", "heading", 0, 359, 1),
    position,
  ];
}

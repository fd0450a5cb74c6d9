import { action, byId, fill, h, note } from "../shared/dom.js";
import { age } from "../shared/format.js";
import { flyToLayer } from "./camera.js";
import { isPositionUnknown } from "./extent.js";
import { downloadFile } from "./model.js";
import { state, toggled, update, watch } from "./state.js";

const AGE_EVERY_MS = 60_000;

export function startLayerList() {
  const draw = () =>
    state.layers &&
    fill(byId("layers"), state.layers.map(entry), !state.layers.length && h("li", {}, note("None yet")));
  watch(["layers", "hiddenLayers"], draw);
  setInterval(draw, AGE_EVERY_MS);
}

const entry = (layer) =>
  h(
    "li",
    {},
    h(
      "div",
      { class: "row" },
      h(
        "label",
        { title: layer.description || null },
        h("input", {
          type: "checkbox",
          checked: !state.hiddenLayers.has(layer.key),
          "data-key": `show ${layer.id}`,
          onchange: () => update({ hiddenLayers: toggled(state.hiddenLayers, layer.key) }),
        }),
        layer.title,
      ),
      layer.tileset &&
        h(
          "button",
          {
            class: "link",
            "aria-label": `Go to ${layer.title}`,
            "data-key": `go ${layer.id}`,
            onclick: () => flyToLayer(layer),
          },
          "Go to",
        ),
    ),
    note(
      "Updated ",
      h(
        "time",
        { datetime: layer.updatedAt, title: new Date(layer.updatedAt).toLocaleString() },
        age(layer.updatedAt),
      ),
    ),
    layer.isPublishedHere &&
      h(
        "div",
        { class: "downloads" },
        Object.entries({ archive: "Archive", ...(layer.featureInfo && { geopackage: "GeoPackage" }) }).map(
          ([kind, name]) =>
            action(name, () => downloadFile(layer, kind), {
              class: "link",
              "aria-label": `${name} of ${layer.title}`,
            }),
        ),
      ),
    isPositionUnknown(layer) &&
      h("p", { class: "problem" }, "Position unknown. To place it, set its origin in group.toml."),
    layer.credits.map((credit) => note(credit)),
    (layer.error ?? layer.warning) && h("p", { class: "problem" }, layer.error ?? layer.warning),
  );

// Turns the filters, the colouring and the selection into each tileset's style.

import { byId } from "../shared/dom.js";
import { GHOST, LIT, NO_VALUE, SELECTED } from "../shared/palette.js";
import { Cesium } from "./cesium.js";
import { scene } from "./scene.js";
import { filterIn, passes } from "./filters.js";
import { linear, placeUniforms, shade } from "./shading.js";
import { shownLayers, state, watch } from "./state.js";

// CesiumJS takes pure white to mean no style.
const OWN_COLOUR = "#fff";
// A real building puts twenty faces in front of a stair, so more would hide it.
const GHOST_ALPHA = 0.12;

const parsed = new Map();

export const featureIdOf = (layer, feature) =>
  feature.getProperty(layer.featureInfo?.id_property ?? "FeatureID");

export function startAppearance() {
  watch(
    [
      "layers",
      "hiddenLayers",
      "filters",
      "colouring",
      "selection",
      "seeThrough",
      "parts",
      "roomLayers",
      "storeys",
      "changes",
    ],
    () => {
      for (const layer of state.layers ?? []) {
        if (layer.tileset) dress(layer);
      }
      scene.requestRender();
    },
  );
  scene.preRender.addEventListener(() => shownLayers().forEach(placeUniforms));
  watch(["section", "selectedSphere"], () => scene.requestRender());
  scene.postRender.addEventListener(() => {
    const isLoading = !state.layers || shownLayers().some(({ tileset }) => !tileset.tilesLoaded);
    byId("map").setAttribute("aria-busy", isLoading);
  });
}

function dress(layer) {
  const { tileset } = layer;
  const { colouring, selection, parts } = state;
  const own = (part) => (part?.layer === layer.key ? part : null);
  const [isolated, lit, hidden] = [own(parts.isolated), own(parts.lit), parts.hidden.filter(own)];
  const filters = Object.keys(state.filters).map((name) => [name, filterIn(name, layer.key)]);
  const selected = own(selection)?.featureId;
  const isGhost =
    (own(selection) && state.seeThrough === "all") ||
    (lit && !own(parts.plan)) ||
    own(state.changes) ||
    state.roomLayers.has(layer.key);
  const selectedColour = colouring?.selected ?? SELECTED;

  const style = new Cesium.Cesium3DTileStyle();
  // Tiles with no features are styled with none.
  style.show = {
    evaluate(feature) {
      const id = feature && featureIdOf(layer, feature);
      if (!feature || String(id) === selected) return true;
      return (
        (!isolated || isolated.has(id)) &&
        !hidden.some((part) => part.has(id)) &&
        filters.every(([name, filter]) => passes(filter, feature.getProperty(name)))
      );
    },
  };
  style.color = {
    evaluateColor(feature, result) {
      const id = feature && featureIdOf(layer, feature);
      if (feature && String(id) === selected) return colour(selectedColour, 1, result);
      if (feature && lit?.has(id)) return colour(LIT, 1, result);
      const change = feature && own(state.changes)?.colours.get(Number(id));
      if (change) return colour(change, 1, result);
      if (isGhost) return colour(GHOST, GHOST_ALPHA, result);
      return colour(
        feature && colouring ? (colouring.colourOf(layer, feature) ?? NO_VALUE) : OWN_COLOUR,
        1,
        result,
      );
    },
  };
  tileset.colorBlendMode = Cesium.Cesium3DTileColorBlendMode.REPLACE;
  tileset.show = !state.hiddenLayers.has(layer.key);
  tileset.style = style;
  shade(tileset, Boolean(colouring?.banded), selectedColour);
}

function colour(css, alpha, result) {
  if (!parsed.has(css)) parsed.set(css, linear(css));
  return Cesium.Color.fromAlpha(parsed.get(css), alpha, result);
}

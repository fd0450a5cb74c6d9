// Turns the filters, the colouring and the selection into each tileset's style.

import { byId } from "../shared/dom.js";
import { NO_VALUE, SELECTED } from "../shared/palette.js";
import { Cesium } from "./cesium.js";
import { scene } from "./scene.js";
import { placeFloor, shade } from "./shading.js";
import { shownLayers, state, watch } from "./state.js";

// CesiumJS takes pure white to mean no style.
const OWN_COLOUR = "#fff";
const GAMMA = 2.2;
// A real building puts twenty faces in front of a stair.
const SEEN_THROUGH_ALPHA = 0.04;

const parsed = new Map();

export const featureIdOf = (layer, feature) =>
  feature.getProperty(layer.featureInfo?.id_property ?? "FeatureID");

export const passes = ({ only, names }, value) => names.has(String(value)) === only;

export function startAppearance() {
  watch(["layers", "hiddenLayers", "filters", "colouring", "selection", "seeThrough"], () => {
    for (const layer of state.layers ?? []) {
      if (layer.tileset) dress(layer);
    }
    scene.requestRender();
  });
  scene.preRender.addEventListener(() => shownLayers().forEach(({ tileset }) => placeFloor(tileset)));
  scene.postRender.addEventListener(() => {
    const isLoading = !state.layers || shownLayers().some(({ tileset }) => !tileset.tilesLoaded);
    byId("map").setAttribute("aria-busy", isLoading);
  });
}

function dress(layer) {
  const { tileset } = layer;
  const { colouring, selection, filters } = state;
  const holdsSelection = selection?.layer === layer.key;
  const isSelected = (feature) =>
    holdsSelection && String(featureIdOf(layer, feature)) === selection.featureId;
  const alpha = selection && state.seeThrough ? SEEN_THROUGH_ALPHA : 1;
  const colourOf = (feature) => (colouring ? (colouring.colourOf(layer, feature) ?? NO_VALUE) : OWN_COLOUR);

  const style = new Cesium.Cesium3DTileStyle();
  // Tiles with no features are styled with none.
  style.show = {
    evaluate: (feature) =>
      !feature ||
      isSelected(feature) ||
      Object.entries(filters).every(([name, filter]) => passes(filter, feature.getProperty(name))),
  };
  style.color = {
    evaluateColor: (feature, result) =>
      feature && isSelected(feature)
        ? colour(colouring?.selected ?? SELECTED, 1, result)
        : colour(feature ? colourOf(feature) : OWN_COLOUR, alpha, result),
  };
  tileset.colorBlendMode = Cesium.Cesium3DTileColorBlendMode.REPLACE;
  tileset.show = !state.hiddenLayers.has(layer.key);
  tileset.style = style;
  shade(tileset, Boolean(colouring?.banded));
}

function colour(css, alpha, result) {
  if (!parsed.has(css)) {
    // CesiumJS takes a style's colour to be linear, and would show it paler than the legend does.
    const { red, green, blue } = Cesium.Color.fromCssColorString(css);
    parsed.set(css, new Cesium.Color(red ** GAMMA, green ** GAMMA, blue ** GAMMA));
  }
  return Cesium.Color.fromAlpha(parsed.get(css), alpha, result);
}

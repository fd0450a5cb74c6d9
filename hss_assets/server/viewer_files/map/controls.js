// Clicks, keys and the buttons on the map.

import { byId } from "../shared/dom.js";
import { featureIdOf } from "./appearance.js";
import { flyHome, keepInSight, middleOfMap, orbit, pan, zoom } from "./camera.js";
import { Cesium } from "./cesium.js";
import { measureTo } from "./measure.js";
import { camera, canvas, scene } from "./scene.js";
import { deselect, pick } from "./selecting.js";
import { throughGhosts } from "./shading.js";
import { shownLayers, state, update } from "./state.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const zoomIn = () => zoom(1 / 3);
const zoomOut = () => zoom(-1 / 2);

const KEYS = {
  "+": zoomIn,
  "=": zoomIn,
  "-": zoomOut,
  Home: () => flyHome(),
  Enter: () => selectAt(middleOfMap()),
};

export function startControls() {
  new Cesium.ScreenSpaceEventHandler(canvas).setInputAction(
    ({ position }) => selectAt(position),
    Cesium.ScreenSpaceEventType.LEFT_CLICK,
  );
  canvas.addEventListener("pointerdown", () => byId("map").focus({ focusVisible: false }));
  byId("zoom-in").addEventListener("click", zoomIn);
  byId("zoom-out").addEventListener("click", zoomOut);
  byId("home").addEventListener("click", KEYS.Home);

  const toggle = byId("toggle-tools");
  toggle.setAttribute("aria-expanded", !byId("tools").hidden);
  toggle.addEventListener("click", () =>
    toggle.setAttribute("aria-expanded", !byId("tools").toggleAttribute("hidden")),
  );

  byId("map").addEventListener("keydown", (event) => {
    const arrow = ARROWS[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(arrow || KEYS[event.key])) return;
    event.preventDefault();
    if (arrow) (event.shiftKey ? orbit : pan)(...arrow);
    else KEYS[event.key]();
  });
  document.addEventListener("keydown", (event) => {
    if (
      event.key === "Escape" &&
      !event.defaultPrevented &&
      !document.querySelector(":popover-open, :modal")
    ) {
      if (state.measure) update({ measure: null });
      else deselect();
    }
  });
}

function selectAt(position) {
  const point = scene.pickPosition(position);
  if (state.measure) return point && measureTo(point);
  const selection = throughGhosts(() => selectionAt(position)) ?? selectionAt(position);
  if (!selection) return deselect();
  pick(selection);
  return keepInSight(
    point ?? scene.globe.pick(camera.getPickRay(position), scene) ?? camera.positionWC,
    position,
  );
}

function selectionAt(position) {
  const feature = scene.pick(position);
  if (feature?.id?.spaceId) return feature.id;
  const layer = shownLayers().find(({ tileset }) => tileset === feature?.primitive);
  if (!layer || !feature.getPropertyIds) return null;
  const tileValues = Object.fromEntries(
    feature.getPropertyIds().map((name) => [name, feature.getProperty(name)]),
  );
  return { layer: layer.key, featureId: String(featureIdOf(layer, feature) ?? ""), tileValues };
}

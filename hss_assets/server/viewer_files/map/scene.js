// The CesiumJS scene. It is drawn only when something changed.

import { config } from "../shared/config.js";
import { byId, h } from "../shared/dom.js";
import { Cesium } from "./cesium.js";

const SKY = "#e9eeee";
const GROUND = "#e2e6e1";

// The logo advertises Cesium ion, which is not used.
Cesium.CreditDisplay.cesiumCredit = new Cesium.Credit("");

export const { scene, camera, canvas } = new Cesium.CesiumWidget(byId("map"), {
  baseLayer: false,
  skyBox: false,
  skyAtmosphere: false,
  scene3DOnly: true,
  requestRenderMode: true,
  maximumRenderTimeChange: Infinity,
  showRenderLoopErrors: false,
  blurActiveElementOnCanvasFocus: false,
});

scene.backgroundColor = Cesium.Color.fromCssColorString(SKY);
scene.fog.renderable = false;
scene.globe.baseColor = Cesium.Color.fromCssColorString(GROUND);
scene.globe.showGroundAtmosphere = false;
scene.screenSpaceCameraController.minimumZoomDistance = 0.3;
camera.frustum.near = 0.1;

scene.imageryLayers.addImageryProvider(config.imagery_url ? imagery() : grid());

function imagery() {
  // A credit is HTML.
  const credit =
    config.imagery_credit && new Cesium.Credit(h("span", {}, config.imagery_credit).outerHTML, true);
  return new Cesium.UrlTemplateImageryProvider({
    url: config.imagery_url,
    maximumLevel: config.imagery_max_level,
    credit: credit ?? undefined,
  });
}

/** Without it, nothing would show where the ground is. */
function grid() {
  scene.globe.maximumScreenSpaceError = 3;
  return new Cesium.GridImageryProvider({
    cells: 8,
    color: Cesium.Color.BLACK.withAlpha(0.07),
    glowColor: Cesium.Color.TRANSPARENT,
    backgroundColor: Cesium.Color.TRANSPARENT,
  });
}

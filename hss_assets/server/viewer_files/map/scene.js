// The CesiumJS scene. It is drawn only when something changed.

import { config } from "../shared/config.js";
import { byId, h } from "../shared/dom.js";
import { Cesium } from "./cesium.js";

const SKY = "#dbe8f1";
export const GROUND = "#e4e8e3";

// The logo advertises Cesium ion, which is not used.
Cesium.CreditDisplay.cesiumCredit = new Cesium.Credit("");

const hasGpu = !/swiftshader|llvmpipe|basic render/i.test(rendererName());

export const { scene, camera, canvas } = new Cesium.CesiumWidget(byId("map"), {
  baseLayer: false,
  skyBox: false,
  skyAtmosphere: false,
  scene3DOnly: true,
  msaaSamples: hasGpu ? 4 : 1,
  orderIndependentTranslucency: hasGpu,
  requestRenderMode: true,
  maximumRenderTimeChange: Infinity,
  showRenderLoopErrors: false,
  blurActiveElementOnCanvasFocus: false,
});

scene.backgroundColor = Cesium.Color.fromCssColorString(
  config.imagery_url || config.terrain_url ? SKY : GROUND,
);
scene.fog.renderable = false;
scene.globe.baseColor = Cesium.Color.fromCssColorString(GROUND);
scene.globe.showGroundAtmosphere = false;
scene.screenSpaceCameraController.minimumZoomDistance = 0.3;
// The made-up ground is coarse until its tiles have loaded, and would push the camera off a far site.
scene.screenSpaceCameraController.enableCollisionDetection = Boolean(config.terrain_url);
camera.frustum.near = 0.1;

/** A remote desktop often draws in software, where smooth edges would cost seconds a frame. */
function rendererName() {
  const context = h("canvas").getContext("webgl2");
  const info = context?.getExtension("WEBGL_debug_renderer_info");
  return info ? context.getParameter(info.UNMASKED_RENDERER_WEBGL) : "";
}

import { byId } from "../shared/dom.js";
import { Cesium } from "./cesium.js";
import { clustersOf, isPositionUnknown, sphereAround, sphereOfBox } from "./extent.js";
import { showProblem } from "./message.js";
import { ask, factsOf, scopeOf } from "./model.js";
import { camera, canvas, scene } from "./scene.js";
import { layerOf, shownLayers } from "./state.js";
import { getFeature } from "./wfs.js";

const { BoundingSphere, Cartesian2, Cartesian3, HeadingPitchRange, Matrix4 } = Cesium;
const { toDegrees, toRadians } = Cesium.Math;

const HEADING = toRadians(20);
const FROM_THE_SIDE = { pitch: toRadians(-30), nearestM: 12 };
// Or the camera would stop inside the neighbour of a small building.
const OVER_THE_ROOFS = { pitch: toRadians(-55), nearestM: 70 };
const FROM_ABOVE = { pitch: toRadians(-89.9), nearestM: 8 };
const BOTTOM_PANEL_SHARE = 0.46;
const CLEARANCE_PX = 50;

const flightSeconds = () => (matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : 1.2);

export const middleOfMap = () => new Cartesian2(canvas.clientWidth / 2, canvas.clientHeight / 2);

/** A view of layers that are countries apart would show none, so this shows the largest cluster. */
export function flyHome(seconds = flightSeconds()) {
  const placed = shownLayers().filter((layer) => !isPositionUnknown(layer));
  const [largest] = clustersOf(placed.length ? placed : shownLayers()).sort((a, b) => b.length - a.length);
  const spheres = largest?.map(({ tileset }) => tileset.boundingSphere);
  if (spheres) flyTo(BoundingSphere.fromBoundingSpheres(spheres), HEADING, 0.95, FROM_THE_SIDE, seconds);
}

export const flyToLayer = (layer) => flyTo(layer.tileset.boundingSphere, HEADING, 1.15);

/** Around an element, a room or a building; null if it is not drawn. */
export async function sphereOf(selection) {
  const layer = layerOf(selection.layer);
  if (!layer?.tileset) return null;
  if (!selection.featureId) return sphereOfBox(await ask(layer, "extent", scopeOf(selection)));
  const [feature, facts] = await Promise.all([
    getFeature(layer, selection.featureId),
    factsOf(layer, selection),
  ]);
  return feature && !layer.tileset.isDestroyed() ? sphereAround(layer, feature, facts) : null;
}

export async function flyToSelection(selection) {
  // The selection's panel reports a failure.
  const sphere = await sphereOf(selection).catch(() => null);
  const isCity = layerOf(selection.layer)?.ground.length > 0;
  if (sphere)
    flyTo(sphere, camera.heading, selection.spaceId ? 1.8 : 2.4, isCity ? OVER_THE_ROOFS : FROM_THE_SIDE);
}

export const flyToSphere = (sphere) => flyTo(sphere, camera.heading, 2.4);

export async function flyToPart(part, { fromAbove = false } = {}) {
  try {
    const box = await ask(layerOf(part.layer), "extent", part.scope);
    const floor = box?.floor_m ?? box?.bottom_m;
    showProblem("flight", null);
    if (box && fromAbove) flyTo(sphereOfBox({ ...box, bottom_m: floor, top_m: floor }), 0, 1.15, FROM_ABOVE);
    else if (box) flyTo(sphereOfBox(box), camera.heading, 1.3);
  } catch (error) {
    showProblem("flight", error, () => flyToPart(part, { fromAbove }));
  }
}

/** Slides the view if the selection's panel would cover the point that was just picked. */
export function keepInSight(point, { x, y } = scene.cartesianToCanvasCoordinates(point) ?? {}) {
  const { right, bottom } = coveredShares();
  const [width, height] = [canvas.clientWidth * (1 - right), canvas.clientHeight * (1 - bottom)];
  const aside = right && x > width - CLEARANCE_PX ? x - 0.6 * width : 0;
  const below = bottom && y > height - CLEARANCE_PX ? y - 0.6 * height : 0;
  if (!aside && !below) return;
  const depth = Cartesian3.dot(
    Cartesian3.subtract(point, camera.positionWC, new Cartesian3()),
    camera.directionWC,
  );
  const metresPerPixel = (2 * depth * Math.tan(camera.frustum.fovy / 2)) / canvas.clientHeight;
  const destination = camera.positionWC.clone();
  for (const [axis, pixels] of [
    [camera.rightWC, aside],
    [camera.upWC, -below],
  ]) {
    Cartesian3.add(
      destination,
      Cartesian3.multiplyByScalar(axis, pixels * metresPerPixel, new Cartesian3()),
      destination,
    );
  }
  const { heading, pitch, roll } = camera;
  camera.flyTo({ destination, orientation: { heading, pitch, roll }, duration: flightSeconds() / 3 });
}

/** `margin` 1 fits the sphere to the map's width. */
function flyTo(sphere, heading, margin, { pitch, nearestM } = FROM_THE_SIDE, duration = flightSeconds()) {
  const { fovy, aspectRatio } = camera.frustum;
  const covered = coveredShares();
  const across = Math.atan(Math.tan(fovy / 2) * aspectRatio * (1 - covered.right));
  // From the side, a building is much wider than it is high.
  const halfAngle = Math.min(across, (pitch === FROM_ABOVE.pitch ? 0.5 : 0.75) * fovy * (1 - covered.bottom));
  const range = Math.max(nearestM, (margin * sphere.radius) / Math.sin(halfAngle));
  const aside = range * Math.tan(fovy / 2) * aspectRatio * covered.right;
  const below = range * Math.tan(fovy / 2) * covered.bottom;
  const frame = Cesium.Transforms.eastNorthUpToFixedFrame(sphere.center);
  const [sin, cos, ahead] = [Math.sin(heading), Math.cos(heading), below * Math.sin(pitch)];
  const shift = new Cartesian3(
    aside * cos + ahead * sin,
    ahead * cos - aside * sin,
    -below * Math.cos(pitch),
  );
  camera.flyToBoundingSphere(
    new BoundingSphere(Matrix4.multiplyByPoint(frame, shift, shift), sphere.radius),
    { offset: new HeadingPitchRange(heading, pitch, range), duration },
  );
}

/** How much of the map the selection's panel takes. Along the bottom, it is still growing to its full height. */
function coveredShares() {
  const share = byId("details").offsetWidth / canvas.clientWidth;
  return share < 0.8 ? { right: share, bottom: 0 } : { right: 0, bottom: BOTTOM_PANEL_SHARE };
}

/** Longitude, latitude, height, heading and pitch. */
export function currentView() {
  const { longitude, latitude, height } = camera.positionCartographic;
  const angles = [camera.heading, camera.pitch].map((angle) => toDegrees(angle).toFixed(1));
  return [toDegrees(longitude).toFixed(7), toDegrees(latitude).toFixed(7), height.toFixed(2), ...angles];
}

export function setView([longitude, latitude, height, heading, pitch]) {
  camera.setView({
    destination: Cartesian3.fromDegrees(longitude, latitude, height),
    orientation: { heading: toRadians(heading), pitch: toRadians(pitch), roll: 0 },
  });
}

/** The ground in the middle of the map. */
function pivot() {
  const ray = camera.getPickRay(middleOfMap());
  return scene.globe.pick(ray, scene) ?? Cesium.Ray.getPoint(ray, 100);
}

export const zoom = (share) => camera.moveForward(share * Cartesian3.distance(camera.positionWC, pivot()));

export function pan(right, ahead) {
  const metres = Cartesian3.distance(camera.positionWC, pivot()) / 15;
  const up = Cesium.Ellipsoid.WGS84.geodeticSurfaceNormal(camera.positionWC);
  camera.move(Cartesian3.cross(up, camera.rightWC, new Cartesian3()), ahead * metres);
  camera.moveRight(right * metres);
}

export function orbit(right, up) {
  const centre = pivot();
  const pitch = Cesium.Math.clamp(camera.pitch - toRadians(6 * up), toRadians(-88), toRadians(-2));
  const range = Cartesian3.distance(camera.positionWC, centre);
  camera.lookAt(centre, new HeadingPitchRange(camera.heading - toRadians(10 * right), pitch, range));
  camera.lookAtTransform(Matrix4.IDENTITY);
}

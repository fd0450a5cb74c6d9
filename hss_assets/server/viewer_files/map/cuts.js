// Where a layer is cut. A plane is a `point` and a `normal`, and what lies on the normal's side is left out.

import { Cesium } from "./cesium.js";
import { heightsOf } from "./extent.js";
import { state } from "./state.js";

const { Cartesian3, Cartographic, Matrix4, Transforms } = Cesium;

// As drawings are: through the windows and the doors.
const PLAN_CUT_M = 1.2;
const PLAN_DEPTH_M = 0.6;

/** The level plane at a height, with its normal upwards. */
export function planeAt(tileset, height) {
  const middle = Cartographic.fromCartesian(tileset.boundingSphere.center);
  if (!middle) return null;
  const point = Cartesian3.fromRadians(middle.longitude, middle.latitude, height);
  return { point, normal: Cesium.Ellipsoid.WGS84.geodeticSurfaceNormal(point) };
}

export function cutsOf({ key, tileset }) {
  const { plan } = state.parts;
  if (plan?.layer === key) {
    const floor = plan.answer.floor_m ?? plan.answer.bottom_m;
    const under = planeAt(tileset, floor - PLAN_DEPTH_M);
    Cartesian3.negate(under.normal, under.normal);
    return { cut: planeAt(tileset, floor + PLAN_CUT_M), under };
  }
  if (state.section?.layer !== key) return {};
  const { at, heading } = state.section;
  if (heading === null) return { cut: planeAt(tileset, heightsOf(tileset).bottom + at) };
  const frame = Transforms.eastNorthUpToFixedFrame(tileset.boundingSphere.center);
  const [east, north] = [Math.sin, Math.cos].map((part) => part(Cesium.Math.toRadians(heading)));
  const point = Matrix4.multiplyByPoint(frame, new Cartesian3(at * east, at * north, 0), new Cartesian3());
  const normal = Matrix4.multiplyByPointAsVector(frame, new Cartesian3(-east, -north, 0), new Cartesian3());
  return { cut: { point, normal } };
}

// Lines on the ground. With no imagery, nothing else would show where it is.

import { Cesium } from "./cesium.js";
import { GROUND } from "./scene.js";

const LINE = "#c3cbc4";
const MOST_CELLS = 24;
const LEAST_REACH_M = 40;
// Under the floor slabs, not in them.
const SINK_M = 0.05;

/** A round patch of square cells around `points`, fading at its rim. `heightAt(x, y)` takes radians. */
export function gridAround(points, heightAt) {
  const { Cartesian3, Color } = Cesium;
  const sphere = Cesium.BoundingSphere.fromPoints(points.map(({ x, y }) => Cartesian3.fromRadians(x, y)));
  const middle = Cesium.Cartographic.fromCartesian(sphere.center);
  const reach = 2.2 * Math.max(sphere.radius, LEAST_REACH_M);
  const power = 10 ** Math.floor(Math.log10(reach / MOST_CELLS));
  const cell = [1, 2, 5, 10].map((factor) => factor * power).find((size) => reach / size <= MOST_CELLS);
  const angle = cell / Cesium.Ellipsoid.WGS84.maximumRadius;
  const count = Math.ceil(reach / cell);
  const steps = Array.from({ length: 2 * count + 1 }, (_, index) => index - count);
  const [line, ground] = [LINE, GROUND].map((css) => Color.fromCssColorString(css));

  const rows = steps.map((north) =>
    steps.map((east) => {
      const x = middle.longitude + (east * angle) / Math.cos(middle.latitude);
      const y = middle.latitude + north * angle;
      const fade = Math.min(1, Math.hypot(east, north) / count) ** 2;
      return [
        Cartesian3.fromRadians(x, y, heightAt(x, y) - SINK_M),
        Color.lerp(line, ground, fade, new Color()),
      ];
    }),
  );
  const columns = steps.map((_, index) => rows.map((row) => row[index]));
  const geometries = [...rows, ...columns].map(
    (nodes) =>
      new Cesium.SimplePolylineGeometry({
        positions: nodes.map(([position]) => position),
        colors: nodes.map(([, colour]) => colour),
        colorsPerVertex: true,
        arcType: Cesium.ArcType.NONE,
      }),
  );
  return new Cesium.Primitive({
    geometryInstances: geometries.map((geometry) => new Cesium.GeometryInstance({ geometry })),
    appearance: new Cesium.PerInstanceColorAppearance({ flat: true, translucent: false }),
    allowPicking: false,
    asynchronous: false,
  });
}

// The distance between two points on what is drawn.

import { byId, h, note } from "../shared/dom.js";
import { number } from "../shared/format.js";
import { SELECTED } from "../shared/palette.js";
import { Cesium } from "./cesium.js";
import { modeCard } from "./modes.js";
import { scene } from "./scene.js";
import { state, update, watch } from "./state.js";

const { Cartesian3, Cartographic, Color } = Cesium;

const metres = (value) => `${number(value, 2)} m`;

export function startMeasure() {
  const show = modeCard("measure-card", "Stop measuring", () => update({ measure: null }));
  const marks = scene.primitives.add(new Cesium.PrimitiveCollection());
  byId("measure").addEventListener("click", () => update({ measure: state.measure ? null : [] }));
  watch(["measure"], () => {
    const places = state.measure ?? [];
    const points = places.map((place) => Cartesian3.fromDegrees(...place));
    byId("measure").setAttribute("aria-pressed", Boolean(state.measure));
    byId("map").classList.toggle("measuring", Boolean(state.measure));
    marks.removeAll();
    if (points.length) draw(marks, points);
    scene.requestRender();
    if (points.length < 2)
      return show(state.measure && `Click the ${points.length ? "second" : "first"} point.`);
    const length = Cartesian3.distance(...points);
    const rise = Math.abs(places[0][2] - places[1][2]);
    const run = Math.sqrt(Math.max(length ** 2 - rise ** 2, 0));
    return show([h("strong", {}, metres(length)), note(`${metres(run)} across, ${metres(rise)} up`)]);
  });
}

/** A third point starts anew. */
export function measureTo(point) {
  const { longitude, latitude, height } = Cartographic.fromCartesian(point);
  const degrees = [longitude, latitude].map((angle) => Number(Cesium.Math.toDegrees(angle).toFixed(9)));
  const place = [...degrees, Number(height.toFixed(3))];
  update({ measure: state.measure.length === 1 ? [...state.measure, place] : [place] });
}

function draw(marks, points) {
  const color = Color.fromCssColorString(SELECTED);
  const dots = marks.add(new Cesium.PointPrimitiveCollection());
  for (const position of points) {
    dots.add({
      position,
      color,
      pixelSize: 9,
      outlineColor: Color.WHITE,
      outlineWidth: 2,
      disableDepthTestDistance: Infinity,
    });
  }
  if (points.length < 2 || Cartesian3.distance(...points) < 0.001) return;
  const look = () =>
    new Cesium.PolylineMaterialAppearance({ material: Cesium.Material.fromType("Color", { color }) });
  const geometry = new Cesium.PolylineGeometry({ positions: points, width: 3, arcType: Cesium.ArcType.NONE });
  marks.add(
    new Cesium.Primitive({
      geometryInstances: new Cesium.GeometryInstance({ geometry }),
      appearance: look(),
      depthFailAppearance: look(),
      allowPicking: false,
      asynchronous: false,
    }),
  );
}

// Where a layer is, from its tileset's bounding volumes.

import { Cesium } from "./cesium.js";

const { Cartesian3, Cartographic, OrientedBoundingBox } = Cesium;

const ONE_SITE_M = 2000;

/** Such a layer is drawn at a made-up place. */
export const isPositionUnknown = ({ tileset }) => tileset?.asset.extras?.position === "unknown";

/** Layers that stand near each other, in lists. */
export function clustersOf(layers) {
  const isNear = ({ tileset: { boundingSphere: a } }, { tileset: { boundingSphere: b } }) =>
    Cartesian3.distance(a.center, b.center) < a.radius + b.radius + ONE_SITE_M;
  let clusters = [];
  for (const layer of layers) {
    const near = clusters.filter((cluster) => cluster.some((other) => isNear(layer, other)));
    clusters = [...clusters.filter((cluster) => !near.includes(cluster)), [...near.flat(), layer]];
  }
  return clusters;
}

/** The corners of a tile's box or region, lowest first; for a sphere, its centre. */
export function cornersOf(tile) {
  const volume = tile.boundingVolume.boundingVolume;
  const points = volume instanceof OrientedBoundingBox ? volume.computeCorners() : [volume.center];
  const places = points.map((point) => Cartographic.fromCartesian(point)).filter(Boolean);
  return places.sort((a, b) => a.height - b.height);
}

/** The heights of a tileset's bottom and top, at its middle. A wide box's corners stand off the curved earth. */
export function heightsOf(tileset) {
  const corners = cornersOf(tileset.root);
  const middle = Cartographic.fromCartesian(tileset.boundingSphere.center)?.height ?? 0;
  const half = corners.length ? (corners.at(-1).height - corners[0].height) / 2 : 0;
  return { bottom: middle - half, top: middle + half };
}

/** A sphere around a WFS feature. Its footprint has no heights, so a model's element may be at any. */
export function sphereAround(layer, { geometry, properties }) {
  const numbers = (geometry?.geometries ?? [geometry]).flatMap((part) => part?.coordinates ?? []);
  const positions = pairs(numbers);
  if (!positions.length) return layer.tileset.boundingSphere;
  const { ground_height: ground, max_height: height } = properties;
  const { bottom, top } = Number.isFinite(ground)
    ? { bottom: ground, top: ground + height }
    : heightsOf(layer.tileset);
  const at = (level) =>
    positions.map(([longitude, latitude]) => Cartesian3.fromDegrees(longitude, latitude, level));
  return Cesium.BoundingSphere.fromPoints([...at(bottom), ...at(top)]);
}

const pairs = (nested) => (typeof nested[0] === "number" ? [nested] : nested.flatMap(pairs));

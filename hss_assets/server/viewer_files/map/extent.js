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

/** A sphere around a WFS feature. Where neither it nor its `facts` have heights, it may be at any. */
export function sphereAround(layer, { geometry, properties }, facts) {
  const numbers = (geometry?.geometries ?? [geometry]).flatMap((part) => part?.coordinates ?? []);
  const positions = pairs(numbers);
  if (!positions.length) return null;
  const { ground_height: ground, max_height: height } = properties;
  if (Number.isFinite(facts?.bottom_m)) return sphereBetween(positions, facts.bottom_m, facts.top_m);
  if (Number.isFinite(ground)) return sphereBetween(positions, ground, ground + height);
  return sphereBetween(positions, ...Object.values(heightsOf(layer.tileset)));
}

export const sphereOfBox = (box) =>
  box &&
  sphereBetween(
    [box.west, box.east].flatMap((longitude) =>
      [box.south, box.north].map((latitude) => [longitude, latitude]),
    ),
    box.bottom_m,
    box.top_m,
  );

const sphereBetween = (positions, ...heights) =>
  Cesium.BoundingSphere.fromPoints(
    heights.flatMap((height) =>
      positions.map(([longitude, latitude]) => Cartesian3.fromDegrees(longitude, latitude, height)),
    ),
  );

const pairs = (nested) => (typeof nested[0] === "number" ? [nested] : nested.flatMap(pairs));

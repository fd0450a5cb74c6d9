// With no terrain, the ground is shaped to pass under what is published, so that no model has to move.

import { config } from "../shared/config.js";
import { Cesium } from "./cesium.js";
import { clustersOf, cornersOf, heightsOf } from "./extent.js";
import { gridAround } from "./grid.js";
import { showBackdropProblem } from "./message.js";
import { scene } from "./scene.js";
import { state, watch } from "./state.js";

const SAMPLES = 32;
const NEAREST = 24;
const MOST_PER_TILE = 200;
const { toRadians } = Cesium.Math;
const MARGIN = toRadians(0.008);

export async function startGround() {
  if (config.terrain_url) {
    try {
      // Where this file is missing, CesiumJS would guess a format and show no ground at all.
      await new Cesium.Resource(`${config.terrain_url.replace(/\/$/, "")}/layer.json`).fetchJson();
      scene.terrainProvider = await Cesium.CesiumTerrainProvider.fromUrl(config.terrain_url);
      scene.globe.depthTestAgainstTerrain = true;
      return;
    } catch {
      showBackdropProblem("terrain", config.terrain_url);
    }
  }
  let shapedFor = "[]";
  const grids = scene.primitives.add(new Cesium.PrimitiveCollection());
  const shape = () => {
    const layers = (state.layers ?? []).filter((layer) => layer.tileset);
    const points = layers.flatMap(groundPoints);
    if (JSON.stringify(points) === shapedFor) return;
    shapedFor = JSON.stringify(points);
    scene.terrainProvider = points.length ? terrainThrough(points) : new Cesium.EllipsoidTerrainProvider();
    grids.removeAll();
    for (const cluster of config.imagery_url ? [] : clustersOf(layers)) {
      const own = cluster.flatMap(groundPoints);
      if (own.length) grids.add(gridAround(own, (x, y) => heightAt(x, y, own)));
    }
  };
  watch(["layers"], shape);
  shape();
}

/** Under each of a city's buildings, or under the middle and the corners of a model. */
function groundPoints({ ground, tileset }) {
  if (ground.length) return ground.map(([x, y, height]) => ({ x: toRadians(x), y: toRadians(y), height }));
  const middle = Cesium.Cartographic.fromCartesian(tileset.boundingSphere.center);
  const { bottom } = heightsOf(tileset);
  const places = middle ? [middle, ...cornersOf(tileset.root).slice(0, 4)] : [];
  return places.map((place) => ({ x: place.longitude, y: place.latitude, height: bottom }));
}

function terrainThrough(points) {
  const tilingScheme = config.imagery_url ? new Cesium.GeographicTilingScheme() : patchAround(points);
  const callback = (column, row, level) => {
    const tile = tilingScheme.tileXYToRectangle(column, row, level);
    const near = pointsNear(tile, points);
    return Float32Array.from({ length: SAMPLES * SAMPLES }, (_, index) =>
      heightAt(
        tile.west + (tile.width * (index % SAMPLES)) / (SAMPLES - 1),
        tile.north - (tile.height * Math.floor(index / SAMPLES)) / (SAMPLES - 1),
        near,
      ),
    );
  };
  const terrain = new Cesium.CustomHeightmapTerrainProvider({
    width: SAMPLES,
    height: SAMPLES,
    tilingScheme,
    callback,
  });
  if (config.imagery_url) return terrain;
  // CesiumJS's own estimate takes every tiling to span the earth, and bare ground needs little detail.
  const widthM = tilingScheme.tileXYToRectangle(0, 0, 0).height * Cesium.Ellipsoid.WGS84.maximumRadius;
  terrain.getLevelMaximumGeometricError = (level) => widthM / (16 * SAMPLES * 2 ** level);
  return terrain;
}

/** Ground is refined a level at a time, and from the whole earth down to a site that takes dozens of frames. */
function patchAround(points) {
  const [west, east] = span(
    points.map(({ x }) => x),
    Math.PI,
  );
  const [south, north] = span(
    points.map(({ y }) => y),
    Math.PI / 2,
  );
  const rectangle = new Cesium.Rectangle(west, south, east, north);
  const columns = Cesium.Math.clamp(Math.round(rectangle.width / rectangle.height), 1, 16);
  return new Cesium.GeographicTilingScheme({ rectangle, numberOfLevelZeroTilesX: columns });
}

function span(angles, limit) {
  const [low, high] = [Math.min, Math.max].map((end) => angles.reduce((a, b) => end(a, b)));
  const margin = Math.max(high - low, MARGIN);
  return [Math.max(low - margin, -limit), Math.min(high + margin, limit)];
}

/** The nearest few, and an even share of the others in and around the tile. */
function pointsNear(tile, points) {
  const { longitude, latitude } = Cesium.Rectangle.center(tile);
  const ranked = points.map((point) => [Math.hypot(point.x - longitude, point.y - latitude), point]);
  ranked.sort((a, b) => a[0] - b[0]);
  const around = ranked.slice(NEAREST).filter(([distance]) => distance < tile.width);
  const stride = Math.ceil(around.length / MOST_PER_TILE);
  return [...ranked.slice(0, NEAREST), ...around.filter((_, index) => index % stride === 0)].map(
    ([, point]) => point,
  );
}

/** Weighted by the inverse of the distance's fourth power, so that the nearest point all but decides. */
function heightAt(x, y, points) {
  const squeeze = Math.cos(y);
  let sum = 0;
  let weights = 0;
  for (const point of points) {
    const squared = ((point.x - x) * squeeze) ** 2 + (point.y - y) ** 2 + 1e-16;
    const weight = 1 / (squared * squared);
    sum += weight * point.height;
    weights += weight;
  }
  return sum / weights;
}

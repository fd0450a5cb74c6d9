// Keeps the scene's tilesets equal to the Publications that the caller may see.

import { getJson } from "../shared/api.js";
import { config } from "../shared/config.js";
import { inOrder } from "../shared/format.js";
import { headersFor } from "../shared/session.js";
import { Cesium } from "./cesium.js";
import { scene } from "./scene.js";
import { state, update } from "./state.js";

const TILES = "OGC 3D Tiles";

let listed = null;

export async function refreshLayers() {
  const publications = await getJson("api/v1/publications");
  const before = state.layers ?? [];
  if (JSON.stringify(publications) === listed && !before.some((layer) => layer.error)) return;
  const outlines = publications.length ? await getJson("api/v1/site/layers").catch(() => null) : [];
  const layers = await Promise.all(
    describe(publications).map(async (layer) => {
      const old = before.find(({ id }) => id === layer.id);
      const outline = outlines?.find(({ datasource_id }) => datasource_id === layer.id);
      const drawn =
        old?.tileset && old.version === layer.version && !old.error ? old : await load(layer, old);
      const { tileset, error } = drawn;
      const { values = {}, ground = [], has_objects: hasObjects = false } = outline ?? {};
      return { ...layer, tileset, error, values, ground, hasObjects };
    }),
  );
  for (const { tileset } of before) {
    if (tileset && !layers.some((layer) => layer.tileset === tileset)) scene.primitives.remove(tileset);
  }
  // Without the outlines there is no ground, so they are asked for again.
  listed = outlines && JSON.stringify(publications);
  update({ layers });
  for (const layer of layers) learn(layer.key, Object.keys(state.values), (name) => layer.values[name] ?? []);
}

/** One layer for each Datasource, however many Publications have it. */
function describe(publications) {
  const layers = new Map();
  const keys = new Set();
  for (const publication of publications.filter(({ protocol }) => protocol === TILES)) {
    for (const source of publication.datasources.filter(({ id }) => !layers.has(id))) {
      const key = keys.has(source.title) ? source.id : source.title;
      keys.add(key);
      layers.set(source.id, {
        id: source.id,
        key,
        title:
          publication.datasources.length > 1 ? `${publication.title}: ${source.title}` : publication.title,
        description: publication.description,
        credits: publication.credits,
        updatedAt: publication.published_at ?? publication.updated_at,
        version: `${source.url} ${publication.version}`,
        group: source.made_for ?? source.title,
        isPublishedHere: Boolean(source.made_for),
        url: nearby(source.url),
        featureInfo: source.feature_info && {
          ...source.feature_info,
          wfs_url: nearby(source.feature_info.wfs_url),
        },
      });
    }
  }
  return [...layers.values()].sort((a, b) => inOrder(a.title, b.title));
}

/** The server names itself by its public address, which need not be the one that this page came from. */
function nearby(url) {
  const own = config.public_url && `${config.public_url.replace(/\/$/, "")}/`;
  return own && url.startsWith(own) ? new URL(url.slice(own.length), location.href).href : url;
}

/** If the new version cannot be had, the old one stays on the map. */
async function load(layer, old) {
  const resource = new Cesium.Resource({
    url: layer.url,
    headers: await headersFor(layer.url),
    retryAttempts: 1,
    // Each tile has a copy of the headers, with the token of the time that the tileset was loaded.
    retryCallback: async (tile, error) => {
      Object.assign(tile.headers, await headersFor(tile.url));
      return error?.statusCode === 401;
    },
  });
  try {
    const tileset = await Cesium.Cesium3DTileset.fromUrl(resource, {
      environmentMapOptions: { enabled: false },
      showCreditsOnScreen: true,
    });
    tileset.tileLoad.addEventListener((tile) => learnFromTile(tile, layer.key));
    tileset.tileFailed.addEventListener(() => reportGap(tileset));
    return { tileset: scene.primitives.add(tileset) };
  } catch (error) {
    const status = error.statusCode ? ` (${error.statusCode})` : "";
    return { tileset: old?.tileset, error: `Its tiles cannot be loaded${status}. Trying again.` };
  }
}

function reportGap(tileset) {
  const warning = "Some of its tiles could not be loaded.";
  if (state.layers?.some((layer) => layer.tileset === tileset && !layer.warning)) {
    update({
      layers: state.layers.map((layer) => (layer.tileset === tileset ? { ...layer, warning } : layer)),
    });
  }
}

/** The server knows only the layers that its own WFS describes. */
function learnFromTile({ content }, key) {
  const features = Array.from({ length: content.featuresLength }, (_, index) => content.getFeature(index));
  const names = Object.keys(state.values).filter((name) => features[0]?.hasProperty(name));
  const found = new Map(names.map((name) => [name, features.map((feature) => feature.getProperty(name))]));
  // Not now: this is called in the middle of a frame.
  setTimeout(() => learn(key, names, (name) => found.get(name)));
}

function learn(key, names, valuesOf) {
  const joined = (known, name) =>
    [...new Set([...known, ...valuesOf(name).filter(Boolean).map(String)])].sort(inOrder);
  const values = { ...state.values };
  for (const name of names) values[name] = joined(values[name], name);
  const before = state.storeys.get(key) ?? [];
  const own = names.includes("Storey") ? joined(before, "Storey") : before;
  if (own.length > before.length || names.some((name) => values[name].length > state.values[name].length))
    update({ values, storeys: new Map(state.storeys).set(key, own) });
}

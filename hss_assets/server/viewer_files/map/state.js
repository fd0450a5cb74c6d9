// What the map shows. Parts of the page talk to each other only through this.

export const state = {
  /** Null until the catalogue has answered. */
  layers: null,
  hiddenLayers: new Set(),
  /** The values that each tile property is known to have. */
  values: { Class: [], Storey: [], TabulaType: [] },
  /** Each layer's own storeys, by its key. */
  storeys: new Map(),
  /** By tile property, the values to show `only`, and those to `hide`. */
  filters: { Class: { only: new Set(), hide: new Set() }, Storey: { only: new Set(), hide: new Set() } },
  /** A part is a `layer`'s key, a `scope` in it, and a `label`. */
  hiddenParts: [],
  isolated: null,
  /** The system that is lit up. */
  lit: null,
  /** The level that is seen from above. */
  plan: null,
  /** Those four as the server has resolved them. */
  parts: { hidden: [], isolated: null, lit: null, plan: null },
  /** The `layer`, the metres `at` which it is cut from its middle, and a `heading` for an upright cut. */
  section: null,
  /** Null while nothing is measured; else up to two points, as longitude, latitude and height. */
  measure: null,
  /** The `layer` and the `number` of the revision whose changes are shown. */
  revision: null,
  /** Made from `revision`: its `layer`, and the `colours` of its changes by FeatureID. */
  changes: null,
  exploreBy: "place",
  /** What the rooms are coloured by; empty while they are not shown. */
  roomsBy: "",
  colourBy: "",
  /** Made from `colourBy`; null for the models' own colours. */
  colouring: null,
  /** The `layer`'s key, and a `featureId`, a room's `spaceId`, or the `objectId` of what is not drawn. */
  selection: null,
  /** Around the selected element, once that is known. */
  selectedSphere: null,
  /** "window" opens what stands in front of the selection, and "all" makes its whole model pale. */
  seeThrough: "",
  /** The keys of the layers whose rooms are drawn as volumes. */
  roomLayers: new Set(),
  /** The answer of /api/v1/site/meters, or null with no readings or no right to them. */
  meters: null,
  /** The days that were asked for, if any. */
  period: {},
};

const watchers = [];

export function update(changes) {
  Object.assign(state, changes);
  for (const [keys, react] of watchers) {
    if (keys.some((key) => key in changes)) react();
  }
}

export const watch = (keys, react) => watchers.push([keys, react]);

export const layerOf = (key) => state.layers?.find((layer) => layer.key === key);

export const shownLayers = () =>
  (state.layers ?? []).filter((layer) => layer.tileset && !state.hiddenLayers.has(layer.key));

export function toggled(set, item) {
  const copy = new Set(set);
  if (!copy.delete(item)) copy.add(item);
  return copy;
}

// What the map shows. Parts of the page talk to each other only through this.

export const state = {
  /** Null until the catalogue has answered. */
  layers: null,
  hiddenLayers: new Set(),
  /** The values that each tile property is known to have. */
  values: { Class: [], Storey: [], TabulaType: [] },
  /** With `only`, the names are shown and all else is hidden. */
  filters: { Class: { only: false, names: new Set() }, Storey: { only: false, names: new Set() } },
  colourBy: "",
  /** Made from `colourBy`; null for the models' own colours. */
  colouring: null,
  /** The `layer`'s key and the `featureId`. */
  selection: null,
  seeThrough: false,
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

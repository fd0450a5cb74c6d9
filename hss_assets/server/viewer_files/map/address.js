// The address bar keeps the view, the selection, the colouring and what is hidden.

import { currentView, flyHome, flyToFeature, setView } from "./camera.js";
import { COLOURINGS } from "./colourings.js";
import { camera } from "./scene.js";
import { layerOf, shownLayers, state, update, watch } from "./state.js";

let isPlaced = false;
/** The view that the map chose by itself. Until the user leaves it, it widens as layers arrive. */
let opening = null;

export function followAddress() {
  read(location);
  // From the event, since a camera that comes to rest just before it has rewritten the address.
  addEventListener("hashchange", ({ newURL }) => read(new URL(newURL)));
  watch(["layers"], openOnTheData);
  watch(["selection", "seeThrough", "colourBy", "hiddenLayers", "filters", "period"], write);
  camera.moveEnd.addEventListener(write);
}

function openOnTheData() {
  const isUntouched = !state.selection && opening === currentView().join();
  if ((isPlaced && !isUntouched) || !shownLayers().length) return;
  isPlaced = true;
  flyHome(0);
  opening = currentView().join();
  if (state.selection && layerOf(state.selection.layer)) flyToFeature(state.selection);
}

function read({ hash }) {
  const address = new URLSearchParams(hash.slice(1));
  const view = (address.get("view") ?? "").split(",").map(parseFloat);
  isPlaced = view.length === 5 && view.every(Number.isFinite);
  opening = null;
  if (isPlaced) setView(view);
  const filterOf = (name) => {
    const [only, hidden] = ["only", "hide"].map((verb) => address.getAll(`${verb}-${name.toLowerCase()}`));
    return { only: only.length > 0, names: new Set(only.length ? only : hidden) };
  };
  const isSelected = address.has("layer") && address.has("feature");
  update({
    selection: isSelected ? { layer: address.get("layer"), featureId: address.get("feature") } : null,
    seeThrough: address.has("see-through"),
    colourBy: COLOURINGS.has(address.get("colour")) ? address.get("colour") : "",
    hiddenLayers: new Set(address.getAll("hide-layer")),
    filters: { Class: filterOf("Class"), Storey: filterOf("Storey") },
    period: { from: address.get("from"), to: address.get("to") },
  });
  openOnTheData();
}

function write() {
  const pairs = [
    ["layer", state.selection?.layer],
    ["feature", state.selection?.featureId],
    ["see-through", state.seeThrough && "1"],
    ["colour", state.colourBy],
    ...Object.entries(state.period),
    ...[...state.hiddenLayers].map((key) => ["hide-layer", key]),
    ...Object.entries(state.filters).flatMap(([name, { only, names }]) =>
      [...names].map((value) => [`${only ? "only" : "hide"}-${name.toLowerCase()}`, value]),
    ),
  ].filter(([, value]) => value);
  // A bookmark of the untouched page goes on showing the whole site as it grows.
  const view = currentView().join();
  if (isPlaced && (pairs.length || view !== opening)) pairs.unshift(["view", view]);
  const text = String(new URLSearchParams(pairs)).replaceAll("%2C", ",");
  history.replaceState(null, "", text ? `#${text}` : location.pathname);
}

// The address bar keeps the view, and all that was done to it.

import { currentView, flyHome, flyToSelection, setView } from "./camera.js";
import { COLOURINGS } from "./colourings.js";
import { camera } from "./scene.js";
import { layerOf, shownLayers, state, update, watch } from "./state.js";
import { TREES } from "./tree.js";

const SELECTED = { feature: "featureId", room: "spaceId", object: "objectId" };
const SEE_THROUGH = { 1: "all", window: "window" };
const KEPT = [
  ...["selection", "seeThrough", "colourBy", "hiddenLayers", "filters", "period", "hiddenParts", "isolated"],
  ...["lit", "plan", "section", "measure", "exploreBy", "roomsBy", "revision"],
];
// Browsers refuse a page that rewrites its address many times a second, as a slider would.
const PAUSE_MS = 100;

let isPlaced = false;
/** The view that the map chose by itself. Until the user leaves it, it widens as layers arrive. */
let opening = null;

export function followAddress() {
  read(location);
  // From the event, since a camera that comes to rest just before it has rewritten the address.
  addEventListener("hashchange", ({ newURL }) => read(new URL(newURL)));
  watch(["layers"], openOnTheData);
  let timer;
  const writeSoon = () => {
    clearTimeout(timer);
    timer = setTimeout(write, PAUSE_MS);
  };
  watch(KEPT, writeSoon);
  camera.moveEnd.addEventListener(writeSoon);
}

function openOnTheData() {
  const isUntouched = !state.selection && opening === currentView().join();
  if ((isPlaced && !isUntouched) || !shownLayers().length) return;
  isPlaced = true;
  flyHome(0);
  opening = currentView().join();
  if (state.selection && layerOf(state.selection.layer)) flyToSelection(state.selection);
}

function read({ hash }) {
  const address = new URLSearchParams(hash.slice(1));
  const view = (address.get("view") ?? "").split(",").map(parseFloat);
  isPlaced = view.length === 5 && view.every(Number.isFinite);
  opening = null;
  if (isPlaced) setView(view);
  const filterOf = (name) =>
    Object.fromEntries(["only", "hide"].map((verb) => [verb, new Set(address.getAll(`${verb}-${name}`))]));
  const parts = (name) => address.getAll(name).map(partFrom).filter(Boolean);
  const numbers = (name) => (address.get(name) ?? "").split(",").map(parseFloat).filter(Number.isFinite);
  const selected = Object.keys(SELECTED).find((name) => address.has(name));
  const [at, heading = null] = numbers("cut");
  const points = [0, 3].map((start) => numbers("measure").slice(start, start + 3));
  update({
    selection:
      address.has("layer") && selected
        ? { layer: address.get("layer"), [SELECTED[selected]]: address.get(selected) }
        : null,
    seeThrough: SEE_THROUGH[address.get("see-through")] ?? "",
    hiddenParts: parts("hide"),
    isolated: parts("only")[0] ?? null,
    lit: parts("lit")[0] ?? null,
    plan: parts("plan")[0] ?? null,
    section:
      address.has("section") && at !== undefined ? { layer: address.get("section"), at, heading } : null,
    measure: points[0].length === 3 ? points.filter((point) => point.length === 3) : null,
    exploreBy: TREES.has(address.get("explore")) ? address.get("explore") : "place",
    roomsBy: address.get("rooms") ?? "",
    revision:
      address.has("history") && numbers("revision").length
        ? { layer: address.get("history"), number: numbers("revision")[0] }
        : null,
    colourBy: COLOURINGS.has(address.get("colour")) ? address.get("colour") : "",
    hiddenLayers: new Set(address.getAll("hide-layer")),
    filters: { Class: filterOf("class"), Storey: filterOf("storey") },
    period: { from: address.get("from"), to: address.get("to") },
  });
  openOnTheData();
}

function write() {
  const pairs = [
    ["layer", state.selection?.layer],
    ...Object.entries(SELECTED).map(([name, key]) => [name, state.selection?.[key]]),
    ["see-through", Object.keys(SEE_THROUGH).find((name) => SEE_THROUGH[name] === state.seeThrough)],
    ["colour", state.colourBy],
    ...Object.entries(state.period),
    ...[...state.hiddenLayers].map((key) => ["hide-layer", key]),
    ...Object.entries(state.filters).flatMap(([name, filter]) =>
      Object.entries(filter).flatMap(([verb, values]) =>
        [...values].map((value) => [`${verb}-${name.toLowerCase()}`, value]),
      ),
    ),
    ...state.hiddenParts.map((part) => ["hide", partAsText(part)]),
    ...Object.entries({ only: state.isolated, lit: state.lit, plan: state.plan }).map(([name, part]) => [
      name,
      part && partAsText(part),
    ]),
    ["section", state.section?.layer],
    ["cut", state.section && [state.section.at, state.section.heading ?? []].flat().join()],
    ["measure", state.measure?.join()],
    ["explore", state.exploreBy !== "place" && state.exploreBy],
    ["rooms", state.roomsBy],
    ["history", state.revision?.layer],
    ["revision", state.revision?.number],
  ].filter(([, value]) => value);
  // A bookmark of the untouched page goes on showing the whole site as it grows.
  const view = currentView().join();
  if (isPlaced && (pairs.length || view !== opening)) pairs.unshift(["view", view]);
  const text = String(new URLSearchParams(pairs)).replaceAll("%2C", ",");
  history.replaceState(null, "", text ? `#${text}` : location.pathname);
}

const partAsText = ({ layer, label, scope }) => JSON.stringify([layer, label, scope]);

/** A link may have been cut short. */
function partFrom(text) {
  try {
    const [layer, label, scope] = JSON.parse(text);
    return scope && typeof scope === "object" ? { layer, label: String(label), scope } : null;
  } catch {
    return null;
  }
}

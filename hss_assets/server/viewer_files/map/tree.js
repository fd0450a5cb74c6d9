// The models as a tree. A node's children are asked for when it is opened.

import { byId, fill, h, loading, note, options, problem } from "../shared/dom.js";
import { inOrder, number } from "../shared/format.js";
import { flyToLayer, flyToPart } from "./camera.js";
import { filterIn } from "./filters.js";
import { ask, tableButtons } from "./model.js";
import { isWithin } from "./parts.js";
import { reveal } from "./selecting.js";
import { state, toggled, update, watch } from "./state.js";

export const TREES = new Map([
  ["place", { title: "By building, level and room", steps: ["building", "level", "space", "class"] }],
  ["class", { title: "By class", steps: ["class"] }],
  ["system", { title: "By system", steps: ["system", "class"] }],
  ["file", { title: "By source file", steps: ["file", "class"] }],
]);
const NONE = { building: "In no building", level: "On no level", space: "In no room", class: "No class" };

let open = new Set();
/** By a node's key and its layer's version: its `nodes` so far, or an `error`. */
const loaded = new Map();

export function startTree() {
  const list = byId("explore-by");
  fill(list, options([...TREES].map(([name, { title }]) => [name, title])));
  list.addEventListener("change", () => update({ exploreBy: list.value }));
  watch(["layers", "exploreBy", "hiddenLayers", "hiddenParts", "isolated", "plan", "selection"], draw);
}

function draw() {
  const models = (state.layers ?? []).filter((layer) => layer.hasObjects);
  const { steps } = TREES.get(state.exploreBy);
  byId("explore").hidden = !models.length;
  byId("explore-by").value = state.exploreBy;
  fill(
    byId("tree"),
    models.map((layer) => branch(layer, { kind: "model", label: layer.title, scope: {} }, steps)),
  );
}

function branch(layer, node, steps) {
  const key = JSON.stringify([state.exploreBy, layer.key, node.scope]);
  const part = { layer: layer.key, scope: node.scope, label: node.label ?? NONE[node.kind] };
  const hasChildren = node.kind !== "object" && node.count !== 0;
  const isOpen = hasChildren && open.has(key);
  const button = (name, text, onclick, more) =>
    h(
      "button",
      { class: "link", "aria-label": name, title: name, "data-key": name + key, onclick, ...more },
      text,
    );
  const toggle = () => {
    open = toggled(open, key);
    draw();
  };
  const isIsolated = state.isolated && isWithin(part, state.isolated) && isWithin(state.isolated, part);
  return h(
    "li",
    {},
    h(
      "div",
      { class: "node" },
      hasChildren
        ? button(`Open ${part.label}`, isOpen ? "▾" : "▸", toggle, { "aria-expanded": String(isOpen) })
        : h("span"),
      h("input", {
        type: "checkbox",
        checked:
          !state.hiddenLayers.has(layer.key) && !state.hiddenParts.some((hidden) => isWithin(part, hidden)),
        "aria-label": `Show ${part.label}`,
        "data-key": `show ${key}`,
        onchange: ({ target }) => setShown(node, part, target.checked),
      }),
      button(
        `Zoom to ${part.label}`,
        [part.label, node.count > 0 && h("span", { class: "note" }, ` ${number(node.count)}`)],
        () => zoomTo(layer, node, part),
        { class: "link name", "aria-current": isSelected(layer, node) && "true" },
      ),
      node.kind === "level" &&
        node.label !== null &&
        button(`Plan of ${part.label}`, "Plan", () => showPlan(part)),
      node.kind !== "model" &&
        button(`Isolate ${part.label}`, "Only", () => isolate(isIsolated ? null : part), {
          "aria-pressed": String(Boolean(isIsolated)),
        }),
    ),
    isOpen && h("ul", {}, children(layer, node, steps, key), node.kind === "model" && downloads(layer)),
  );
}

function children(layer, node, steps, key) {
  const id = key + layer.version;
  async function load() {
    const { nodes = [] } = loaded.get(id) ?? {};
    loaded.set(id, { nodes, isLoading: true });
    try {
      const page = await ask(layer, "tree", node.scope, { by: steps, offset: nodes.length });
      const isByName = ["class", "system", "file"].includes(page.nodes[0]?.kind);
      const added = isByName ? page.nodes.toSorted((a, b) => inOrder(a.label, b.label)) : page.nodes;
      loaded.set(id, { ...page, nodes: [...nodes, ...added] });
    } catch (error) {
      loaded.set(id, { nodes, error });
    }
    draw();
  }
  if (!loaded.has(id)) load();
  const { nodes, steps: further, more, error, isLoading } = loaded.get(id);
  const last = [
    isLoading && loading(),
    error && problem(error, load),
    more && h("button", { class: "link", "data-key": `more ${key}`, onclick: load }, "Show more"),
    !nodes.length && !isLoading && !error && note("None"),
  ].find(Boolean);
  return [
    nodes.map((child) =>
      branch(layer, { ...child, scope: { ...node.scope, ...child.scope } }, further ?? []),
    ),
    last && h("li", {}, last),
  ];
}

function selectionOf(layer, { kind, scope }) {
  if (kind === "space" && scope.space) return { layer: layer.key, spaceId: scope.space };
  if (kind !== "object") return null;
  return {
    layer: layer.key,
    ...(scope.object ? { objectId: scope.object } : { featureId: String(scope.feature) }),
  };
}

function isSelected(layer, node) {
  const own = selectionOf(layer, node);
  return own && Object.entries(own).every(([name, value]) => state.selection?.[name] === value);
}

function zoomTo(layer, node, part) {
  const selection = selectionOf(layer, node);
  if (selection) return reveal(selection);
  if (node.kind === "system") update({ lit: part });
  return node.kind === "model" ? flyToLayer(layer) : flyToPart(part);
}

function setShown(node, part, isShown) {
  const hiddenLayers = new Set([...state.hiddenLayers].filter((key) => key !== part.layer));
  const others = state.hiddenParts.filter((hidden) => !isWithin(hidden, part));
  if (isShown) update({ hiddenLayers, hiddenParts: others.filter((hidden) => !isWithin(part, hidden)) });
  else if (node.kind === "model") update({ hiddenLayers: hiddenLayers.add(part.layer) });
  else update({ hiddenParts: [...others, part] });
}

function isolate(part) {
  update({ isolated: part });
  if (part && !state.plan) flyToPart(part);
}

function showPlan(part) {
  update({ plan: part, section: null, isolated: null, roomsBy: state.roomsBy || "name" });
  flyToPart(part, { fromAbove: true });
}

/** As the route of the table takes it. */
function shownIn({ key }) {
  const own = (...parts) => parts.filter((part) => part?.layer === key).map(({ scope }) => scope);
  const filtered = (verb) =>
    ["Class", "Storey"].map((name) =>
      [...filterIn(name, key)[verb]].map((value) => ({ [name.toLowerCase()]: value })),
    );
  return {
    only: [own(state.isolated), own(state.plan), ...filtered("only")].filter((scopes) => scopes.length),
    hide: [...own(...state.hiddenParts), ...filtered("hide").flat()],
  };
}

const downloads = (layer) =>
  h(
    "li",
    { class: "downloads" },
    h("span", { class: "note" }, "What is shown:"),
    tableButtons(layer, () => shownIn(layer), `what is shown of ${layer.title}`),
  );

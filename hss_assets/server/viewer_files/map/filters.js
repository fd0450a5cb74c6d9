// Hide or isolate by class, over the whole site, or by storey, within its own model.

import { byId, fill, h } from "../shared/dom.js";
import { state, toggled, update, watch } from "./state.js";

const TITLES = { Class: "Classes", Storey: "Storeys" };
const OF = " @ ";

/** The values of a property that are shown `only` in a layer, and those to `hide` there. */
export function filterIn(property, key) {
  if (property === "Class") return state.filters.Class;
  // A storey that names no layer is that of every layer that has it.
  const own = (names) =>
    new Set(
      [...names].flatMap((name) => {
        if (name.endsWith(OF + key)) return [name.slice(0, -(OF + key).length)];
        return state.storeys.get(key)?.includes(name) ? [name] : [];
      }),
    );
  return { only: own(state.filters.Storey.only), hide: own(state.filters.Storey.hide) };
}

export const passes = ({ only, hide }, value) =>
  !hide.has(String(value)) && (!only.size || only.has(String(value)));

export function startFilters() {
  for (const [property, title] of Object.entries(TITLES)) {
    const [summary, list] = [h("summary"), h("div")];
    const section = h("details", { hidden: true }, summary, list);
    byId("filters").append(section);
    watch(["values", "layers", "filters"], () => {
      const groups = groupsOf(property);
      const isActive = state.filters[property].only.size + state.filters[property].hide.size > 0;
      const all = groups.flatMap(({ key, values }) => values.map((v) => passes(filterIn(property, key), v)));
      const shown = all.filter(Boolean).length;
      section.hidden = !all.length && !isActive;
      fill(summary, title, isActive && h("span", { class: "badge" }, `${shown} of ${all.length}`));
      const showAll = () => setFilter(property, { only: new Set(), hide: new Set() });
      fill(
        list,
        groups.map(({ key, title: name, values }) => [
          name && h("h3", {}, name),
          h(
            "ul",
            {},
            values.map((value) => entry(property, key, value)),
          ),
        ]),
        h("button", { class: "link", "data-key": "all", onclick: showAll }, "Show all"),
      );
    });
  }
}

const groupsOf = (property) =>
  property === "Class"
    ? [{ values: state.values.Class }]
    : (state.layers ?? [])
        .map(({ key, title }) => ({ key, title, values: state.storeys.get(key) ?? [] }))
        .filter(({ values }) => values.length);

function entry(property, key, value) {
  const filter = filterIn(property, key);
  const toggle = () =>
    filter.only.size && !(filter.only.size === 1 && filter.only.has(value))
      ? { ...filter, only: toggled(filter.only, value) }
      : { only: new Set(), hide: toggled(filter.hide, value) };
  return h(
    "li",
    { class: "row" },
    h(
      "label",
      {},
      h("input", {
        type: "checkbox",
        checked: passes(filter, value),
        "data-key": `show ${value} ${key}`,
        onchange: () => setFilterIn(property, key, toggle()),
      }),
      value,
    ),
    h(
      "button",
      {
        class: "link",
        "aria-label": `Only ${value}`,
        "data-key": `only ${value} ${key}`,
        onclick: () => setFilterIn(property, key, { only: new Set([value]), hide: new Set() }),
      },
      "Only",
    ),
  );
}

function setFilterIn(property, key, filter) {
  if (property === "Class") return setFilter(property, filter);
  const filters = state.layers.map((layer) => [
    layer.key,
    layer.key === key ? filter : filterIn(property, layer.key),
  ]);
  const named = (verb) =>
    new Set(filters.flatMap(([of, own]) => [...own[verb]].map((name) => name + OF + of)));
  return setFilter(property, { only: named("only"), hide: named("hide") });
}

const setFilter = (property, filter) => update({ filters: { ...state.filters, [property]: filter } });

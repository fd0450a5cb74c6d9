// Hide or isolate by class or storey.

import { byId, fill, h } from "../shared/dom.js";
import { passes } from "./appearance.js";
import { state, toggled, update, watch } from "./state.js";

const TITLES = { Class: "Classes", Storey: "Storeys" };

export function startFilters() {
  for (const [property, title] of Object.entries(TITLES)) {
    const [summary, list] = [h("summary"), h("div")];
    const section = h("details", { hidden: true }, summary, list);
    byId("filters").append(section);
    watch(["values", "filters"], () => {
      const filter = state.filters[property];
      const values = state.values[property];
      const isActive = filter.only || filter.names.size > 0;
      const shown = values.filter((value) => passes(filter, value)).length;
      section.hidden = !values.length && !isActive;
      fill(summary, title, isActive && h("span", { class: "badge" }, `${shown} of ${values.length}`));
      fill(
        list,
        h(
          "ul",
          {},
          values.map((value) => entry(property, filter, value)),
        ),
        h(
          "button",
          { class: "link", "data-key": "all", onclick: () => setFilter(property, false, new Set()) },
          "Show all",
        ),
      );
    });
  }
}

const entry = (property, filter, value) =>
  h(
    "li",
    { class: "row" },
    h(
      "label",
      {},
      h("input", {
        type: "checkbox",
        checked: passes(filter, value),
        "data-key": `show ${value}`,
        onchange: () => setFilter(property, filter.only, toggled(filter.names, value)),
      }),
      value,
    ),
    h(
      "button",
      {
        class: "link",
        "aria-label": `Only ${value}`,
        "data-key": `only ${value}`,
        onclick: () => setFilter(property, true, new Set([value])),
      },
      "Only",
    ),
  );

const setFilter = (property, only, names) =>
  update({ filters: { ...state.filters, [property]: { only, names } } });

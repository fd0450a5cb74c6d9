// The search box, as an ARIA combobox.

import { getJson } from "../shared/api.js";
import { byId, fill, h, loading, note, problem } from "../shared/dom.js";
import { reveal } from "./selecting.js";
import { state, watch } from "./state.js";

const PAUSE_MS = 200;
const LIMITS = [20, 200];

const input = byId("search").querySelector("input");
const list = byId("hits");
let hits = [];
let active = 0;
let timer;
let searched = null;

export function startSearch() {
  watch(["layers"], () => (input.disabled = !state.layers.length));
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => search(), PAUSE_MS);
  });
  input.addEventListener("keydown", press);
  input.addEventListener("blur", close);
  // Or the box would lose the focus, and close, before the click arrives.
  list.addEventListener("mousedown", (event) => event.preventDefault());
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input:not([type=checkbox])")) return;
    event.preventDefault();
    input.select();
  });
}

async function search(limit = LIMITS[0]) {
  clearTimeout(timer);
  const text = input.value.trim();
  if (!text) return close();
  [searched, hits] = [text, []];
  open(h("li", { role: "none" }, loading("Searching")));
  const found = await getJson("api/v1/site/search", { q: text, limit: limit + 1 }).catch((error) => error);
  if (searched !== text) return;
  if (found instanceof Error)
    return open(
      h(
        "li",
        { role: "none" },
        problem(found, () => search(limit)),
      ),
    );
  const withLayer = found.slice(0, limit).map((hit) => ({
    ...hit,
    layer: state.layers.find(({ id }) => id === hit.datasource_id),
  }));
  hits = withLayer.filter((hit) => hit.layer);
  open([
    found.length > limit && more(limit),
    hits.length ? hits.map(option) : h("li", { role: "none" }, note("Nothing matches.")),
  ]);
  activate(0);
}

const more = (limit) =>
  h(
    "li",
    { role: "none" },
    note(
      `These are the best ${limit}; there are more. `,
      limit < LIMITS[1]
        ? h("button", { class: "link", onclick: () => search(LIMITS[1]) }, "Show more")
        : "Add a word.",
    ),
  );

const option = (hit, index) =>
  h(
    "li",
    { role: "option", id: `hit-${index}`, onclick: () => choose(hit) },
    h("strong", {}, hit.name ?? `Feature ${hit.feature_id}`),
    note(
      [hit.class, hit.layer.title, hit.value !== hit.name && `${hit.property}: ${hit.value}`]
        .filter(Boolean)
        .join(" · "),
    ),
  );

async function press(event) {
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!(move || event.key === "Enter" || (event.key === "Escape" && !list.hidden))) return;
  event.preventDefault();
  if (event.key === "Escape") return close();
  if (searched !== input.value.trim() || !hits.length) await search();
  else if (move) activate((active + move + hits.length) % hits.length);
  if (event.key === "Enter" && hits[active]) choose(hits[active]);
}

function activate(index) {
  active = index;
  list
    .querySelectorAll("[role=option]")
    .forEach((item, place) => item.setAttribute("aria-selected", place === index));
  input.setAttribute("aria-activedescendant", hits.length ? `hit-${index}` : "");
  byId(`hit-${index}`)?.scrollIntoView({ block: "nearest" });
}

function choose(hit) {
  close();
  reveal({ layer: hit.layer.key, featureId: String(hit.feature_id) }, { isInside: hit.class !== "Building" });
}

function open(content) {
  fill(list, content);
  list.hidden = false;
  input.setAttribute("aria-expanded", true);
}

function close() {
  clearTimeout(timer);
  [searched, hits] = [null, []];
  list.hidden = true;
  input.setAttribute("aria-expanded", false);
}

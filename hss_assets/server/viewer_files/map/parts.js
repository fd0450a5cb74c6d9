// Finds the features of what is hidden, isolated and lit up, and the floor of the plan.

import { showProblem } from "./message.js";
import { ask } from "./model.js";
import { layerOf, state, update, watch } from "./state.js";

/** Whether all of `inner` lies in `outer`, as far as their scopes tell. */
export const isWithin = (inner, outer) =>
  inner.layer === outer.layer &&
  Object.entries(outer.scope).every(([key, value]) => inner.scope[key] === value);

export function startParts() {
  let latest = 0;
  async function resolve() {
    const turn = ++latest;
    try {
      const [hidden, isolated, lit, plan] = await Promise.all([
        Promise.all(state.hiddenParts.map(withFeatures)),
        withFeatures(state.isolated),
        withFeatures(state.lit),
        withAnswer(state.plan, "extent"),
      ]);
      if (turn !== latest) return;
      update({ parts: { hidden: hidden.filter(Boolean), isolated, lit, plan: plan?.answer && plan } });
      showProblem("parts", null);
    } catch (error) {
      if (turn === latest) showProblem("parts", error, resolve);
    }
  }
  watch(["layers", "hiddenParts", "isolated", "lit", "plan"], resolve);
}

async function withAnswer(part, question) {
  const layer = part && layerOf(part.layer);
  return layer?.hasObjects ? { ...part, answer: await ask(layer, question, part.scope) } : null;
}

async function withFeatures(part) {
  const found = await withAnswer(part, "features");
  return found && { ...found, has: (id) => edgesUpTo(found.answer, id) % 2 === 1 };
}

/** The answer has the edges of runs, so an id within a run has an odd number at or below it. */
function edgesUpTo(edges, id) {
  let [low, high] = [0, edges.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (edges[middle] <= id) low = middle + 1;
    else high = middle;
  }
  return low;
}

// What follows from choosing something, wherever it was chosen.

import { byId } from "../shared/dom.js";
import { flyToSelection, keepInSight, sphereOf } from "./camera.js";
import { factsOf } from "./model.js";
import { layerOf, state, update, watch } from "./state.js";

/** Chosen by name, it may be out of sight or behind a wall. */
export function reveal(selection, { isInside = true } = {}) {
  const hiddenLayers = new Set([...state.hiddenLayers].filter((key) => key !== selection.layer));
  update({ selection, hiddenLayers, lit: null, seeThrough: isInside && !state.plan ? "window" : "" });
  byId("details").focus();
  if (state.plan)
    sphereOf(selection).then(
      (sphere) => sphere && keepInSight(sphere.center),
      () => {},
    );
  else flyToSelection(selection);
}

/** Clicked on the map. A pipe or a socket lights up its system, and a lit system stays so for its members. */
export async function pick(selection) {
  const { lit } = state.parts;
  const isLit = lit?.layer === selection.layer && lit.has(Number(selection.featureId));
  update({ selection, lit: isLit ? state.lit : null, seeThrough: state.seeThrough === "all" ? "all" : "" });
  if (isLit || !selection.featureId) return;
  // The selection's panel reports a failure.
  const facts = await factsOf(layerOf(selection.layer), selection).catch(() => null);
  const [system] = facts && state.selection === selection ? systemsOf(selection.layer, facts) : [];
  if (system?.isDistribution) update({ lit: system.part });
}

/** With all that its ports join it to, if it is in no system. */
export function systemsOf(layer, { systems, connected = [], global_id: id }) {
  const own = systems.map(({ system_id: system, label, system_class: kind, members }) => ({
    part: { layer, scope: { system }, label },
    members,
    isDistribution: !/Zone|Building|Built|Structural|IfcGroup/.test(kind),
  }));
  const network = {
    part: { layer, scope: { network: id }, label: "All that is connected" },
    isDistribution: true,
  };
  const all = connected.length && !own.some((each) => each.isDistribution) ? [...own, network] : own;
  return all.sort((a, b) => b.isDistribution - a.isDistribution);
}

export function deselect() {
  if (byId("details").contains(document.activeElement)) byId("map").focus();
  update({ selection: null, seeThrough: "", lit: null });
}

export function followSelection() {
  watch(["selection", "layers"], async () => {
    const { selection } = state;
    if (state.selectedSphere) update({ selectedSphere: null });
    const sphere = selection && !selection.spaceId && (await sphereOf(selection).catch(() => null));
    if (sphere && state.selection === selection) update({ selectedSphere: sphere });
  });
}

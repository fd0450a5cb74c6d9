// Elements by whether they meet the requirements.

import { getJson, isRefusal } from "../shared/api.js";
import { NO_VALUE } from "../shared/palette.js";
import { groupAddress, revisionAddress } from "../shared/revisions.js";
import { featureIdOf } from "./appearance.js";
import { state } from "./state.js";

const COLOURS = { passed: "#3f8fc4", failed: "#d1342b" };

export async function byRequirements() {
  const { groups } = await getJson("api/v1/groups").catch((error) => {
    if (isRefusal(error)) return { groups: [] };
    throw error;
  });
  const shown = groups.filter((group) => state.layers?.some((layer) => layer.group === group));
  const checked = (await Promise.all(shown.map(resultsOf))).filter(Boolean);
  const colours = new Map(checked.map(({ group, own }) => [group, own]));
  const held = checked.filter(({ revision }) => !revision.is_published);
  const remarks = held.map(
    ({ group, revision }) =>
      `${group}: the results of revision ${revision.revision}, on the published elements.`,
  );
  return {
    colourOf: (layer, feature) => colours.get(layer.group)?.get(Number(featureIdOf(layer, feature))),
    legend: [
      [COLOURS.failed, "Failed"],
      [COLOURS.passed, "Passed"],
      [NO_VALUE, "Not checked"],
    ],
    note: checked.length ? remarks.join(" ") || null : "No group that you may see has an IDS file.",
  };
}

async function resultsOf(group) {
  const { revisions, checked } = await getJson(groupAddress(group));
  const revision = revisions[checked - 1];
  if (!revision?.has_results) return null;
  const found = await getJson(`${revisionAddress(group, checked)}/requirements/map`);
  const pairs = Object.entries(COLOURS).flatMap(([result, colour]) =>
    found[result].map((id) => [id, colour]),
  );
  return { group, revision, own: new Map(pairs) };
}

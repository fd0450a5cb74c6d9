// Questions about a model's data. An answer is kept for as long as the layer's version lasts.

import { download, getJson } from "../shared/api.js";
import { action } from "../shared/dom.js";

const MOST_KEPT = 500;

const answers = new Map();

const addressOf = (layer, what) => `api/v1/site/models/${layer.id}/${what}`;

export function ask(layer, what, scope = {}, parameters = {}) {
  const key = JSON.stringify([layer.id, layer.version, what, scope, parameters]);
  if (!answers.has(key)) {
    if (answers.size >= MOST_KEPT) answers.delete(answers.keys().next().value);
    answers.set(key, getJson(addressOf(layer, what), { scope: JSON.stringify(scope), ...parameters }));
    answers.get(key).catch(() => answers.delete(key));
  }
  return answers.get(key);
}

export function scopeOf({ spaceId, objectId, featureId }) {
  if (spaceId) return { space: spaceId };
  return objectId ? { object: objectId } : { feature: Number(featureId) };
}

/** Null for a layer that has tiles and features alone. */
export const factsOf = async (layer, selection) =>
  layer.hasObjects && !Number.isNaN(scopeOf(selection).feature)
    ? ask(layer, "facts", scopeOf(selection))
    : null;

/** `kind` is "archive" or "geopackage". */
export const downloadFile = (layer, kind) =>
  download(`${layer.group}.${kind === "archive" ? "zip" : "gpkg"}`, addressOf(layer, kind));

const downloadTable = (layer, shown, format) =>
  download(
    `${layer.group}.${format}`,
    addressOf(layer, "table"),
    {},
    {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ ...shown, format }),
    },
  );

/** `shown()` gives lists of scopes in `only`, and scopes to `hide`. */
export const tableButtons = (layer, shown, what) =>
  Object.entries({ csv: "CSV", xlsx: "Excel" }).map(([format, name]) =>
    action(name, () => downloadTable(layer, shown(), format), {
      class: "link",
      "aria-label": `${name} of ${what}`,
    }),
  );

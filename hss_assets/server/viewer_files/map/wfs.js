import { getJson } from "../shared/api.js";

const FES = "http://www.opengis.net/fes/2.0";

let last = {};

/** A layer's feature as GeoJSON in longitude and latitude, or null if its WFS has none. */
export function getFeature(layer, featureId) {
  const key = JSON.stringify([layer.id, layer.version, featureId]);
  // The panel and the camera ask for the same one.
  if (last.key !== key) {
    last = { key, feature: fetchFeature(layer, featureId) };
    last.feature.catch(() => (last = {}));
  }
  return last.feature;
}

async function fetchFeature({ featureInfo }, featureId) {
  if (!featureInfo) return null;
  const collection = await getJson(featureInfo.wfs_url, {
    service: "WFS",
    version: "2.0.0",
    request: "GetFeature",
    typeNames: featureInfo.feature_type,
    filter: equalTo(featureInfo.id_property, featureId),
    count: 1,
    srsName: "EPSG:4326",
    outputFormat: "application/json",
  });
  return collection.features[0] ?? null;
}

function equalTo(property, value) {
  const xml = document.implementation.createDocument(FES, "Filter");
  const add = (parent, name) => parent.appendChild(xml.createElementNS(FES, name));
  const comparison = add(xml.documentElement, "PropertyIsEqualTo");
  add(comparison, "ValueReference").textContent = property;
  add(comparison, "Literal").textContent = value;
  return new XMLSerializer().serializeToString(xml);
}

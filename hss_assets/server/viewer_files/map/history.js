// A group's history: any revision's changes in colour, with what it removed and a list to click through.

import { getJson, isRefusal, poll } from "../shared/api.js";
import { byId, fill, h, note, options, slot, swatch } from "../shared/dom.js";
import {
  CHANGE_COLOURS,
  changeList,
  countsOf,
  groupAddress,
  revisionAddress,
  stateOf,
  timeOf,
} from "../shared/revisions.js";
import { flyToSphere } from "./camera.js";
import { Cesium } from "./cesium.js";
import { modeCard } from "./modes.js";
import { scene } from "./scene.js";
import { reveal } from "./selecting.js";
import { layerOf, state, update, watch } from "./state.js";

const { Cartesian3, Color } = Cesium;

const EVERY_SECONDS = 30;
const REMOVED_ALPHA = 0.45;

export function startHistory() {
  const [groups, revisions] = [byId("history-group"), byId("history-revision")];
  const show = slot(byId("history-changes"));
  const card = modeCard("revision-card", "Stop showing the changes", () => update({ revision: null }));
  const shapes = scene.primitives.add(new Cesium.PrimitiveCollection());
  let [allowed, known, isRefused, listing, latest] = [[], [], false, 0, 0];

  async function list() {
    const turn = ++listing;
    const layers = (state.layers ?? []).filter(
      (layer) => layer.isPublishedHere && allowed.includes(layer.group),
    );
    const layer = layers.find(({ key }) => key === (state.revision?.layer ?? groups.value)) ?? layers[0];
    byId("history").hidden = !layer;
    if (!layer) return;
    const seen = await getJson(groupAddress(layer.group)).catch(() => null);
    if (!seen || turn !== listing) return;
    const choices = seen.revisions
      .toReversed()
      .map((revision) => [String(revision.revision), label(revision)]);
    const chosen = String(state.revision?.number ?? "");
    const now = [layers.map(({ key, title }) => [key, title]), layer.key, choices, chosen];
    // Drawing the same again would close a list that is open.
    if (JSON.stringify(now) === known) return;
    known = JSON.stringify(now);
    fill(groups, options(now[0], layer.key));
    fill(revisions, options([["", "No changes shown"], ...choices], chosen));
  }

  async function describe() {
    const turn = ++latest;
    const layer = state.revision && layerOf(state.revision.layer);
    shapes.removeAll();
    if (state.changes) update({ changes: null });
    card(layer && `Changes of ${layer.title} in revision ${state.revision.number}`);
    if (!layer) return null;
    const { number } = state.revision;
    const revision = (await getJson(groupAddress(layer.group))).revisions[number - 1];
    if (!revision) return note("There is no such revision.");
    const about = note(
      [timeOf(revision.received_at), revision.sender, countsOf(revision)].filter(Boolean).join(" · "),
    );
    if (!countsOf(revision)) return [about, h("p", { class: "problem" }, revision.reason)];
    const found = await getJson(`${revisionAddress(layer.group, number)}/map`);
    if (turn !== latest) return null;
    const colours = Object.entries(CHANGE_COLOURS).flatMap(([kind, colour]) =>
      found[kind].map((id) => [id, colour]),
    );
    // A room would hide all that stands in it.
    draw(
      shapes,
      found.outlines.filter((outline) => outline.class !== "IfcSpace"),
    );
    update({ changes: { layer: layer.key, colours: new Map(colours) } });
    return [
      about,
      !revision.is_published && note("The shapes on the map are those of the published revision."),
      h(
        "p",
        { class: "key" },
        Object.entries(CHANGE_COLOURS).map(([kind, colour]) => h("span", {}, swatch(colour), kind)),
      ),
      await changeList(layer.group, number, (change) => goTo(layer, change, found.outlines)),
    ];
  }

  groups.addEventListener("change", () => update({ revision: null }));
  revisions.addEventListener("change", () =>
    update({ revision: revisions.value ? { layer: groups.value, number: Number(revisions.value) } : null }),
  );
  watch(["revision", "layers"], () => {
    list();
    if (state.revision || latest) show(describe);
  });
  const look = async () => {
    if (isRefused || !state.layers?.length) return;
    try {
      allowed = (await getJson("api/v1/groups")).groups;
      await list();
    } catch (error) {
      isRefused = isRefusal(error);
    }
  };
  watch(["layers"], look);
  poll(EVERY_SECONDS, look);
  watch(["changes", "hiddenLayers"], () => (shapes.show = !state.hiddenLayers.has(state.changes?.layer)));
}

const label = (revision) => `${revision.revision} · ${stateOf(revision)} · ${timeOf(revision.received_at)}`;

function goTo(layer, change, outlines) {
  if (change.change === "removed") {
    const outline = outlines.find(({ global_id: id }) => id === change.global_id);
    update({ selection: null });
    if (outline) flyToSphere(sphereOf(outline));
  } else if (change.feature_id)
    reveal({ layer: layer.key, featureId: String(change.feature_id) }, { isInside: false });
  else reveal({ layer: layer.key, [change.class === "IfcSpace" ? "spaceId" : "objectId"]: change.global_id });
}

const sphereOf = ({ polygons, bottom_m: bottom, top_m: top }) =>
  Cesium.BoundingSphere.fromPoints(
    polygons.flatMap(([ring]) =>
      [bottom, top].flatMap((height) =>
        Cartesian3.fromDegreesArrayHeights(
          ring.flatMap((value, index) => (index % 2 ? [value, height] : [value])),
        ),
      ),
    ),
  );

/** What was removed is no longer in the tiles, so its footprint is drawn up to its height. */
function draw(shapes, outlines) {
  const colour = Color.fromCssColorString(CHANGE_COLOURS.removed).withAlpha(REMOVED_ALPHA);
  const geometryInstances = outlines.flatMap(({ polygons, bottom_m: height, top_m: extrudedHeight }) =>
    polygons.map((rings) => {
      const [outer, ...holes] = rings.map((ring) => Cartesian3.fromDegreesArray(ring));
      const polygonHierarchy = new Cesium.PolygonHierarchy(
        outer,
        holes.map((hole) => new Cesium.PolygonHierarchy(hole)),
      );
      const vertexFormat = Cesium.PerInstanceColorAppearance.FLAT_VERTEX_FORMAT;
      return new Cesium.GeometryInstance({
        geometry: new Cesium.PolygonGeometry({ polygonHierarchy, height, extrudedHeight, vertexFormat }),
        attributes: { color: Cesium.ColorGeometryInstanceAttribute.fromColor(colour) },
      });
    }),
  );
  // Behind whatever has taken its very place, or the two would flicker.
  const renderState = { polygonOffset: { enabled: true, factor: 2, units: 8 } };
  const appearance = new Cesium.PerInstanceColorAppearance({ flat: true, closed: true, renderState });
  if (geometryInstances.length)
    shapes.add(
      new Cesium.Primitive({ geometryInstances, appearance, asynchronous: false, allowPicking: false }),
    );
}

// Rooms as a layer: volumes in a pale model, or flat with their names in a plan.

import { byId, fill, h, note, options, slot, swatch } from "../shared/dom.js";
import { number } from "../shared/format.js";
import { SELECTED } from "../shared/palette.js";
import { Cesium } from "./cesium.js";
import { cutsOf } from "./cuts.js";
import { filterIn, passes } from "./filters.js";
import { sharedPeriodPicker } from "./meters.js";
import { ask } from "./model.js";
import { isWithin } from "./parts.js";
import { ROOM_COLOURS, byProperty } from "./room_colours.js";
import { canvas, scene } from "./scene.js";
import { layerOf, shownLayers, state, update, watch } from "./state.js";

const { Cartesian3, Color } = Cesium;

// Above a floor's finish, and clear of the ceiling.
const LIFT_M = 0.08;
const INK = "#1c2a33";
const LABEL_WIDTH_PX = 65;
const MOST_LABELS = 300;

export function startRooms() {
  const list = byId("rooms-by");
  const [period, key] = [sharedPeriodPicker(), h("div")];
  const show = slot(key);
  const shapes = scene.primitives.add(new Cesium.PrimitiveCollection());
  let latest = 0;
  let drawnFor;
  fill(byId("rooms-legend"), period, key);
  list.addEventListener("change", () => update({ roomsBy: list.value }));

  const refresh = () =>
    show(async () => {
      const turn = ++latest;
      const { roomsBy, selection } = state;
      const own = ROOM_COLOURS.get(roomsBy);
      const layers = shownLayers().filter((layer) => layer.hasObjects);
      byId("rooms").hidden = !layers.length;
      period.hidden = !own?.usesMeters;
      const asked = roomsBy || selection?.spaceId ? layers : [];
      const answers = await Promise.all(
        asked.map((layer) => ask(layer, "rooms", {}, own ? {} : propertyOf(roomsBy))),
      );
      const all = answers.flatMap(({ rooms }, index) =>
        rooms.map((room) => ({ ...room, layer: asked[index].key })),
      );
      const listed = all.filter((room) => (roomsBy && isShown(room)) || isSelected(room));
      const rooms = listed.map(asCut).filter(Boolean);
      // A room that was chosen by name may lie behind others, which are then mere outlines.
      const isRevealed = state.seeThrough && rooms.some(isSelected);
      const colouring = roomsBy && (await (own?.make ?? byProperty)(listed));
      if (turn !== latest) return null;
      fill(list, choices(answers, roomsBy));
      const colours = rooms.map((room) =>
        isSelected(room) ? SELECTED : !isRevealed && colouring.colourOf(room),
      );
      const look = JSON.stringify([
        asked.map((layer) => layer.version),
        rooms.map((room) => [room.global_id, room.top_m]),
        colours,
        state.plan,
      ]);
      if (look !== drawnFor) draw(shapes, rooms, colours);
      drawnFor = look;
      const roomLayers = new Set(rooms.filter((room) => !isFlat(room)).map((room) => room.layer));
      if (String([...roomLayers]) !== String([...state.roomLayers])) update({ roomLayers });
      if (!colouring) return null;
      if (!rooms.length) return note(all.length ? "All rooms are hidden." : "No model has rooms.");
      return [
        h(
          "ul",
          { class: "legend" },
          colouring.legend.map(([colour, text]) => h("li", {}, swatch(colour), text)),
        ),
        colouring.note && note(colouring.note),
      ];
    });
  fill(list, choices([], ""));
  watch(
    [
      "roomsBy",
      "layers",
      "hiddenLayers",
      "hiddenParts",
      "isolated",
      "plan",
      "filters",
      "selection",
      "seeThrough",
    ],
    refresh,
  );
  watch(["meters", "period"], () => ROOM_COLOURS.get(state.roomsBy)?.usesMeters && refresh());
}

/** A property's choice is its set and its name, with a tab between. */
function propertyOf(choice) {
  const [pset, name] = choice.split("\t");
  return name === undefined ? {} : { pset, name };
}

function choices(answers, chosen) {
  const properties = new Map(
    answers
      .flatMap((answer) => answer.properties)
      .map(({ pset, name }) => [`${pset ?? ""}\t${name}`, { pset, name }]),
  );
  return [
    options([["", "Not shown"], ...[...ROOM_COLOURS].map(([name, { title }]) => [name, title])], chosen),
    [...Map.groupBy(properties, ([, { pset }]) => pset ?? "Properties")].map(([label, own]) =>
      h(
        "optgroup",
        { label },
        options(
          own.map(([value, { name }]) => [value, name]),
          chosen,
        ),
      ),
    ),
  ];
}

const isSelected = (room) =>
  state.selection?.layer === room.layer && state.selection.spaceId === room.global_id;

const isFlat = (room) => state.plan?.layer === room.layer;

/** A section takes a room away whole, or lowers it to a horizontal cut. */
function asCut(room) {
  const { cut } = state.section?.layer === room.layer ? cutsOf(layerOf(room.layer)) : {};
  if (!cut) return room;
  const floor = Cartesian3.fromDegrees(...room.middle, room.bottom_m);
  const clearance = Cartesian3.dot(Cartesian3.subtract(cut.point, floor, floor), cut.normal);
  if (clearance <= 0) return null;
  return state.section.heading === null
    ? { ...room, top_m: Math.min(room.top_m, room.bottom_m + clearance) }
    : room;
}

function isShown(room) {
  const part = {
    layer: room.layer,
    scope: { building: room.building, level: room.level, space: room.global_id },
  };
  const admits = (only) => only?.layer !== room.layer || isWithin(part, only);
  return (
    (state.plan ? isFlat(room) && admits(state.plan) : true) &&
    admits(state.isolated) &&
    !state.hiddenParts.some((hidden) => isWithin(part, hidden)) &&
    passes(filterIn("Storey", room.layer), room.storey)
  );
}

function draw(shapes, rooms, colours) {
  shapes.removeAll();
  const pieces = rooms.flatMap((room, index) =>
    room.polygons.map((rings) => ({ room, rings, colour: colours[index] })),
  );
  const add = (Geometry, own, colourOf) => {
    const geometryInstances = own.map(
      (piece) =>
        new Cesium.GeometryInstance({
          id: { layer: piece.room.layer, spaceId: piece.room.global_id },
          geometry: new Geometry(shapeOf(piece)),
          attributes: {
            color: Cesium.ColorGeometryInstanceAttribute.fromColor(Color.fromCssColorString(colourOf(piece))),
          },
        }),
    );
    const appearance = new Cesium.PerInstanceColorAppearance({ flat: true, translucent: false });
    if (own.length) shapes.add(new Cesium.Primitive({ geometryInstances, appearance, asynchronous: false }));
  };
  add(
    Cesium.PolygonGeometry,
    pieces.filter(({ colour }) => colour),
    ({ colour }) => colour,
  );
  add(Cesium.PolygonOutlineGeometry, pieces, () => INK);
  const flat = rooms.filter(isFlat);
  if (flat.length && flat.length <= MOST_LABELS) {
    const labels = shapes.add(new Cesium.LabelCollection());
    flat.forEach((room) => labels.add(labelOf(room)));
  }
  scene.requestRender();
}

function shapeOf({ room, rings }) {
  const [outer, ...holes] = rings.map((ring) => Cartesian3.fromDegreesArray(ring));
  const height = room.bottom_m + LIFT_M;
  return {
    polygonHierarchy: new Cesium.PolygonHierarchy(
      outer,
      holes.map((hole) => new Cesium.PolygonHierarchy(hole)),
    ),
    height,
    extrudedHeight: isFlat(room) ? undefined : Math.max(room.top_m - LIFT_M, height),
    vertexFormat: Cesium.PerInstanceColorAppearance.FLAT_VERTEX_FORMAT,
  };
}

const labelOf = (room) => ({
  id: { layer: room.layer, spaceId: room.global_id },
  position: Cartesian3.fromDegrees(...room.middle, room.bottom_m + LIFT_M),
  text: [room.label, room.area_m2 !== null && `${number(room.area_m2)} m²`].filter(Boolean).join("\n"),
  font: "12px sans-serif",
  fillColor: Color.fromCssColorString(INK),
  showBackground: true,
  backgroundColor: Color.WHITE.withAlpha(0.75),
  backgroundPadding: new Cesium.Cartesian2(4, 2),
  horizontalOrigin: Cesium.HorizontalOrigin.CENTER,
  verticalOrigin: Cesium.VerticalOrigin.CENTER,
  disableDepthTestDistance: Infinity,
  // A name shows once its room is large enough on the screen to hold it.
  distanceDisplayCondition: new Cesium.DistanceDisplayCondition(
    0,
    (canvas.clientWidth / LABEL_WIDTH_PX) * Math.sqrt(room.area_m2 || 10),
  ),
});

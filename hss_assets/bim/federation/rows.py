"""The files of a group as one model: one set of buildings, levels and rooms, and every object in them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from hss_assets.bim.data.tables import MEASURES, SOURCES, pick, take
from hss_assets.bim.data.views import COLUMNS, WITH_FOOTPRINTS
from hss_assets.bim.federation.buildings import buildings_at, unite_buildings
from hss_assets.bim.federation.levels import Storey, name_levels, storeys_at
from hss_assets.bim.federation.placed import PlacedModel
from hss_assets.bim.federation.repeats import original_rooms, repeated_objects
from hss_assets.bim.federation.rooms import find_rooms

_AUTHORITY = ("architecture", "structure", "other", "services")
_HEIGHT_DECIMALS = 4

Columns = dict[str, Any]


def schema_of(view: str, **more: pa.DataType) -> pa.Schema:
    return pa.schema({name: pa.type_for_alias(kind) for name, kind in COLUMNS[view].items()} | more)


class Federation:
    """Buildings, storeys and rooms are numbered through all the models, the most authoritative first."""

    def __init__(self, models: Sequence[PlacedModel]) -> None:
        self._models = models = sorted(models, key=_authority)
        self._buildings = unite_buildings(models)
        self._building_names = pa.array(self._buildings.names, pa.string())
        self._first_storeys = _firsts(models, "storeys")
        self._floors_m = {model: model.heights_m(model.data.storeys["z"].to_numpy()) for model in models}
        self._all_storeys = [storey for model in models for storey in self._storeys_of(model)]
        self._levels = pa.array(name_levels(self._all_storeys), pa.string())
        originals, is_room = original_rooms(models)
        self._rooms = {
            model: pick(originals, own)
            for model, own in zip(models, find_rooms(models, is_room), strict=True)
        }
        self._room_ids = pa.array(
            [one for model in models for one in model.texts("global_id", "spaces")], pa.string()
        )
        self._room_places = {model: self._places(model, "spaces", model.room_centres[0]) for model in models}
        self._room_buildings = _joined([buildings for buildings, _ in self._room_places.values()])
        self._room_storeys = _joined([storeys for _, storeys in self._room_places.values()])
        self._repeated_objects = repeated_objects(models)
        self._repeated_rooms, self._original_ids, self._is_room = {}, {}, {}
        for model, first in _firsts(models, "spaces").items():
            own = originals[first : first + len(model.data.spaces)]
            self._repeated_rooms[model] = own != first + np.arange(len(own))
            self._original_ids[model] = self._room_ids.take(own)
            self._is_room[model] = is_room[own]
        self._system_members = self._links("system_members", "system_id", "global_id")
        self._connections = self._links("connections", "from_id", "to_id")

    def rows(self, view: str) -> Iterator[pa.Table]:
        """A table for each model. Rooms and storeys have a `footprint` too, as WKB in EPSG:4326."""
        build = {
            "objects": self._objects,
            "spaces": self._spaces,
            "storeys": self._storeys,
            "quantities": self._quantities,
            "material_quantities": self._material_quantities,
            "system_members": self._system_members.__getitem__,
            "connections": self._connections.__getitem__,
            "object_properties": self._object_properties,
        }[view]
        schema = schema_of(view, **({"footprint": pa.binary()} if view in WITH_FOOTPRINTS else {}))
        for model in self._models:
            columns = build(model)
            if count := len(columns[schema.names[0]]) if columns else 0:
                columns = columns | {"source_file": pa.repeat(model.file, count)}
                yield pa.table([_array(columns[one.name], one.type) for one in schema], schema=schema)

    def _objects(self, model: PlacedModel) -> Columns:
        objects, rooms = model.data.objects, self._rooms[model]
        buildings, storeys = self._places(model, "objects", model.centres, rooms)
        low, high = model.drawn_boxes[:, :, 2].T
        # From the middle's height, which spares reprojecting two more points of each.
        half_m = (high - low) / 2 * (model.frame.scale[2] if model.frame else 1)
        return {
            **_columns(objects),
            **self._measures(model),
            "parent_id": take(objects["global_id"], model.rows("parent")),
            "building": take(
                self._building_names, np.where(buildings < 0, pick(self._room_buildings, rooms), buildings)
            ),
            "storey_id": take(model.data.storeys["global_id"], model.rows("storey")),
            "level": take(self._levels, np.where(storeys < 0, pick(self._room_storeys, rooms), storeys)),
            "space_id": take(self._room_ids, rooms),
            "space_source": take(
                pa.array(["computed", "stated"]), np.sign(model.rows("space") + 1) - (rooms < 0)
            ),
            "feature_id": pa.array(pick(model.feature_ids, model.rows("element")), mask=~model.is_drawn),
            "bottom_m": (model.centres[:, 2] - half_m).round(_HEIGHT_DECIMALS),
            "top_m": (model.centres[:, 2] + half_m).round(_HEIGHT_DECIMALS),
        }

    def _spaces(self, model: PlacedModel) -> Columns:
        spaces, storeys = model.data.spaces, model.data.storeys
        buildings, levels = self._room_places[model]
        columns = {
            **_columns(spaces),
            "parent_id": take(self._original_ids[model], model.rows("parent", "spaces")),
            "is_room": self._is_room[model],
            "building": take(self._building_names, buildings),
            "storey": take(storeys["name"], model.rows("storey", "spaces")),
            "storey_id": take(storeys["global_id"], model.rows("storey", "spaces")),
            "level": take(self._levels, levels),
            "bottom_m": model.room_centres[0, :, 2].round(_HEIGHT_DECIMALS),
            "top_m": model.room_centres[1, :, 2].round(_HEIGHT_DECIMALS),
            "footprint": _in_degrees(model, model.outlines),
        }
        kept = np.flatnonzero(~self._repeated_rooms[model])
        return {name: values.take(kept) for name, values in columns.items()}

    def _storeys(self, model: PlacedModel) -> Columns:
        """Where a storey states no size it has that of its rooms, if each of those is known."""
        storeys, spaces = model.data.storeys, model.data.spaces
        holders = model.rows("storey", "spaces")
        is_counted = (holders >= 0) & (model.rows("parent", "spaces") < 0) & ~self._repeated_rooms[model]
        is_counted &= self._is_room[model]
        members = [np.flatnonzero(is_counted & (holders == row)) for row in range(len(storeys))]
        sizes = {}
        for name in MEASURES[1:]:
            stated, of_rooms = storeys[name].to_numpy(), spaces[name].to_numpy()
            sums = [of_rooms[rooms].sum() if len(rooms) else np.nan for rooms in members]
            sizes[name] = np.where(np.isnan(stated), sums, stated)
        united = np.array([shapely.union_all(model.outlines[rooms]) for rooms in members], object)
        polygons, owners = shapely.get_parts(united, return_index=True)
        outlines = np.full(len(storeys), None, object)
        if len(polygons):
            shapely.multipolygons(polygons, indices=owners, out=outlines)
        return {
            **_columns(storeys),
            **sizes,
            "building": take(self._building_names, self._building_rows(model, "storeys")),
            "level": self._levels.slice(self._first_storeys[model], len(storeys)),
            "bottom_m": self._floors_m[model].round(_HEIGHT_DECIMALS),
            "footprint": _in_degrees(model, outlines),
        }

    def _quantities(self, model: PlacedModel) -> Columns:
        has_data = model.model.summary.has_data
        return {"global_id": model.data.objects["global_id"], **self._measures(model)} if has_data else {}

    def _measures(self, model: PlacedModel) -> Columns:
        is_repeated = self._repeated_objects[model]
        rows = np.where(is_repeated, -1, np.arange(len(is_repeated)))
        return {name: take(model.data.objects[name], rows) for name in (*MEASURES, *SOURCES)}

    def _material_quantities(self, model: PlacedModel) -> Columns:
        owners = model.rows("object", "materials")
        materials = model.data.materials.append_column(
            "global_id", model.data.objects["global_id"].take(owners)
        )
        return _columns(materials.filter(~self._repeated_objects[model][owners]))

    def _links(self, view: str, *key: str) -> dict[PlacedModel, Columns]:
        """Without those that an earlier file has."""
        known: set[tuple[str | None, ...]] = set()
        found = {}
        for model in self._models:
            links = self._with_original_rooms(model, getattr(model.data, view))
            keys = list(zip(*(links[column].to_pylist() for column in key), strict=True))
            found[model] = _columns(links.filter(np.array([one not in known for one in keys], bool)))
            known.update(keys)
        return found

    def _with_original_rooms(self, model: PlacedModel, rows: pa.Table) -> pa.Table:
        """What is said of a repeated room is said of its original."""
        if "global_id" not in rows.column_names or not self._repeated_rooms[model].any():
            return rows
        rooms = pc.index_in(rows["global_id"], model.data.spaces["global_id"].combine_chunks())
        ids = pc.coalesce(self._original_ids[model].take(rooms), rows["global_id"])
        return rows.set_column(rows.column_names.index("global_id"), "global_id", ids)

    def _object_properties(self, model: PlacedModel) -> Columns:
        """With those of the elements that have a row and nothing to draw, such as a zone."""
        found = self._with_original_rooms(model, model.data.properties)
        elements = model.rows("element")
        if len(undrawn := elements[(elements >= 0) & ~model.is_drawn]):
            theirs = model.model.properties()
            theirs = theirs.filter(np.isin(theirs["element"].to_numpy(), undrawn))
            ids = model.model.elements()["global_id"].take(theirs["element"])
            found = pa.concat_tables([found, theirs.set_column(0, "global_id", ids)])
        return _columns(found)

    def _places(
        self, model: PlacedModel, of: str, points: np.ndarray, rooms: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Buildings and storeys. Where the file's building stands for several, rooms or positions tell."""
        buildings, storeys = self._building_rows(model, of), self._storey_rows(model, of)
        rows = np.flatnonzero(pick(self._buildings.is_spread[model], model.rows("building", of), False))
        if not len(rows):
            return buildings, storeys
        found = buildings_at(points[rows], self._buildings.outlines)
        floors_m = pick(self._floors_m[model], model.rows("storey", of)[rows], np.nan)
        levels = storeys_at(self._all_storeys, found, floors_m, points[rows, 2])
        if rooms is not None:
            of_rooms = pick(self._room_buildings, rooms[rows])
            found = np.where(of_rooms < 0, found, of_rooms)
            levels = np.where(of_rooms < 0, levels, pick(self._room_storeys, rooms[rows]))
        moved = (found >= 0) & (found != buildings[rows])
        buildings[rows[moved]], storeys[rows[moved]] = found[moved], levels[moved]
        return buildings, storeys

    def _building_rows(self, model: PlacedModel, of: str) -> np.ndarray:
        return pick(self._buildings.numbers[model], model.rows("building", of))

    def _storey_rows(self, model: PlacedModel, of: str) -> np.ndarray:
        rows = model.rows("storey", of)
        return np.where(rows < 0, -1, rows + self._first_storeys[model])

    def _storeys_of(self, model: PlacedModel) -> Iterator[Storey]:
        columns = (
            self._building_rows(model, "storeys").tolist(),
            model.texts("name", "storeys"),
            model.data.storeys["elevation_m"].to_numpy().tolist(),
            self._floors_m[model].tolist(),
        )
        return (Storey(model.file, *values) for values in zip(*columns, strict=True))


def _authority(model: PlacedModel) -> tuple[bool, bool, int, int, str]:
    """The model with the rooms is the architect's, who names the floors."""
    summary = model.model.summary
    discipline = summary.content.discipline
    has_rooms = summary.rooms > 0 and discipline != "services"
    return model.frame is None, not has_rooms, _AUTHORITY.index(discipline), -summary.elements, model.file


def _firsts(models: Sequence[PlacedModel], table: str) -> dict[PlacedModel, int]:
    counts = [len(getattr(model.data, table)) for model in models]
    return dict(zip(models, np.cumsum([0, *counts]).tolist(), strict=False))


def _joined(rows: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *rows])


def _in_degrees(model: PlacedModel, outlines: np.ndarray) -> np.ndarray:
    return shapely.to_wkb(shapely.transform(outlines, model.frame.to_lonlat) if model.frame else outlines)


def _columns(table: pa.Table) -> Columns:
    return dict(zip(table.column_names, table.columns, strict=True))


def _array(values: Any, kind: pa.DataType) -> pa.Array:
    return pa.array(values, kind, from_pandas=True) if isinstance(values, np.ndarray) else values

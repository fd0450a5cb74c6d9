"""One name for each building of a group, whatever its disciplines call it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import shapely

from hss_assets.bim.data.tables import NOWHERE
from hss_assets.bim.federation.placed import PlacedModel

_MOSTLY = 0.5
# Two wings or a plant room with one name are one building. Two houses from one template are not.
_NEXT_DOOR_M = 5.0
_MARGIN_M = 0.5
# A file with so much in one building is that building's, with a few pipes to the neighbours.
_NEARLY_ALL = 0.9
_OVERLAPPING = 4


@dataclass(frozen=True)
class _Building:
    model: PlacedModel
    global_id: str | None
    name: str | None
    outline: shapely.Geometry | None
    is_used: bool
    row: int


@dataclass(frozen=True)
class Buildings:
    numbers: dict[PlacedModel, np.ndarray]
    """Of each building of each model, or -1."""
    is_spread: dict[PlacedModel, np.ndarray]
    """Whether it stands for several, as in the services of a whole site."""
    names: list[str | None]
    outlines: list[shapely.Geometry]


def unite_buildings(models: Sequence[PlacedModel]) -> Buildings:
    """Earlier models give the names."""
    united: list[list[_Building]] = []
    numbers, is_spread = {}, {}
    for model in models:
        earlier = [list(known) for known in united]
        numbers[model] = np.full(len(model.data.buildings), -1)
        is_spread[model] = np.zeros(len(model.data.buildings), bool)
        for building in _buildings_of(model, has_company=len(models) > 1):
            fits = [max(_fit(building, other) for other in known) for known in earlier]
            if (number := _home_if_spread(building, earlier, fits)) is not None:
                is_spread[model][building.row] = True
            else:
                best = max(fits, default=0)
                number = fits.index(best) if best and fits.count(best) == 1 else len(united)
                if number == len(united):
                    united.append([])
                united[number].append(building)
            numbers[model][building.row] = number
    return Buildings(numbers, is_spread, _names(united), _outlines(united))


def buildings_at(points: np.ndarray, outlines: Sequence[shapely.Geometry]) -> np.ndarray:
    """The one building that each point stands in, or -1."""
    found, counts = np.full(len(points), -1), np.zeros(len(points), np.int64)
    for number, outline in enumerate(outlines):
        is_inside = shapely.contains_xy(outline, points[:, 0], points[:, 1])
        found[is_inside] = number
        counts += is_inside
    return np.where(counts == 1, found, -1)


def _outlines(united: list[list[_Building]]) -> list[shapely.Geometry]:
    """As the first file draws each, since a later one's pipes may run far outside."""
    return [next((one.outline for one in known if one.outline), shapely.Polygon()) for known in united]


def _buildings_of(model: PlacedModel, has_company: bool) -> Iterator[_Building]:
    named = zip(model.texts("global_id", "buildings"), model.texts("name", "buildings"), strict=True)
    for row, (global_id, name) in enumerate(named):
        is_used = any((model.rows("building", of) == row).any() for of in ("objects", "storeys", "spaces"))
        yield _Building(model, global_id, name, _outline(model, row) if has_company else None, is_used, row)


def _outline(model: PlacedModel, row: int) -> shapely.Geometry | None:
    own = (model.rows("building") == row) & model.is_drawn
    # Its walls and slabs, where it has any, and not the pipe to the street.
    shell = own & (model.data.objects["reach"].to_numpy() == NOWHERE)
    is_services = model.model.summary.content.discipline == "services"
    boxes = model.drawn_boxes[shell if shell.any() and not is_services else own, :, :2]
    # The corners of a turned wall's box stand far outside the wall.
    plan = boxes.mean(axis=1) if len(boxes) > 20 else boxes.reshape(-1, 2)
    is_own_room = (model.rows("building", "spaces") == row) & model.is_indoors
    rooms = shapely.get_coordinates(model.outlines[is_own_room])
    corners = shapely.get_coordinates(shapely.convex_hull(shapely.multipoints(np.vstack([plan, rooms]))))
    placed = model.place(np.column_stack([corners, np.zeros(len(corners))]))[:, :2]
    if not (len(placed) and np.isfinite(placed).all()):
        return None
    return shapely.multipoints(placed).convex_hull.buffer(_MARGIN_M)


def _home_if_spread(building: _Building, earlier: list[list[_Building]], fits: list[int]) -> int | None:
    """None unless its contents stand in several buildings. Then the one that has nearly all, or -1."""
    if len(earlier) < 2 or building.outline is None:
        return None
    model, row = building.model, building.row
    objects = model.centres[(model.rows("building") == row) & model.is_drawn]
    points = np.vstack([objects, model.room_centres[0, model.rows("building", "spaces") == row]])
    holders = buildings_at(points, _outlines(earlier))
    counts = np.bincount(holders[holders >= 0], minlength=len(earlier))
    # A house between two others touches both, and is a building of its own.
    is_within = counts.sum() > _MOSTLY * len(points) or model.model.summary.content.discipline == "services"
    if np.count_nonzero(counts) > 1 and is_within:
        return int(counts.argmax()) if counts.max() >= _NEARLY_ALL * len(points) else -1
    return -1 if max(fits) >= _OVERLAPPING and fits.count(max(fits)) > 1 else None


def _fit(ours: _Building, theirs: _Building) -> int:
    """0 for two buildings. Overlapping counts for more than a GlobalId, and that for more than a name."""
    same_id = bool(ours.global_id) and ours.global_id == theirs.global_id
    same_name = bool(ours.name) and (ours.name or "").casefold() == (theirs.name or "").casefold()
    likeness = 2 * same_id + same_name
    if ours.outline is None or theirs.outline is None:
        return likeness
    shared_m2 = ours.outline.intersection(theirs.outline).area
    if shared_m2 > _MOSTLY * min(ours.outline.area, theirs.outline.area):
        disciplines = {one.model.model.summary.content.discipline for one in (ours, theirs)}
        are_rivals = disciplines == {"architecture"} and ours.name and theirs.name and not likeness
        return 0 if are_rivals else _OVERLAPPING + likeness
    is_named_otherwise = ours.name and theirs.name and not same_name
    return 0 if is_named_otherwise or ours.outline.distance(theirs.outline) > _NEXT_DOOR_M else likeness


def _names(united: list[list[_Building]]) -> list[str | None]:
    """Distinct ones. Where a group has several buildings, one without a name takes its file's."""
    is_used = [any(one.is_used for one in known) for known in united]
    names: list[str | None] = []
    seen: Counter[str] = Counter()
    for known, counts in zip(united, is_used, strict=True):
        name = next(filter(None, (one.name for one in known)), None)
        if counts and sum(is_used) > 1:
            name = name or PurePosixPath(known[0].model.file).stem
            seen[name] += 1
            name += f" ({seen[name]})" * (seen[name] > 1)
        names.append(name)
    return names

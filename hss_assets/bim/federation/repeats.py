"""Rooms and objects that several files of a group hold, and that must count once."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import shapely

from hss_assets.bim.data.tables import GROSS_AREA, MEASURES
from hss_assets.bim.federation.placed import PlacedModel

_SAME_PLACE_M = 0.05
_SAME_FLOOR_M = 0.5
_SAME_OUTLINE = 0.85
_MOSTLY = 0.5


def repeated_objects(models: Sequence[PlacedModel]) -> dict[PlacedModel, np.ndarray]:
    """Whether an earlier file has each one too, by GlobalId and place. Templates repeat GlobalIds alone."""
    repeated = {model: np.zeros(len(model.data.objects), bool) for model in models}
    comparable = [model for model in models if model.model.summary.has_data]
    ids = {model: model.texts("global_id", "objects") for model in comparable} if len(comparable) > 1 else {}
    files = Counter(global_id for own in ids.values() for global_id in set(own) if global_id)
    seen: dict[str | None, list[tuple[PlacedModel, np.ndarray]]] = defaultdict(list)
    for model, own in ids.items():
        has_size = np.any([model.data.objects[name].is_valid() for name in MEASURES], axis=0)
        for row, global_id in enumerate(own):
            if global_id and files[global_id] > 1 and has_size[row]:
                centre = model.centres[row]
                # One of them may have no place.
                repeated[model][row] = any(
                    other is not model and not math.dist(centre, theirs) > _SAME_PLACE_M
                    for other, theirs in seen[global_id]
                )
                seen[global_id].append((model, centre))
    return repeated


def original_rooms(models: Sequence[PlacedModel]) -> tuple[np.ndarray, np.ndarray]:
    """For each space, numbered through all the models: the first that is the same, and whether it is a room.

    The same has its outline and floor, in an earlier file. One that divides or joins that file's rooms is
    none of them, and adds no floor area either.
    """
    files = np.repeat(np.arange(len(models)), [len(model.data.spaces) for model in models])
    originals = np.arange(len(files))
    is_room = np.concatenate([np.empty(0, bool), *(model.is_indoors for model in models)])
    if len(set(files)) < 2:
        return originals, is_room
    ids = [global_id for model in models for global_id in model.texts("global_id", "spaces")]
    kinds = [kind for model in models for kind in model.texts("predefined_type", "spaces")]
    is_gross = np.array([kind == GROSS_AREA for kind in kinds])
    floors = np.concatenate([model.room_centres[0, :, 2] for model in models])
    outlines = shapely.make_valid(np.concatenate([model.placed_outlines() for model in models]))
    areas = shapely.area(outlines)
    later, earlier = shapely.STRtree(outlines).query(outlines)
    may_be = (files[earlier] < files[later]) & (np.abs(floors[later] - floors[earlier]) < _SAME_FLOOR_M)
    may_be &= is_gross[earlier] == is_gross[later]
    later, earlier = later[may_be], earlier[may_be]
    shared = shapely.area(shapely.intersection(outlines[later], outlines[earlier]))
    alike = shared > _SAME_OUTLINE * np.maximum(areas[later], areas[earlier])
    for room, other in sorted(zip(later[alike].tolist(), earlier[alike].tolist(), strict=True)):
        if originals[room] == room:
            originals[room] = originals[other]

    firsts: dict[str | None, int] = {}
    for room in np.argsort(np.isnan(floors), kind="stable").tolist():
        first = firsts.setdefault(ids[room], room)
        if np.isnan(floors[room]) and ids[room] and files[first] != files[room]:
            originals[room] = originals[first]

    is_counted = np.concatenate([model.rows("parent", "spaces") < 0 for model in models])
    is_counted &= originals == np.arange(len(files))
    for file in np.unique(files[later]).tolist():
        pairs = (files[later] == file) & is_counted[earlier] & is_room[earlier]
        is_room &= ~(np.bincount(later[pairs], shared[pairs], len(files)) > _MOSTLY * areas)
    return originals, is_room[originals]

"""The room that each object stands in, among those of all the files of its group."""

from collections.abc import Sequence

import numpy as np
import shapely

from hss_assets.bim.data.measures import area_vectors
from hss_assets.bim.data.tables import MOUNTED, NOWHERE, pick
from hss_assets.bim.federation.placed import PlacedModel

_POINTS_AT_ONCE = 20_000
_TOLERANCE_M = 0.001
# A socket is sunk into its wall, and a lamp into its ceiling.
_REACH_M = 0.05
_SIDES = np.vstack([np.eye(3), -np.eye(3)])


class Rooms:
    """By their floors and ceilings, so that one under a roof holds only what is under it."""

    def __init__(self, faces: np.ndarray, owners: np.ndarray, count: int) -> None:
        """`faces` is (n, 3, 3), and `owners` has the room of each."""
        normals = area_vectors(faces)
        lying = np.abs(normals[:, 2]) > 1e-9
        self._faces, self._normals, self._owners = faces[lying], normals[lying], owners[lying]
        self._tree = shapely.STRtree(shapely.polygons(self._faces[:, :, :2]))
        self._areas = np.bincount(owners, np.abs(normals[:, 2]), count)
        self._count = count

    def around(self, points: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Each point's room, or -1. Of several, it is one of the highest rank, and then the smallest."""
        found = np.full(len(points), -1)
        known = np.flatnonzero(np.isfinite(points).all(axis=1))
        for rows in np.array_split(known, len(known) // _POINTS_AT_ONCE + 1):
            inside, rooms = self._pairs(points[rows])
            order = np.lexsort((self._areas[rooms].round(3), -ranks[rooms], inside))
            best = order[np.unique(inside[order], return_index=True)[1]]
            found[rows[inside[best]]] = rooms[best]
        return found

    def _pairs(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at, faces = self._tree.query(shapely.points(points[:, :2]), "intersects")
        normals = self._normals[faces]
        above_m = np.einsum("ni,ni->n", self._faces[faces, 0] - points[at], normals) / normals[:, 2]
        keys = at * self._count + self._owners[faces]
        order = np.lexsort((above_m, keys))
        keys, above_m = keys[order], above_m[order]
        # A point over an edge meets two faces at one height.
        is_new = (np.diff(keys, prepend=-1) != 0) | (np.diff(above_m, prepend=0) > _TOLERANCE_M)
        pairs, own = np.unique(keys[is_new], return_inverse=True)
        # What lies on a floor is in the room, and not in the one below.
        is_below = above_m[is_new] <= _TOLERANCE_M
        below, above = np.bincount(own, is_below, len(pairs)), np.bincount(own, ~is_below, len(pairs))
        return np.divmod(pairs[(below % 2 == 1) & (above > 0)], self._count)


def find_rooms(models: Sequence[PlacedModel], is_room: np.ndarray) -> list[np.ndarray]:
    """For each model, its objects' rooms or -1. Rooms are numbered through all the models in turn."""
    counts = [len(model.data.spaces) for model in models]
    if not any(counts):
        return [model.rows("space") for model in models]
    files = np.repeat(np.arange(len(models)), counts)
    columns = [model.data.spaces["faces"].combine_chunks() for model in models]
    corners = [
        model.place(own.flatten().to_numpy().reshape(-1, 3))
        for model, own in zip(models, columns, strict=True)
    ]
    sizes = np.concatenate([np.diff(own.offsets.to_numpy()) // 9 for own in columns])
    rooms = Rooms(
        np.concatenate(corners).reshape(-1, 3, 3), np.repeat(np.arange(len(files)), sizes), len(files)
    )
    return [
        _rooms_of(model, rooms, 2 * is_room + (files == number), sum(counts[:number]))
        for number, model in enumerate(models)
    ]


def _rooms_of(model: PlacedModel, rooms: Rooms, ranks: np.ndarray, first: int) -> np.ndarray:
    stated, parents, reach = model.rows("space"), model.rows("parent"), model.data.objects["reach"].to_numpy()
    found = np.where(stated < 0, -1, stated + first)
    # A curtain wall's mullion is in no room, any more than the wall is.
    is_barred = reach == NOWHERE
    while (more := pick(is_barred, parents, False) & ~is_barred).any():
        is_barred |= more
    is_placeless = ~model.is_drawn & (parents >= 0)
    sought = (found < 0) & ~is_barred
    rows = np.flatnonzero(sought & ~is_placeless)
    found[rows] = rooms.around(model.centres[rows], ranks)

    rows = rows[(found[rows] < 0) & (reach[rows] == MOUNTED)]
    low, high = model.boxes[rows].transpose(1, 0, 2)
    probes = (low + high)[:, None] / 2 + _SIDES * ((high - low)[:, None] / 2 + _REACH_M)
    touched = rooms.around(model.place(probes.reshape(-1, 3)), ranks).reshape(-1, len(_SIDES))
    one = touched.max(axis=1)
    found[rows] = np.where(((touched < 0) | (touched == one[:, None])).all(axis=1), one, -1)

    while (heirs := sought & is_placeless & (found < 0) & (pick(found, parents) >= 0)).any():
        found[heirs] = found[parents[heirs]]
    return found

"""Closed surfaces whose faces an exporter has wound at random."""

import numpy as np

_WELD_M = 1e-5
_TRIANGLES_AT_MOST = 5_000


def wind_alike(corners: np.ndarray) -> np.ndarray | None:
    """(n, 3, 3), all facing out or all in. None unless they are one shell, whose every edge joins two."""
    # Such a shell has an even number.
    if len(corners) % 2 or len(corners) > _TRIANGLES_AT_MOST or (turned := _faces_to_turn(corners)) is None:
        return None
    return np.where(turned[:, None, None], corners[:, ::-1], corners)


def _faces_to_turn(corners: np.ndarray) -> np.ndarray | None:
    corners = corners - corners[0, 0]
    cells = np.rint(corners.reshape(-1, 3) / _WELD_M).astype(np.int64)
    starts = np.unique(cells.view("V24").ravel(), return_inverse=True)[1].reshape(-1, 3)
    ends = np.roll(starts, -1, axis=1)
    edges = (np.minimum(starts, ends) * starts.size + np.maximum(starts, ends)).ravel()
    if (np.unique(edges, return_counts=True)[1] != 2).any():
        return None
    first, second = np.argsort(edges).reshape(-1, 2).T
    twins = np.empty(len(edges), np.int64)
    twins[first], twins[second] = second, first
    neighbours = (twins // 3).reshape(-1, 3).tolist()
    differs = (starts.ravel() == starts.ravel()[twins]).reshape(-1, 3).tolist()

    turned = {0: False}
    reached = [0]
    for face in reached:
        for other, is_opposed in zip(neighbours[face], differs[face], strict=True):
            if other not in turned:
                turned[other] = turned[face] ^ is_opposed
                reached.append(other)
    # Of several shells, nothing here tells a hollow from a solid.
    return np.array([turned[face] for face in range(len(corners))]) if len(reached) == len(corners) else None

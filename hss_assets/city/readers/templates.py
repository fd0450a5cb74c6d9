"""Geometry that is drawn once and placed many times: `ImplicitGeometry` and `GeometryInstance`."""

from collections.abc import Sequence

import numpy as np

from hss_assets.city.readers.model import Building
from hss_assets.city.readers.source import BadFile

MAX_FACES = 1_000_000
"""Of a building that uses templates, since a few lines can place a large one any number of times."""

IDENTITY = tuple(np.eye(4).ravel().tolist())


def placed(building: Building, points: np.ndarray, matrix: Sequence[float], anchor: np.ndarray) -> np.ndarray:
    """`matrix` is 4 by 4, row by row. Points that cannot be placed become NaN, so their rings are dropped."""
    rows = np.reshape(matrix, (4, 4))[:3]
    origin = anchor + rows[:, 3]
    if np.abs(origin[:2]).max() <= 360:
        building.note("a template cannot be placed at a point that is given in degrees")
        return np.full_like(points, np.nan)
    return points @ rows[:, :3].T + origin


def is_mirroring(matrix: Sequence[float]) -> bool:
    return bool(np.linalg.det(np.reshape(matrix, (4, 4))[:3, :3]) < 0)


def limit_faces(building: Building) -> None:
    if len(building.faces) > MAX_FACES:
        raise BadFile(
            f"the templates of building {building.id} give it over {MAX_FACES:,} faces. Export it with "
            "fewer details."
        )

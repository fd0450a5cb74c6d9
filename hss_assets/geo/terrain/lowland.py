"""How high the low land around a place lies above sea level, to some tens of metres."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

LOWEST_IN_COUNTRY_M = {"AT": 114, "CH": 193, "CZ": 115, "HU": 76, "LI": 430, "LU": 129, "RS": 28, "SK": 94}
_CELLS_PER_DEGREE = 12
_STEP_M, _FIRST_M = 28, -450
_FAR_FROM_ZERO_M = 30


def lowland_m(longitudes: np.ndarray, latitudes: np.ndarray) -> np.ndarray:
    """NaN where the place is unknown."""
    grid, is_known = _grid(), np.isfinite(longitudes) & np.isfinite(latitudes)
    rows, columns = (
        (np.where(is_known, degrees, 0) * _CELLS_PER_DEGREE).astype(np.int64)
        for degrees in (90 - latitudes, longitudes + 180)
    )
    steps = grid[rows.clip(0, len(grid) - 1), columns % grid.shape[1]]
    return np.where(is_known, steps * float(_STEP_M) + _FIRST_M, np.nan)


def deepest_ground_m(lowland: np.ndarray) -> np.ndarray:
    """No building stands lower. A cell is a mean over many kilometres, and a valley lies far below that."""
    return np.minimum(np.minimum(lowland / 4 - 15, lowland - _STEP_M), _FAR_FROM_ZERO_M)


@cache
def _grid() -> np.ndarray:
    with Image.open(Path(__file__).with_name("lowland.png")) as image:
        return np.asarray(image)

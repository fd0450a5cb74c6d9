"""From longitude, latitude and height above sea level to the Earth-centred coordinates of 3D Tiles.

The grid is applied by name. Left to choose for itself, PROJ changes no height when it lacks one.
"""

from functools import cache
from pathlib import Path

import numpy as np
from pyproj import Transformer
from pyproj.exceptions import ProjError

from hss_assets.errors import InputError, SettingsError


def geoid_heights_m(grid: Path, longitudes: np.ndarray, latitudes: np.ndarray) -> np.ndarray:
    """How far sea level lies above the WGS 84 ellipsoid."""
    heights = _grid_shift(grid).transform(longitudes, latitudes, np.zeros(len(longitudes)))[2]
    if not np.isfinite(heights[np.isfinite(longitudes + latitudes)]).all():
        raise InputError(f"The geoid grid {grid} does not cover this place. Change `geo.geoid_grid`.")
    return np.asarray(heights)


def to_ecef(
    longitudes: np.ndarray, latitudes: np.ndarray, heights_m: np.ndarray, grid: Path | None
) -> np.ndarray:
    """(n, 3) in EPSG:4978. With no grid, the heights count from the ellipsoid."""
    if grid:
        heights_m = heights_m + geoid_heights_m(grid, longitudes, latitudes)
    return np.column_stack(_pipeline("+proj=cart +ellps=WGS84").transform(longitudes, latitudes, heights_m))


def _grid_shift(grid: Path) -> Transformer:
    quoted = str(grid).replace('"', '""')
    try:
        return _pipeline(f'+proj=vgridshift +grids="{quoted}" +multiplier=1')
    except ProjError as error:
        raise SettingsError(
            f"{grid} is not a geoid grid that PROJ reads. Change `geo.geoid_grid`."
        ) from error


@cache
def _pipeline(definition: str) -> Transformer:
    return Transformer.from_pipeline(definition)

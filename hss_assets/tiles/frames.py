"""A source's own upright frame on the globe, and the way into it from model coordinates.

The frame keeps the model's axes, because walls and pipes that run along them compress far better.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from hss_assets.errors import InputError
from hss_assets.tiles.meshes import ToEcef

_WGS84_RADII_M = np.array([6378137.0, 6378137.0, 6356752.314245179])
_UNPLACEABLE = "The model lies outside the area of its coordinate system. Check its placement."


@dataclass(frozen=True)
class Frame:
    to_ecef: np.ndarray
    """(4, 4), rigid."""
    jacobian: np.ndarray
    """(3, 3): what happens to a direction on the way from the model into the frame."""
    from_model: Callable[[np.ndarray], np.ndarray]
    """(3, n) model coordinates to (3, n) metres in the frame."""

    @property
    def metres_per_unit(self) -> float:
        return float(np.linalg.norm(self.jacobian, axis=0).max())


def upright_at(origin: np.ndarray, x_axis: np.ndarray | None = None) -> np.ndarray:
    """The matrix to ECEF of a level frame whose x axis points east, or along `x_axis`."""
    up = origin / _WGS84_RADII_M**2 if origin.any() else np.array([0.0, 0.0, 1.0])
    up /= np.linalg.norm(up)
    if x_axis is None or np.linalg.norm(np.cross(up, x_axis)) < 1e-6 * np.linalg.norm(x_axis):
        longitude = np.arctan2(origin[1], origin[0])
        x_axis = np.array([-np.sin(longitude), np.cos(longitude), 0.0])
    y_axis = np.cross(up, x_axis)
    y_axis /= np.linalg.norm(y_axis)
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([np.cross(y_axis, up), y_axis, up, origin])
    return matrix


def find_frame(low: np.ndarray, high: np.ndarray, to_ecef: ToEcef | None, tolerance_m: float) -> Frame:
    """The frame of a model that lies between `low` and `high`."""
    place = to_ecef or np.asarray
    centre, half = (low + high) / 2, np.maximum((high - low) / 2, 1.0)
    probes = place(centre + np.vstack([np.zeros(3), np.eye(3)]))
    if not np.isfinite(probes).all():
        raise InputError(_UNPLACEABLE)
    origin, axes = probes[0], (probes[1:] - probes[0]).T
    matrix = upright_at(origin, axes[:, 0] if to_ecef else None)
    into_frame = matrix[:3, :3].T

    def exactly(points: np.ndarray) -> np.ndarray:
        return into_frame @ (place(np.ascontiguousarray(points.T)) - origin).T

    def checked(points: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            placed = exactly(points)
        if not np.isfinite(placed).all():
            raise InputError(_UNPLACEABLE)
        return placed

    return Frame(matrix, into_frame @ axes, _fit(exactly, centre, half, tolerance_m) or checked)


def _fit(
    exactly: Callable[[np.ndarray], np.ndarray], centre: np.ndarray, half: np.ndarray, tolerance_m: float
) -> Callable[[np.ndarray], np.ndarray] | None:
    """A quadratic that stands in for a projection, at a twentieth of its cost, if one is close enough."""
    across = np.linspace(-1, 1, 9)
    samples = centre[:, None] + half[:, None] * np.array(list(product(across, across, (-1, 0, 1)))).T

    def terms(points: np.ndarray) -> np.ndarray:
        rows = np.empty((10, points.shape[1]))
        rows[0] = 1
        rows[1:4] = (points - centre[:, None]) / half[:, None]
        np.multiply(rows[1:4], rows[1], out=rows[4:7])
        np.multiply(rows[2:4], rows[2], out=rows[7:9])
        np.multiply(rows[3], rows[3], out=rows[9])
        return rows

    with np.errstate(invalid="ignore"):
        wanted = exactly(samples)
    if not np.isfinite(wanted).all():
        return None
    weights = np.linalg.lstsq(terms(samples).T, wanted.T)[0].T
    if np.abs(weights @ terms(samples) - wanted).max() > tolerance_m:
        return None
    # einsum, because BLAS would start threads that only get in the way of the other workers.
    return lambda points: np.einsum("ij,jn->in", weights, terms(points))

"""The zeros of their own that cities count heights from."""

from dataclasses import dataclass

Outline = tuple[tuple[float, float], ...]
"""Longitudes and latitudes."""


@dataclass(frozen=True)
class LocalZero:
    epsg: int
    offset_m: float
    """From sea level up to the zero."""
    area: Outline
    land_m: tuple[float, float]
    """The lowest and highest land of that area, above sea level."""
    hills: Outline
    """Where land is so high that a height from this zero could pass for one above sea level."""


WIENER_NULL = LocalZero(
    8881,
    156.68,
    ((16.18, 48.11), (16.58, 48.11), (16.58, 48.33), (16.18, 48.33)),
    (151, 544),
    ((16.18, 48.11), (16.31, 48.11), (16.31, 48.22), (16.453, 48.33), (16.18, 48.33)),
)
LOCAL_ZEROS = {f"EPSG:{zero.epsg}": zero for zero in (WIENER_NULL,)}

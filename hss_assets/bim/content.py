"""What a model is a model of, in brief: enough to tell whether two files show one building."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hss_assets.bim.georeference import Point

Discipline = Literal["architecture", "structure", "services", "other"]

# The rest may be a pipe to the street, or the terrain.
_CORE_SHARE = 0.05


@dataclass(frozen=True)
class Content:
    discipline: Discipline
    elements: int
    low_m: Point  # of the box that holds all but its outlying elements
    high_m: Point


def describe_content(discipline: Discipline, lows_m: np.ndarray, highs_m: np.ndarray) -> Content:
    """From the boxes of its drawn elements."""
    low = np.quantile(lows_m, _CORE_SHARE, axis=0, method="lower")
    high = np.quantile(highs_m, 1 - _CORE_SHARE, axis=0, method="higher")
    return Content(discipline, len(lows_m), tuple(low.tolist()), tuple(high.tolist()))

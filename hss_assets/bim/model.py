"""What every model reader returns: one file's elements, properties and triangles, as whole arrays.

A reader is listed in `formats.py`. It runs in a process of its own, one file at a time, and its result is
cached by the content of that file and its companions. It raises `InputError` for a file that it cannot
read. The caller puts the file's name before errors and notices, and does all placing and numbering.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa

from hss_assets.bim.data.tables import ModelData
from hss_assets.bim.footprints import Footprints
from hss_assets.bim.georeference import Georeference, Point
from hss_assets.bim.notices import Notice
from hss_assets.tiles.meshes import Meshes

# `global_id` is whatever names the element from one export to the next (a GlobalId, a moniker, a node's
# path). It may repeat or be null. An element that no part draws gets a row without a footprint.
ELEMENTS = pa.schema(dict.fromkeys(("global_id", "name", "class", "storey"), pa.string()))

# `element` is a row of the elements table.
PROPERTIES = pa.schema(
    {"element": pa.int32(), **dict.fromkeys(("pset", "name", "value", "unit"), pa.string())}
)
Discipline = Literal["architecture", "structure", "services", "other"]

# The rest may be a pipe to the street, or the terrain.
_CORE_SHARE = 0.05


@dataclass(frozen=True)
class Content:
    """What a model is a model of, in brief: enough to tell whether two files show one building."""

    discipline: Discipline
    elements: int
    low_m: Point  # of the box that holds all but its outlying elements
    high_m: Point


@dataclass(frozen=True)
class Model:
    """`meshes` are in metres, z up, and their features are the rows of `elements`.

    The reader's `feature_ids` and `properties` in `meshes` are placeholders, which the caller replaces.
    """

    elements: pa.Table
    properties: pa.Table
    meshes: Meshes
    georeference: Georeference = field(default_factory=Georeference)
    notices: tuple[Notice, ...] = ()
    discipline: Discipline = "other"
    data: ModelData | None = None
    """Of a format that knows more than its elements."""
    footprints: Footprints | None = None
    """If the reader had the time to find them."""


def describe_content(discipline: Discipline, lows_m: np.ndarray, highs_m: np.ndarray) -> Content:
    """From the boxes of its drawn elements."""
    low = np.quantile(lows_m, _CORE_SHARE, axis=0, method="lower")
    high = np.quantile(highs_m, 1 - _CORE_SHARE, axis=0, method="higher")
    return Content(discipline, len(lows_m), tuple(low.tolist()), tuple(high.tolist()))

"""What the tile writer takes: the geometry of one source (a model file, a map cell) as whole arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

ToEcef = Callable[[np.ndarray], np.ndarray]
"""Takes (n, 3) float64 model coordinates to EPSG:4978."""


@dataclass(frozen=True)
class Texture:
    """A base colour image, in any format that Pillow reads, with glTF's sampler and alpha modes."""

    image: bytes
    wrap: tuple[int, int] = (10497, 10497)
    alpha_mode: str = "OPAQUE"
    alpha_cutoff: float = 0.5


@dataclass(frozen=True)
class Meshes:
    """Shapes, the parts that draw them, and the features that a pick returns.

    A shape is a run of `triangles`. A part is a shape in one colour, belonging to one feature. A window is
    one feature with two parts, frame and glass. Without `part_shapes`, part i draws shape i where it is.

    Coordinates are z-up, with one unit on all three axes. Vertices need not be welded, nor faces wound
    alike. Arrays may be memory-mapped, and are never written to.
    """

    positions: np.ndarray
    """(V, 3) float32 or float64."""
    triangles: np.ndarray
    """(T, 3) rows of `positions`."""
    shape_starts: np.ndarray
    """(S + 1,) ascending: shape s is `triangles[shape_starts[s]:shape_starts[s + 1]]`."""
    part_features: np.ndarray
    """(P,) rows of `feature_ids`."""
    part_colours: np.ndarray
    """(P, 4) RGBA from 0 to 1, as glTF's base colour. Alpha below 1 is see-through."""
    feature_ids: np.ndarray
    """(F,) the `FeatureID`s, from 0 to 2**32 - 1."""
    properties: Mapping[str, Sequence[Any] | np.ndarray] = field(default_factory=dict)
    """Columns of F texts or numbers to style by. None and NaN mean no value. Names are identifiers."""
    part_shapes: np.ndarray | None = None
    """(P,) the shape of each part, where parts share shapes."""
    part_matrices: np.ndarray | None = None
    """(P, 4, 4) from a shape's coordinates to the model's, acting on column vectors."""
    normals: np.ndarray | None = None
    """(V, 3). Where absent or zero they are worked out, smooth on curves and sharp at edges."""
    vertex_colours: np.ndarray | None = None
    """(V, 4) uint8, multiplied with the part's colour."""
    uvs: np.ndarray | None = None
    """(V, 2), with the origin at the image's top left."""
    part_textures: np.ndarray | None = None
    """(P,) rows of `textures`, or -1."""
    textures: Sequence[Texture] = ()

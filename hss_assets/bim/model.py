"""What every model reader returns: one file's elements, properties and triangles, as whole arrays.

A reader is a function `read(path: Path) -> Model`, listed in `formats.py`. It runs in a process of its own,
one file at a time, and its result is cached by the content of that file and its companions. It raises
`InputError` for a file that it cannot read. The caller puts the file's name before errors and notices, and
does all placing and numbering.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hss_assets.bim.georeference import Georeference
from hss_assets.bim.notices import Notice

# One row per drawn element. `global_id` is whatever names the element from one export to the next (a
# GlobalId, a moniker, a node's path). It may repeat or be null.
ELEMENTS = pa.schema(dict.fromkeys(("global_id", "name", "class", "storey"), pa.string()))

# `element` is a row of the elements table.
PROPERTIES = pa.schema(
    {"element": pa.int32(), **dict.fromkeys(("pset", "name", "value", "unit"), pa.string())}
)


@dataclass(frozen=True)
class Meshes:
    """Triangle meshes laid end to end. Mesh i has the vertices `vertex_starts[i]:vertex_starts[i + 1]`."""

    positions: NDArray[np.float64]  # (vertices, 3), metres
    triangles: NDArray[np.uint32]  # (triangles, 3), counted from the first vertex of their own mesh
    vertex_starts: NDArray[np.int64]  # (meshes + 1,)
    triangle_starts: NDArray[np.int64]  # (meshes + 1,)
    uvs: NDArray[np.float32] | None = None  # (vertices, 2), as in glTF


@dataclass(frozen=True)
class Parts:
    """A part is one use of a mesh, in one colour, by one element. Every element has at least one."""

    element: NDArray[np.int32]  # (parts,), a row of the elements table
    mesh: NDArray[np.int32]  # (parts,); a mesh that several parts use can be instanced
    colour: NDArray[np.uint8]  # (parts, 4), sRGB and opacity
    matrix: NDArray[np.float64]  # (parts, 3, 4), from the mesh to the model: metres, z up
    texture: NDArray[np.int32] | None = None  # (parts,), an index into `Model.textures`, or -1


@dataclass(frozen=True)
class Model:
    elements: pa.Table
    properties: pa.Table
    meshes: Meshes
    parts: Parts
    textures: tuple[bytes, ...] = ()  # PNG or JPEG
    georeference: Georeference = field(default_factory=Georeference)
    notices: tuple[Notice, ...] = ()

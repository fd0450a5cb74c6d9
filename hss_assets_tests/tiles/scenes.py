"""Small scenes, built by arithmetic, and a place on the globe for them."""

import io
from itertools import product

import numpy as np
from PIL import Image
from pyproj import Transformer

from hss_assets.tiles.meshes import Meshes
from hss_assets.tiles.settings import TilesSettings
from hss_assets.tiles.writer import build_branch, write_tileset

_UTM = Transformer.from_pipeline(
    "+proj=pipeline +step +inv +proj=utm +zone=32 +ellps=GRS80 +step +proj=cart +ellps=GRS80"
)
_ORIGIN = np.array([513_000.0, 5_403_000.0, 300.0])
GREY, RED, BLUE, GLASS = (0.6, 0.6, 0.6, 1), (0.9, 0.02, 0.02, 1), (0.02, 0.02, 0.9, 1), (0.1, 0.3, 0.9, 0.3)


def to_ecef(points):
    points = np.asarray(points, float)
    return np.stack(_UTM.transform(*np.moveaxis(points + _ORIGIN, -1, 0)), axis=-1)


def from_ecef(points):
    return np.stack(_UTM.transform(*np.moveaxis(points, -1, 0), direction="INVERSE"), axis=-1) - _ORIGIN


def box(centre=(0, 0, 0), size=1.0):
    corners = np.array(list(product((-0.5, 0.5), repeat=3))) * size + centre
    quads = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    return corners, quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def tube(sides=24):
    """Of radius 1, from z = 0 to 1."""
    angles = np.arange(sides) * 2 * np.pi / sides
    points = np.array([(np.cos(a), np.sin(a), z) for z in (0, 1) for a in angles])
    here, there = np.arange(sides), (np.arange(sides) + 1) % sides
    return points, np.column_stack([here, there, there + sides, here, there + sides, here + sides]).reshape(
        -1, 3
    )


def terrain(cells, size, roughness, seed=0):
    x, y = np.meshgrid(*[np.linspace(0, size, cells + 1)] * 2, indexing="ij")
    points = np.column_stack([x.ravel(), y.ravel(), np.random.default_rng(seed).random(x.size) * roughness])
    first = (np.arange(cells)[:, None] * (cells + 1) + np.arange(cells)).ravel()
    return points, (first[:, None] + [0, cells + 1, cells + 2, 0, cells + 2, 1]).reshape(-1, 3)


def placing(shift=(0, 0, 0), scale=1.0, turn=0.0, tilt=0.0):
    (c, s), (ct, st) = [(np.cos(angle), np.sin(angle)) for angle in (turn, tilt)]
    matrix = np.eye(4)
    matrix[:3, :3] = (
        np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]]) @ [[1, 0, 0], [0, ct, -st], [0, st, ct]] * scale
    )
    matrix[:3, 3] = shift
    return matrix


def scene(shapes, colours=None, first_id=1, **more):
    """A feature for each part, and a part for each shape unless `part_shapes` is given."""
    count = len(more.get("part_shapes", shapes))
    offsets = np.cumsum([0, *(len(points) for points, _ in shapes)])
    fields = {
        "positions": np.concatenate([points for points, _ in shapes]),
        "triangles": np.concatenate(
            [shape[1] + offset for shape, offset in zip(shapes, offsets, strict=False)]
        ),
        "shape_starts": np.cumsum([0, *(len(triangles) for _, triangles in shapes)]),
        "part_features": np.arange(count),
        "part_colours": np.array(colours or [GREY] * count, float),
        "feature_ids": np.arange(count) + first_id,
    }
    return Meshes(**fields | more)


def scatter(count, shape, spread=100.0, seed=0, **more):
    """Copies of one shape, of all sizes and in all directions."""
    random = np.random.default_rng(seed)
    matrices = [
        placing(random.random(3) * spread * [1, 1, 0.1], np.exp(random.uniform(-3, 1)), *random.random(2) * 6)
        for _ in range(count)
    ]
    return scene([shape], part_shapes=np.zeros(count, int), part_matrices=np.array(matrices), **more)


def pipe_rack(count, seed=0):
    """Pipes of 1 to 6 m in all directions, on 60 m square."""
    random = np.random.default_rng(seed)
    sizes = np.column_stack([*[random.uniform(0.05, 0.3, count)] * 2, random.uniform(1, 6, count)])
    matrices = [placing(random.random(3) * (60, 60, 8), size, *random.random(2) * 6) for size in sizes]
    properties = {"Class": [f"Pipe {number + 1}" for number in range(count)]}
    return scene(
        [tube()], part_shapes=np.zeros(count, int), part_matrices=np.array(matrices), properties=properties
    )


def image(pixels, kind="PNG"):
    encoded = io.BytesIO()
    Image.fromarray(np.array(pixels, np.uint8)).save(encoded, kind)
    return encoded.getvalue()


def write(folder, *sources, place=to_ecef, credits=(), overviews=False, **options):
    """Write `folder`/tiles, and return it with the writer's summary."""
    settings = TilesSettings(**options)
    branches = [
        build_branch(
            folder / "store", str(key), lambda meshes=meshes: meshes, settings, place, overviews=overviews
        )
        for key, meshes in enumerate(sources)
    ]
    return folder / "tiles", write_tileset(branches, folder / "tiles", settings, credits)

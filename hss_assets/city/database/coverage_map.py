"""A small map of what a country's database covers."""

import io
from collections.abc import Mapping

import numpy as np
import shapely
from PIL import Image, ImageDraw

from hss_assets.city.database.table import Held, Snapshot
from hss_assets.city.readers.reproject import metres_per_unit

SIZE_PX = 480
MOST_FOOTPRINTS = 3000
"""Beyond this, each file's extent is drawn in place of its buildings."""


def draw_coverage(snapshot: Snapshot, held: Mapping[str, Held], srid: int) -> bytes | None:
    """As a PNG, north up."""
    extents = np.array([file.bounds for file in held.values() if file.bounds])
    if not len(extents):
        return None
    if sum(file.buildings for file in held.values()) <= MOST_FOOTPRINTS:
        stored = snapshot.buildings().select("footprint").drop_nulls().collect()["footprint"]
        shapes = shapely.get_parts(shapely.from_wkb(stored.to_numpy()))
    else:
        shapes = shapely.box(*extents.T)
    low, high = extents[:, :2].min(axis=0), extents[:, 2:].max(axis=0)
    metres = metres_per_unit(srid, low[1])[:2]
    scale = metres * (SIZE_PX - 8) / max(((high - low) * metres).max(), 1)
    width, height = ((high - low) * scale + 8).astype(int).tolist()
    image = Image.new("P", (width, height), "white")
    pen = ImageDraw.Draw(image)
    points, shape = shapely.get_coordinates(shapely.get_exterior_ring(shapes), return_index=True)
    pixels = (points - (low[0], high[1])) * scale * (1, -1) + 4
    for ring in np.split(pixels, np.flatnonzero(np.diff(shape)) + 1) if len(pixels) else ():
        pen.polygon(ring.ravel().tolist(), fill="#d9a38f", outline="#8c3b22")
    png = io.BytesIO()
    image.save(png, "PNG")
    return png.getvalue()

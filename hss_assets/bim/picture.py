"""A plan of a group, north up, with a colour for each file: enough to see whether its models line up."""

import io
import math

import numpy as np
import shapely
from PIL import Image, ImageDraw

from hss_assets.bim.group import Group

_SIZE = (720, 480)
_MARGIN = 28
_OVERSAMPLING = 2
_MOST_OUTLINES = 4_000
_METRES_PER_DEGREE = 111_320
_INKS = ((31, 104, 172), (214, 96, 24), (38, 135, 72), (150, 62, 160), (176, 138, 0), (20, 140, 150))


def draw_plan(group: Group) -> bytes:
    """A PNG."""
    outlines, owners = _largest_outlines(group)
    west, south, east, north = shapely.total_bounds(outlines)
    to_metres = np.array([math.cos(math.radians(south)), -1]) * _METRES_PER_DEGREE
    span_m = np.abs(np.array([east - west, north - south]) * to_metres)
    pixels_per_m = float(((np.array(_SIZE) - 2 * _MARGIN) / np.maximum(span_m, 0.01)).min())
    centre = np.array([west + east, south + north]) / 2

    large = Image.new("RGB", (_SIZE[0] * _OVERSAMPLING, _SIZE[1] * _OVERSAMPLING), "white")
    pen = ImageDraw.Draw(large, "RGBA")
    polygons, rows = shapely.get_parts(outlines, return_index=True)
    points, rings = shapely.get_coordinates(shapely.get_exterior_ring(polygons), return_index=True)
    pixels = ((points - centre) * to_metres * pixels_per_m + np.array(_SIZE) / 2) * _OVERSAMPLING
    for ring, owner in zip(np.split(pixels, np.flatnonzero(np.diff(rings)) + 1), owners[rows], strict=True):
        ink = _INKS[owner % len(_INKS)]
        pen.polygon(ring.ravel().tolist(), fill=(*ink, 20), outline=(*ink, 200))

    picture = large.reduce(_OVERSAMPLING)
    pen = ImageDraw.Draw(picture)
    bar_m = 10 ** math.floor(math.log10(_SIZE[0] / 3 / pixels_per_m))
    left, bottom = 10, _SIZE[1] - 8
    pen.line([left, bottom, left + bar_m * pixels_per_m, bottom], fill="black", width=2)
    pen.text((left, bottom - 15), f"{bar_m:g} m, north is up", fill="black")
    for row, member in enumerate(group.members[: len(_INKS)]):
        pen.text((left, 6 + 13 * row), member.file, fill=_INKS[row])
    png = io.BytesIO()
    picture.quantize(64, Image.Quantize.FASTOCTREE).save(png, "PNG")
    return png.getvalue()


def _largest_outlines(group: Group) -> tuple[np.ndarray, np.ndarray]:
    """In longitude and latitude, each with the number of its file."""
    chosen = []
    for member in group.members:
        elements = member.model.elements().select(["footprint"]).drop_null()
        lengths = shapely.length(shapely.from_wkb(elements["footprint"].to_numpy()))
        largest = np.argsort(-lengths)[: max(1, _MOST_OUTLINES // len(group.members))]
        chosen.append(member.footprints(elements.take(largest)))
    return np.concatenate(chosen), np.repeat(np.arange(len(chosen)), [len(own) for own in chosen])

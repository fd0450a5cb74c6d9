"""Another host, with CesiumJS as npm has it, imagery of one colour, and level terrain."""

import io
import json
import re
import struct
from http.server import SimpleHTTPRequestHandler

import numpy as np
from PIL import Image
from pyproj import Transformer

from hss_assets_tests.support import needs
from hss_assets_tests.support.small_server import small_server

IMAGERY_COLOUR = (40, 160, 80)
TERRAIN_HEIGHT_M = 290

_SIDE = 9
_RADII = np.array([6378137, 6378137, 6356752.314245])
_TO_ECEF = Transformer.from_crs(4979, 4978, always_xy=True)
_LAYER = {
    "format": "quantized-mesh-1.0",
    "scheme": "tms",
    "tiles": ["{z}/{x}/{y}.terrain"],
    "available": [
        [{"startX": 0, "startY": 0, "endX": 2 ** (z + 1) - 1, "endY": 2**z - 1}] for z in range(13)
    ],
}


def backdrop():
    needs.file(needs.ROOT / "node_modules")
    return small_server(_Handler, asked=[])


class _Handler(SimpleHTTPRequestHandler):
    def __init__(self, *arguments):
        super().__init__(*arguments, directory=needs.ROOT / "node_modules")

    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path == "/terrain/layer.json":
            body = json.dumps(_LAYER).encode()
        elif tile := re.match(r"/terrain/(\d+)/(\d+)/(\d+)\.terrain", self.path):
            body = _quantized_mesh(*map(int, tile.groups()))
        elif self.path.startswith("/imagery/"):
            Image.new("RGB", (256, 256), IMAGERY_COLOUR).save(picture := io.BytesIO(), "PNG")
            body = picture.getvalue()
        else:
            return super().do_GET()
        self.send_response(200)
        self.end_headers()
        return self.wfile.write(body)

    def end_headers(self):
        self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()


def _quantized_mesh(level, column, row):
    corners = [
        (x + right, y + up)
        for x in range(_SIDE - 1)
        for y in range(_SIDE - 1)
        for right, up in ((0, 0), (1, 0), (1, 1), (0, 0), (1, 1), (0, 1))
    ]
    # The format wants vertices numbered in the order that triangles first use them.
    numbers = {corner: number for number, corner in enumerate(dict.fromkeys(corners))}
    indices = np.array([numbers[corner] for corner in corners])
    highest = np.maximum.accumulate(np.r_[-1, indices[:-1]]) + 1
    u, v = np.array(list(numbers)).T / (_SIDE - 1)
    degrees = 180 / 2**level
    heights = np.full(len(u), TERRAIN_HEIGHT_M)
    points = np.column_stack(
        _TO_ECEF.transform((column + u) * degrees - 180, (row + v) * degrees - 90, heights)
    )
    centre = points[numbers[_SIDE // 2, _SIDE // 2]]
    radius = np.linalg.norm(points - centre, axis=1).max()
    never_occluded = centre / _RADII * 1e6
    steps = np.diff((np.array([u, v, 0 * u]) * 32767).round().astype(int), prepend=0)
    edges = [np.flatnonzero(side) for side in (u == 0, v == 0, u == 1, v == 1)]
    return b"".join(
        [
            struct.pack("<3d2f7dI", *centre, *heights[:2], *centre, radius, *never_occluded, len(u)),
            ((steps << 1) ^ (steps >> 63)).astype("<u2").tobytes(),
            struct.pack("<I", len(indices) // 3) + (highest - indices).astype("<u2").tobytes(),
            *(struct.pack("<I", len(edge)) + edge.astype("<u2").tobytes() for edge in edges),
        ]
    )

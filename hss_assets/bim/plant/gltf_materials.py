"""glTF materials, reduced to what tiles carry: a base colour, its texture, and transparency."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np

from hss_assets.bim.plant.gltf_file import GltfFile
from hss_assets.bim.plant.images import usable
from hss_assets.tiles.meshes import Texture

_REPEAT, _WRAPS = 10497, (10497, 33071, 33648)
# Glass that lets all light through must still be seen and picked.
_LEAST_GLASS_ALPHA = 0.25


@dataclass(frozen=True)
class Material:
    colour: tuple[float, ...]
    blends: bool = False
    texture: int = -1
    uv_name: str = "TEXCOORD_0"
    uv_matrix: np.ndarray | None = None
    """(2, 3), from KHR_texture_transform."""


class Materials:
    def __init__(self, file: GltfFile) -> None:
        self._file = file
        self._known: dict[int | None, Material] = {None: Material((1.0, 1.0, 1.0, 1.0))}
        self._texture_rows: dict[tuple[Any, ...], int] = {}
        self.textures: list[Texture] = []
        self.lost: list[str] = []

    def get(self, index: int | None) -> Material:
        if index is not None and index not in self._known:
            self._known[index] = self._read(self._file.item("materials", index))
        return self._known[index]

    def _read(self, material: dict[str, Any]) -> Material:
        extensions = material.get("extensions", {})
        surface = material.get("pbrMetallicRoughness", {})
        factor, reference = surface.get("baseColorFactor"), surface.get("baseColorTexture")
        if older := extensions.get("KHR_materials_pbrSpecularGlossiness"):
            factor, reference = older.get("diffuseFactor"), older.get("diffuseTexture")
        red, green, blue, alpha = map(float, factor or (1, 1, 1, 1))
        mode, cutoff = material.get("alphaMode", "OPAQUE"), float(material.get("alphaCutoff", 0.5))
        transmission = extensions.get("KHR_materials_transmission", {}).get("transmissionFactor", 0)
        alpha = (alpha if mode == "BLEND" else 1) * max(1 - transmission, _LEAST_GLASS_ALPHA)
        colour = (red, green, blue, alpha)
        if not reference:
            return Material(colour, mode == "BLEND")

        transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
        uv_name = f"TEXCOORD_{transform.get('texCoord', reference.get('texCoord', 0))}"
        matrix = None
        if transform:
            cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
            turned = np.array([[cos, sin], [-sin, cos]]) * transform.get("scale", (1, 1))
            matrix = np.column_stack([turned, transform.get("offset", (0, 0))])
        row = self._texture(self._file.item("textures", reference["index"]), mode, cutoff)
        return Material(colour, mode == "BLEND", row, uv_name, matrix)

    def _texture(self, texture: dict[str, Any], mode: str, cutoff: float) -> int:
        holders = (texture, *texture.get("extensions", {}).values())
        source = next((holder["source"] for holder in holders if "source" in holder), None)
        if source is None:
            return -1
        sampler = self._file.item("samplers", texture["sampler"]) if "sampler" in texture else {}
        across, down = (sampler[key] if sampler.get(key) in _WRAPS else _REPEAT for key in ("wrapS", "wrapT"))
        key = ((across, down), mode if mode in ("BLEND", "MASK") else "OPAQUE", cutoff)
        if (source, *key) not in self._texture_rows:
            data = self._file.image(source)
            fitted = usable(Texture(data, *key)) if data else None
            self._texture_rows[source, *key] = len(self.textures) if fitted else -1
            if fitted:
                self.textures.append(fitted)
            else:
                uri = self._file.item("images", source).get("uri", "data:")
                self.lost.append(f"image {source}" if uri.startswith("data:") else unquote(uri))
        return self._texture_rows[source, *key]

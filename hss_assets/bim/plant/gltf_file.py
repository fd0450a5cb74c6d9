"""The storage side of a glTF or GLB file: its JSON, buffers, accessors and images."""

import base64
import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import meshopt
import numpy as np
import orjson

from hss_assets.bim.plant.references import locate
from hss_assets.errors import InputError

_DTYPES = {
    code: np.dtype(kind)
    for code, kind in {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}.items()
}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_MESHOPT = ("EXT_meshopt_compression", "KHR_meshopt_compression")
DRACO = "KHR_draco_mesh_compression"
# Without these a model only looks plainer, so requiring them is no reason to refuse it.
_ACCEPTED = (
    "KHR_materials_",
    "KHR_texture_",
    "EXT_texture_",
    "KHR_lights_",
    "KHR_mesh_quantization",
    "EXT_mesh_gpu_instancing",
    DRACO,
    *_MESHOPT,
)
# Compressed and sparse data state their own size, so a few bytes could otherwise ask for all memory.
_MAX_DECODED_BYTES = 2**31


class GltfFile:
    def __init__(self, path: Path, folder: Path) -> None:
        self._path, self._folder = path, folder
        self._buffers: dict[int, memoryview] = {}
        self._decoded: dict[int, memoryview] = {}
        self._decoded_bytes = 0
        text, self._chunk = _split(_map(path))
        try:
            self.json: dict[str, Any] = orjson.loads(bytes(text).decode("utf-8-sig", "replace").rstrip("\0"))
        except orjson.JSONDecodeError as cause:
            raise InputError(f"It is not glTF: its JSON is broken ({cause}). Export it again.") from cause
        with faults_reported("its header"):
            version = str(self.json["asset"]["version"])
            unknown = [
                name for name in self.json.get("extensionsRequired", ()) if not name.startswith(_ACCEPTED)
            ]
        if version.split(".")[0] != "2":
            raise InputError(f"It is glTF {version}. Export it as glTF 2.0.")
        if unknown:
            raise InputError(f"It needs {', '.join(unknown)}, which hss cannot read. Export it without.")

    def item(self, kind: str, index: int) -> dict[str, Any]:
        if not 0 <= index < len(self.json.get(kind, ())):
            raise ValueError(f"{kind}[{index}] does not exist")
        return self.json[kind][index]

    def external_files(self) -> list[Path]:
        with faults_reported("its buffers and images"):
            uris = [item.get("uri") for kind in ("buffers", "images") for item in self.json.get(kind, ())]
            found = [self._locate(uri) for uri in uris if uri and not uri.startswith("data:")]
        return [path for path in found if path]

    def image(self, index: int) -> bytes | None:
        """None if its file is missing."""
        image = self.item("images", index)
        data = self.view(image["bufferView"]) if "bufferView" in image else self._fetch(image["uri"])
        return None if data is None else bytes(data)

    def view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        if "extensions" in view and (names := [name for name in _MESHOPT if name in view["extensions"]]):
            if index not in self._decoded:
                packed = view["extensions"][names[0]]
                self._allow(packed["count"] * packed["byteStride"])
                layout = packed["count"], packed["byteStride"], packed["mode"], packed.get("filter")
                self._decoded[index] = memoryview(
                    meshopt.decode_gltf_buffer(self._slice(packed), *layout).tobytes()
                )
            return self._decoded[index]
        return self._slice(view)

    def accessor(self, index: int) -> np.ndarray:
        """(count, width) values. Normalised integers become floats."""
        accessor = self.item("accessors", index)
        dtype, shape = _DTYPES[accessor["componentType"]], (accessor["count"], _WIDTHS[accessor["type"]])
        if "bufferView" in accessor:
            values = self._array(accessor, dtype, shape)
        else:
            self._allow(shape[0] * shape[1] * 4)
            values = np.zeros(shape, dtype)
        if sparse := accessor.get("sparse"):
            rows = self._array(
                sparse["indices"], _DTYPES[sparse["indices"]["componentType"]], (sparse["count"], 1)
            )
            values = values.copy()
            values[rows[:, 0]] = self._array(sparse["values"], dtype, (sparse["count"], shape[1]))
        return _scaled(values) if accessor.get("normalized") else values

    def draco(self, primitive: dict[str, Any]) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The attributes and indices of a Draco-compressed primitive."""
        import DracoPy

        packed = primitive["extensions"][DRACO]
        try:
            mesh = DracoPy.decode(bytes(self.view(packed["bufferView"])))
        except (DracoPy.FileTypeException, DracoPy.EncodingFailedException) as cause:
            raise ValueError("its Draco data is damaged") from cause
        attributes = {}
        for name, number in packed["attributes"].items():
            values = np.asarray(mesh.get_attribute_by_unique_id(number)["data"])
            normalized = self.item("accessors", primitive["attributes"][name]).get("normalized")
            attributes[name] = _scaled(values) if normalized else values
        return attributes, np.asarray(mesh.faces).ravel()

    def _array(self, place: dict[str, Any], dtype: np.dtype, shape: tuple[int, int]) -> np.ndarray:
        data, offset = self.view(place["bufferView"]), place.get("byteOffset", 0)
        row_bytes = dtype.itemsize * shape[1]
        stride = self.json["bufferViews"][place["bufferView"]].get("byteStride") or row_bytes
        if stride < row_bytes or offset < 0 or offset + (shape[0] - 1) * stride + row_bytes > len(data):
            raise ValueError(f"an accessor does not fit bufferViews[{place['bufferView']}]")
        return np.ndarray(shape, dtype, data, offset, (stride, dtype.itemsize))

    def _slice(self, place: dict[str, Any]) -> memoryview:
        index, start = place["buffer"], place.get("byteOffset", 0)
        if index not in self._buffers:
            uri = self.item("buffers", index).get("uri")
            data = self._chunk if uri is None else self._fetch(uri)
            if data is None:
                raise InputError(
                    f"Its buffer {unquote(uri or str(index))} is missing. Copy it with the model."
                )
            self._buffers[index] = data
        if not 0 <= start <= start + place["byteLength"] <= len(self._buffers[index]):
            uri = self.item("buffers", index).get("uri", "data:")
            name = index if uri.startswith("data:") else unquote(uri)
            raise InputError(f"Its buffer {name} is cut short. Copy or export it again.")
        return self._buffers[index][start : start + place["byteLength"]]

    def _fetch(self, uri: str) -> memoryview | None:
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(uri.partition(",")[2]))
        path = self._locate(uri)
        return _map(path) if path else None

    def _locate(self, uri: str) -> Path | None:
        # Exporters often leave a name unescaped, and then a percent sign in it is meant as it stands.
        return locate(unquote(uri), self._path, self._folder) or locate(uri, self._path, self._folder)

    def _allow(self, size: int) -> None:
        self._decoded_bytes += size
        if self._decoded_bytes > _MAX_DECODED_BYTES:
            raise InputError("It unpacks to over 2 GB of geometry. Export it as several files.")


@contextmanager
def faults_reported(place: str) -> Iterator[None]:
    """Turn whatever a departure from the format raises into a message that says where it is."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RuntimeError) as cause:
        reason = f"{cause} is missing or unknown" if isinstance(cause, KeyError) else cause
        raise InputError(f"It is not valid glTF, in {place}: {reason}. Export it again.") from cause


def _map(path: Path) -> memoryview:
    with path.open("rb") as file, suppress(ValueError):  # An empty file cannot be mapped.
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return memoryview(b"")


def _split(data: memoryview) -> tuple[memoryview, memoryview | None]:
    """The JSON and the binary chunk, whichever suffix the file has."""
    if not data:
        raise InputError("It is empty. Export it again.")
    if data[:4] != b"glTF":
        return data, None
    if len(data) < 20 or struct.unpack_from("<I", data, 8)[0] > len(data):
        raise InputError("It is cut short. Copy or export it again.")
    end = 20 + struct.unpack_from("<I", data, 12)[0]
    return data[20:end], data[end + 8 :] if data[end + 4 : end + 8] == b"BIN\0" else None


def _scaled(values: np.ndarray) -> np.ndarray:
    return (
        values
        if values.dtype.kind == "f"
        else np.maximum(values / np.float32(np.iinfo(values.dtype).max), -1)
    )

"""The containers: a binary glTF, plain or meshopt-compressed, and the b3dm that wraps one."""

import struct
from typing import Any

import meshopt
import numpy as np
import orjson

VERTICES, INDICES = 34962, 34963
_MESHOPT = "EXT_meshopt_compression"
# Good to about two degrees, and exact along the axes.
_NORMAL_BITS = 6
_COMPONENT_TYPES = {"i1": 5120, "u1": 5121, "u2": 5123, "u4": 5125, "f4": 5126}
_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4"}


class Glb:
    """A glTF document and its buffer, filled piece by piece."""

    def __init__(self, compressed: bool) -> None:
        self.compressed = compressed
        self.document: dict[str, Any] = {"asset": {"version": "2.0", "generator": "hss"}}
        self._buffer = bytearray()
        self._decoded_length = 0

    def add(self, kind: str, item: dict[str, Any]) -> int:
        items = self.document.setdefault(kind, [])
        items.append(item)
        return len(items) - 1

    def add_once(self, kind: str, item: dict[str, Any]) -> int:
        items = self.document.get(kind, [])
        return items.index(item) if item in items else self.add(kind, item)

    def use(self, extension: str, required: bool = False) -> None:
        for kind in ("extensionsUsed", "extensionsRequired")[: 1 + required]:
            if extension not in self.document.setdefault(kind, []):
                self.document[kind].append(extension)

    def add_bytes(self, data: bytes) -> int:
        """A buffer view that is stored as it is."""
        return self.add("bufferViews", self._store(data))

    def add_indices(self, indices: np.ndarray) -> int:
        # The largest value of a type restarts a strip, so it cannot be an index.
        indices = indices.astype("u2" if indices.max() < 0xFFFF else "u4")
        return self._add_accessor(
            self._add_view(indices, "TRIANGLES", INDICES), indices.dtype, len(indices), 1
        )

    def add_attribute(
        self,
        rows: np.ndarray,
        *,
        target: int | None = VERTICES,
        bounded: bool = False,
        normalized: bool = False,
    ) -> int:
        """An accessor for (n, k) values, with each row padded to four bytes."""
        count, width = rows.shape
        padded = np.zeros((count, width + -width % (4 // rows.itemsize)), rows.dtype)
        padded[:, :width] = rows
        extra = (_bounds(rows) if bounded else {}) | ({"normalized": True} if normalized else {})
        return self._add_accessor(
            self._add_view(padded, "ATTRIBUTES", target), rows.dtype, count, width, extra
        )

    def add_fixed_point(self, mantissas: np.ndarray, exponent: int, *, bounded: bool = False) -> int:
        """A float accessor for `mantissas * 2**exponent`, of 24 bits each, compressed as integers."""
        values = np.ldexp(mantissas.astype(np.float32), exponent)
        if not self.compressed:
            return self.add_attribute(values, bounded=bounded)
        packed = np.ascontiguousarray(mantissas.astype(np.int32) & 0xFFFFFF | np.int32(exponent << 24))
        view = self._add_view(packed, "ATTRIBUTES", VERTICES, "EXPONENTIAL")
        return self._add_accessor(
            view, values.dtype, len(values), values.shape[1], _bounds(values) if bounded else {}
        )

    def add_normals(self, normals: np.ndarray) -> int:
        if not self.compressed:
            return self.add_attribute(normals)
        self.use("KHR_mesh_quantization", required=True)
        padded = np.zeros((len(normals), 4), np.float32)
        padded[:, :3] = normals
        view = self._add_view(
            meshopt.encode_filter_oct(padded, 4, _NORMAL_BITS), "ATTRIBUTES", VERTICES, "OCTAHEDRAL"
        )
        return self._add_accessor(view, np.dtype("i1"), len(normals), 3, {"normalized": True})

    def to_bytes(self) -> bytes:
        buffer = _pad(bytes(self._buffer), b"\0")
        buffers: list[dict[str, Any]] = [{"byteLength": len(buffer)}]
        if self._decoded_length:
            buffers.append({"byteLength": self._decoded_length, "extensions": {_MESHOPT: {"fallback": True}}})
        # With the 28 bytes of headers, the buffer starts on a multiple of eight.
        text = _pad(orjson.dumps({**self.document, "buffers": buffers}), b" ", after=28)
        head = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + len(buffer), len(text), b"JSON")
        return b"".join([head, text, struct.pack("<I4s", len(buffer), b"BIN\0"), buffer])

    def _store(self, data: bytes) -> dict[str, Any]:
        self._buffer += bytes(-len(self._buffer) % 8)
        place = {"buffer": 0, "byteOffset": len(self._buffer), "byteLength": len(data)}
        self._buffer += data
        return place

    def _add_view(
        self, rows: np.ndarray, mode: Any, target: int | None, codec_filter: str | None = None
    ) -> int:
        stride = rows.nbytes // len(rows)
        if self.compressed:
            self.use(_MESHOPT, required=True)
            encoded = self._store(meshopt.encode_gltf_buffer(rows, mode))
            encoded |= {"byteStride": stride, "count": len(rows), "mode": mode}
            if codec_filter:
                encoded["filter"] = codec_filter
            view = {"buffer": 1, "byteOffset": self._decoded_length, "byteLength": rows.nbytes}
            self._decoded_length += rows.nbytes + -rows.nbytes % 8
            return self.add(
                "bufferViews", view | _layout(target, stride) | {"extensions": {_MESHOPT: encoded}}
            )
        return self.add("bufferViews", self._store(rows.tobytes()) | _layout(target, stride))

    def _add_accessor(
        self, view: int, dtype: np.dtype, count: int, width: int, extra: dict[str, Any] | None = None
    ) -> int:
        kind = {"componentType": _COMPONENT_TYPES[dtype.str[1:]], "type": _TYPES[width]}
        return self.add("accessors", {"bufferView": view, "count": count, **kind, **(extra or {})})


def wrap_b3dm(glb: bytes, batch_table: dict[str, list[Any]], batch_length: int) -> bytes:
    features = _pad(orjson.dumps({"BATCH_LENGTH": batch_length}), b" ", after=28)
    batches = _pad(orjson.dumps(batch_table), b" ")
    length = 28 + len(features) + len(batches) + len(glb)
    head = struct.pack("<4s6I", b"b3dm", 1, length, len(features), 0, len(batches), 0)
    return b"".join([head, features, batches, glb])


def _layout(target: int | None, stride: int) -> dict[str, int]:
    if target is None:
        return {}
    return {"target": target, "byteStride": stride} if target == VERTICES else {"target": target}


def _bounds(rows: np.ndarray) -> dict[str, Any]:
    return {"min": [axis.min().item() for axis in rows.T], "max": [axis.max().item() for axis in rows.T]}


def _pad(data: bytes, filler: bytes, after: int = 0) -> bytes:
    return data + filler * (-(after + len(data)) % 8)

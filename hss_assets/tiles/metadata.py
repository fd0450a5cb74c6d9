"""What a pick returns: a tile's rows of properties, for EXT_structural_metadata or a batch table."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from hss_assets.tiles.arrays import starts_of
from hss_assets.tiles.glb import Glb
from hss_assets.tiles.meshes import Meshes

_NO_NUMBER = -1e300
_INT32 = np.iinfo(np.int32)


def property_columns(meshes: Meshes) -> dict[str, np.ndarray]:
    """Each property in one type for the whole source: uint32 ids, int32, float64 with NaN, or objects."""
    columns = {name: _column(values) for name, values in meshes.properties.items() if name != "FeatureID"}
    return {"FeatureID": np.asarray(meshes.feature_ids, np.uint32), **columns}


def batch_table(columns: dict[str, np.ndarray]) -> dict[str, list[Any]]:
    return {name: column.tolist() for name, column in columns.items()}


def add_property_table(glb: Glb, columns: dict[str, np.ndarray]) -> None:
    kinds: dict[str, dict[str, Any]] = {}
    stored: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        if column.dtype == object:
            texts = [(text or "").encode() for text in column]
            if not any(texts):
                continue
            offsets = starts_of(np.array([len(text) for text in texts])).astype("u4")
            kinds[name] = {"type": "STRING"} | ({} if all(texts) else {"noData": ""})
            stored[name] = {
                "values": glb.add_bytes(b"".join(texts)),
                "stringOffsets": glb.add_bytes(offsets.tobytes()),
            }
        else:
            missing = ~np.isfinite(column)
            kinds[name] = {"type": "SCALAR", "componentType": column.dtype.name.upper()}
            if missing.any():
                kinds[name]["noData"] = _NO_NUMBER
                column = np.where(missing, _NO_NUMBER, column)
            stored[name] = {"values": glb.add_bytes(column.tobytes())}
    glb.use("EXT_structural_metadata")
    glb.document["extensions"] = {
        "EXT_structural_metadata": {
            "schema": {"id": "hss", "classes": {"feature": {"properties": kinds}}},
            "propertyTables": [
                {"class": "feature", "count": len(columns["FeatureID"]), "properties": stored}
            ],
        }
    }


def _column(values: Sequence[Any] | np.ndarray) -> np.ndarray:
    items = values.tolist() if isinstance(values, np.ndarray) else list(values)
    kinds = set(map(type, items))
    if not all(issubclass(kind, Real) for kind in kinds - {type(None)}) or kinds == {type(None)}:
        return np.array([None if item is None or item != item else str(item) for item in items], object)
    numbers = np.array(items, np.float64)
    # Viewers turn 64-bit integers into BigInt, which their styles cannot compare with a number.
    whole = all(issubclass(kind, Integral) for kind in kinds) and np.abs(numbers).max() <= _INT32.max
    return numbers.astype(np.int32) if whole else numbers

"""One side of a comparison: the rows of a revision's models as whole arrays, in their place on the Earth."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from hss_assets.bim.data.tables import pick
from hss_assets.bim.differences.snapshots import SCHEMA, read_snapshot
from hss_assets.bim.placement.frame import Frame
from hss_assets.bim.revisions.contents import Contents
from hss_assets.bim.revisions.history import ModelRecord


def sides_of(
    contents: Contents, old: Mapping[str, ModelRecord], new: Mapping[str, ModelRecord]
) -> tuple["Side", "Side"]:
    """Without the files that are the same in both."""
    same = {
        file
        for file in old.keys() & new.keys()
        if (old[file].snapshot, old[file].frame) == (new[file].snapshot, new[file].frame)
    }
    before, after = ({file: own[file] for file in own if file not in same} for own in (old, new))
    return Side(contents, before), Side(contents, after)


class Side:
    def __init__(self, contents: Contents, models: Mapping[str, ModelRecord]) -> None:
        self._contents, self.files = contents, list(models)
        tables = [read_snapshot(contents.read(model.snapshot)) for model in models.values()]
        self.table = pa.concat_tables(tables) if tables else pa.Table.from_pylist([], SCHEMA)
        self.file_rows = np.repeat(np.arange(len(tables)), np.array([len(one) for one in tables], int))
        self.frames = [_frame(model.frame) if model.frame else None for model in models.values()]
        self.kinds = self.table["kind"].to_numpy()
        numbers = self.table["shape"].combine_chunks().flatten().to_numpy(zero_copy_only=False)
        numbers = numbers.reshape(-1, SCHEMA.field("shape").type.list_size)
        self.low, self.high = numbers[:, :3], numbers[:, 3:6]
        self.area, self.centroid = numbers[:, 6], numbers[:, 7:10]
        self._covariance = np.nan_to_num(numbers[:, 10:]).reshape(-1, 3, 3)
        self.size, self.centre = self.high - self.low, (self.low + self.high) / 2
        self.has_shape = ~np.isnan(self.area)
        self._texts: dict[str, list[Any]] = {}

    def __len__(self) -> int:
        return len(self.table)

    def texts(self, column: str) -> list[Any]:
        if column not in self._texts:
            self._texts[column] = self.table[column].to_pylist()
        return self._texts[column]

    def feature_ids(self, models: Mapping[str, ModelRecord]) -> np.ndarray:
        """0 for a row that has none."""
        ids, rows = np.zeros(len(self), np.int64), self.table["element_row"].to_numpy()
        for index, file in enumerate(self.files):
            if kept := models[file].feature_ids:
                own = self.file_rows == index
                ids[own] = pick(np.frombuffer(self._contents.read(kept), "<i8"), rows[own], 0)
        return ids

    @cached_property
    def spreads(self) -> tuple[np.ndarray, np.ndarray]:
        """How far the surface lies from its centroid: along its own axes, and as a tensor in the model's."""
        values, vectors = np.linalg.eigh(self._covariance)
        radii = np.sqrt(np.maximum(values, 0))
        return radii, (vectors * radii[:, None, :]) @ vectors.transpose(0, 2, 1)

    @cached_property
    def on_earth(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Earth-centred: the middle of each row's box, its centroid, and its model's axes as rows."""
        centres, centroids = self.centre.copy(), self.centroid.copy()
        axes = np.tile(np.eye(3), (len(self), 1, 1))
        for index, frame in enumerate(self.frames):
            own = (self.file_rows == index) & np.isfinite(self.centre).all(axis=1)
            if frame and own.any():
                tripod = frame.to_ecef(np.median(centres[own], axis=0) + np.eye(4, 3, -1), None)
                steps = tripod[1:] - tripod[0]
                axes[own] = steps / np.linalg.norm(steps, axis=1, keepdims=True)
                centres[own] = frame.to_ecef(centres[own], None)
                if (shaped := own & self.has_shape).any():
                    centroids[shaped] = frame.to_ecef(centroids[shaped], None)
        return centres, centroids, axes

    @cached_property
    def spread_on_earth(self) -> np.ndarray:
        axes = self.on_earth[2]
        return axes.transpose(0, 2, 1) @ self.spreads[1] @ axes


def _frame(fields: Mapping[str, Any]) -> Frame:
    plain: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
    return Frame(**plain)

"""One file's data in coordinates that all the files of its group share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from hss_assets.bim.data.tables import GROSS_AREA, OUTDOORS, ModelData, pick
from hss_assets.bim.model_cache import CachedModel
from hss_assets.bim.placement.frame import Frame
from hss_assets.geo.crs import LonLat

_METRES_PER_DEGREE = 111_200


@dataclass(frozen=True, eq=False)
class PlacedModel:
    file: str
    model: CachedModel
    feature_ids: np.ndarray
    frame: Frame | None
    """None if it has no shape to place."""
    geoid_grid: Path | None
    origin: LonLat

    @cached_property
    def data(self) -> ModelData:
        return self.model.data()

    def place(self, points: np.ndarray) -> np.ndarray:
        """About so many metres east and north of the origin, and the height above the ellipsoid; or NaN."""
        placed = np.full(points.shape, np.nan)
        known = np.isfinite(points).all(axis=1)
        if self.frame and known.any():
            found = self.frame.to_geodetic(points[known], self.geoid_grid)
            degrees = (found[:, :2] - self.origin + 180) % 360 - 180
            found[:, :2] = degrees * _METRES_PER_DEGREE * (np.cos(np.radians(self.origin[1])), 1)
            placed[known] = found
        return placed

    def heights_m(self, z: np.ndarray) -> np.ndarray:
        """Above the ellipsoid, in the model's middle."""
        at = np.tile(self.model.summary.centre_m[:2], (len(z), 1))
        return self.place(np.column_stack([at, z]))[:, 2]

    def rows(self, table: str, of: str = "objects") -> np.ndarray:
        return getattr(self.data, of)[f"{table}_row"].to_numpy()

    @cached_property
    def drawn_boxes(self) -> np.ndarray:
        """(objects, 2, 3), in model coordinates."""
        return pick(self.model.boxes_m().transpose(1, 0, 2), self.rows("element"), np.nan)

    @cached_property
    def is_drawn(self) -> np.ndarray:
        return ~np.isnan(self.drawn_boxes[:, 0, 0])

    @cached_property
    def boxes(self) -> np.ndarray:
        """An object that is not drawn has the box of its parts, or else its position."""
        boxes, parents = self.drawn_boxes.copy(), self.rows("parent")
        parts = np.flatnonzero(self.is_drawn)
        wholes = parents[parts]
        while (open_ended := (wholes >= 0) & ~self.is_drawn[wholes]).any():
            parts, wholes = parts[open_ended], wholes[open_ended]
            np.fmin.at(boxes[:, 0], wholes, boxes[parts, 0])
            np.fmax.at(boxes[:, 1], wholes, boxes[parts, 1])
            wholes = parents[wholes]
        positions = np.column_stack([self.data.objects[axis].to_numpy() for axis in "xyz"])
        return np.where(np.isnan(boxes), positions[:, None], boxes)

    @cached_property
    def centres(self) -> np.ndarray:
        return self.place(self.boxes.mean(axis=1))

    @cached_property
    def outlines(self) -> np.ndarray:
        """Of its rooms, in model coordinates."""
        return shapely.from_wkb(self.data.spaces["footprint"].to_numpy())

    @cached_property
    def is_indoors(self) -> np.ndarray:
        """Which of its spaces are neither outdoors nor gross areas."""
        kinds = self.texts("predefined_type", "spaces")
        return np.array([kind not in (GROSS_AREA, OUTDOORS) for kind in kinds], bool)

    def placed_outlines(self) -> np.ndarray:
        return shapely.transform(self.outlines, lambda plan: self.place(np.insert(plan, 2, 0, axis=1))[:, :2])

    @cached_property
    def room_centres(self) -> np.ndarray:
        """(2, rooms, 3): the middles of their floors and of their ceilings."""
        plan = shapely.bounds(self.outlines).reshape(-1, 2, 2).mean(axis=1)
        heights = (self.data.spaces[name].to_numpy() for name in ("low_z", "high_z"))
        return np.array([self.place(np.column_stack([plan, z])) for z in heights])

    def texts(self, column: str, of: str) -> list[str | None]:
        table: pa.Table = getattr(self.data, of)
        return table[column].to_pylist()

"""The boxes of a few elements of each model, by which a renamed group is known when its GlobalIds are new."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from hss_assets.bim.georeference import Point
from hss_assets.bim.recurring_elements import Boxes
from hss_assets.bim.sizes import FORMAT_VERSION, SAMPLES
from hss_assets.storage.json_store import read_versioned, write_versioned

_ELEMENTS = 64


@dataclass(frozen=True)
class Sample:
    boxes: Boxes
    elements: int  # how many it stands for


class _Model(BaseModel):
    elements: int
    axes: tuple[Point, Point, Point]
    boxes: list[tuple[int, Point, Point]]

    def as_sample(self) -> Sample:
        labels, sizes_m, centres_m = zip(*self.boxes, strict=True)
        arrays = np.array(labels, np.uint64), np.array(sizes_m), np.array(centres_m), np.array(self.axes)
        return Sample(Boxes(*arrays), self.elements)


def read_samples(kept: Path) -> dict[str, Sample]:
    def build(models: dict[str, object]) -> dict[str, Sample]:
        return {file: _Model.model_validate(model).as_sample() for file, model in models.items()}

    mend = "Delete it; it only serves to notice a group that was renamed."
    return read_versioned(build, kept / SAMPLES, FORMAT_VERSION, mend) or {}


def write_samples(kept: Path, models: Mapping[str, Boxes]) -> None:
    described = {}
    for file, boxes in models.items():
        few = boxes.sample(_ELEMENTS)
        rows = zip(
            few.labels.tolist(), few.sizes_m.round(5).tolist(), few.centres_m.round(5).tolist(), strict=True
        )
        described[file] = {"elements": len(boxes), "axes": few.axes.round(9).tolist(), "boxes": list(rows)}
    write_versioned(kept / SAMPLES, FORMAT_VERSION, {"models": described})

"""Files of a group that hold the same elements, as a revision left beside its original does.

Some exporters make up new GlobalIds each time, so an element is also known by its class and its box.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hss_assets.bim.formats import FORMATS, suffix_of
from hss_assets.bim.model_cache import CachedModel
from hss_assets.bim.notices import Notice
from hss_assets.bim.placement.frame import Placement

_CELL_M = 0.02
# So that no round length lies on the edge of a cell, where the least noise would decide.
_CELL_OFFSET = 0.381966
_FEW, _MANY = 3, 10


@dataclass(frozen=True)
class Duplicate:
    first: str
    second: str
    elements: int

    @property
    def notice(self) -> Notice:
        return Notice(
            "duplicates",
            f"holds {self.elements:,} of the same elements as {self.first}, and both are drawn. If one is a "
            "revision of the other, remove the older.",
            self.second,
        )

    @property
    def doubt(self) -> str:
        return (
            f"{self.first} and {self.second} hold {self.elements:,} of the same elements, which would be "
            "drawn and counted twice. If one is a revision of the other, remove the older."
        )


def find_duplicates(
    models: Mapping[str, CachedModel], placements: Mapping[str, Placement]
) -> list[Duplicate]:
    """Discipline models share a few elements, such as an origin marker. A revision shares most."""
    if len(models) < 2:
        return []
    ids: dict[str, set[Hashable]] = {}
    shapes: dict[str, set[Hashable]] = {}
    for file, model in models.items():
        elements = model.elements()
        names, classes = (elements[column].to_pylist() for column in ("global_id", "class"))
        boxes = _boxes(model, placements[file]) if file in placements else [None] * len(names)
        if FORMATS[suffix_of(file)].local_ids:
            ids[file] = {pair for pair in zip(names, boxes, strict=True) if any(pair)}
        else:
            ids[file] = set(filter(None, names))
        shapes[file] = {pair for pair in zip(classes, boxes, strict=True) if pair[1]}
    counts = {
        files: count
        for files, count, _, larger in _overlaps(shapes)
        # An engineer's walls and slabs may well have the boxes of the architect's.
        if count > larger / 2 and count >= _FEW
    }
    for files, count, smaller, larger in _overlaps(ids):
        if count >= larger / 2 or count >= max(smaller / 2, _MANY):
            counts[files] = max(count, counts.get(files, 0))
    found: dict[str, Duplicate] = {}
    for (first, second), count in sorted(counts.items()):
        found.setdefault(second, Duplicate(first, second, count))
    return list(found.values())


def _boxes(model: CachedModel, placement: Placement) -> list[bytes | None]:
    """Each element's size and its place on Earth, rounded."""
    low, high = model.boxes_m()
    drawn = ~np.isnan(low[:, 0])
    centres = placement.frame.to_ecef(
        np.where(drawn[:, None], (low + high) / 2, model.summary.centre_m), None
    )
    cells = np.floor(np.nan_to_num(np.hstack([centres, high - low])) / _CELL_M + _CELL_OFFSET) + 0.0
    return [row.tobytes() if is_drawn else None for row, is_drawn in zip(cells, drawn, strict=True)]


def _overlaps(keys: Mapping[str, set[Hashable]]) -> Iterator[tuple[tuple[str, str], int, int, int]]:
    """Each two files that share keys: how many, and how many the smaller and the larger have."""
    holders: dict[Hashable, list[str]] = defaultdict(list)
    for file, own in keys.items():
        for key in own:
            holders[key].append(file)
    shared: Counter[tuple[str, str]] = Counter()
    for files, count in Counter(map(tuple, holders.values())).items():
        shared.update(dict.fromkeys(combinations(files, 2), count))
    for pair, count in shared.items():
        smaller, larger = sorted(len(keys[file]) for file in pair)
        yield pair, count, smaller, larger

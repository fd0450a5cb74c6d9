"""Files of a group that hold the same elements, as a revision left beside its original does.

Some exporters make up new GlobalIds each time, so an element is also known by its class and its box.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hss_assets.bim.formats import FORMATS, suffix_of
from hss_assets.bim.model_cache import CachedModel
from hss_assets.bim.notices import Notice
from hss_assets.bim.placement.frame import Placement
from hss_assets.bim.recurring_elements import Boxes, boxes_of, count_twins

_FEW, _MANY = 3, 10
_NEARLY_ALL = 0.75

_Overlap = tuple[tuple[str, str], int, int, int]
"""Two files, how many elements they share, and how many the smaller and the larger have."""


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
    models: Mapping[str, CachedModel], placements: Mapping[str, Placement], boxes: Mapping[str, Boxes]
) -> list[Duplicate]:
    """Discipline models share a few elements, such as an origin marker. A revision shares most."""
    if len(models) < 2:
        return []
    counts: dict[tuple[str, str], int] = {}

    def note(files: tuple[str, str], count: int) -> None:
        counts[files] = max(count, counts.get(files, 0))

    for files, count, smaller, larger in _twins(boxes):
        # An engineer's walls and slabs may well have the boxes of the architect's, every one of them.
        is_one_trade = len({models[file].summary.content.discipline for file in files}) == 1
        has_grown = is_one_trade and count >= max(smaller * _NEARLY_ALL, _MANY)
        if has_grown or (count > larger / 2 and count >= _FEW):
            note(files, count)
    local = [file for file in models if FORMATS[suffix_of(file)].local_ids]
    named = {
        file: boxes_of(models[file], placements[file].frame, "global_id") for file in local if file in boxes
    }
    ids = {
        file: set(filter(None, model.elements()["global_id"].to_pylist()))
        for file, model in models.items()
        if file not in local
    }
    for files, count, smaller, larger in (*_shared_ids(ids), *_twins(named)):
        if count >= larger / 2 or count >= max(smaller / 2, _MANY):
            note(files, count)
    found: dict[str, Duplicate] = {}
    for (first, second), count in sorted(counts.items()):
        found.setdefault(second, Duplicate(first, second, count))
    return list(found.values())


def _twins(boxes: Mapping[str, Boxes]) -> Iterator[_Overlap]:
    files = list(boxes)
    lows, highs = np.reshape([own.bounds_m for own in boxes.values()], (-1, 2, 3)).transpose(1, 0, 2)
    for row, second in enumerate(files):
        for other in np.flatnonzero(((lows[:row] <= highs[row]) & (highs[:row] >= lows[row])).all(axis=1)):
            smaller, larger = sorted((boxes[files[other]], boxes[second]), key=len)
            if count := count_twins(smaller, larger):
                yield (files[other], second), count, len(smaller), len(larger)


def _shared_ids(ids: Mapping[str, set[str]]) -> Iterator[_Overlap]:
    holders: dict[str, list[str]] = defaultdict(list)
    for file, own in ids.items():
        for key in own:
            holders[key].append(file)
    shared: Counter[tuple[str, str]] = Counter()
    for files, count in Counter(map(tuple, holders.values())).items():
        shared.update(dict.fromkeys(combinations(files, 2), count))
    for pair, count in shared.items():
        smaller, larger = sorted(len(ids[file]) for file in pair)
        yield pair, count, smaller, larger

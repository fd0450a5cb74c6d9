"""Files of a group that hold the same elements, as a revision left beside its original does."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import pyarrow as pa

from hss_assets.bim.formats import FORMATS, suffix_of
from hss_assets.bim.notices import Notice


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


def find_duplicates(elements: Mapping[str, pa.Table]) -> list[Duplicate]:
    """Discipline models share a few elements, such as an origin marker. A revision shares most."""
    holders: dict[str | int, list[str]] = defaultdict(list)
    sizes = {}
    for file, table in elements.items():
        distinct = table["global_id"].drop_null().unique().to_pylist()
        if FORMATS[suffix_of(file)].local_ids:
            pairs = zip(table["global_id"].to_pylist(), table["footprint"].to_pylist(), strict=True)
            distinct = {hash(pair) for pair in pairs if any(pair)}
        sizes[file] = len(distinct)
        for global_id in distinct:
            holders[global_id].append(file)
    shared: Counter[tuple[str, str]] = Counter()
    for files, count in Counter(map(tuple, holders.values())).items():
        shared.update(dict.fromkeys(combinations(files, 2), count))
    found: dict[str, Duplicate] = {}
    for (first, second), count in sorted(shared.items()):
        smaller, larger = sorted((sizes[first], sizes[second]))
        if count >= larger / 2 or count >= max(smaller / 2, 10):
            found.setdefault(second, Duplicate(first, second, count))
    return list(found.values())

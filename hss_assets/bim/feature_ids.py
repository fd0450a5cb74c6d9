"""Small numbers for a group's elements, which they keep from one build to the next.

GlobalIds cannot serve: they repeat, between files and within one. A number is never given to another
element, so a link to an element that was removed finds nothing, and works again if the element returns.

A revision that is put beside its original needs numbers of its own while both are drawn. Those are stand-ins:
once the original has gone, its elements have their old numbers again.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import product
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from hss_assets.storage.json_store import read_versioned, write_versioned

FORMAT_VERSION = 1
REGISTER = "feature_ids.json"

Identity = tuple[str, str, str]
"""GlobalId, file and name."""


class _Register(BaseModel):
    elements: list[Identity]  # the element whose FeatureID is 1 comes first
    stand_ins: set[int] = set()  # rows of `elements`


def assign_feature_ids(
    register: Path, elements: Mapping[str, pa.Table], revisions: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """The FeatureIDs of each file's elements. The register is on disk before they are used anywhere.

    `revisions` are the files that hold much the same elements as another.
    """
    stored = _load(register)
    known = stored.elements
    wanted: list[Identity] = [
        (global_id or f"name:{name}", file, name or "")
        for file, table in elements.items()
        for global_id, name in zip(table["global_id"].to_pylist(), table["name"].to_pylist(), strict=True)
    ]
    rows = _match(wanted, known, stored.stand_ins)
    if any(row >= len(known) or known[row] != identity for row, identity in zip(rows, wanted, strict=True)):
        updated = dict(enumerate(known)) | dict(zip(rows, wanted, strict=True))
        earlier = {global_id for global_id, _, _ in known}
        stand_ins = stored.stand_ins | {
            row
            for row, (global_id, file, _) in zip(rows, wanted, strict=True)
            if row >= len(known) and file in revisions and global_id in earlier
        }
        numbered = [updated[row] for row in range(len(updated))]
        write_versioned(register, FORMAT_VERSION, {"elements": numbered, "stand_ins": sorted(stand_ins)})
    ends = np.cumsum([len(table) for table in elements.values()])
    return dict(zip(elements, np.split(np.array(rows, np.int64) + 1, ends[:-1]), strict=True))


def read_register(register: Path) -> list[Identity]:
    """Every element that the group has ever had."""
    return _load(register).elements


def _match(wanted: list[Identity], known: list[Identity], stand_ins: set[int]) -> list[int]:
    """Each element's row in the register: as it was, else renamed, else moved to another file, else new."""
    rows: dict[int, int] = {}
    likenesses = (itemgetter(0, 1, 2), itemgetter(0, 1), itemgetter(0, 2), itemgetter(0))
    for barred, compared in product((stand_ins, set()) if stand_ins else (stand_ins,), likenesses):
        if len(rows) in (len(wanted), len(known)):
            break
        taken = barred.union(rows.values())
        free: dict[object, list[int]] = defaultdict(list)
        for row in reversed(range(len(known))):
            if row not in taken:
                free[compared(known[row])].append(row)
        for index, identity in enumerate(wanted):
            if index not in rows and (candidates := free.get(compared(identity))):
                rows[index] = candidates.pop()
    new_rows = iter(range(len(known), len(known) + len(wanted)))
    matched = [rows[index] if index in rows else next(new_rows) for index in range(len(wanted))]
    # Twins can be told apart only by their order, so their rows must be in that order.
    twins = {identity for identity, count in Counter(wanted).items() if count > 1}
    indices = [index for index, identity in enumerate(wanted) if identity in twins]
    by_row = sorted((wanted[index], matched[index]) for index in indices)
    for index, (_, row) in zip(sorted(indices, key=wanted.__getitem__), by_row, strict=True):
        matched[index] = row
    return matched


def _load(register: Path) -> _Register:
    mend = "Restore it from a back-up, or delete it to number the elements afresh."
    return read_versioned(_Register, register, FORMAT_VERSION, mend) or _Register(elements=[])

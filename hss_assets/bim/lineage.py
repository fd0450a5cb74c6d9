"""Whether a group is one whose folder has gone, under a new name."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from hss_assets.bim.feature_ids import REGISTER, read_register
from hss_assets.bim.formats import FORMATS, suffix_of
from hss_assets.bim.sizes import Size, read_size
from hss_assets.files.atomic import write_atomically

_NEARLY_ALL = 0.9
# Fewer names than this, such as "Cube", may well match by chance.
_TELLING_NAMES = 10


def inherit(
    kept: Path, orphans: Sequence[Path], models: Collection[str], elements: Mapping[str, pa.Table]
) -> tuple[Path, ...]:
    """The orphans' kept folders whose models have come here. A new group takes over the largest's FeatureIDs.

    `models` are content hashes.
    """
    own = read_size(kept) if orphans else None
    found = {}
    for orphan in orphans:
        if (size := read_size(orphan)) and size.models:
            have_come = set(models).difference(own.models if own else ()).issuperset(size.models)
            if have_come or (own is None and _has_its_elements(orphan, size, elements)):
                found[orphan] = size.elements
    if found and own is None and (register := max(found, key=found.__getitem__) / REGISTER).exists():
        write_atomically(kept / REGISTER, register.read_bytes())
    return tuple(found)


def _has_its_elements(orphan: Path, size: Size, elements: Mapping[str, pa.Table]) -> bool:
    """For a folder that was renamed and edited at once. Two groups may share a site model and no more."""
    here = {file: set(table["global_id"].to_pylist()) for file, table in elements.items()}
    unique = set().union(*(ids for file, ids in here.items() if not FORMATS[suffix_of(file)].local_ids))
    known = read_register(orphan / REGISTER)
    by_id = sum(global_id in unique for global_id, _, _ in known)
    by_name = sum(global_id not in unique and global_id in here.get(file, ()) for global_id, file, _ in known)
    shared = by_id + (by_name if by_name >= _TELLING_NAMES else 0)
    has_its_files = all(file in here or global_id in unique for global_id, file, _ in known)
    return shared > size.elements * (0.5 if has_its_files else _NEARLY_ALL)

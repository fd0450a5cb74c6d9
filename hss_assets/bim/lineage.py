"""Whether a group is one whose folder has gone, under a new name."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from hss_assets.bim.feature_ids import REGISTER, read_register
from hss_assets.bim.formats import FORMATS, suffix_of
from hss_assets.bim.recurring_elements import Boxes, count_twins
from hss_assets.bim.samples import read_samples
from hss_assets.bim.sizes import Size, read_size
from hss_assets.storage.atomic import write_atomically

_A_PART, _NEARLY_ALL = 0.1, 0.9
# Fewer boxes than this, or names such as "Cube", may well match by chance.
_TELLING = 10


def inherit(
    kept: Path,
    orphans: Sequence[Path],
    models: Collection[str],
    elements: Mapping[str, pa.Table],
    boxes: Mapping[str, Boxes],
) -> tuple[Path, ...]:
    """The orphans' kept folders whose models have come here. A new group takes over the largest's FeatureIDs.

    `models` are content hashes.
    """
    own = read_size(kept) if orphans else None
    found = {}
    for orphan in orphans:
        if (size := read_size(orphan)) and size.models:
            have_come = set(models).difference(own.models if own else ()).issuperset(size.models)
            if have_come or (own is None and _has_its_elements(orphan, size, elements, boxes)):
                found[orphan] = size.elements
    if found and own is None and (register := max(found, key=found.__getitem__) / REGISTER).exists():
        write_atomically(kept / REGISTER, register.read_bytes())
    return tuple(found)


def _has_its_elements(
    orphan: Path, size: Size, elements: Mapping[str, pa.Table], boxes: Mapping[str, Boxes]
) -> bool:
    """For a folder that was renamed and edited at once: files may have come or gone, but not both.

    Or else two buildings that share a site model would pass for one.
    """
    known = read_register(orphan / REGISTER)
    old_ids = {global_id for global_id, _, _ in known}
    old_names = {(global_id, file) for global_id, file, _ in known}
    recurring: Counter[str] = Counter()  # by new file
    unique: set[str] = set()
    for file, table in elements.items():
        ids = table["global_id"].to_pylist()
        if not FORMATS[suffix_of(file)].local_ids:
            unique.update(ids)
            recurring[file] = sum(global_id in old_ids for global_id in ids)
        elif (count := sum((name, file) in old_names for name in ids)) >= _TELLING:
            recurring[file] = count
    found_files = set(elements)
    for old_file, sample in read_samples(orphan).items():
        for file, own in boxes.items():
            if (count := count_twins(sample.boxes, own)) >= _TELLING:
                found_files.add(old_file)
                recurring[file] = max(recurring[file], count * sample.elements // len(sample.boxes))
    share = recurring.total() / max(size.elements, 1)
    none_has_come = all(recurring[file] >= len(table) / 2 for file, table in elements.items())
    none_has_gone = all(file in found_files or global_id in unique for global_id, file, _ in known)
    return share > (_A_PART if none_has_come else 0.5 if none_has_gone else _NEARLY_ALL)

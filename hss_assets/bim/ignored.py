"""Which files of a group count. Documents and photos do not, so that a note or a snapshot starts no run."""

import re
from functools import lru_cache
from pathlib import Path

from hss_assets.bim.formats import FORMATS, is_photo, matters, suffix_of
from hss_assets.reconcile.listing import Entry, Listing, list_folder

_HEAD_BYTES = 2048
_NUMBER = rb"[-+]?[\d.]*\d\.?(?:[eE][-+]?\d+)?"
_POINT = re.compile(rb"(?:[\w.]+[ \t,;]+)?%s(?:[ \t,;]+%s){2}(?:[ \t,;].*)?" % (_NUMBER, _NUMBER))
_LONGEST_POINT = 300


def list_group(folder: Path) -> Listing:
    """Photos count only where a model may have them as its textures."""
    listing = list_folder(folder, lambda name: matters(name) or suffix_of(name) == ".txt")
    known = (FORMATS.get(suffix_of(entry.path)) for entry in listing.entries)
    has_textures = any(one and one.has_textures for one in known)

    def counts(entry: Entry) -> bool:
        if not matters(entry.path):
            return _lists_points(folder, entry)
        return has_textures or not is_photo(entry.path)

    return listing.only(counts)


@lru_cache(maxsize=65_536)
def _lists_points(folder: Path, entry: Entry) -> bool:
    """Scanners and surveyors write plain text too."""
    try:
        with (folder / entry.path).open("rb") as file:
            lines = file.read(_HEAD_BYTES).splitlines()
    except OSError:
        return False
    return sum(bool(_POINT.fullmatch(line.strip()[:_LONGEST_POINT])) for line in lines) > len(lines) / 2

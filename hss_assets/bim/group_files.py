"""Which files of a group count, and why others are not read. A note or a photo starts no run."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path, PurePosixPath

from hss_assets.bim.formats import (
    BINZ,
    FORMATS,
    GROUP_FILE,
    IDS,
    POINT_CLOUDS,
    POSITION_FILES,
    PRJ_FILE,
    UNREADABLE,
    ZIP,
    at_top,
    is_photo,
    matters,
    suffix_of,
)
from hss_assets.bim.notices import Notice
from hss_assets.reconcile.listing import Entry, Listing, list_folder
from hss_assets.storage.names import printable

_ARCHIVES = (".7z", ".rar", ".tar", ".gz", ".tgz")
_HEAD_BYTES = 2048
_NUMBER = rb"[-+]?[\d.]*\d\.?(?:[eE][-+]?\d+)?"
_POINT = re.compile(rb"(?:[\w.]+[ \t,;]+)?%s(?:[ \t,;]+%s){2}(?:[ \t,;].*)?" % (_NUMBER, _NUMBER))
_LONGEST_POINT = 300


def explain_unread(files: Collection[str], used: Collection[str]) -> Iterator[Notice]:
    """`used` are those that a model refers to."""
    placing = (at_top(files, PRJ_FILE), at_top(files, GROUP_FILE))
    # It may be given the whole folder, and what it reads there is not known.
    has_converter = any(suffix_of(file) == BINZ for file in files)
    for file in files:
        suffix, name = suffix_of(file), PurePosixPath(file).name.lower()
        if file in used or file in placing or suffix in FORMATS or suffix == BINZ or is_photo(file):
            continue
        if name in POSITION_FILES or suffix == ".prj":
            if name in POSITION_FILES or not placing[0]:
                wanted = POSITION_FILES.get(name, PRJ_FILE)
                message = f"is not used: only {wanted} at the top of the group's folder is."
                yield Notice("placement", message, file)
        elif suffix in (*UNREADABLE, *POINT_CLOUDS, ZIP) or not has_converter:
            yield Notice("formats", _reason(suffix), file)


def list_ignored(folder: Path, files: Collection[str], used: Collection[str]) -> tuple[str, ...]:
    """The documents and photos, which raise no warning. `files` are those that count."""
    names = (printable(entry.path) for entry in list_folder(folder).entries)
    return tuple(name for name in names if name not in used and (name not in files or is_photo(name)))


def _reason(suffix: str) -> str:
    # A text counts only if it lists points.
    if suffix in (*POINT_CLOUDS, ".txt"):
        return "is a point cloud, which hss cannot read: it draws only surfaces. Export a mesh as GLB."
    if suffix == ZIP:
        return "is a ZIP file that holds no model or lies in another, and is not read."
    if suffix == IDS:
        return "is not used: an IDS file counts only in a group of the inbox, and outside a zip file."
    if suffix in _ARCHIVES:
        return f"is a {suffix[1:].upper()} file, which hss cannot read. Unpack it."
    if suffix in UNREADABLE:
        return f"is a {UNREADABLE[suffix]} file, which hss cannot read. Export it as IFC."
    return f"is not read: no model refers to it, and hss reads only {', '.join(FORMATS)} files."


def list_group(folder: Path) -> Listing:
    listing = list_folder(folder, lambda name: matters(name) or suffix_of(name) == ".txt")
    return without_photos(listing).only(lambda entry: matters(entry.path) or _lists_points(folder, entry))


def without_photos(listing: Listing) -> Listing:
    """They count only where a model may have them as its textures."""
    known = (FORMATS.get(suffix_of(entry.path)) for entry in listing.entries)
    has_textures = any(one and one.has_textures for one in known)
    return listing if has_textures else listing.only(lambda entry: not is_photo(entry.path))


@lru_cache(maxsize=65_536)
def _lists_points(folder: Path, entry: Entry) -> bool:
    """Scanners and surveyors write plain text too."""
    try:
        with (folder / entry.path).open("rb") as file:
            lines = file.read(_HEAD_BYTES).splitlines()
    except OSError:
        return False
    return sum(bool(_POINT.fullmatch(line.strip()[:_LONGEST_POINT])) for line in lines) > len(lines) / 2

"""Finding the files that a model refers to, without ever leaving its group's folder."""

import os
import posixpath
import re
import unicodedata
from pathlib import Path

from hss_assets.errors import InputError

_ABSOLUTE = re.compile(r"/|[A-Za-z][A-Za-z0-9+.-]*:")


class OutsideGroup(InputError):
    def __init__(self, reference: str) -> None:
        super().__init__(
            f"It refers to {reference}, which is outside the group's folder. "
            "Put that file beside the model, and export with relative paths."
        )


def locate(reference: str, referrer: Path, folder: Path) -> Path | None:
    """The file, or None if it is missing. As on Windows, case is ignored and a backslash is a slash."""
    written = reference.replace("\\", "/")
    relative = posixpath.normpath(posixpath.join(referrer.parent.relative_to(folder).as_posix(), written))
    if _ABSOLUTE.match(written) or relative.split("/")[0] == "..":
        raise OutsideGroup(reference)
    path = folder
    for name in relative.split("/"):
        if not os.path.exists(path / name):
            alike = [entry for entry in _names_in(path) if _folded(entry) == _folded(name)]
            if not alike:
                return None
            name = alike[0]
        path /= name
        if not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
            raise OutsideGroup(reference)
    return path if path.is_file() else None


def namesakes(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The files beside `path` that have its name and one of these suffixes, in any case."""
    wanted = {_folded(path.stem + suffix) for suffix in suffixes}
    found = [path.with_name(name) for name in _names_in(path.parent) if _folded(name) in wanted]
    return [file for file in found if file.is_file()]


def _names_in(folder: Path) -> list[str]:
    return sorted(os.listdir(folder)) if folder.is_dir() else []


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()

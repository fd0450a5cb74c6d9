"""Unpacking other people's zip files."""

import hashlib
import lzma
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hss_assets import progress
from hss_assets.errors import InputError, OutageError

_CHUNK_BYTES = 1 << 20
_LONGEST_NAME_BYTES = 230
_LONGEST_PATH_BYTES = 800
# Tiles and GeoPackages shrink twentyfold at most. Small archives are exempt.
_MOST_EXPANSION = 200
_EXPANSION_EXEMPT_BYTES = 256 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError)


@dataclass(frozen=True)
class Limits:
    files: int
    unpacked_bytes: int


@dataclass(frozen=True)
class UnpackedFile:
    size: int
    sha256: str


@contextmanager
def opened_zip(archive: Path, label: str) -> Iterator[zipfile.ZipFile]:
    """Damage, also what the block meets as it reads, is an `InputError` that starts with `label`."""
    try:
        with zipfile.ZipFile(archive) as source:
            if any(not 0 <= member.header_offset < source.start_dir for member in source.infolist()):
                raise zipfile.BadZipFile("a part of it is missing")
            if locked := next((member for member in source.infolist() if member.flag_bits & 1), None):
                fault = f"holds {locked.filename!r}, which is encrypted. Zip it again without a password."
                raise InputError(f"{label} {fault}".lstrip())
            yield source
    except NotImplementedError as cause:
        raise InputError(
            f"{label} cannot be unpacked: {cause}. Zip it again with Deflate.".lstrip()
        ) from cause
    except (*_DAMAGE, OSError) as cause:
        # bz2 reports damage as an OSError with no number.
        if isinstance(cause, OSError) and cause.errno:
            raise
        fault = f"is damaged, half copied or no zip file ({cause}). Copy it again."
        raise InputError(f"{label} {fault}".lstrip()) from cause


def unpack(archive: Path, folder: Path, limits: Limits) -> dict[str, UnpackedFile]:
    """Unpack into an empty folder, leaving out hidden files. All is checked before the first is written."""
    with opened_zip(archive, archive.name) as source:
        members = _members(source, archive.name)
        total = sum(member.file_size for member in members.values())
        _refuse_too_big(archive, len(members), total, limits)
        folder.mkdir(parents=True, exist_ok=True)
        if total > (free := shutil.disk_usage(folder).free):
            raise OutageError(f"{archive.name} unpacks to {_gb(total)}, but {folder} has {_gb(free)} free.")
        return {
            path: _extract(source, member, folder / path)
            for path, member in progress.track(members.items(), f"Unpacking {archive.name}")
        }


def _members(source: zipfile.ZipFile, archive: str) -> dict[str, zipfile.ZipInfo]:
    members: dict[str, zipfile.ZipInfo] = {}
    for member in source.infolist():
        # PowerShell's Compress-Archive writes backslashes.
        name = member.filename.replace("\\", "/")
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:/", name):
            raise InputError(
                f"{archive}: the path {name!r} leaves the archive's folder. Zip it again without."
            )
        if name.endswith("/") or not path.parts or any(map(_is_litter, path.parts)):
            continue
        if fault := _fault(member, path, members):
            raise InputError(f"{archive}: {name!r} {fault}.")
        members[str(path)] = member
    if clashes := members.keys() & {str(up) for path in members for up in PurePosixPath(path).parents}:
        raise InputError(f"{archive}: {min(clashes)!r} is both a file and a folder. Zip it again.")
    return members


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def _fault(member: zipfile.ZipInfo, path: PurePosixPath, earlier: dict[str, zipfile.ZipInfo]) -> str | None:
    if stat.S_ISLNK(member.external_attr >> 16):
        return "is a link. Zip the file itself"
    if str(path) in earlier:
        return "is in it twice. Zip it again"
    if len(bytes(path)) > _LONGEST_PATH_BYTES or any(
        len(p.encode()) > _LONGEST_NAME_BYTES for p in path.parts
    ):
        return f"is too long; a name may have {_LONGEST_NAME_BYTES} bytes and a path {_LONGEST_PATH_BYTES}"
    return None


def _refuse_too_big(archive: Path, files: int, total: int, limits: Limits) -> None:
    if files > limits.files:
        raise InputError(
            f"{archive.name} holds {files:,} files; the limit (`max_files`) is {limits.files:,}."
        )
    if total > limits.unpacked_bytes:
        raise InputError(
            f"{archive.name} unpacks to {_gb(total)}; the limit (`max_unpacked_gb`) is "
            f"{_gb(limits.unpacked_bytes)}."
        )
    if total > max(_EXPANSION_EXEMPT_BYTES, _MOST_EXPANSION * archive.stat().st_size):
        raise InputError(
            f"{archive.name} unpacks to {_gb(total)}; the limit is {_MOST_EXPANSION} times its own size."
        )


def _extract(source: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> UnpackedFile:
    """`zipfile` stops at the size that a member declares and checks its CRC, so the limits hold."""
    target.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with source.open(member) as packed, target.open("wb") as file:
        while chunk := packed.read(_CHUNK_BYTES):
            digest.update(chunk)
            file.write(chunk)
        return UnpackedFile(file.tell(), digest.hexdigest())


def _gb(size: int) -> str:
    return f"{size / 1e9:.3g} GB"

"""A BINZ group: its `.binz` files become one tileset and its `.mdb2` files one GeoPackage, each by its own
converter, each checked before it is kept, and each made again only when its own inputs change."""

import hashlib
import shutil
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from hss_assets.bim.formats import FORMATS, GROUP_FILE, PRJ_FILE, suffix_of
from hss_assets.bim.notices import Notice, first_few
from hss_assets.bim.plant.converters import Converter, Converters
from hss_assets.errors import InputError
from hss_assets.tiles.validation import validate_tileset

_NO_CONVERTER = (
    "BINZ is proprietary, and needs its maker's converter. In hss.toml, under [converters], set binz to the "
    'command of hss-bim-converter, such as ["hss-bim-converter", "{inputs}", "{prj}", "{output}"] with its '
    "own flags. IFC, glTF, GLB, OBJ and MDB2 need no converter."
)
_GEOPACKAGE = "labels.gpkg"


@dataclass(frozen=True)
class VendorResult:
    tileset: Path
    """The folder that holds `tileset.json`."""
    tileset_files: tuple[str, ...]
    geopackage: Path | None
    """None where hss reads the `.mdb2` files itself, or there are none."""
    notices: tuple[Notice, ...]

    @property
    def linked(self) -> bool:
        """Whether the GeoPackage's `FeatureID`s are those of the tiles."""
        return self.geopackage is not None


def convert_vendor_group(
    folder: Path,
    hashes: Mapping[str, str],
    store: Path,
    converters: Converters,
    ensure_unmoved: Callable[[list[str]], None] = lambda names: None,
) -> VendorResult | None:
    """None for a group without BINZ. `hashes` has the group's files by relative path, and `store` is its own.

    `ensure_unmoved` is asked about a converter's inputs before its result is kept.
    """
    binz, mdb2 = (
        sorted(name for name in hashes if suffix_of(name) == suffix) for suffix in (".binz", ".mdb2")
    )
    if not binz:
        return None
    if others := sorted(name for name in hashes if suffix_of(name) in FORMATS.keys() - {".binz", ".mdb2"}):
        raise InputError(
            f"The group mixes BINZ ({first_few(binz)}) with other models ({first_few(others)}), which cannot "
            "share one tileset. Move one kind into a group of its own."
        )
    if not converters.binz:
        raise InputError(f"{first_few(binz)}: {_NO_CONVERTER}")
    prj = next((name for name in sorted(hashes) if name.lower() == PRJ_FILE), None)

    def convert(converter: Converter, names: list[str], output: str, check: Callable[[Path], object]) -> Path:
        if converter.uses("prj") and not prj:
            raise InputError(f"{converter.name} is given {PRJ_FILE}, which the group lacks. Add that file.")
        read = names + ([prj] if prj and (converter.uses("prj") or converter.uses("folder")) else [])
        identity = ascii((converter.fingerprint, [(name, hashes[name]) for name in read]))
        kept = store / f"{converter.setting}-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
        if _passes(check, kept):
            return kept
        hidden = store / f"{converter.setting}-unfinished"
        shutil.rmtree(hidden, ignore_errors=True)
        hidden.mkdir(parents=True)
        try:
            converter.run(
                [folder / name for name in names], folder, folder / prj if prj else None, hidden / output
            )
            try:
                check(hidden)
            except InputError as error:
                raise InputError(f"The result of {converter.name} cannot be used. {error}") from error
            ensure_unmoved(read)
            for old in set(store.glob(f"{converter.setting}-*")) - {hidden}:
                shutil.rmtree(old)
            return hidden.rename(kept)
        finally:
            shutil.rmtree(hidden, ignore_errors=True)

    tileset = _tileset_folder(
        convert(converters.binz, binz, "", lambda made: validate_tileset(_tileset_folder(made)))
    )
    geopackage = None
    if mdb2 and converters.mdb2:
        geopackage = convert(converters.mdb2, mdb2, _GEOPACKAGE, _check_geopackage) / _GEOPACKAGE
    notices = _notices(binz, mdb2, geopackage)
    if any(name.lower() == GROUP_FILE for name in hashes):
        notices.append(
            Notice("placement", f"It has no effect: the converter places BINZ, by {PRJ_FILE}.", GROUP_FILE)
        )
    return VendorResult(tileset, validate_tileset(tileset).files, geopackage, tuple(notices))


def _passes(check: Callable[[Path], object], folder: Path) -> bool:
    try:
        check(folder)
    except InputError:
        return False
    return True


def _tileset_folder(output: Path) -> Path:
    """A converter may make a folder of its own inside the one that it is given."""
    if (output / "tileset.json").exists():
        return output
    found = sorted(output.rglob("tileset.json"), key=lambda file: len(file.parts))
    if not found or not all(file.is_relative_to(found[0].parent) for file in found):
        raise InputError(f"It wrote {len(found)} tileset.json files where one is expected, in {{output}}.")
    return found[0].parent


def _check_geopackage(output: Path) -> None:
    file = output / _GEOPACKAGE
    if file.is_symlink() or not file.is_file():
        raise InputError("It wrote no file at {output}.")
    try:
        with closing(sqlite3.connect(file)) as database:
            # Folds a write-ahead log, if the converter left one, into the one file that is packed.
            database.execute("PRAGMA journal_mode = DELETE")
            sound = database.execute("PRAGMA quick_check").fetchall() == [("ok",)]
            listed = {name.lower() for (name,) in database.execute("SELECT table_name FROM gpkg_contents")}
            present = {name.lower() for (name,) in database.execute("SELECT name FROM sqlite_master")}
    except sqlite3.DatabaseError as cause:
        raise InputError(f"It is not a GeoPackage: {cause}.") from cause
    if not sound or not listed or not listed <= present:
        raise InputError("The GeoPackage is damaged or has no layers.")


def _notices(binz: list[str], mdb2: list[str], geopackage: Path | None) -> list[Notice]:
    stems = [{name[:-5].casefold() for name in names} for names in (binz, mdb2)]
    notices = [
        Notice("labels", message, name)
        for names, others, message in (
            (binz, stems[1], "It has no .mdb2 of the same name, so its parts have no labels."),
            (mdb2, stems[0], "It has no .binz of the same name, so its objects are not drawn."),
        )
        for name in names
        if name[:-5].casefold() not in others
    ]
    if mdb2 and not geopackage:
        message = (
            "The labels cannot be joined to the tiles: how the converter numbers FeatureID is unknown, so a "
            "pick leads to no row. Set converters.mdb2 to hss-binz-metadata-converter to join them."
        )
        notices.append(Notice("labels", message))
    return notices

"""A BINZ group: its `.binz` files become one tileset and its `.mdb2` files one GeoPackage, each by its own
converter, each checked before it is kept, and each made again only when its own inputs change."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from hss_assets.bim.formats import BINZ, FORMATS, GROUP_FILE, MDB2, PRJ_FILE, at_top, suffix_of
from hss_assets.bim.notices import Notice
from hss_assets.bim.plant.converters import Converter, Converters
from hss_assets.errors import InputError
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.atomic import flush_to_disk
from hss_assets.tiles.validation import validate_tileset
from hss_assets.wording import first_few

UNLINKED_ID_OFFSET = 1_000_000_000
"""Added to the FeatureIDs of labels that hss reads beside a converter's tiles, so that no pick meets one."""

_NO_CONVERTER = (
    "BINZ is proprietary, and needs its maker's converter. In hss.toml, under [converters], set binz to the "
    'command of hss-bim-converter, such as ["hss-bim-converter", "{inputs}", "{prj}", "{output}"] with its '
    "own flags. IFC, glTF, GLB, OBJ and MDB2 need no converter."
)
_NOT_LINKED = (
    "The labels cannot be joined to the tiles: how the converter numbers FeatureID is unknown, so a pick "
    "leads to no row. Set converters.mdb2 to hss-binz-metadata-converter to join them."
)
_GEOPACKAGE = "labels.gpkg"


@dataclass(frozen=True)
class Converted:
    path: Path
    version: str
    reused: bool


@dataclass(frozen=True)
class VendorGroup:
    folder: Path
    hashes: Mapping[str, str]
    store: Path
    geometry_converter: Converter
    label_converter: Converter | None
    """None where hss reads the `.mdb2` files itself, or there are none."""
    ensure_unmoved: Callable[..., None]

    @property
    def binz(self) -> tuple[str, ...]:
        return tuple(_named(self.hashes, BINZ))

    @property
    def notices(self) -> Iterator[Notice]:
        binz, mdb2 = _named(self.hashes, BINZ), _named(self.hashes, MDB2)
        for names, others, message in (
            (binz, mdb2, "It has no .mdb2 of the same name, so its parts have no labels."),
            (mdb2, binz, "It has no .binz of the same name, so its objects are not drawn."),
        ):
            stems = set(map(_stem, others))
            yield from (Notice("labels", message, name) for name in names if _stem(name) not in stems)
        if mdb2 and not self.label_converter:
            yield Notice("labels", _NOT_LINKED)
        if at_top(self.hashes, GROUP_FILE):
            yield Notice("placement", f"It is not used: the converter places BINZ by {PRJ_FILE}.", GROUP_FILE)

    def tileset(self) -> Converted:
        """The folder that holds `tileset.json`."""
        return self._convert(self.geometry_converter, BINZ, "", _checked_tileset)

    def geopackage(self) -> Converted | None:
        converter = self.label_converter
        return self._convert(converter, MDB2, _GEOPACKAGE, _checked_geopackage) if converter else None

    def _convert(
        self, converter: Converter, suffix: str, output: str, check: Callable[[Path], Path]
    ) -> Converted:
        inputs, prj = _named(self.hashes, suffix), at_top(self.hashes, PRJ_FILE)
        if converter.uses("prj") and not prj:
            raise InputError(f"{converter.name} is given {PRJ_FILE}, which the group lacks. Add that file.")
        read = inputs + ([prj] if prj and (converter.uses("prj") or converter.uses("folder")) else [])
        version = fingerprint(converter.fingerprint, {name: self.hashes[name] for name in read})
        home = self.store / converter.setting
        try:
            return Converted(check(home / version), version, reused=True)
        except InputError:
            hidden = home / "unfinished"
        shutil.rmtree(hidden, ignore_errors=True)
        hidden.mkdir(parents=True)
        try:
            files = [self.folder / name for name in inputs]
            try:
                ending = converter.run(
                    files, self.folder, self.folder / prj if prj else None, hidden / output
                )
            finally:
                # A failure on a file that was being replaced says nothing about that file.
                self.ensure_unmoved(*read)
            try:
                result = check(hidden).relative_to(hidden)
            except InputError as error:
                raise InputError(
                    f"The result of {converter.name} cannot be used. {error} {ending}"
                ) from error
            for file in filter(Path.is_file, hidden.rglob("*")):
                flush_to_disk(file)
            for old in set(home.iterdir()) - {hidden}:
                shutil.rmtree(old)
            return Converted(hidden.rename(home / version) / result, version, reused=False)
        finally:
            shutil.rmtree(hidden, ignore_errors=True)


def find_vendor_group(
    folder: Path,
    hashes: Mapping[str, str],
    store: Path,
    converters: Converters,
    ensure_unmoved: Callable[..., None],
) -> VendorGroup | None:
    """None for a group without BINZ. `hashes` has the group's files by relative path, and `store` is its own.

    `ensure_unmoved` is given a converter's inputs before its result is kept.
    """
    if not (binz := _named(hashes, BINZ)):
        shutil.rmtree(store, ignore_errors=True)
        return None
    if others := _named(hashes, *FORMATS.keys() - {MDB2}):
        raise InputError(
            f"The group mixes BINZ ({first_few(binz)}) with other models ({first_few(others)}), which cannot "
            "share one tileset. Move one kind into a group of its own."
        )
    if not converters.binz:
        raise InputError(f"{first_few(binz)}: {_NO_CONVERTER}")
    label_converter = converters.mdb2 if _named(hashes, MDB2) else None
    return VendorGroup(folder, hashes, store, converters.binz, label_converter, ensure_unmoved)


def _named(files: Mapping[str, str], *suffixes: str) -> list[str]:
    return sorted(name for name in files if suffix_of(name) in suffixes)


def _stem(name: str) -> str:
    return name.rpartition(".")[0].casefold()


def _checked_tileset(output: Path) -> Path:
    """A converter may make a folder of its own inside the one that it is given."""
    found = sorted(output.rglob("tileset.json"), key=lambda file: len(file.parts))
    if not found or not all(file.is_relative_to(found[0].parent) for file in found):
        raise InputError(f"It wrote {len(found)} tileset.json files where one is expected, in {{output}}.")
    unrecognised = validate_tileset(found[0].parent).unrecognised
    if spoilt := [name for name in unrecognised if suffix_of(name) in (".glb", ".b3dm", ".i3dm", ".cmpt")]:
        raise InputError(f"These tiles are not what their names say: {first_few(spoilt)}.")
    return found[0].parent


def _checked_geopackage(output: Path) -> Path:
    file = output / _GEOPACKAGE
    if file.is_symlink() or not file.is_file():
        raise InputError("It wrote no file at {output}.")
    try:
        with closing(sqlite3.connect(file)) as database:
            # Folds a write-ahead log, if the converter left one, into the one file that is packed.
            database.execute("PRAGMA journal_mode = DELETE")
            sound = database.execute("PRAGMA quick_check").fetchall() == [("ok",)]
            listed = {name for (name,) in database.execute("SELECT lower(table_name) FROM gpkg_contents")}
            present = {name for (name,) in database.execute("SELECT lower(name) FROM sqlite_master")}
    except sqlite3.DatabaseError as cause:
        raise InputError(f"It is not a GeoPackage: {cause}.") from cause
    if not sound or not listed or not listed <= present:
        raise InputError("The GeoPackage is damaged or has no layers.")
    return file

"""One conversion, outside any data folder."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from hss_assets.bim.archive import BuiltArchive, build_archive
from hss_assets.bim.formats import BINZ, FORMATS, GROUP_FILE, PRJ_FILE, ZIP, suffix_of
from hss_assets.bim.group import Group, Workspace, prepare_group
from hss_assets.bim.group_files import list_group
from hss_assets.bim.inbox.zips import has_zips, lay_out
from hss_assets.bim.outputs import outputs_of
from hss_assets.bim.settings import Options
from hss_assets.errors import InputError
from hss_assets.reconcile.listing import Listing, entry_of, list_names
from hss_assets.storage.hashes import file_sha256


def convert(
    source: Path, target: Path, options: Options, *, accept: bool = False
) -> tuple[Group, BuiltArchive]:
    """A single file is placed by the `directory.prj` and `group.toml` beside it, as in a group.

    What would hold a group is refused, unless it is accepted.
    """
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if target.suffix.lower() != ".zip" or target.is_dir():
        raise InputError(f"{target} cannot be the archive: name a file that ends in .zip.")
    source = source.absolute()
    listing = list_group(source) if source.is_dir() else _list_with_neighbours(source)
    hashes = {entry.path: file_sha256((listing.root or source) / entry.path) for entry in listing.entries}
    with tempfile.TemporaryDirectory(prefix="hss-") as folder:
        workspace = Workspace(Path(folder, "kept"), Path(folder, "cache"), Path(folder))
        if has_zips(hashes):
            root = listing.root or source
            listing, hashes = lay_out(
                hashes,
                lambda path, to: shutil.copyfile(root / path, to),
                Path(folder, "files"),
                options.limits,
            )
        group = prepare_group(
            target.stem,
            listing,
            hashes,
            options,
            workspace,
            None if accept else _refuse,
            is_whole_folder=source.is_dir(),
        )
        outputs = outputs_of(group)
        return group, build_archive(group, outputs.tileset(), outputs.geopackage(), target)


def _refuse(doubts: Mapping[str, str]) -> None:
    if doubts:
        raise InputError(
            "\n".join([*doubts.values(), "Nothing was written. If this is meant, add --accept."])
        )


def _list_with_neighbours(file: Path) -> Listing:
    folder, known = file.parent, FORMATS.get(suffix_of(file.name))
    if suffix_of(file.name) == BINZ:
        raise InputError(f"{file.name} is converted with the other files of its group. Name its folder.")
    if known is None and suffix_of(file.name) != ZIP:
        raise InputError(f"{file.name} is not a model that hss reads. It reads {', '.join(FORMATS)} files.")
    beside = [
        folder / name for name in list_names(folder, folders=False) if name.lower() in (PRJ_FILE, GROUP_FILE)
    ]
    files = {file, *beside, *filter(Path.is_file, known.companions(file, folder) if known else ())}
    return Listing(
        folder, tuple(sorted(entry_of(path, path.relative_to(folder).as_posix()) for path in files))
    )

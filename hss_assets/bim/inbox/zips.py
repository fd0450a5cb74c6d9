"""A group's files laid out in a folder of their own, with each zip of models as a folder of that name."""

from collections.abc import Callable, Mapping
from pathlib import Path

from hss_assets.bim.formats import BINZ, FORMATS, ZIP, is_kept, suffix_of
from hss_assets.bim.group_files import list_group
from hss_assets.errors import InputError
from hss_assets.reconcile.listing import Listing
from hss_assets.storage.archives import Limits, opened_zip, unpack


def has_zips(hashes: Mapping[str, str]) -> bool:
    return any(suffix_of(path) == ZIP for path in hashes)


def lay_out(
    hashes: Mapping[str, str], copy: Callable[[str, Path], object], folder: Path, limits: Limits
) -> tuple[Listing, dict[str, str]]:
    """The listing and the hashes of what is then there. `copy` writes the file of a path to a target.

    The limits hold for all zips together. A zip within a zip is left as it is.
    """
    found, files, size = dict(hashes), 0, 0
    folder.mkdir(parents=True)
    for path in hashes:
        target = folder / path
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError) as error:
            raise InputError(f"{path}: one of its folders is a file too. Rename either.") from error
        if is_kept(path):
            copy(path, target)
        else:
            target.touch()
        if suffix_of(path) == ZIP and _holds_models(target, path):
            packed = folder.with_name(f"{folder.name}-packed") / target.name
            packed.parent.mkdir(exist_ok=True)
            unpacked = unpack(target.rename(packed), target, limits)
            packed.unlink()
            found |= {f"{path}/{name}": file.sha256 for name, file in unpacked.items()}
            files, size = files + len(unpacked), size + sum(file.size for file in unpacked.values())
            if files > limits.files or size > limits.unpacked_bytes:
                raise InputError(
                    f"With {path}, the group's zip files hold {files:,} files and {size / 1e9:.3g} GB, "
                    "which is over `bim.max_files` or `bim.max_unpacked_gb`. Remove one."
                )
    listing = list_group(folder)
    return listing, {entry.path: found[entry.path] for entry in listing.entries}


def _holds_models(archive: Path, label: str) -> bool:
    with opened_zip(archive, label) as opened:
        return any(suffix_of(name) in (*FORMATS, BINZ) for name in opened.namelist())

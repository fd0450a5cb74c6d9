"""The dataset folders under `lod2/` and `lod3/`, and what makes one invalid."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hss_assets.city.datasets import attribution
from hss_assets.city.datasets.attribution import Attribution
from hss_assets.city.settings import country_name
from hss_assets.errors import InputError
from hss_assets.reconcile.listing import Entry, Listing, list_folder, list_names
from hss_assets.settings import Settings
from hss_assets.storage.names import original, printable

LODS = {"lod2": 2, "lod3": 3}
GML_FOLDER = "gml"
MODEL_FOLDERS = (GML_FOLDER, "cityjson")
MODEL_SUFFIXES = (".gml", ".xml", ".json", ".jsonl")
DESCRIPTION_FILES = (attribution.FILE_NAME, "regions.json")


@dataclass(frozen=True)
class Dataset:
    name: str
    """Its path within the data folder, such as lod2/germany/bavaria."""
    folder: Path
    attribution: Attribution | None
    problems: tuple[str, ...]

    @property
    def lod(self) -> int:
        return lod_of(self.name)


def lod_of(path: str) -> int:
    return LODS[path.partition("/")[0]]


def country_of(path: str) -> str:
    return country_name(path.split("/")[1])


def is_model_file(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(MODEL_SUFFIXES)


def country_folders(data: Path, country: str | None = None) -> list[str]:
    names = [f"{lod}/{name}" for lod in LODS for name in list_names(data / lod, folders=True)]
    return [name for name in names if country in (None, country_of(name))]


def dataset_names(data: Path, country: str | None = None) -> list[str]:
    folders = country_folders(data, country)
    return [f"{folder}/{name}" for folder in folders for name in list_names(data / folder, folders=True)]


def open_dataset(folder: Path, name: str) -> Dataset:
    problems = []
    credit = None
    try:
        credit = attribution.read_attribution(
            folder / attribution.FILE_NAME, f"{name}/{attribution.FILE_NAME}"
        )
    except InputError as error:
        problems.append(str(error))
    if not any((folder / kind).is_dir() for kind in MODEL_FOLDERS):
        problems.append(f"{name} has neither gml/ nor cityjson/. Put its model files into one of the two.")
    return Dataset(name, folder, credit, tuple(problems))


def list_models(folder: Path) -> Listing:
    """The model files of a dataset, by paths that start with gml/ or cityjson/."""
    entries: list[Entry] = []
    arriving: list[Entry] = []
    for kind in sorted(MODEL_FOLDERS):
        if (folder / kind).is_dir() or (folder / kind).is_symlink():
            listing = list_folder(folder / kind, is_model_file)
            entries += [Entry(f"{kind}/{entry.path}", *entry[1:]) for entry in listing.entries]
            arriving += [Entry(f"{kind}/{entry.path}", *entry[1:]) for entry in listing.arriving]
    return Listing(folder, tuple(entries), tuple(arriving))


def misplaced(dataset: Dataset, paths: Iterable[str]) -> list[str]:
    """About the model files that lie beside the dataset's model folders, where no import looks."""
    return [
        f"{dataset.name}/{path} is outside gml/ and cityjson/, so it is not imported. Move it into one of "
        "them."
        for path in paths
        if "/" not in path and is_model_file(path) and path not in DESCRIPTION_FILES
    ]


def overlooked(dataset: Dataset) -> list[str]:
    """About everything in a dataset that looks meant for import, and is not imported."""
    found = misplaced(dataset, list_names(dataset.folder, folders=False))
    for folder in list_names(dataset.folder, folders=True):
        is_read = folder in MODEL_FOLDERS
        listing = list_folder(dataset.folder / folder, _is_packed if is_read else is_model_file)
        if listing.entries:
            mend = f"Model files end in {', '.join(MODEL_SUFFIXES)}, or one of those and .gz."
            found.append(
                f"{dataset.name}/{folder}/{listing.entries[0].path} is not imported"
                + (f", nor are {len(listing.entries) - 1} like it. " if len(listing.entries) > 1 else ". ")
                + (mend if is_read else "Only gml/ and cityjson/ are read.")
            )
    return [printable(finding) for finding in found]


def _is_packed(name: str) -> bool:
    return (
        name.lower().removesuffix(".gz").endswith((".zip", ".7z", ".tar", ".citygml", ".cityjson", ".ndjson"))
    )


def inspect_country(data: Path, country: str) -> tuple[list[Dataset], list[str]]:
    """A country's datasets, and everything that stops its import."""
    datasets = [open_dataset(data / name, name) for name in dataset_names(data, country)]
    problems = [
        f"{folder}/{name} lies directly in the country's folder. Move it into a dataset's gml/ or cityjson/."
        for folder in country_folders(data, country)
        for name in list_names(data / folder, folders=False)
        if is_model_file(name)
    ]
    holders = defaultdict(list)
    for dataset in datasets:
        problems += dataset.problems
        if dataset.attribution:
            holders[dataset.attribution.dataset_id].append(dataset.name)
    problems += [
        f'{" and ".join(names)} share the dataset_id "{dataset_id}". Give each its own, or merge the folders.'
        for dataset_id, names in holders.items()
        if len(names) > 1
    ]
    return datasets, [printable(problem) for problem in problems]


def is_gone(settings: Settings, source_file: str) -> bool:
    """Whether a stored path no longer names a file, also one whose name `printable` had to escape."""
    if os.path.lexists(settings.data / source_file):
        return False
    return not os.path.lexists(settings.data / original(source_file))

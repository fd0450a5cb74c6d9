"""`c2t -check-data`: everything that would stop a dataset folder from being imported, found from headers."""

import os
from pathlib import Path

from hss_assets.city.countries import Country
from hss_assets.city.datasets import folders, regions
from hss_assets.city.datasets.attribution import Attribution
from hss_assets.city.datasets.folders import GML_FOLDER, MODEL_FOLDERS, Dataset
from hss_assets.city.readers.crs_rules import CrsRules, UnknownCrs, WrongCrs
from hss_assets.city.readers.header import gml_header, json_header
from hss_assets.city.readers.source import BadFile, about
from hss_assets.errors import InputError
from hss_assets.reconcile.listing import list_folder, list_names
from hss_assets.settings import Settings
from hss_assets.storage.names import printable


def check_dataset(settings: Settings, country: Country, folder: Path) -> list[str]:
    """Each problem names its file or folder. `folder` may be hidden, and may lie anywhere."""
    if not folder.is_dir():
        return [f"{folder} is not a folder."]
    dataset = folders.open_dataset(folder, str(folder))
    files = [entry.path for entry in list_folder(folder, folders.is_model_file).entries]
    models = [path for path in files if path.partition("/")[0] in MODEL_FOLDERS]
    problems = [*dataset.problems, *folders.misplaced(dataset, files)]
    if not models and any((folder / kind).is_dir() for kind in MODEL_FOLDERS):
        suffixes = ", ".join(folders.MODEL_SUFFIXES)
        problems.append(f"{folder} holds no model file ({suffixes}, gzipped or not). Unpack any ZIP file.")
    problems += _region_problems(dataset, models)
    problems += _published_problems(settings, country, dataset)
    rules = CrsRules.of(
        settings, country, dataset.attribution.dataset_id if dataset.attribution else "<dataset_id>"
    )
    for path in models:
        try:
            _check_crs(rules, folder / path, path.startswith(f"{GML_FOLDER}/"))
        except BadFile as error:
            problems.append(about(str(folder / path), str(error)))
        except OSError as error:
            problems.append(f"{folder / path} cannot be read: {error.strerror}.")
    return [printable(problem) for problem in problems]


def _check_crs(rules: CrsRules, file: Path, is_gml: bool) -> None:
    names = (gml_header if is_gml else json_header)(file).crs_names
    try:
        rules.source_code(names)
    except (UnknownCrs, WrongCrs):
        from hss_assets.city.readers.extent import measure_extent

        if (extent := measure_extent(file, is_gml)) is None:
            raise
        rules.source_code(names, ((extent[0] + extent[2]) / 2, (extent[1] + extent[3]) / 2))


def _published_problems(settings: Settings, country: Country, staged: Dataset) -> list[str]:
    """Equal attribution under a published id is no problem: such files extend that dataset."""
    real = staged.folder.resolve()
    # A folder that is staged beside the published ones says where they are, whatever the working directory.
    beside = Path(os.path.abspath(staged.folder)).parents
    is_beside = len(beside) > 2 and beside[1].name in folders.LODS
    published, problems = folders.inspect_country(beside[2] if is_beside else settings.data, country.name)
    for other in published:
        if other.folder.resolve() == real:
            problems = [problem for problem in problems if problem not in other.problems]
        elif differing := _differences(staged.attribution, other.attribution):
            problems.append(
                f"{staged.name}: its dataset_id is published in {other.name} with other attribution "
                f"({', '.join(differing)}). Choose another id, or copy that attribution.json to extend it."
            )
    return problems


def _differences(ours: Attribution | None, theirs: Attribution | None) -> list[str]:
    if not (ours and theirs and ours.dataset_id == theirs.dataset_id):
        return []
    return [
        f'{key} of {ours.dataset_id} is "{getattr(theirs, key) or ""}" there'
        for key, value in vars(ours).items()
        if value != getattr(theirs, key)
    ]


def _region_problems(dataset: Dataset, models: list[str]) -> list[str]:
    file = dataset.folder / regions.FILE_NAME
    if not file.exists():
        return []
    try:
        listed = regions.read_regions(file, str(file))
    except InputError as error:
        return [str(error)]
    present = {name for kind in MODEL_FOLDERS for name in list_names(dataset.folder / kind, folders=True)}
    problems = [
        f"{file} lists the region {name}, which has no folder." for name in listed if name not in present
    ]
    return problems + [
        f"{dataset.folder / path} is in no region's folder. Move it into one, or list its folder in "
        f"{file.name}."
        for path in models
        if path.count("/") < 2 or path.split("/")[1] not in listed
    ]

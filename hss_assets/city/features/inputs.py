"""The user's tables that label a country's buildings: TABULA's types and the uses of buildings.

Each is copied once it has been read, so that labels outlive a file that is cleared out.
"""

from pathlib import Path, PurePosixPath

from hss_assets.city.datasets.attribution import FILE_NAME, Attribution, read_attribution
from hss_assets.city.features.state import kept_folder
from hss_assets.city.settings import country_name
from hss_assets.errors import InputError
from hss_assets.reconcile.listing import Listing, list_file, list_names
from hss_assets.settings import Settings

TABULA, ATTRIBUTES = "tabula", "attributes"
USES_FILE = "building_use.csv"
DEMO, DEMO_DATASET = "DEMO", "de-demo-lod2"
"""A type whose code begins so is made up, and only for that dataset's buildings whose ids begin so too."""

TABULA_CREDIT = Attribution(
    dataset_id="tabula-episcope",
    provider="IEE Projects TABULA + EPISCOPE",
    dataset="TABULA building typologies",
    licence="LicenseRef-TABULA-EPISCOPE",
    licence_url="https://episcope.eu/communication/download/",
    credit="IEE Projects TABULA + EPISCOPE (www.episcope.eu)",
    credit_url="https://episcope.eu/",
    terms_url=None,
    changes="Each building is given a type by its year, storeys and shape.",
)


def list_inputs(settings: Settings, country: str) -> Listing:
    data = settings.data
    names = list_names(data / TABULA, folders=False)
    paths = [f"{TABULA}/{name}" for name in names if country_name(name) == f"{country}.csv"]
    if len(paths) > 1:
        raise InputError(f"{' and '.join(paths)} are for the same country. Keep one.")
    paths += [f"{TABULA}/{FILE_NAME}"] * (FILE_NAME in names)
    for folder in list_names(data / ATTRIBUTES, folders=True):
        if country_name(folder) == country:
            for dataset in list_names(data / ATTRIBUTES / folder, folders=True):
                place = f"{ATTRIBUTES}/{folder}/{dataset}"
                names = list_names(data / place, folders=False)
                paths += [f"{place}/{name}" for name in names if name.lower() in (FILE_NAME, USES_FILE)]
    entries = (list_file(data / path).entries[0]._replace(path=path) for path in sorted(paths))
    return Listing(data, tuple(entries))


def copies_folder(settings: Settings, country: str) -> Path:
    return kept_folder(settings, country) / "inputs"


def copy_name(path: str) -> str:
    """Where a listed file's copy is, whichever way its country is spelled."""
    steps = PurePosixPath(path).parts
    if steps[0] == TABULA:
        return f"{TABULA}/{FILE_NAME if steps[1] == FILE_NAME else 'types.csv'}"
    return f"{ATTRIBUTES}/{steps[2]}/{steps[3].lower()}"


def table_credits(settings: Settings, country: str) -> dict[str, tuple[Attribution, str]]:
    """The credits of these tables by `dataset_id`, each with the path that it came from."""
    folder, credits = copies_folder(settings, country), {TABULA_CREDIT.dataset_id: (TABULA_CREDIT, TABULA)}
    for file in sorted(folder.rglob(FILE_NAME)):
        path = file.relative_to(folder).as_posix().replace(f"{ATTRIBUTES}/", f"{ATTRIBUTES}/{country}/", 1)
        credit = read_attribution(file, path)
        credits[credit.dataset_id] = credit, path
    return credits

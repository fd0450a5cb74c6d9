"""The user's tables that label a country's buildings: TABULA's types and the uses of buildings.

Each is copied once it has been read, so that labels outlive a file that is cleared out.
"""

from pathlib import Path, PurePosixPath

from hss_assets.city.countries import KNOWN
from hss_assets.city.datasets.attribution import FILE_NAME, Attribution, read_attribution
from hss_assets.city.features.state import kept_folder
from hss_assets.city.settings import CitySettings, country_name
from hss_assets.errors import InputError
from hss_assets.reconcile.listing import Listing, list_file, list_names
from hss_assets.settings import Settings
from hss_assets.storage.workbooks import TABLE_SUFFIXES, tables_named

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
    paths = _own_tables(names, country)
    paths += [f"{TABULA}/{FILE_NAME}"] * (FILE_NAME in names)
    for folder in list_names(data / ATTRIBUTES, folders=True):
        if country_name(folder) == country:
            for dataset in list_names(data / ATTRIBUTES / folder, folders=True):
                place = f"{ATTRIBUTES}/{folder}/{dataset}"
                names = list_names(data / place, folders=False)
                uses = tables_named(PurePosixPath(USES_FILE).stem, names)
                if len(uses) > 1:
                    raise InputError(f"{place} has both {' and '.join(uses)}. Keep one.")
                paths += [f"{place}/{name}" for name in names if name.lower() == FILE_NAME or name in uses]
    entries = (list_file(data / path).entries[0]._replace(path=path) for path in sorted(paths))
    return Listing(data, tuple(entries))


def _own_tables(names: list[str], country: str) -> list[str]:
    paths = [f"{TABULA}/{name}" for name in names if tables_named(country, [country_name(name)])]
    if len(paths) > 1:
        raise InputError(f"{' and '.join(paths)} are for the same country. Keep one.")
    return paths


def tabula_countries(settings: Settings) -> list[str]:
    """Those that have a TABULA table, or a copy of one."""
    names = list_names(settings.data / TABULA, folders=False)
    given = [country_name(Path(name).stem) for name in names if name.lower().endswith(TABLE_SUFFIXES)]
    known = {*KNOWN, *settings.section(CitySettings).countries}
    kept = list_names(kept_folder(settings, ""), folders=True)
    return sorted(
        {
            *known.intersection(given),
            *(country for country in kept if _types_copy(settings, country).exists()),
        }
    )


def tabula_file(settings: Settings, country: str) -> Path | None:
    """The country's table, or failing that its copy."""
    paths = _own_tables(list_names(settings.data / TABULA, folders=False), country)
    file = settings.data / paths[0] if paths else _types_copy(settings, country)
    return file if file.exists() else None


def _types_copy(settings: Settings, country: str) -> Path:
    return copies_folder(settings, country) / TABULA / "types.csv"


def copies_folder(settings: Settings, country: str) -> Path:
    return kept_folder(settings, country) / "inputs"


def copy_name(path: str) -> str:
    """Where a listed file's copy is, whichever way its country is spelled."""
    steps = PurePosixPath(path).parts
    if steps[0] == TABULA:
        return f"{TABULA}/{FILE_NAME if steps[1] == FILE_NAME else 'types.csv'}"
    return f"{ATTRIBUTES}/{steps[2]}/{FILE_NAME if steps[3].lower() == FILE_NAME else USES_FILE}"


def table_credits(settings: Settings, country: str) -> dict[str, tuple[Attribution, str]]:
    """The credits of these tables by `dataset_id`, each with the path that it came from."""
    folder, credits = copies_folder(settings, country), {TABULA_CREDIT.dataset_id: (TABULA_CREDIT, TABULA)}
    for file in sorted(folder.rglob(FILE_NAME)):
        path = file.relative_to(folder).as_posix().replace(f"{ATTRIBUTES}/", f"{ATTRIBUTES}/{country}/", 1)
        credit = read_attribution(file, path)
        credits[credit.dataset_id] = credit, path
    return credits

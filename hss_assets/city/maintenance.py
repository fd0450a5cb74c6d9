"""The city flow's stores, chores and checks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from hss_assets.city import schema
from hss_assets.city.api import runs
from hss_assets.city.countries import PINS_FORMAT, databases_folder, load_country
from hss_assets.city.database import admitted_versions, conflicts
from hss_assets.city.database.stages import DatasetStage
from hss_assets.city.datasets import folders
from hss_assets.city.features import schema as features
from hss_assets.city.features import state
from hss_assets.city.links.stages import Pylovo, find_pylovo
from hss_assets.city.postgres import own_database
from hss_assets.city.readers import parse_cache
from hss_assets.city.settings import CitySettings
from hss_assets.errors import OutageError, SettingsError
from hss_assets.operations.maintenance import Check, Chore, folder_check, remove_orphaned_caches
from hss_assets.operations.stores import Store
from hss_assets.reconcile.listing import list_names
from hss_assets.settings import Settings
from hss_assets.storage.postgres import Address
from hss_assets.storage.stores.access import S3Connector

STORES = (
    Store.table("buildings", "kept/city/*/buildings", schema.FORMAT_VERSION),
    Store.table("neighbours of boxes", "kept/city/*/neighbours", schema.FORMAT_VERSION),
    Store.table("credits", "kept/city/*/credits", schema.FORMAT_VERSION),
    Store("pins of countries", "kept/city/*/pins.json", PINS_FORMAT),
    Store("admitted files", "kept/city/*/admitted/[!.]*.json", admitted_versions.FORMAT),
    Store("parsed datasets", "derived/city/*/parsed/[!.]*/index.json", parse_cache.FORMAT),
    Store("clashes", "derived/city/*/clashes.json", conflicts.FORMAT),
    Store.table("FeatureIDs of buildings", "kept/city_features/*/ids", features.FORMAT_VERSION),
    Store.table("features", "derived/city_features/*/buildings", features.FORMAT_VERSION),
    Store.table("links", "derived/city_features/*/links", features.FORMAT_VERSION),
    Store("wishes", "kept/city_features/*/wishes.json", state.FORMAT_VERSION),
    Store("requested regions", "kept/city_runs/*/[!.]*.json", runs.FORMAT_VERSION),
)

_MOST_ID_FILES = 24


def chores(settings: Settings, s3: S3Connector, now: float) -> Iterator[Chore]:
    stage = DatasetStage(settings, s3)
    yield Chore(
        "unused caches", partial(remove_orphaned_caches, stage, lambda name: stage.cache(name).folder, now)
    )
    for country in list_names(databases_folder(settings), folders=True):
        yield Chore("small table files", partial(_merge_ids, settings, country))


def checks(settings: Settings, s3: S3Connector) -> Iterator[Check]:
    for lod in folders.LODS:
        if (settings.data / lod).is_symlink() or (settings.data / lod).exists():
            yield folder_check(lod, settings.data / lod, writes=False)
    config = settings.section(CitySettings)
    with_files = map(folders.country_of, folders.country_folders(settings.data))
    names = sorted({*with_files, *list_names(databases_folder(settings), folders=True), *config.countries})
    if config.postgis and not settings.environment.get("DB_NAME"):
        raise SettingsError("`city.postgis` is on, and DB_NAME is not set. Set c2t's DB_* variables.")
    # PyLovo's place is the same for every country, unless it is a guess.
    if (pylovo := find_pylovo(settings, load_country(settings, "germany"))) and not pylovo.is_guess:
        yield Check(
            "city.pylovo", partial(_pylovo, pylovo), "Check `city.pylovo`, or c2t's PYLOVO_* variables."
        )
    for name in names:
        yield Check(f"city {name}", partial(_country, settings, name, config.postgis))


def _merge_ids(settings: Settings, country: str) -> int:
    """Each request for a region adds a file. Every other table is merged by its own writer."""
    table = features.ids_table(settings, country)
    snapshot = table.snapshot()
    if not (snapshot and len(snapshot.file_uris()) > _MOST_ID_FILES):
        return 0
    with table.writer() as writer:
        return int(writer.delta.optimize.compact()["numFilesRemoved"])


def _country(settings: Settings, name: str, postgis: bool) -> str:
    country = load_country(settings, name)
    if address := postgis and own_database(settings, country):
        return f"EPSG:{country.srid}. {_postgis(address)}"
    return f"EPSG:{country.srid}"


def _postgis(address: Address) -> str:
    """The country's database is made by the first run."""
    try:
        available = _ask(address, "SELECT count(*) FROM pg_available_extensions WHERE name = 'postgis'")
    except OutageError as refusal:
        server = replace(address, database="postgres")
        try:
            exists = _ask(server, "SELECT count(*) FROM pg_database WHERE datname = %s", address.database)
            may = _ask(server, "SELECT rolcreatedb OR rolsuper FROM pg_roles WHERE rolname = current_user")
        except OutageError:
            exists = may = False
        if exists or not may:
            raise OutageError(f"{refusal} Check the DB_* variables, and the server.") from None
        return _postgis(server)
    if not available:
        raise OutageError(f"{address} lacks PostGIS. Install it on that server.")
    return f"{address} answers."


def _pylovo(pylovo: Pylovo) -> str:
    from hss_assets.city.links.ways import open_ways

    with open_ways(pylovo):
        return str(pylovo)


def _ask(address: Address, query: str, *values: object) -> int:
    with address.connect() as connection:
        cursor = connection.cursor()
        cursor.execute(query, values)
        return int(cursor.fetchone()[0])

"""`c2t -reset-db` and `-reset-city2tabula`: dropping a country's buildings, or all derived from them."""

import shutil
import uuid
from contextlib import ExitStack
from pathlib import Path

from hss_assets.city import schema
from hss_assets.city.countries import Pins, databases_folder, read_pins, write_pins
from hss_assets.city.database.admitted_versions import admissions_folder
from hss_assets.city.database.stages import DatabaseStage
from hss_assets.city.datasets import folders
from hss_assets.city.features.inputs import copies_folder
from hss_assets.city.features.schema import features_table, links_table
from hss_assets.city.features.stages import FeaturesStage
from hss_assets.city.features.state import Scope, wishing
from hss_assets.city.links.stages import LinksStage
from hss_assets.city.readers.parse_cache import ParseCache, caches_folder
from hss_assets.reconcile.ledger import Ledger
from hss_assets.settings import Settings
from hss_assets.storage.locks import hold


def reset_features(settings: Settings, country: str) -> None:
    """The FeatureIDs stay, so that links to a building work again when it returns."""
    with ExitStack() as locks:
        for stage in (FeaturesStage, LinksStage):
            locks.enter_context(hold(Ledger(settings, stage.name, country).lock))
        with wishing(settings, country) as wishes:
            wishes.features, wishes.links, wishes.storey_height = Scope(), Scope(), None
        remove_table(links_table(settings, country).path)
        remove_table(features_table(settings, country).path)
        shutil.rmtree(copies_folder(settings, country), ignore_errors=True)


def reset_database(settings: Settings, country: str, srid: int | None) -> None:
    """Drop a country's database and all that was parsed for it. `srid` is pinned for the new one."""
    database = databases_folder(settings) / country
    with hold(Ledger(settings, DatabaseStage.name, country).lock):
        for name in folders.dataset_names(settings.data, country):
            with ParseCache(settings, name).writing() as cache:
                cache.index.unlink(missing_ok=True)
        shutil.rmtree(admissions_folder(settings, country), ignore_errors=True)
        for table in (
            schema.buildings_at(database),
            schema.credits_at(database),
            schema.neighbours_at(database),
        ):
            remove_table(table.path)
        caches_folder(settings, country).with_name("clashes.json").unlink(missing_ok=True)
        write_pins(settings, country, Pins(srid, read_pins(settings, country).resets + 1))


def remove_table(folder: Path) -> None:
    """Renamed first, so that no reader finds half a table."""
    if folder.exists():
        folder.rename(folder.with_name(f".dropped-{uuid.uuid4()}"))
    for dropped in folder.parent.glob(".dropped-*"):
        shutil.rmtree(dropped)

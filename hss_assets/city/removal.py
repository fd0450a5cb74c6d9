"""The explicit ways to take buildings out: `hss withdraw` and `c2t -reset-db`."""

import shutil
import uuid
from dataclasses import replace
from pathlib import Path

from hss_assets.changes.ledger import Ledger
from hss_assets.changes.stage import Withdrawal
from hss_assets.city import folders, schema
from hss_assets.city.admissions import Admissions, admissions_folder
from hss_assets.city.applying import apply
from hss_assets.city.countries import Pins, databases_folder, load_country, read_pins, write_pins
from hss_assets.city.database import Held, Snapshot, buildings_table
from hss_assets.city.importing import is_gone
from hss_assets.city.parse_cache import ParseCache, caches_folder, content_of
from hss_assets.city.stages import DatabaseStage
from hss_assets.files.locks import hold
from hss_assets.files.names import printable
from hss_assets.settings import Settings


def plan_withdrawal(settings: Settings, dataset: str, file: str | None) -> Withdrawal | None:
    """`file` starts at the dataset's folder, at its model folder, or at the data folder."""
    steps = dataset.split("/")
    if len(steps) != 3 or steps[0] not in folders.LODS:
        return None
    country = load_country(settings, folders.country_of(dataset))
    table = buildings_table(settings, country.name)
    prefix = f"{printable(dataset)}/"
    spellings = [file, f"{prefix}{file}", *(f"{prefix}{kind}/{file}" for kind in folders.MODEL_FOLDERS)]

    def chosen(snapshot: Snapshot) -> dict[str, Held]:
        held = snapshot.held().items()
        return {
            name: own for name, own in held if name.startswith(prefix) and (not file or name in spellings)
        }

    def carry_out() -> None:
        with table.writer() as writer:
            snapshot = Snapshot(table)
            files = chosen(snapshot)
            if file:
                pins = read_pins(settings, country.name)
                marks = {name: content_of(own.version) for name, own in files.items()}
                write_pins(settings, country.name, replace(pins, withdrawn=pins.withdrawn | marks))
            else:
                Admissions(settings, dataset).file.unlink(missing_ok=True)
                ParseCache(settings, dataset).index.unlink(missing_ok=True)
            keep_existing = country.on_change == "skip"
            apply(
                writer, snapshot, [], files, lambda name: is_gone(settings, name), keep_existing=keep_existing
            )

    items = [f"{own.copies} buildings of {name}" for name, own in chosen(Snapshot(table)).items()]
    return Withdrawal(items, carry_out) if items else None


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

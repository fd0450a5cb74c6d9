"""`hss withdraw`: taking the buildings of a dataset or a file out of the database."""

from dataclasses import replace

from hss_assets.city.countries import load_country, read_pins, write_pins
from hss_assets.city.database.admitted_versions import Admissions
from hss_assets.city.database.commit import apply
from hss_assets.city.database.table import Held, Snapshot, buildings_table
from hss_assets.city.datasets import folders
from hss_assets.city.datasets.folders import is_gone
from hss_assets.city.readers.parse_cache import ParseCache, content_of
from hss_assets.reconcile.stage import Withdrawal
from hss_assets.settings import Settings
from hss_assets.storage.names import printable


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

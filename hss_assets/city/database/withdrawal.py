"""`hss withdraw`: taking the buildings of a dataset or a file out of the database, and undoing that."""

from dataclasses import replace

from hss_assets.city.countries import load_country, read_pins, write_pins
from hss_assets.city.database.admitted_versions import Admissions
from hss_assets.city.database.commit import apply
from hss_assets.city.database.table import Held, Snapshot, buildings_table
from hss_assets.city.datasets import folders
from hss_assets.city.datasets.folders import is_gone
from hss_assets.city.readers.parse_cache import ParseCache, content_of
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.stage import Withdrawal
from hss_assets.settings import Settings
from hss_assets.storage.locks import hold
from hss_assets.storage.names import printable


def plan_withdrawal(settings: Settings, dataset: str, file: str | None) -> Withdrawal | None:
    """`file` starts at the dataset's folder, at its model folder, or at the data folder."""
    steps = dataset.split("/")
    if len(steps) != 3 or steps[0] not in folders.LODS:
        return None
    country = load_country(settings, folders.country_of(dataset))
    table = buildings_table(settings, country.name)
    prefix = f"{printable(dataset)}/"

    def chosen(snapshot: Snapshot) -> dict[str, Held]:
        held = snapshot.held().items()
        return {
            name: own
            for name, own in held
            if name.startswith(prefix) and (not file or name in _spellings(prefix, file))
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


def plan_return(settings: Settings, dataset: str, file: str | None) -> Withdrawal | None:
    """Of one withdrawn file, or of all the dataset's."""
    country, prefix = load_country(settings, folders.country_of(dataset)).name, f"{printable(dataset)}/"
    withdrawn = [name for name in read_pins(settings, country).withdrawn if name.startswith(prefix)]
    names = [name for name in withdrawn if not file or name in _spellings(prefix, file)]

    def carry_out() -> None:
        with buildings_table(settings, country).writer():
            pins = read_pins(settings, country)
            others = {name: content for name, content in pins.withdrawn.items() if name not in names}
            write_pins(settings, country, replace(pins, withdrawn=others))
        ledger = Ledger(settings, "city", country)
        with hold(ledger.lock):
            ledger.void_receipt()

    return Withdrawal([f"the buildings of {name}" for name in names], carry_out) if names else None


def _spellings(prefix: str, file: str) -> list[str]:
    return [file, f"{prefix}{file}", *(f"{prefix}{kind}/{file}" for kind in folders.MODEL_FOLDERS)]

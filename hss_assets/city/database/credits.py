"""The credit of each dataset that a country's database draws on."""

import datetime as dt
from collections.abc import Collection, Sequence
from dataclasses import asdict

import pyarrow as pa

from hss_assets.city import schema
from hss_assets.city.countries import databases_folder
from hss_assets.city.datasets import attribution
from hss_assets.city.datasets.folders import Dataset
from hss_assets.settings import Settings
from hss_assets.storage.names import printable


def update_credits(
    settings: Settings, country: str, datasets: Sequence[Dataset], in_use: Collection[str]
) -> list[str]:
    """Store the datasets' credits, keep those of the ids `in_use`, and return the new or changed ids."""
    table = schema.credits_at(databases_folder(settings) / country)
    now = dt.datetime.now(dt.UTC)
    with table.writer() as writer:
        stored = {row["dataset_id"]: row for row in table.scan().collect().iter_rows(named=True)}
        rows = {name: row for name, row in stored.items() if name in in_use}
        changed = []
        for dataset in datasets:
            assert dataset.attribution
            credit = asdict(dataset.attribution)
            name = dataset.attribution.dataset_id
            row = stored.get(name, {"country": country, "inserted_at": now})
            if any(row.get(key) != value for key, value in credit.items()):
                row = {**row, **credit, "updated_at": now}
                changed.append(name)
            rows[name] = {**row, "source_path": f"{printable(dataset.name)}/{attribution.FILE_NAME}"}
        if rows != stored:
            writer.replace(pa.Table.from_pylist(list(rows.values()), schema.CREDITS), {"country": [country]})
            writer.vacuum()
    return changed

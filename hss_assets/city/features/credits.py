"""Whom to credit for a country's features."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import polars as pl

from hss_assets.city.countries import databases_folder
from hss_assets.city.features.inputs import TABULA_CREDIT, table_credits
from hss_assets.city.features.rows import scan
from hss_assets.city.schema import CREDITS, credits_at
from hss_assets.errors import OutageError
from hss_assets.settings import Settings


def all_credits(settings: Settings, country: str) -> dict[str, dict[str, Any]]:
    """By `dataset_id`, with the columns of `dataset_attribution`."""
    stored = scan(credits_at(databases_folder(settings) / country)).select(CREDITS.names).collect()
    of_tables = {
        name: dict.fromkeys(CREDITS.names) | asdict(credit) | {"country": country, "source_path": path}
        for name, (credit, path) in table_credits(settings, country).items()
    }
    return of_tables | {row["dataset_id"]: row for row in stored.iter_rows(named=True)}


def require_credits(names: Iterable[str], known: Iterable[str]) -> None:
    """A dataset's credit goes with its last imported building, and its features only afterwards."""
    if missing := set(names) - set(known):
        raise OutageError(
            f"The dataset {min(missing)} was renamed or removed, and the features have yet to follow. "
            "Try again, or run `hss sync`."
        )


def credits_for(settings: Settings, country: str, rows: pl.DataFrame) -> list[dict[str, Any]]:
    """Of the datasets behind these rows, and of the uses and types among their columns."""
    names = {
        name
        for column in ("dataset_id", "use_dataset_id")
        if column in rows
        for name in rows[column].unique()
    }
    if "tabula_variant_code" in rows and rows["tabula_variant_code"].count():
        names.add(TABULA_CREDIT.dataset_id)
    names.discard(None)
    known = all_credits(settings, country) if names else {}
    require_credits(names, known)
    return [{key: known[name][key] for key in asdict(TABULA_CREDIT)} for name in sorted(names)]

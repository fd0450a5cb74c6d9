"""The carbon of all carriers together, and what that figure leaves out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from hss_assets.measurements.model.carriers import UNKNOWN
from hss_assets.measurements.model.fields import DEFAULT_CARRIER, DEFAULT_DIRECTION
from hss_assets.measurements.store.index import read_index, rows_folder
from hss_assets.reconcile.ledger import Ledger, recorded_partitions
from hss_assets.settings import Settings
from hss_assets.wording import counted, first_few


def carbon_total(
    settings: Settings, totals: Sequence[Mapping[str, Any]], gaps: Mapping[str, float]
) -> dict[str, Any]:
    """`gaps` has the meters that cover only a share of the time."""
    imports = [total for total in totals if total["direction"] == DEFAULT_DIRECTION]
    known = [total["carbon_kg"] for total in imports if total["carbon_kg"] is not None]
    lacks = [lack for total in imports for lack in _unconverted(total)]
    if gaps:
        meters = [f"{meter} has {gaps[meter]:.0%}" for meter in sorted(gaps, key=gaps.__getitem__)]
        lacks.append(f"the time for which a meter has no readings: {first_few(meters)}")
    return {
        "carbon_kg": float(f"{sum(known):.12g}") if known else None,
        "lacks": [*lacks, *unread(settings)],
    }


def _unconverted(total: Mapping[str, Any]) -> Iterator[str]:
    carrier = total["carrier"]
    key = carrier if carrier.isascii() and carrier.isalnum() else f'"{carrier}"'
    if kwh := total["kwh_without_factor"]:
        mend = "carbon.country and an intensity" if carrier == DEFAULT_CARRIER else f"carbon.carriers.{key}"
        yield f"{kwh:,.1f} kWh of {carrier} with no carbon factor (set measurements.{mend})"
    if (m3 := total.get("m3_without_energy")) and carrier == UNKNOWN:
        yield f"{m3:,.1f} m³ of no known carrier (set the collector's or the meter's carrier)"
    elif m3 and carrier != "water":
        yield f"{m3:,.1f} m³ of {carrier} with no calorific value (set measurements.calorific_values.{key})"


def unread(settings: Settings) -> Iterator[str]:
    """These have no time or meter to go by, so they are named whatever was asked."""
    import pyarrow.parquet as pq

    rejected = 0
    for name in read_index(settings).files:
        # A run may be replacing the table.
        with suppress(FileNotFoundError):
            rejected += (
                pq.read_metadata(rows_folder(settings) / name).num_rows
                if name.startswith("kind=rejected/")
                else 0
            )
    if rejected:
        yield f"{counted(rejected, 'line')} that could not be read (see rejected_rows)"
    names = recorded_partitions(settings, "measurements")
    records = [Ledger(settings, "measurements", name).last() for name in names]
    if failing := [record.partition for record in records if record and record.error]:
        yield f"files that failed or are held in {first_few(failing)} (see hss status)"

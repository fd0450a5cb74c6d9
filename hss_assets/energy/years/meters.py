"""The site's meters as this flow counts them: one carrier and direction each, with whose energy it is."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from hss_assets.storage.tables.views import Connection

IMPORT = "import"
NO_ENERGY = ("water", "unknown")

Owners = tuple[tuple[str | None, float], ...]
"""Buildings with their shares. None stands for no building."""

_NOBODY: Owners = ((None, 1.0),)


@dataclass(frozen=True)
class Series:
    number: int
    event: str
    kwh_per_m3: float | None


@dataclass(eq=False)
class Meter:
    """One that was moved is one of these for each building."""

    place: int
    """Its row in every array."""
    provider: str
    id: str
    carrier: str
    direction: str
    owners: Owners
    is_retired: bool
    series: list[Series] = field(default_factory=list)
    above: list["Meter"] = field(default_factory=list)
    """Those that also count its energy, the nearest first."""
    is_converted: bool = False
    """A meter of another carrier counts what it was made from, as gas is made into heat."""

    def __str__(self) -> str:
        return f"{self.id} ({self.provider})"

    @property
    def is_counted(self) -> bool:
        return self.carrier not in NO_ENERGY and not self.is_converted


@dataclass(frozen=True)
class Estate:
    meters: list[Meter]
    buildings: dict[str | None, dict[str, Any]]
    silent: list[str]
    """The meters that a building has by their records, and that have never had a reading."""


def read_estate(connection: Connection, months: tuple[str, str]) -> Estate:
    """With the meters that have energy, a volume or a cost in these months."""
    buildings = {
        row["building"]: row for row in connection.sql("FROM _allotted").to_arrow_table().to_pylist()
    }
    owners: dict[tuple[str, str, str | None], list[tuple[str | None, float]]] = defaultdict(list)
    above: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for name, building in buildings.items():
        for meter in building["meters"]:
            key = meter["provider_id"], meter["meter_id"]
            owners[*key, meter["location"]].append((name, meter["share"]))
            above[key] = [(upper["provider_id"], upper["meter_id"]) for upper in meter["above"]]
    query = """
        SELECT series, provider_id, meter_id, event_id, location, carrier, direction, kwh_per_m3, is_retired
        FROM _energy_series WHERE series IN (
            SELECT DISTINCT series FROM _energy_hours WHERE month BETWEEN $1 AND $2
            UNION SELECT DISTINCT series FROM _billed_hours WHERE month BETWEEN $1 AND $2
        ) ORDER BY provider_id, meter_id, carrier, direction, event_id, series"""
    meters: dict[tuple[object, ...], Meter] = {}
    for number, provider, name, event, location, *flow, calorific, is_retired in connection.execute(
        query, months
    ).fetchall():
        own = tuple(owners.get((provider, name, location), _NOBODY))
        meter = meters.setdefault(
            (provider, name, *flow, own),
            Meter(len(meters), provider, name, flow[0], flow[1], own, is_retired),
        )
        meter.series.append(Series(number, event, calorific))
    _nest(list(meters.values()), above)
    heard = {name for (name,) in connection.sql("SELECT DISTINCT meter_id FROM _energy_series").fetchall()}
    silent = {f"{m} ({p})" for (p, m, _), own in owners.items() if m not in heard and tuple(own) != _NOBODY}
    return Estate(list(meters.values()), buildings, sorted(silent))


def _nest(meters: list[Meter], above: dict[tuple[str, str], list[tuple[str, str]]]) -> None:
    by_key: dict[tuple[str, str, str], list[Meter]] = defaultdict(list)
    for meter in meters:
        by_key[meter.provider, meter.id, meter.direction].append(meter)
    for meter in meters:
        uppers = [
            m for key in above.get((meter.provider, meter.id), ()) for m in by_key[*key, meter.direction]
        ]
        meter.above = [upper for upper in uppers if upper.carrier == meter.carrier]
        fuels = [upper for upper in uppers if upper.carrier not in (meter.carrier, *NO_ENERGY)]
        meter.is_converted = bool(fuels) and all(upper.is_converted for upper in meter.above)
    # Whether those above are converted is known only now.
    for meter in sorted(meters, key=lambda meter: len(meter.above)):
        meter.is_converted |= any(upper.is_converted for upper in meter.above)

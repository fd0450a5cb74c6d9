"""The site's meters as this flow counts them: one carrier and direction each, with whose energy it is."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hss_assets.meter_namesakes import supply_of
from hss_assets.storage.tables.views import Connection

IMPORT = "import"
NO_ENERGY = ("water", "unknown")

Owners = tuple[tuple[str | None, float], ...]
"""Buildings with their shares. None stands for no building."""

_OwnersByLocation = Mapping[tuple[str, str, str | None], Sequence[tuple[str | None, float]]]

NOBODY: Owners = ((None, 1.0),)
_USUAL_CARRIER = "electricity"


@dataclass(frozen=True)
class Series:
    number: int
    event: str
    kwh_per_m3: float | None
    cut_from: int | None = None
    """The number in usage, if this is only one building's part of it."""

    @property
    def stored(self) -> int:
        return self.number if self.cut_from is None else self.cut_from


@dataclass(eq=False)
class Meter:
    """One that was moved is one of these for each building."""

    index: int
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
    is_made_on_site: bool = False
    """A meter of another carrier counts what it was made from, as gas is made into heat."""
    made_from: "Meter | None" = None
    is_silent: bool = False
    """A record or `shares.csv` names it, and it has never had a reading."""
    has_several_homes: bool = False
    """In turn or at once, and in any year, as its provider has it."""
    other_providers: list[str] = field(default_factory=list)
    """They report the same energy again."""
    providers_differ: bool = False
    """In this year, though they agree in another."""
    rivals: list["Meter"] = field(default_factory=list)
    """Another provider's meters that may be this one, but have other figures for the same days."""

    def __str__(self) -> str:
        return f"{self.id} ({self.provider or 'shares.csv'})"

    @property
    def supply(self) -> tuple[str, ...]:
        return supply_of(self.id, self.carrier, self.direction)

    @property
    def is_counted(self) -> bool:
        return self.carrier not in NO_ENERGY and not self.is_made_on_site


@dataclass(frozen=True)
class Records:
    """What is said of meters, whether or not they have readings."""

    meters: Sequence[Mapping[str, Any]] = ()
    is_retired: Callable[[str], bool] = lambda _: False


@dataclass(frozen=True)
class Estate:
    meters: list[Meter]
    buildings: dict[str | None, dict[str, Any]]
    absent: list[str]
    """The meters that have readings in neither year, but in others, and are not retired."""
    closed: set[str | None]
    """The buildings whose meters are all retired."""


def read_estate(connection: Connection, months: tuple[str, str], records: Records) -> Estate:
    """With the meters that have energy, a volume or a cost in these months, and the silent ones."""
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
    homes = _homes(connection, owners)
    meters: dict[tuple[object, ...], Meter] = {}
    for number, provider, name, event, location, *flow, calorific, is_retired in connection.execute(
        query, months
    ).fetchall():
        own = tuple(owners.get((provider, name, location), NOBODY))
        meter = meters.setdefault(
            (provider, name, *flow, own),
            Meter(
                len(meters),
                provider,
                name,
                flow[0],
                flow[1],
                own,
                is_retired,
                has_several_homes=len(homes[provider, name, *flow]) > 1,
            ),
        )
        meter.series.append(Series(number, event, calorific))
    found = list(meters.values())
    _add_silent(found, connection, owners, records)
    _nest(found, above)
    query = f"""
        SELECT DISTINCT provider_id, meter_id FROM _energy_series
        WHERE direction = '{IMPORT}' AND carrier NOT IN {NO_ENERGY} AND NOT is_retired
            AND series IN (SELECT DISTINCT series FROM _energy_hours WHERE month NOT BETWEEN $1 AND $2)"""
    others = set(connection.execute(query, months).fetchall()) - {(m.provider, m.id) for m in found}
    closed = {
        name
        for name, building in buildings.items()
        if building["meters"] and all(records.is_retired(meter["meter_id"]) for meter in building["meters"])
    }
    return Estate(found, buildings, sorted(f"{name} ({provider})" for provider, name in others), closed)


def _homes(connection: Connection, owners: _OwnersByLocation) -> dict[tuple[str, ...], set[Owners]]:
    """By provider, meter, carrier and direction, in any year."""
    homes: dict[tuple[str, ...], set[Owners]] = defaultdict(set)
    query = "SELECT provider_id, meter_id, location, carrier, direction FROM _energy_series"
    for provider, name, location, *flow in connection.sql(query).fetchall():
        homes[provider, name, *flow] |= {tuple(owners.get((provider, name, location), NOBODY))} - {NOBODY}
    return homes


def _add_silent(
    meters: list[Meter], connection: Connection, owners: _OwnersByLocation, records: Records
) -> None:
    """One that has no record may be of any carrier that its buildings have."""
    heard = set(connection.sql("SELECT DISTINCT provider_id, meter_id FROM _energy_series").fetchall())
    recorded = {(record["provider_id"], record["meter_id"]): record for record in records.meters}
    heard_ids, namesakes = {name for _, name in heard}, Counter(name for _, name in recorded)
    carriers = defaultdict(set)
    for meter in (meter for meter in meters if meter.is_counted and meter.direction == IMPORT):
        for building, _ in meter.owners:
            carriers[building].add(meter.carrier)
    for (provider, name, _), shares in owners.items():
        record, own = recorded.get((provider, name)), tuple(shares)
        is_heard = (provider, name) in heard or (record and name in heard_ids and namesakes[name] == 1)
        if is_heard or records.is_retired(name) or (own == NOBODY and not (record and record["carrier"])):
            continue
        kinds = {record["carrier"]} if record else {kind for one, _ in own for kind in carriers[one]}
        direction = (record and record["direction"]) or IMPORT
        for carrier in sorted(filter(None, kinds)) or [_USUAL_CARRIER]:
            meters.append(Meter(len(meters), provider, name, carrier, direction, own, False, is_silent=True))


def _nest(meters: list[Meter], above: dict[tuple[str, str], list[tuple[str, str]]]) -> None:
    by_key: dict[tuple[str, str, str], list[Meter]] = defaultdict(list)
    for meter in (meter for meter in meters if not meter.is_silent):
        by_key[meter.provider, meter.id, meter.direction].append(meter)
    fuels_of = {}
    for meter in meters:
        uppers = [
            m for key in above.get((meter.provider, meter.id), ()) for m in by_key[*key, meter.direction]
        ]
        meter.above = [upper for upper in uppers if upper.carrier == meter.carrier]
        fuels = fuels_of[meter] = [
            upper for upper in uppers if upper.carrier not in (meter.carrier, *NO_ENERGY)
        ]
        meter.is_made_on_site = bool(fuels) and all(upper.is_made_on_site for upper in meter.above)
    # Whether those above are made on site is known only now.
    for meter in sorted(meters, key=lambda meter: len(meter.above)):
        meter.is_made_on_site |= any(upper.is_made_on_site for upper in meter.above)
    for meter in (meter for meter in meters if meter.is_made_on_site and meter.carrier not in NO_ENERGY):
        meter.made_from = next((fuel for fuel in fuels_of[meter] if fuel.is_counted), None)

"""A year's figures as people read them: each building beside last year, and the site's totals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from hss_assets.energy.tables import Row
from hss_assets.energy.years.meters import IMPORT
from hss_assets.storage.tables.views import Connection, View, connect

_ABOUT = (
    "building",
    "name",
    "use",
    "floor_area_m2",
    "floor_area_source",
    "object_id",
    "group_name",
    "is_shared",
)
_TABULA = (
    "Heat needs follow the seasonal method and the building types of the table in tabula/. "
    "TABULA's own tables "
    "are by the IEE Projects TABULA + EPISCOPE (www.episcope.eu); types coded DEMO are made up."
)
_REFURBISHMENTS = """
    SELECT coalesce(any_value(name), object_id) AS name, object_id, code, age_is_guessed, heat_need_kwh,
        heat_need_kwh_per_m2, usual_saving_kwh, advanced_saving_kwh, any_value(kwh) AS metered_heat_kwh
    FROM refurbishments JOIN (
        SELECT country, object_id, string_agg(name, ', ' ORDER BY name) AS name
        FROM site_buildings GROUP BY ALL
    ) USING (country, object_id) LEFT JOIN (FROM _metered_heat WHERE year = ?) USING (country, object_id)
    WHERE heat_need_kwh IS NOT NULL
    GROUP BY object_id, code, age_is_guessed, heat_need_kwh, heat_need_kwh_per_m2, usual_saving_kwh,
        advanced_saving_kwh
    ORDER BY coalesce(usual_saving_kwh, advanced_saving_kwh) DESC NULLS LAST, object_id"""


@dataclass(frozen=True)
class Sum:
    """What is known of some carriers in one year. Each figure says whether it lacks something."""

    energy_kwh: float | None
    is_whole: bool
    coverage: float
    """The mean over its meters."""
    costs: dict[str, float]
    """By currency, which is empty where nobody named it."""
    cost_is_whole: bool
    carbon_kg: float | None
    carbon_is_whole: bool


@dataclass(frozen=True)
class Line:
    """A building or the site, for one carrier or for all."""

    now: Sum
    before: Sum | None
    change: float | None
    weather_adjusted_change: float | None
    expected_kwh: float | None
    kwh_per_m2: float | None
    carrier: str | None = None
    carriers: list["Line"] = field(default_factory=list)
    building: str | None = None
    name: str | None = None
    use: str | None = None
    floor_area_m2: float | None = None
    floor_area_source: str | None = None
    object_id: str | None = None
    group_name: str | None = None
    is_shared: bool = False


@dataclass(frozen=True)
class LikeForLike:
    buildings: int
    change: float


@dataclass(frozen=True)
class Annual:
    title: str
    year: int
    years: list[int]
    """All that have figures."""
    total: Line | None
    """None for a year with no readings."""
    other_flows: list[Row]
    """What was generated, and what was exported."""
    buildings: list[Line]
    """By name, and then what is in no building."""
    like_for_like: LikeForLike | None
    """Over the buildings that have both years whole."""
    weather_adjusted: LikeForLike | None
    degree_days: dict[int, float]
    months: list[Row]
    """Of both years, by building and carrier."""
    meters: list[Row]
    unusual_days: list[Row]
    refurbishments: list[Row]
    notes: dict[str, list[str]]
    unmetered: list[str]
    """The listed buildings that have no readings."""

    @property
    def building_count(self) -> int:
        return len(self.unmetered) + sum(bool(b.building) and not b.is_shared for b in self.buildings)

    @property
    def ranking(self) -> list[Line]:
        return sorted(
            (b for b in self.buildings if b.kwh_per_m2 is not None), key=lambda b: -(b.kwh_per_m2 or 0)
        )


def read_annual(views: Iterable[View], year: int, title: str, lacks: Sequence[str]) -> Annual:
    """`lacks` are sentences on what never reached the figures."""
    with connect(views, "_yearly _metered_heat refurbishments site_buildings") as connection:
        both = f"year IN ({year - 1}, {year})"
        stored = _rows(connection, f"FROM _yearly WHERE {both} AND kind IN ('year', 'site', 'building')")
        own = f"FROM _yearly WHERE year = {year} AND kind"
        columns = "building, year, month, carrier, energy_kwh, cost, currency, carbon_kg, coverage, is_whole"
        months = _rows(
            connection, f"SELECT {columns} FROM _yearly WHERE {both} AND kind = 'month' ORDER BY ALL"
        )
        meters = _rows(
            connection, f"{own} = 'meter' ORDER BY building, meter_id, provider_id, carrier, direction"
        )
        days = _rows(connection, f"{own} = 'day' ORDER BY abs(energy_kwh - expected_kwh) DESC, day, meter_id")
        notes: dict[str, list[str]] = {"missing": list(lacks), "assumed": [], "source": []}
        for topic, note in connection.sql(f"SELECT topic, note {own} = 'note'").fetchall():
            notes[topic].append(note)
        query = "SELECT DISTINCT year FROM _yearly WHERE kind = 'site' AND coverage > 0 ORDER BY 1"
        years = [number for (number,) in connection.sql(query).fetchall()]
        query = f"SELECT name {own} = 'unmetered' ORDER BY 1"
        unmetered = [name for (name,) in connection.sql(query).fetchall()]
        refurbishments = _rows(connection, _REFURBISHMENTS, year)

    namesakes = Counter(name for name, _ in {(row["name"], row["building"]) for row in stored})
    for row in (row for row in stored if row["name"] and namesakes[row["name"]] > 1):
        row["name"] += f" ({row['building']})"
    by_building: dict[str | None, list[Row]] = defaultdict(list)
    for row in (row for row in stored if row["kind"] == "building"):
        by_building[row["building"]].append(row)
    lines = [line for rows in by_building.values() if (line := _line(rows, year))]
    lines = [
        line
        for line in lines
        if line.building or any(abs(c.now.energy_kwh or 0) >= 0.5 for c in line.carriers)
    ]
    lines.sort(
        key=lambda line: (line.building is None, line.is_shared, (line.name or "").casefold(), line.building)
    )
    if refurbishments:
        notes["source"].append(_TABULA)
    site = sorted(
        (row for row in stored if row["kind"] == "site"), key=lambda row: (row["direction"], row["carrier"])
    )
    if lacks:
        # What never reached the figures may be of any carrier.
        site = [row | {"is_whole": False} if row["direction"] == IMPORT else row for row in site]
    real = [line for line in lines if line.building]
    return Annual(
        title,
        year,
        years,
        _line([row for row in site if row["direction"] == IMPORT], year),
        [row for row in site if row["direction"] != IMPORT and row["year"] == year and row["energy_kwh"]],
        lines,
        _like_for_like([(b, b.before.energy_kwh) for b in real if b.before and b.change is not None]),
        _like_for_like([(b, b.expected_kwh) for b in real if b.weather_adjusted_change is not None]),
        {row["year"]: days_below for row in stored if (days_below := row["heating_degree_days"]) is not None},
        months,
        meters,
        days,
        refurbishments,
        notes,
        unmetered,
    )


def _rows(connection: Connection, query: str, *parameters: object) -> list[Row]:
    result = connection.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def _line(rows: Sequence[Row], year: int, carrier: str | None = None) -> Line | None:
    """From the rows of both years."""
    own, earlier = ([row for row in rows if row["year"] == number] for number in (year, year - 1))
    if not own:
        return None
    names, earlier_names = (sorted(row["carrier"] for row in part) for part in (own, earlier))
    lacks_earlier = any(row.get("lacks_last_year") for row in own)
    now, before = _sum(own), _sum(earlier, lacks_earlier) if earlier else None
    is_alike = names == earlier_names and all(row.get("has_same_supplies") for row in own)
    change = expected = adjusted = None
    if is_alike and before and before.is_whole and now.is_whole and before.energy_kwh:
        change = (now.energy_kwh or 0) / before.energy_kwh - 1
        if all(row["expected_kwh"] for row in own):
            expected = sum(row["expected_kwh"] for row in own)
            adjusted = own[0]["weather_adjusted_change"] if carrier else (now.energy_kwh or 0) / expected - 1
    area = own[0]["floor_area_m2"]
    parts = (
        [] if carrier else [_line([r for r in rows if r["carrier"] == name], year, name) for name in names]
    )
    return Line(
        now,
        before,
        change,
        adjusted,
        expected,
        (now.energy_kwh or 0) / area if area and now.is_whole else None,
        carrier,
        list(filter(None, parts)),
        **{name: own[0][name] for name in _ABOUT if own[0][name] is not None},
    )


def _sum(rows: Sequence[Row], lacks: bool = False) -> Sum:
    is_whole = not lacks and all(row["is_whole"] for row in rows)
    meters = [row.get("supplies") or 1 for row in rows]
    energies = [row["energy_kwh"] for row in rows if row["energy_kwh"] is not None]
    costs: dict[str, float] = defaultdict(float)
    for cost in (cost for row in rows for cost in row["known_costs"]):
        costs[cost["currency"] or ""] += cost["cost"]
    carbon = [
        row["known_carbon_kg"] for row in rows if row["carbon_kg"] is not None or row["known_carbon_kg"]
    ]
    return Sum(
        sum(energies) if energies else None,
        is_whole,
        sum(row["coverage"] * count for row, count in zip(rows, meters, strict=True)) / sum(meters),
        dict(sorted(costs.items())),
        is_whole and not any(row["kwh_without_cost"] for row in rows),
        sum(carbon) if carbon else None,
        is_whole and not any(row["kwh_without_factor"] for row in rows),
    )


def _like_for_like(pairs: Sequence[tuple[Line, float | None]]) -> LikeForLike | None:
    """Each line is beside what it is compared with."""
    base = sum(other or 0 for _, other in pairs)
    return (
        LikeForLike(len(pairs), sum(line.now.energy_kwh or 0 for line, _ in pairs) / base - 1)
        if base
        else None
    )

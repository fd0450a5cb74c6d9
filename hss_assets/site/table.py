"""The table of links, and the views of links and buildings."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from hss_assets.settings import Settings
from hss_assets.site_buildings import buildings_table
from hss_assets.storage.tables.delta import Table
from hss_assets.storage.tables.views import View

Kind = Literal["building", "element", "storey", "space", "system"]
THINGS: tuple[Kind, ...] = ("building", "element")
PLACES: tuple[Kind, ...] = ("storey", "space", "system")
KINDS = (*THINGS, *PLACES)

_USAGE = ("usage_hourly", "_twin_meters")
_MONTHLY = """
    WITH linked AS (
        SELECT l.country, l.group_name, l.target_id, l.above, u.provider_id, u.meter_id, u.period_start,
            u.location, u.carrier, u.energy_kwh, u.carbon_kg
        FROM usage_hourly u JOIN _site_links l ON l.provider_id = u.provider_id AND l.meter_id = u.meter_id
            AND l.location IS NOT DISTINCT FROM u.location
        WHERE l.kind = '{kind}' AND u.direction = 'import' AND u.energy_kwh IS NOT NULL
    ), counted_above AS (
        SELECT sub.provider_id, sub.meter_id, main.target_id, main.carrier, main.period_start
        FROM (
            SELECT DISTINCT provider_id, meter_id, group_name, target_id, unnest(above) AS main_meter,
                NULL AS from_ms, NULL AS until_ms
            FROM _site_links WHERE kind = '{kind}'
            UNION SELECT provider_id, meter_id, group_name, target_id,
                struct_pack(provider_id := finer_provider_id, meter_id := finer_meter_id), from_ms, until_ms
            FROM _site_links JOIN _twin_meters USING (provider_id, meter_id) WHERE kind = '{kind}'
        ) sub JOIN linked main ON main.target_id = sub.target_id
            AND main.group_name IS NOT DISTINCT FROM sub.group_name
            AND main.provider_id = sub.main_meter.provider_id AND main.meter_id = sub.main_meter.meter_id
        WHERE from_ms IS NULL OR epoch_ms(period_start) BETWEEN from_ms AND until_ms - 1
    )
    SELECT {keys}, date_trunc('month', period_start) AS month, carrier,
        sum(energy_kwh) AS energy_kwh, sum(carbon_kg) AS carbon_kg{more}
    FROM linked {joined}
    ANTI JOIN counted_above USING (provider_id, meter_id, target_id, carrier, period_start)
    GROUP BY ALL
"""
_BY_BUILDING = _MONTHLY.format(kind="building", keys="country, target_id AS object_id", more="", joined="")
_BUILDING_ENERGY = f"""
    SELECT monthly.*, floor_area_m2, energy_kwh / floor_area_m2 AS kwh_per_m2
    FROM ({_BY_BUILDING}) monthly LEFT JOIN _floor_areas USING (country, object_id)
"""
# A level goes by the id of the storey with the largest area, which is the architect's.
_LEVELS = """
    SELECT DISTINCT group_name, global_id,
        first(global_id) OVER level AS level_id, first(area_m2) OVER level AS area_m2
    FROM storeys WINDOW level AS (
        PARTITION BY group_name, building, coalesce(level, global_id)
        ORDER BY area_m2 DESC NULLS LAST, global_id)
"""
# For each link to a room or a storey, the meter's room if it has one, and the area that it meters.
_METERED_AREAS = """
    WITH rooms AS (
        SELECT provider_id, meter_id, location, l.group_name, target_id AS room, max(area_m2) AS area_m2
        FROM _site_links l JOIN spaces s ON s.group_name = l.group_name AND global_id = target_id
        WHERE kind = 'space' GROUP BY ALL
    )
    SELECT l.provider_id AS of_provider, l.meter_id AS of_meter, l.location AS of_location, kind AS of_kind,
        room, nullif(if(room IS NULL, v.area_m2, r.area_m2), 0) AS area_m2
    FROM _site_links l LEFT JOIN _levels v ON v.group_name = l.group_name AND global_id = target_id
    LEFT JOIN rooms r ON r.provider_id = l.provider_id AND r.meter_id = l.meter_id
        AND r.location IS NOT DISTINCT FROM l.location
    WHERE kind IN ('space', 'storey')
"""
WITH_AREAS = """LEFT JOIN _metered_areas ON of_provider = provider_id AND of_meter = meter_id
    AND of_location IS NOT DISTINCT FROM location AND of_kind = {kind}"""
# Where all its meters of a carrier are those of rooms, a storey has the area of those rooms alone.
_AREA = """, CASE
    WHEN bool_or(room IS NULL) THEN max(area_m2) FILTER (room IS NULL)
    WHEN bool_and(area_m2 IS NOT NULL)
        THEN list_sum([one.m2 FOR one IN list(DISTINCT {'id': room, 'm2': area_m2})])
    END AS area_m2"""
_PLACE_ENERGY = {
    "room_energy": ("space", "spaces", "global_id", "name, long_name, building, level"),
    "storey_energy": ("storey", "storeys", "global_id", "building, level"),
    "system_energy": ("system", "system_members", "system_id", "system"),
}
_SITE_BUILDINGS = """
    SELECT * EXCLUDE (shared_by, meters, twins) FROM _estate
    WHERE building IS NOT NULL AND len(shared_by) = 0
"""
_METER_SHARES = """
    SELECT meter.provider_id, meter.meter_id, meter.location, building, meter.share
    FROM (SELECT building, unnest(meters) AS meter FROM _estate WHERE building IS NOT NULL)
"""
_FLOOR_AREAS = """
    SELECT country, object_id, arg_min(area_total_floor, lod) AS floor_area_m2
    FROM building_features WHERE area_total_floor > 0 GROUP BY ALL
"""


@dataclass(frozen=True)
class Link:
    """A meter's readings at one location, and what they belong to."""

    provider_id: str
    meter_id: str
    location: str | None
    kind: Kind
    target_id: str
    """An object id, a GlobalId, or the name of a group that stands for a building."""
    linked_by: str
    country: str | None = None
    group_name: str | None = None
    feature_id: int | None = None
    above: tuple[tuple[str, str], ...] = ()
    """The meters whose readings include this one's."""


def links_folder(settings: Settings) -> Path:
    return settings.derived / "site" / "meter_links"


def links_table(settings: Settings) -> Table:
    import pyarrow as pa

    meter = dict.fromkeys(("provider_id", "meter_id"), pa.string())
    texts = dict.fromkeys(
        ("location", "kind", "target_id", "linked_by", "country", "group_name"), pa.string()
    )
    columns = {**meter, **texts, "feature_id": pa.int64(), "above": pa.list_(pa.struct(meter))}
    return Table(links_folder(settings), pa.schema(columns))


def store_links(settings: Settings, links: Sequence[Link]) -> None:
    import pyarrow as pa

    table = links_table(settings)
    with table.writer() as writer:
        writer.replace(pa.Table.from_pylist([asdict(link) for link in links], table.schema), {"kind": KINDS})
        writer.vacuum()


def views(settings: Settings) -> list[View]:
    tables = {"_site_links": links_table(settings)}
    estate = {"_estate": buildings_table(settings)}
    return [
        View("site_buildings", _SITE_BUILDINGS, estate),
        View("meter_shares", _METER_SHARES, estate),
        View("_allotted", "FROM _estate", estate),
        View("meter_links", "SELECT * EXCLUDE (above) FROM _site_links", tables),
        View("_floor_areas", _FLOOR_AREAS, uses=("building_features",)),
        View("building_energy", _BUILDING_ENERGY, tables, uses=(*_USAGE, "_floor_areas")),
        View("_levels", _LEVELS, uses=("storeys",)),
        View("_metered_areas", _METERED_AREAS, tables, uses=("spaces", "_levels")),
        *(
            View(name, _place_energy(*how), tables, uses=(*_USAGE, "_metered_areas", how[1]))
            for name, how in _PLACE_ENERGY.items()
        ),
    ]


def _place_energy(kind: str, view: str, key: str, names: str) -> str:
    named = f"SELECT DISTINCT ON (group_name, {key}) group_name, {key}, {names} FROM {view}"
    keys, has_area = f"group_name, target_id AS {key}", kind != "system"
    joined = WITH_AREAS.format(kind=f"'{kind}'") if has_area else ""
    monthly = _MONTHLY.format(kind=kind, keys=keys, more=_AREA if has_area else "", joined=joined)
    per_area = ", energy_kwh / area_m2 AS kwh_per_m2" if has_area else ""
    return f"SELECT *{per_area} FROM ({named}) JOIN ({monthly}) USING (group_name, {key})"

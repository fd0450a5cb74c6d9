"""`buildings.csv`: the buildings that locations name, whether or not they have a model."""

import re
from dataclasses import replace

import polars as pl

from hss_assets.measurements.estate.table import HandTable, folded
from hss_assets.measurements.reading.spellings import TwoWays
from hss_assets.measurements.settings import site_table
from hss_assets.settings import Settings

_SQUARE_METRES, _SQUARE_FEET = "m2|sqm|squaremet(?:re|er)s?", "ft2|sqft|sf|squarefeet"
_UNIT = f"(?:in)?(?:{_SQUARE_METRES}|{_SQUARE_FEET})"
_COLUMNS = {
    "id": (
        "id",
        "buildingid",
        "building(?:code|ref|number|no)",
        "(?:portfoliomanager|property|site)id",
        "building",
    ),
    "name": ("name", "(?:building|property|site)name", "building"),
    "use": ("use", "(?:building|primary)?(?:use|usage|type|function)(?:type)?"),
    "floor_area_m2": (
        f"floorarea{_UNIT}",
        f"(?:gross|total|heated|net)?(?:internal)?(?:floor)?(?:area|gia|gfa){_UNIT}",
    ),
    "place": ("place", "address", "location"),
    "longitude": ("longitude|lon|lng|long",),
    "latitude": ("latitude|lat",),
    "object_id": ("(?:city)?objectid|city(?:building)?id|citybuilding|(?:city)?gmlid",),
}
_M2_PER_FT2 = 0.3048**2
_LEAST_M2, _MOST_M2 = 4, 5e6
_SCHEMA = dict.fromkeys(_COLUMNS, pl.String) | {"floor_area_m2": pl.Float64}


def read_buildings(settings: Settings) -> pl.DataFrame:
    """With no rows if there is no list. A position stays text."""
    if not (file := site_table(settings, "buildings")):
        return pl.DataFrame(schema=_SCHEMA)
    table = HandTable(file, _COLUMNS, ["id"])
    if "floor_area_m2" not in table.titles:
        table.refuse_other(
            lambda name: re.search("area|^gia|^gfa", name), "Name it floor_area_m2, or floor_area_ft2."
        )
    columns = {field: table.texts(field) for field in _COLUMNS} | {"floor_area_m2": _areas(table)}
    seen: dict[str, tuple[object, ...]] = {}
    buildings = pl.DataFrame(columns, _SCHEMA)
    for row, values in enumerate(buildings.rows()):
        if values[0] is None and re.fullmatch("(?i)totals?|sum", values[1] or "total"):
            continue
        if not re.search(r"\w", values[0] or "") or "/" in values[0]:
            raise table.refusal(row, "id", "Each building needs an id, with a letter or digit and no slash.")
        if seen.setdefault(values[0], values) != values:
            raise table.refusal(row, "id", "An earlier line has that id. Keep one.")
    is_total = pl.col("id").str.contains("(?i)^totals?$") & pl.col("name").is_null()
    return buildings.drop_nulls("id").filter(~is_total).unique(maintain_order=True)


def _areas(table: HandTable) -> pl.Series:
    is_feet = re.search(f"(?:{_SQUARE_FEET})$", folded(table.titles.get("floor_area_m2", "")))
    unit = r"(?i)ft[2²]|sq\.? ?ft" if is_feet else r"(?i)m[2²]|sq\.? ?m"
    (areas,) = table.numbers({"floor_area_m2": _plausible(table.spelt("floor_area_m2", unit))})
    for row, area in enumerate(areas):
        if area and not _LEAST_M2 <= area <= _MOST_M2:
            raise table.refusal(
                row, "floor_area_m2", "No building has that area. Leave out marks between thousands."
            )
    return pl.Series(
        [area * (_M2_PER_FT2 if is_feet else 1) if area else None for area in areas], dtype=pl.Float64
    )


def _plausible(areas: TwoWays) -> TwoWays:
    """No building has 1.25 m², so 1,250 and 1.250 read one way."""
    if areas.second is None:
        return areas
    one, other = pl.lit(areas.first), pl.lit(areas.second)
    first, second = (
        pl.select(pl.when(~((own < _LEAST_M2) & (rival >= _LEAST_M2)).fill_null(False)).then(own)).to_series()
        for own, rival in ((one, other), (other, one))
    )
    return replace(areas, first=first, second=second)

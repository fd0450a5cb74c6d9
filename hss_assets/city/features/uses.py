"""What a building is used for, in City2TABULA's twelve classes."""

import re
from bisect import bisect_right
from pathlib import Path

import polars as pl

from hss_assets.city.features.csv_tables import read_table

# The AdV numbers building functions by kind, so a class holds from its code up to the next one listed.
_ALKIS_FROM = {
    "residential": (1000, 1311),
    "office": (2020, 3010),
    "retail": (2050,),
    "hospitality": (2070,),
    "education": (2160, 3020, 3065),
    "health": (3050, 3240),
    "public": (3000, 3030, 3060, 3066, 3260),
    "commercial": (2010, 2060, 2090, 2130, 2310),
    "industry": (2100, 2140, 2170, 2500, 2524, 2613),
    "agriculture": (2700,),
    "ancillary": (1313, 2412, 2460, 2523, 2612),
    "other": (1310, 2400, 2413),
    # Bavaria gives 2000 to sheds as well as to businesses.
    None: (0, 2000, 3300),
}
_ALKIS = sorted((code, use) for use, codes in _ALKIS_FROM.items() for code in codes)
_WITH_DWELLINGS = (2310, 2320, 3100)
_CANOPIES = ("51009_1610", "51009_1611")
WITHOUT_DWELLINGS = r"^(31001_2000|2[4-7]\d\d|30\d\d)$"
"""Codes that settle no class, yet rule out a home. A bare one does so in ALKIS and in CityGML's list."""

_BAG = {
    "woonfunctie": "residential",
    "kantoorfunctie": "office",
    "winkelfunctie": "retail",
    "logiesfunctie": "hospitality",
    "onderwijsfunctie": "education",
    "gezondheidszorgfunctie": "health",
    **dict.fromkeys(("bijeenkomstfunctie", "celfunctie", "sportfunctie"), "public"),
    "industriefunctie": "industry",
    "geen verblijfsobject": "ancillary",
    "overige gebruiksfunctie": "other",
}
_WORDS = {
    **dict.fromkeys(("house", "apartments", "dwelling", "wohnhaus", "wohngebäude"), "residential"),
    **dict.fromkeys(("garage", "garages", "carport", "shed", "schuppen"), "ancillary"),
    **dict.fromkeys(("industrial", "warehouse"), "industry"),
    "barn": "agriculture",
    "church": "public",
    "school": "education",
    "hospital": "health",
    "hotel": "hospitality",
}
USE_TYPES = tuple(use for use in _ALKIS_FROM if use)
USES = {"use_type": pl.String, "residential": pl.Boolean}


def classify(code: str) -> tuple[str | None, bool | None]:
    """The class of an ALKIS function, a BAG use or a plain word, and whether people live there."""
    code = code.strip().lower()
    if alkis := re.fullmatch(r"(31001|5[123]00\d)_(\d{4})", code):
        number = int(alkis[2])
        if alkis[1] != "31001":
            return (None, None) if number == 9998 else ("ancillary" if code in _CANOPIES else "other", False)
        use = _ALKIS[bisect_right(_ALKIS, number, key=lambda step: step[0]) - 1][1]
        return (use, use == "residential" or number in _WITH_DWELLINGS) if use else (None, None)
    use = code if code in USE_TYPES else _BAG.get(code) or _WORDS.get(code)
    return (use, use == "residential") if use else (None, None)


def with_classes(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    classes = [(code, *classify(code)) for code in rows[column].drop_nulls().unique()]
    known = pl.DataFrame(classes, {column: pl.String, **USES}, orient="row")
    return rows.join(known, on=column, how="left", maintain_order="left")


def read_units(file: Path, name: str) -> pl.DataFrame:
    """The rows of a `building_use.csv`, with their classes."""
    table = read_table(file, name, ("object_id", "use_code", "floor_area"))
    table.refuse(pl.col("object_id").is_null(), "object_id", "Each row needs its building's id.")
    return with_classes(
        table.rows.select("object_id", "use_code", *table.numbers(["floor_area"])), "use_code"
    )


def main_uses(units: pl.DataFrame) -> pl.DataFrame:
    """For each building the class with the most floor area. Any dwelling makes it residential."""
    return (
        units.drop_nulls("use_type")
        .group_by("object_id", "use_type")
        .agg(pl.sum("floor_area"), pl.col("residential").any(), pl.min("use_dataset_id"))
        .sort("floor_area", "use_type", descending=[True, False])
        .group_by("object_id")
        .agg(pl.first("use_type", "use_dataset_id"), pl.col("residential").any())
    )

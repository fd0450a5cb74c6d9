"""TABULA's table of a country's types, read into the measures that buildings have too."""

from pathlib import Path

import polars as pl

from hss_assets.city.features.inputs import DEMO
from hss_assets.errors import InputError
from hss_assets.storage.user_tables import read_table

_COMPLEXITY = {"simple": 0, "regular": 1, "standard": 1, "complex": 2}
CODES = {
    "footprint_complexity": ("Code_ComplexFootprint", _COMPLEXITY),
    "roof_complexity": ("Code_ComplexRoof", _COMPLEXITY),
    "attached_neighbour_class": ("Code_AttachedNeighbours", {"b_alone": 0, "b_n1": 1, "b_n2": 2}),
}
_MEASURES = {
    "min_volume": pl.col("V_C"),
    "footprint_area": pl.col("A_C_ExtDim") / pl.col("n_Storey").replace(0, None),
    "full_storeys": pl.col("n_Storey"),
    "area_total_roof": pl.sum_horizontal("A_Roof_1", "A_Roof_2"),
    "area_total_wall": pl.sum_horizontal("A_Wall_1", "A_Wall_2", "A_Wall_3"),
    "area_total_floor": pl.col("A_C_ExtDim"),
}
_SIZES = ("V_C", "A_C_ExtDim", "n_Storey", "A_Roof_1", "A_Roof_2", "A_Wall_1", "A_Wall_2", "A_Wall_3")
_YEARS = ("Year1_Building", "Year2_Building")
_CODE, _VARIANT, _SIZE_CLASS = "Code_BuildingVariant", "Number_BuildingVariant", "Code_BuildingSizeClass"

DIMENSIONS = (*_MEASURES, *CODES)

NATIONAL, GENERAL = "n", "gen"


def read_types(file: Path, name: str, iso: str | None) -> pl.DataFrame:
    """A country's unrefurbished types, in the order of their ids, with their `DIMENSIONS`."""
    codes = [column for column, _ in CODES.values()]
    table = read_table(file, name, (_CODE, _VARIANT, *_SIZES, *codes, *_YEARS), ("id", _SIZE_CLASS))
    table.refuse(pl.col(_CODE).is_null() & pl.col(_VARIANT).is_not_null(), _CODE, "Each type needs its code.")
    table.refuse(pl.col(_VARIANT).is_null(), _VARIANT, "It is 1 for the unrefurbished state.")
    rows = table.rows.with_columns(table.numbers(("id", _VARIANT, *_SIZES, *_YEARS)))
    rows = rows.with_row_index("place", 1).filter(pl.col(_VARIANT) == 1)
    if not len(rows):
        raise InputError(f"{name} has no row whose {_VARIANT} is 1, so no type to match.")
    country = pl.col(_CODE).str.extract(r"^([A-Za-z]{2})\.").str.to_uppercase()
    own = rows.filter(country.fill_null(iso) == iso) if iso else rows
    if not len(own):
        raise InputError(
            f"{name} holds types such as {rows[_CODE][0]}, and none of {iso}. Use that country's file."
        )
    # As in DE.N.SFH.04.Gen: country, region, size class, age band, construction. A case study has no band.
    code = pl.col(_CODE).str.to_lowercase()
    region = code.str.extract(r"^[a-z]{2}\.(\w+)\.")
    kind = code.str.extract(r"^[a-z]{2}\.\w+\.[\w-]+\.[\d-]+\.(\w+)")
    types = own.select(
        region=region.fill_null(NATIONAL),
        kind=kind.fill_null(
            pl.when(region.fill_null(NATIONAL) == NATIONAL).then(pl.lit(GENERAL)).otherwise(pl.lit(""))
        ),
        is_made_up=pl.col(_CODE).str.starts_with(f"{DEMO}."),
        tabula_variant_code_id=pl.coalesce("id", "place").cast(pl.Int32, strict=False),
        tabula_variant_code=_CODE,
        tabula_type=pl.coalesce(_SIZE_CLASS, pl.col(_CODE).str.extract(r"^\w+\.\w+\.(\w+)\.")),
        first_year=pl.col(_YEARS[0]).fill_null(0),
        last_year=pl.col(_YEARS[1]).replace(0, None).fill_null(9999),
        **{measure: value.replace(0, None) for measure, value in _MEASURES.items()},
        **{
            code: pl.col(column).str.to_lowercase().replace_strict(classes, default=None)
            for code, (column, classes) in CODES.items()
        },
    )
    return types.sort("tabula_variant_code_id", maintain_order=True)

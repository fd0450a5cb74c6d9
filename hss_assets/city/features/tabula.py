"""The nearest TABULA type for each building."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.city.features.csv_tables import read_table
from hss_assets.errors import InputError

_COMPLEXITY = {"simple": 0, "regular": 1, "standard": 1, "complex": 2}
_CODES = {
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

DIMENSIONS = (*_MEASURES, *_CODES)


@dataclass(frozen=True)
class Typology:
    types: pl.DataFrame
    """A country's unrefurbished types, in the order of their ids, with their `DIMENSIONS`."""

    def match(self, buildings: pl.DataFrame, within_year: bool) -> pl.DataFrame:
        """`buildings` has the `DIMENSIONS` and `construction_year`. With nothing to compare, all is null."""
        squares = np.zeros((len(buildings), len(self.types)))
        known = np.zeros_like(squares)
        for name in DIMENSIONS:
            column = self.types[name].cast(pl.Float64)
            span = 2 if name in _CODES else np.ptp(column.drop_nulls().to_numpy()) if column.count() else 0
            if span:
                difference = (buildings[name].cast(pl.Float64).to_numpy()[:, None] - column.to_numpy()) / span
                known += ~np.isnan(difference)
                squares += np.nan_to_num(difference) ** 2
        distances = np.where(known > 0, np.sqrt(squares / np.maximum(known, 1)), np.inf)

        year = buildings["construction_year"].to_numpy()[:, None]
        fits = (self.types["first_year"].to_numpy() <= year) & (year <= self.types["last_year"].to_numpy())
        if within_year:
            has_band = (year > 0) & (fits & (known > 0)).any(axis=1, keepdims=True)
            distances[has_band & ~fits] = np.inf
        # Rounded, so that noise in the last digits does not decide a tie.
        best, rows = distances.round(12).argmin(axis=1), np.arange(len(buildings))
        distance = pl.Series(distances[rows, best].round(6))
        return (
            self.types[best]
            .select(
                "tabula_variant_code_id",
                "tabula_variant_code",
                "tabula_type",
                tabula_distance=distance,
                year_mismatch=pl.when(pl.Series(year[:, 0] > 0)).then(pl.Series(~fits[rows, best])),
            )
            .select(pl.when(distance.is_finite()).then(pl.all()))
        )


def read_typology(file: Path, name: str, iso: str | None) -> Typology:
    codes = [column for column, _ in _CODES.values()]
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
    types = own.select(
        tabula_variant_code_id=pl.coalesce("id", "place").cast(pl.Int32, strict=False),
        tabula_variant_code=_CODE,
        tabula_type=pl.coalesce(_SIZE_CLASS, pl.col(_CODE).str.extract(r"^\w+\.\w+\.(\w+)\.")),
        first_year=pl.col(_YEARS[0]).fill_null(0),
        last_year=pl.col(_YEARS[1]).replace(0, None).fill_null(9999),
        **{measure: value.replace(0, None) for measure, value in _MEASURES.items()},
        **{
            code: pl.col(column).str.to_lowercase().replace_strict(classes, default=None)
            for code, (column, classes) in _CODES.items()
        },
    )
    return Typology(types.sort("tabula_variant_code_id", maintain_order=True))

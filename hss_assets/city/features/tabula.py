"""A TABULA type for each dwelling: what the provider states comes first, and shape decides the rest."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.city.features.csv_tables import read_table
from hss_assets.city.features.inputs import DEMO, DEMO_DATASET
from hss_assets.city.features.state import STOREY_HEIGHT_M
from hss_assets.city.settings import Matching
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

_NATIONAL, _GENERAL = "n", "gen"
_IS_DEMO = (pl.col("dataset_id") == DEMO_DATASET) & pl.col("object_id").str.starts_with(DEMO)
_SIZE_FACTOR = 1.5
"""A size class stays in the running unless it is this many times further off than the nearest."""


@dataclass(frozen=True)
class Typology:
    types: pl.DataFrame
    """A country's unrefurbished types, in the order of their ids, with their `DIMENSIONS`."""

    def match(self, buildings: pl.DataFrame, matching: Matching) -> pl.DataFrame:
        """A row for each building, all null where no type fits or nothing can be compared."""
        found = []
        homes = buildings.with_row_index("row").filter(
            ~pl.col("not_residential").fill_null(False) | matching.by_shape
        )
        groups = homes.group_by("dataset_id", is_demo=_IS_DEMO)
        for (dataset, is_demo), own in groups:
            types = self.candidates(matching, dataset, is_demo)
            if len(types):
                found.append(_nearest(types, own, matching).with_columns(own["row"]))
        rows = buildings.with_row_index("row").select("row")
        if not found:
            return pl.DataFrame({"tabula_type": [None] * len(rows)})
        return rows.join(pl.concat(found), "row", "left", maintain_order="left").drop("row")

    def candidates(self, matching: Matching, dataset_id: str, is_demo: bool) -> pl.DataFrame:
        types = self.types if is_demo else self.types.filter(~pl.col("is_made_up"))
        if matching.by_shape:
            return types
        asked, regions, kinds = matching.asked_for(dataset_id), *(set(types[c]) for c in ("region", "kind"))
        # A country with a single typology need not call it national.
        usual_regions = {_NATIONAL} if len(regions) > 1 else regions
        usual_kinds = {_GENERAL} if _GENERAL in kinds else kinds
        is_study = (pl.col("kind") == "") & pl.col("region").is_in(asked)
        return types.filter(
            pl.col("region").is_in(usual_regions | asked),
            pl.col("kind").is_in(usual_kinds | asked) | is_study,
        )

    def gaps(self, matching: Matching, buildings: pl.DataFrame) -> list[str]:
        """Why whole datasets get no type, and what was asked for in vain."""
        real = self.types.filter(~pl.col("is_made_up"))
        regions = ", ".join(
            sorted(set(real["tabula_variant_code"].str.extract(r"^\w+\.(\w+)\.").drop_nulls()))
        )
        found = []
        for dataset in buildings.filter(~_IS_DEMO)["dataset_id"].unique().sort():
            if real.is_empty():
                found.append(
                    f"The table holds only made-up demo types, so the buildings of {dataset} have none. "
                    "Put TABULA's table in its place."
                )
            elif self.candidates(matching, dataset, False).is_empty():
                found.append(
                    f"The table has no national types, so the buildings of {dataset} have none. Name their "
                    f"region in `city.datasets.{dataset}.tabula_types`: one of {regions}."
                )
            elif unknown := matching.asked_for(dataset) - {*real["region"], *real["kind"]}:
                found.append(
                    f'`tabula_types` asks for "{min(unknown)}" in {dataset}, and no type is coded so.'
                )
        return found


def _nearest(types: pl.DataFrame, buildings: pl.DataFrame, matching: Matching) -> pl.DataFrame:
    distances = _distances(types, buildings)
    year = buildings["construction_year"].to_numpy()[:, None]
    fits = (types["first_year"].to_numpy() <= year) & (year <= types["last_year"].to_numpy())
    is_dated = (year > 0) & (matching.within_year and not matching.by_shape)
    distances[is_dated & ~fits] = np.inf
    if not matching.by_shape:
        _heed_storeys(distances, types, buildings)
    # Rounded, so that noise in the last digits does not decide a tie.
    best, rows = distances.round(12).argmin(axis=1), np.arange(len(buildings))
    distance = pl.Series(distances[rows, best].round(6))
    return (
        types[best]
        .select(
            "tabula_variant_code_id",
            "tabula_variant_code",
            "tabula_type",
            tabula_distance=distance,
            year_mismatch=pl.when(pl.Series(year[:, 0] > 0)).then(pl.Series(~fits[rows, best])),
            age_is_guessed=pl.Series(~is_dated[:, 0]),
        )
        .select(pl.when(distance.is_finite()).then(pl.all()))
    )


def _distances(types: pl.DataFrame, buildings: pl.DataFrame) -> np.ndarray:
    squares = np.zeros((len(buildings), len(types)))
    known = np.zeros_like(squares)
    for name in DIMENSIONS:
        column = types[name].cast(pl.Float64)
        span = 2 if name in _CODES else np.ptp(column.drop_nulls().to_numpy()) if column.count() else 0
        if span:
            difference = (buildings[name].cast(pl.Float64).to_numpy()[:, None] - column.to_numpy()) / span
            squared = difference * difference
            known += squared >= 0
            squares += np.fmax(squared, 0)
    return np.where(known > 0, np.sqrt(squares / np.maximum(known, 1)), np.inf)


def _heed_storeys(distances: np.ndarray, types: pl.DataFrame, buildings: pl.DataFrame) -> None:
    """Stated storeys rule out types with other counts, and with the footprint, classes of another size.

    A type is one example of its class and age, so it may be a storey off.
    """

    def keep_nearest(gaps: np.ndarray, least: float, slack: float) -> None:
        gaps = np.where(np.isfinite(distances), gaps, np.nan)
        distances[gaps > np.maximum(np.fmin.reduce(gaps, axis=1, keepdims=True) + slack, least)] = np.inf

    stated = buildings.select(pl.col("stated_full_storeys", "stated_storeys").cast(pl.Float64))
    counts, theirs = stated.to_numpy().T[:, :, None], types["full_storeys"].cast(pl.Float64).to_numpy()
    keep_nearest(np.abs(counts - theirs).max(axis=0), 1, 0)
    volume = pl.coalesce("min_volume", pl.col("area_total_roof") * pl.col("full_storeys") * STOREY_HEIGHT_M)
    usual = types.select(volume.median().over("tabula_type")).to_series().cast(pl.Float64).to_numpy()
    own = counts[0] * STOREY_HEIGHT_M * np.maximum(buildings["footprint_area"].to_numpy()[:, None], 1)
    # Houses come with one storey or two. Beyond that, a storey off weighs as much as twice the size.
    gaps = np.abs(np.log2(own / usual)) + np.abs(np.maximum(counts[0], 2) - np.maximum(theirs, 2))
    keep_nearest(gaps, 0, np.log2(_SIZE_FACTOR))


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
    # As in DE.N.SFH.04.Gen: country, region, size class, age band, construction. A case study has no band.
    code = pl.col(_CODE).str.to_lowercase()
    region = code.str.extract(r"^[a-z]{2}\.(\w+)\.")
    kind = code.str.extract(r"^[a-z]{2}\.\w+\.[\w-]+\.[\d-]+\.(\w+)")
    types = own.select(
        region=region.fill_null(_NATIONAL),
        kind=kind.fill_null(
            pl.when(region.fill_null(_NATIONAL) == _NATIONAL).then(pl.lit(_GENERAL)).otherwise(pl.lit(""))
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
            for code, (column, classes) in _CODES.items()
        },
    )
    return Typology(types.sort("tabula_variant_code_id", maintain_order=True))

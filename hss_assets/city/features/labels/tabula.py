"""A TABULA type for each dwelling: what the provider states comes first, and shape decides the rest.

For shape, volume, footprint, storeys and the roof, wall and floor areas are scaled by their range over the
candidates, and the two complexities and the neighbour class by 2. The distance is the root mean square over
those known on both sides, and a tie goes to the lowest id. So one building never changes another's type.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hss_assets.city.features.inputs import DEMO, DEMO_DATASET, USES_FILE
from hss_assets.city.features.labels.tabula_table import CODES, DIMENSIONS, GENERAL, NATIONAL
from hss_assets.city.features.state import STOREY_HEIGHT_M
from hss_assets.city.settings import Matching

_IS_DEMO = (pl.col("dataset_id") == DEMO_DATASET) & pl.col("object_id").str.starts_with(DEMO)
_MOST_TIMES_LARGER = 4
_SIZE_FACTOR = 1.5
"""A size class stays in the running unless it is this many times further off than the nearest."""
_GROUND, _NAME_ITS_USE = pl.col("footprint_area"), f"so it has no type until {USES_FILE} gives its use"
_UNLIKE_A_HOME = pl.when(pl.col("residential").is_null()).then(
    pl.when((_GROUND < 15) | (pl.col("area_total_floor") < 25))
    .then(pl.lit(f"It is as small as a shed, {_NAME_ITS_USE}."))
    .when(_GROUND / pl.col("full_storeys") > 500)
    .then(pl.lit(f"It is as wide as a hall, {_NAME_ITS_USE}."))
)


@dataclass(frozen=True)
class Typology:
    types: pl.DataFrame
    """As `read_types` gives them."""

    def match(self, buildings: pl.DataFrame, matching: Matching) -> pl.DataFrame:
        """A row for each building, with no type where none fits or nothing can be compared."""
        found = []
        comment = pl.when(not matching.by_shape).then(_UNLIKE_A_HOME)
        buildings = buildings.with_row_index("row").with_columns(comment=comment)
        homes = buildings.filter(
            ~pl.col("not_residential").fill_null(False) | matching.by_shape, pl.col("comment").is_null()
        )
        groups = homes.group_by("dataset_id", is_demo=_IS_DEMO)
        for (dataset, is_demo), own in groups:
            types = self.candidates(matching, dataset, is_demo)
            if len(types):
                found.append(_nearest(types, own, matching).with_columns(own["row"]))
        rows = buildings.select("row", "comment")
        if not found:
            return rows.drop("row")
        return rows.join(pl.concat(found), "row", "left", maintain_order="left").drop("row")

    def candidates(self, matching: Matching, dataset_id: str, is_demo: bool) -> pl.DataFrame:
        types = self.types if is_demo else self.types.filter(~pl.col("is_made_up"))
        if matching.by_shape:
            return types
        asked, regions, kinds = matching.asked_for(dataset_id), *(set(types[c]) for c in ("region", "kind"))
        # A country with a single typology need not call it national.
        usual_regions = {NATIONAL} if len(regions) > 1 else regions
        usual_kinds = {GENERAL} if GENERAL in kinds else kinds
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
        _heed_size(distances, types, buildings)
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
        span = 2 if name in CODES else np.ptp(column.drop_nulls().to_numpy()) if column.count() else 0
        if span:
            difference = (buildings[name].cast(pl.Float64).to_numpy()[:, None] - column.to_numpy()) / span
            squared = difference * difference
            known += squared >= 0
            squares += np.fmax(squared, 0)
    return np.where(known > 0, np.sqrt(squares / np.maximum(known, 1)), np.inf)


def _heed_size(distances: np.ndarray, types: pl.DataFrame, buildings: pl.DataFrame) -> None:
    """Storeys and footprint rule out classes of another size, and then stated storeys rule out types.

    A type is one example of its class and age, so it may be a storey off, and its class is judged as a whole.
    """

    def keep_nearest(gaps: np.ndarray, least: float, slack: float) -> None:
        gaps = np.where(np.isfinite(distances), gaps, np.nan)
        distances[gaps > np.maximum(np.fmin.reduce(gaps, axis=1, keepdims=True) + slack, least)] = np.inf

    def columns(frame: pl.DataFrame, *values: pl.Expr) -> np.ndarray:
        return np.array([frame.select(value.cast(pl.Float64)).to_series().to_numpy() for value in values])

    storeys = pl.col("full_storeys")
    volume = pl.coalesce("min_volume", pl.col("area_total_roof") * storeys * STOREY_HEIGHT_M)
    of_class = (
        value.over("tabula_type") for value in (volume.median(), volume.max(), storeys.min(), storeys.max())
    )
    theirs, usual, largest, fewest, most = columns(types, storeys, *of_class)
    own = columns(buildings, storeys, _GROUND, pl.col("stated_full_storeys"), pl.col("stated_storeys"))
    full, ground, *stated = own[..., None]
    size = full * STOREY_HEIGHT_M * np.maximum(ground, 1)
    keep_nearest(size / largest, _MOST_TIMES_LARGER, 0)
    # Houses come with one storey or two. Beyond that, a storey off weighs as much as twice the size.
    tall = np.maximum(full, 2)
    beyond = np.abs(tall - np.clip(tall, fewest, np.maximum(most, 2)))
    gaps = np.abs(np.log2(size / usual)) + beyond
    keep_nearest(gaps, 0, np.log2(_SIZE_FACTOR))
    keep_nearest(np.abs(np.array(stated) - theirs).max(axis=0), 1, 0)

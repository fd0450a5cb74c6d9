"""Storeys and their floor, solid by solid: from the provider's counts, or else from the heights."""

import polars as pl

from hss_assets.city.features import schema

ATTIC_M = 2
_LOWEST_STOREY_M = 2
_LEAST_STOREY_M2 = 10
"""What stands on a roof and is smaller, such as a chimney or a dormer, holds no storey."""

_IS_RAISED = pl.col("tier") > 0
_EAVE, _RIDGE = (pl.col("base_height") + pl.col(f"{end}_height") for end in ("min", "max"))
_ROOM = _EAVE - pl.col("floor_height")
_HAS_ROOM = ~_IS_RAISED | (pl.col("plan_area") >= _LEAST_STOREY_M2)
_FEWEST = (~_IS_RAISED).cast(pl.Int32)


def has_attic() -> pl.Expr:
    return pl.col("max_height") - pl.col("min_height") >= ATTIC_M - 1e-9


def derived_storeys(buildings: pl.DataFrame, storey_height_m: float) -> pl.DataFrame:
    """With `full`, `attic` and `floor` by City2TABULA's rule."""
    full = _rounded(pl.col("min_height") / storey_height_m).clip(1)
    return buildings.with_columns(full=full, attic=has_attic(), floor=pl.col("footprint_area") * full)


def with_stacks(buildings: pl.DataFrame, storey_height_m: float) -> pl.DataFrame:
    """Those three again where one solid stands on another, by that rule for each solid."""
    stacked = _stacked(buildings)
    if stacked.is_empty():
        return buildings
    count = pl.max_horizontal(_rounded(_ROOM / storey_height_m), _FEWEST) * _HAS_ROOM
    stacked = stacked.with_columns(count=count).with_columns(total=_of_stack("count"))
    own = stacked.group_by("row").agg(
        full=_rounded(_by_ground("total")),
        attic=(has_attic() & _HAS_ROOM).any(),
        floor=pl.when(pl.sum("footprint_area") > 0).then((pl.col("plan_area") * pl.col("count")).sum()),
    )
    return buildings.with_row_index("row").update(own, on="row").drop("row")


def unstacked(buildings: pl.DataFrame) -> pl.DataFrame:
    """With the heights and volume that City2TABULA gives a stack: each solid counts from its own base."""
    stacked = _stacked(buildings).filter(pl.sum("footprint_area").over("row") > 0)
    own = stacked.group_by("row").agg(
        *(_by_ground(name).round(2).alias(name) for name in ("min_height", "max_height")),
        min_volume=(_by_ground("min_height").round(2) * pl.sum("footprint_area")).round(2),
    )
    return buildings.with_row_index("row").update(own, on="row").drop("row")


def stated_storeys(solids: pl.LazyFrame) -> pl.LazyFrame:
    """From the counts `own`, of a solid's part, and `whole`, of its building, where the heights allow them.

    A building's count is that of its tallest stack. A solid with none of its own has its share of that.
    """

    def fitting(name: str, height: pl.Expr) -> pl.Expr:
        count = pl.col(name)
        return pl.when((count == 1) | ((count - 0.25) * _LOWEST_STOREY_M <= height).fill_null(True)).then(
            count
        )

    solids = solids.with_columns(
        own=fitting("own", pl.col("max_height")), whole=fitting("whole", _RIDGE.max().over("row"))
    ).filter(pl.coalesce("whole", "own").is_not_null().any().over("row"))
    highest = pl.when(_HAS_ROOM).then(_EAVE).max().over("row")
    solids = solids.with_columns(is_top=(highest == _EAVE) & pl.col("own").is_null())
    given = pl.coalesce("own", pl.when(pl.col("is_top") & ~_IS_RAISED).then("whole"))
    solids = solids.with_columns(given=given, highest=highest, is_shared=(pl.col("is_top") & _IS_RAISED))
    per_metre = pl.coalesce(
        pl.when(pl.col("is_shared").any().over("row")).then(pl.col("whole") / pl.col("highest")),
        (pl.col("given").sum() / _ROOM.filter(pl.col("given").is_not_null()).sum()).over("row"),
    )
    share = (_rounded(_EAVE * per_metre) - _rounded(pl.col("floor_height") * per_metre)).clip(_FEWEST)
    solids = solids.with_columns(count=pl.coalesce("given", (share * _HAS_ROOM).cast(pl.Int32, strict=False)))
    # Some providers count the attic, which shows where their storeys do not fit under the eave.
    count = pl.col("count")
    counts_attic = has_attic() & (schema.ROOM_HEIGHT_M * count > _ROOM) & (count > _FEWEST)
    solids = solids.with_columns(full=count - counts_attic.fill_null(False).cast(pl.Int32))
    # One solid may hold a low wing, and then its mean eave has no room for every storey.
    floors = pl.min_horizontal("full", (_ROOM / _LOWEST_STOREY_M + 1e-9).floor().clip(_FEWEST))
    solids = solids.with_columns(counts=_of_stack("count"), fulls=_of_stack("full"))
    return solids.group_by("row").agg(
        stated_storeys=pl.coalesce(pl.first("whole"), pl.max("counts")),
        stated_full_storeys=pl.max("fulls"),
        stated_storey_area=pl.when(pl.col("full").is_not_null().all()).then(
            (pl.col("plan_area") * floors).sum().round(2)
        ),
    )


def _stacked(buildings: pl.DataFrame) -> pl.DataFrame:
    """The solids of the buildings that have one on another, each with its building's `row`."""
    solids = buildings.select("solids").with_row_index("row").explode("solids").unnest("solids")
    return solids.filter(pl.col("row").is_in(pl.col("row").filter(_IS_RAISED).implode()))


def _of_stack(name: str) -> pl.Expr:
    """Tiers add up, and of the solids in one tier the tallest counts."""
    place = ["row", "stack", "tier"]
    most = pl.col(name).max().over(place) * pl.struct(place).is_first_distinct()
    return pl.when(pl.col(name).is_not_null()).then(most.sum().over("row", "stack"))


def _by_ground(name: str) -> pl.Expr:
    ground = pl.col("footprint_area")
    return ((pl.col(name) * ground).sum() / ground.sum()).fill_nan(pl.max(name))


def _rounded(value: pl.Expr) -> pl.Expr:
    return (value + 0.500001).floor()

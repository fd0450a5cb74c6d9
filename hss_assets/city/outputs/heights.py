"""How far each dataset's zero lies above sea level. No file says so, but its ground can give it away."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from hss_assets.city.countries import Country
from hss_assets.city.features.shells import scale_at

WIENER_NULL_M = 156.68
_VIENNA = pl.col("longitude").is_between(16.18, 16.58) & pl.col("latitude").is_between(48.11, 48.33)
_VIENNAS_LOWEST_LAND_M = 151
_LOWEST_LAND_M = {"AT": 114, "CZ": 115, "HU": 76, "RS": 28}
_LOWEST_POLDER_M = -7
_CELLAR_M = 10
_TELLING_COUNT = 10


@dataclass(frozen=True)
class Heights:
    offsets_m: dict[str, float]
    """By `dataset_id`."""
    doubts: list[str]


def find_heights(buildings: pl.DataFrame, country: Country, given: Mapping[str, float]) -> Heights:
    ground = pl.col("zmin") * scale_at(country.srid, 0)[2]
    datasets = (
        buildings.filter("is_sane")
        .group_by("dataset_id")
        .agg(
            ground_m=ground.median(),
            is_levelled=((ground == 0).mean() > 0.9) & (pl.len() >= _TELLING_COUNT),
            is_viennese=(_VIENNA & (ground < _VIENNAS_LOWEST_LAND_M - _CELLAR_M)).mean() > 0.1,
        )
        .sort("dataset_id")
    )
    offsets, doubts = dict(given), []
    lowest = _LOWEST_LAND_M.get(country.iso or "", _LOWEST_POLDER_M) - _CELLAR_M
    for name, ground_m, is_levelled, is_viennese in datasets.iter_rows():
        if name in given:
            continue
        if is_viennese and not is_levelled:
            offsets[name] = WIENER_NULL_M
        elif is_levelled or ground_m < lowest:
            doubts.append(
                f"The buildings of {name} stand at a height of about {ground_m:.0f} m, which does not look "
                "like one above sea level, so they may be drawn under the ground. Set "
                f"`city.datasets.{name}.height_offset` to the metres to add, or to 0."
            )
    return Heights({name: offsets.get(name, 0.0) for name in datasets["dataset_id"]}, doubts)

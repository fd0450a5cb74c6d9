"""A group's tiles and its GeoPackage, which are made side by side and fail alone."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from hss_assets.bim.geopackage import BuiltGeoPackage, build_geopackage
from hss_assets.bim.group import Group
from hss_assets.bim.tileset import BuiltTileset, build_tileset


@dataclass(frozen=True)
class Outputs:
    """Each gives its output, or raises what kept it from being made."""

    tileset: Callable[[], BuiltTileset]
    geopackage: Callable[[], BuiltGeoPackage]


def outputs_of(group: Group, *, both: bool = True) -> Outputs:
    """Unless `both` are wanted, each is made when it is asked for.

    So are a vendor's: in a thread, its converter would outlast an interruption.
    """
    if group.vendor or not both:
        return Outputs(partial(build_tileset, group), partial(build_geopackage, group))
    tileset: Future[BuiltTileset] = Future()
    with ThreadPoolExecutor(1) as thread:
        geopackage = thread.submit(build_geopackage, group)
        try:
            tileset.set_result(build_tileset(group))
        except Exception as error:
            tileset.set_exception(error)
    return Outputs(tileset.result, geopackage.result)

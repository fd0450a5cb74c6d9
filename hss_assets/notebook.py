"""A site's views as data frames, for notebooks and for other people's assets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import duckdb
import polars as pl

from hss_assets.errors import InputError
from hss_assets.flows import all_views
from hss_assets.settings import Settings
from hss_assets.storage.tables.quoting import sql_name
from hss_assets.storage.tables.views import connect

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_WGS84 = 4326


@dataclass(frozen=True)
class Site:
    """Each call reads a snapshot, so it neither waits for a run nor disturbs one."""

    settings: Settings

    def __post_init__(self) -> None:
        # A mistyped folder must not pass for a site with empty tables.
        if not self.settings.data.is_dir():
            raise InputError(f"There is no data folder at {self.settings.data}.")

    @property
    def views(self) -> list[str]:
        return sorted(view.name for view in all_views(self.settings) if not view.name.startswith("_"))

    def sql(self, query: str, parameters: Sequence[Any] = ()) -> pl.DataFrame:
        """In DuckDB's dialect, with a parameter for each `?`. Geometry comes as WKB."""
        return self._read(query, parameters)[0]

    def table(self, view: str) -> pl.DataFrame:
        return self.sql(self._select(view))

    def geo(self, view: str) -> "GeoDataFrame":
        """In the system of its rows, or in WGS 84 where they have several."""
        import geopandas as gpd
        import pandas as pd

        rows, shapes = self._read(self._select(view))
        frame = rows.to_pandas()
        if view in ("elements", "spaces", "storeys"):
            return gpd.GeoDataFrame(frame).set_geometry(
                gpd.GeoSeries.from_wkt(frame["footprint"], crs=_WGS84).rename("footprint")
            )
        if not shapes:
            raise InputError(f"{view} has no geometry. Read it with `table`.")
        if "srid" in frame:
            srids = frame["srid"]
        else:
            srids = frame["country"].map(
                dict(self.sql("SELECT DISTINCT country, srid FROM buildings").rows())
            )
        crs = int(srids.iloc[0]) if srids.nunique() == 1 else _WGS84
        for name in shapes:
            parts = [
                gpd.GeoSeries.from_wkb(part, crs=int(srid)).to_crs(crs)
                for srid, part in frame[name].groupby(srids)
            ]
            frame[name] = pd.concat(parts) if parts else gpd.GeoSeries([], crs=crs)
        return gpd.GeoDataFrame(frame, geometry=shapes[0])

    def _select(self, view: str) -> str:
        if view not in self.views:
            raise InputError(f"There is no view {view}. The views are {', '.join(self.views)}.")
        return f"SELECT * FROM {sql_name(view)}"

    def _read(self, query: str, parameters: Sequence[Any] = ()) -> tuple[pl.DataFrame, list[str]]:
        """The rows, and the names of their columns of geometry."""
        try:
            with connect(all_views(self.settings), query) as connection:
                rows = connection.sql(query, params=list(parameters) or None)
                if rows is None:
                    return pl.DataFrame(), []
                kinds = zip(rows.columns, map(str, rows.types), strict=True)
                shapes = [name for name, kind in kinds if kind.startswith("GEOMETRY")]
                if shapes:
                    as_wkb = ", ".join(f"ST_AsWKB({name}) AS {name}" for name in map(sql_name, shapes))
                    rows = rows.project(f"* REPLACE ({as_wkb})")
                return rows.pl(), shapes
        except duckdb.Error as error:
            raise InputError(str(error)) from error

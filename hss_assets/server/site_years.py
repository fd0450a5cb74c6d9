"""The yearly figures, the heat needs and the report, for the usage page and the map."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from hss_assets.flows import all_views, annual_report, late_figures
from hss_assets.server.access import READER, guarded_router
from hss_assets.settings import Settings
from hss_assets.storage.tables.views import connect

Year = Annotated[int, Query(ge=1970, le=2100)]

_LATEST = """
    SELECT year FROM building_years GROUP BY 1 ORDER BY bool_or(is_whole) DESC, year DESC LIMIT 1"""
_LATEST_OF_SITE = "SELECT max(year) FROM site_years WHERE direction = 'import'"
_NEEDS = "SELECT object_id, heat_need_kwh_per_m2 FROM heat_demand WHERE variant = 1 AND heat_need_kwh > 0"
_MEDIA_TYPES = {
    "html": "text/html",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


def build_router(settings: Settings) -> APIRouter:
    router = guarded_router("usage", READER, prefix="/api/v1/site")

    @router.get("/years")
    def years(year: Annotated[int | None, Query(ge=1970, le=2100)] = None) -> dict[str, Any]:
        """The `years` with figures, and the `total`, `buildings` and `notes` of one, by default the latest
        whole one.
        """
        current = settings.reload()
        if year is None:
            with connect(all_views(current, "energy"), "building_years site_years") as connection:
                found = connection.sql(_LATEST).fetchall() or connection.sql(_LATEST_OF_SITE).fetchall()
            year = found[0][0]
        if year is None:
            return {"year": None, "years": [], "total": None, "buildings": [], "notes": {}}
        annual = annual_report(current, year)
        return {
            "year": year,
            "years": annual.years,
            "total": annual.total and asdict(annual.total),
            "buildings": list(map(asdict, annual.buildings)),
            "notes": annual.notes,
        }

    @router.get("/heat")
    def heat() -> dict[str, float]:
        """Each typed building's `heat_need_kwh_per_m2` as built, by its object id."""
        with connect(all_views(settings.reload(), "energy"), _NEEDS) as connection:
            return dict(connection.sql(_NEEDS).fetchall())

    @router.get("/report")
    def report(year: Year, format: Literal["html", "xlsx"] = "html") -> Response:
        """The annual energy report, as `hss report` writes it."""
        from hss_assets.energy.report.formats import render

        current = settings.reload()
        content = render(annual_report(current, year, late_figures(current, year)), format)
        headers = {"Content-Disposition": f'attachment; filename="energy-{year}.{format}"'}
        return Response(content, media_type=_MEDIA_TYPES[format], headers=headers)

    return router

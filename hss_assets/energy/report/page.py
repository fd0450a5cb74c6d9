"""The report as one page of HTML, which needs no script, font or picture from elsewhere."""

import math
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from hss_assets.energy.report import charts
from hss_assets.energy.report.annual import Annual
from hss_assets.energy.years.build import HEATING_BASE_CELSIUS
from hss_assets.wording import counted

_MOST_RANKED = 30
_MOST_TO_LOOK_AT = 10
_UNKNOWN = "–"


def render_page(annual: Annual) -> str:
    pages = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(figure=_figure, change=_change, share=_share, counted=counted)
    baseloads = [m for m in annual.meters if m["baseload_kw"] and m["carrier"] == "electricity"]
    return pages.get_template("report.html").render(
        report=annual,
        months=charts.MONTHS,
        carrier_charts=charts.by_carrier(annual),
        building_charts=charts.by_building(annual),
        baseloads=sorted(baseloads, key=lambda meter: -meter["baseload_kw"]),
        names={line.building: line.name for line in annual.buildings},
        most_ranked=_MOST_RANKED,
        most=_MOST_TO_LOOK_AT,
        base_celsius=HEATING_BASE_CELSIUS,
    )


def _figure(value: float | None, decimals: int | None = None) -> str:
    if value is None:
        return _UNKNOWN
    if decimals is None:
        decimals = 1 if 0 < abs(value) < 10 else 0
    # A half goes up, as it does in the browser and in a spreadsheet.
    rounded = Decimal(value).quantize(Decimal(10) ** -decimals, ROUND_HALF_UP)
    return f"{rounded or abs(rounded):,}".replace("-", "−")


def _change(share: float | None) -> str:
    if share is None:
        return _UNKNOWN
    return f"{'+' if round(share * 100, 1) > 0 else ''}{_figure(share * 100, 1)}\N{NO-BREAK SPACE}%"


def _share(share: float) -> str:
    """Rounded down, so that a gap never shows as 100 %."""
    return f"{math.floor(share * 100 + 1e-6)}\N{NO-BREAK SPACE}%"

"""The report as a workbook: its figures unrounded, and all rows of the tables that the page cuts short."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

import xlsxwriter

from hss_assets.energy.report import charts
from hss_assets.energy.report.annual import Annual, Line
from hss_assets.energy.tables import Row

_WHOLE, _FINE, _MONEY, _SHARE = "#,##0", "#,##0.0", "#,##0.00", "0.0%"
_CHANGE, _TEXT, _DAY = "+0.0%;-0.0%;0.0%", "@", "yyyy-mm-dd"
_WIDEST_TEXT = 45
_CHART_ROWS = 16

Column = tuple[str, str]
"""Its heading and its number format."""

_OF_METER = {
    "meter_id": ("Meter", _TEXT),
    "provider_id": ("Provider", _TEXT),
    "building": ("Building id", _TEXT),
}
_AMOUNTS = {
    "energy_kwh": ("Energy (kWh)", _WHOLE),
    "cost": ("Cost", _MONEY),
    "currency": ("Currency", _TEXT),
    "carbon_kg": ("Carbon (kg CO2e)", _WHOLE),
    "coverage": ("Covered", _SHARE),
}
_CARRIER = {"carrier": ("Carrier", _TEXT)}
_MONTHS = {
    "building": _OF_METER["building"],
    "year": ("Year", "0"),
    "month": ("Month", "0"),
    **_CARRIER,
    **_AMOUNTS,
}
_METERS = {
    **_OF_METER,
    **_CARRIER,
    "direction": ("Direction", _TEXT),
    **_AMOUNTS,
    "weather_adjusted_change": ("Weather-adjusted change", _CHANGE),
    "fit_cv_rmse": ("Fit: CV(RMSE)", _SHARE),
    "fit_r2": ("Fit: R²", "0.00"),
    "heating_below_c": ("Heats below (°C)", _FINE),
    "cooling_above_c": ("Cools above (°C)", _FINE),
    "baseload_kw": ("Baseload (kW)", _MONEY),
    "baseload_change": ("Baseload change", _CHANGE),
    "baseload_trend_kw": ("Baseload trend (kW a year)", _MONEY),
}
_DAYS = {
    **_OF_METER,
    **_CARRIER,
    "day": ("Day", _DAY),
    "celsius": ("Outside (°C)", _FINE),
    "energy_kwh": ("Used (kWh)", _FINE),
    "expected_kwh": ("Expected (kWh)", _FINE),
}
_REFURBISHMENTS = {
    "name": ("Building", _TEXT),
    "code": ("TABULA type", _TEXT),
    "age_is_guessed": ("Age is guessed", "General"),
    "metered_heat_kwh": ("Metered heat and fuel (kWh)", _WHOLE),
    "heat_need_kwh": ("Need under standard use (kWh)", _WHOLE),
    "heat_need_kwh_per_m2": ("Need under standard use (kWh/m²)", _FINE),
    "usual_saving_kwh": ("Usual refurbishment saves (kWh)", _WHOLE),
    "advanced_saving_kwh": ("Advanced refurbishment saves (kWh)", _WHOLE),
}


def render_workbook(annual: Annual) -> bytes:
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"title": f"Energy report {annual.year}"})
        total = annual.total
        sums = [own for line in (total, *annual.buildings) if line for own in (line.now, line.before) if own]
        currencies = sorted({currency for own in sums for currency in own.costs})
        compared = _compared_columns(annual.year, currencies)
        totals = (
            [[line.carrier or "all", *_compared(line, currencies)] for line in (*total.carriers, total)]
            if total
            else []
        )
        _sheet(book, "Totals", [("Carrier", _TEXT), *compared], totals)
        about = [("Building", _TEXT), ("Id", _TEXT), ("Use", _TEXT), ("Floor area (m²)", _WHOLE)]
        about += [("Area from", _TEXT), ("Energy (kWh/m²)", _FINE)]
        rows = [[*_about(line), *_compared(line, currencies)] for line in annual.buildings]
        _sheet(book, "Buildings", [*about, *compared], rows)
        parts = [part for line in annual.buildings for part in line.carriers]
        rows = [[*_about(part), part.carrier, *_compared(part, currencies)] for part in parts]
        _sheet(book, "By carrier", [*about, ("Carrier", _TEXT), *compared], rows)
        rows = [[place, *_about(line)] for place, line in enumerate(annual.ranking, 1)]
        _sheet(book, "Ranking", [("Rank", "0"), *about], rows)
        _chart_sheet(book, annual)
        for name, columns, stored in (
            ("Building months", _MONTHS, annual.months),
            ("Refurbishment", _REFURBISHMENTS, annual.refurbishments),
            ("Meters", _METERS, annual.meters),
            ("Unusual days", _DAYS, annual.unusual_days),
        ):
            _stored_sheet(book, name, columns, stored)
        notes = [(topic, note) for topic, own in annual.notes.items() for note in own]
        sheet = _sheet(book, "Missing or assumed", [("Kind", _TEXT), ("Note", _TEXT)], notes)
        sheet.set_column(1, 1, 120, book.add_format({"text_wrap": True}))
    return content.getvalue()


def _about(line: Line) -> list[Any]:
    name = line.name or "In no building"
    return [name, line.building, line.use, line.floor_area_m2, line.floor_area_source, line.kwh_per_m2]


def _compared_columns(year: int, currencies: Sequence[str]) -> list[Column]:
    return [
        *((f"Energy {number} (kWh)", _WHOLE) for number in (year, year - 1)),
        ("Change", _CHANGE),
        ("Weather-adjusted change", _CHANGE),
        *((f"Cost ({currency})" if currency else "Cost", _MONEY) for currency in currencies),
        *((f"Cost {year - 1}" + f" ({currency})" * bool(currency), _MONEY) for currency in currencies),
        ("Carbon (kg CO2e)", _WHOLE),
        *((f"Covered {number}", _SHARE) for number in (year, year - 1)),
        ("Incomplete", _TEXT),
    ]


def _compared(line: Line, currencies: Sequence[str]) -> list[Any]:
    now, before = line.now, line.before
    wholes = {"energy": now.is_whole, "cost": now.cost_is_whole, "carbon": now.carbon_is_whole}
    wholes["last year"] = before is None or before.is_whole
    wholes["last year's cost"] = before is None or before.cost_is_whole
    return [
        *(now.energy_kwh, before and before.energy_kwh, line.change, line.weather_adjusted_change),
        *map(now.costs.get, currencies),
        *(before and before.costs.get(currency) for currency in currencies),
        *(now.carbon_kg, now.coverage, before and before.coverage),
        ", ".join(name for name, is_whole in wholes.items() if not is_whole) or None,
    ]


def _chart_sheet(book: Any, annual: Annual) -> None:
    by_carrier = charts.by_carrier(annual)
    years = [(carrier, annual.year - n) for carrier in by_carrier for n in (1, 0)]
    series = [bars for chart in by_carrier.values() for bars in (chart.before, chart.now)]
    rows = [
        [
            month,
            *(bar and bar.kwh for bar in bars),
            ", ".join(
                f"{c} {year}" for (c, year), bar in zip(years, bars, strict=True) if bar and not bar.is_whole
            ),
        ]
        for month, *bars in zip(charts.MONTHS, *series, strict=True)
    ]
    columns = [("Month", _TEXT), *((f"{c} {year} (kWh)", _WHOLE) for c, year in years), ("Incomplete", _TEXT)]
    sheet = _sheet(book, "Months", columns, rows)
    for place, carrier in enumerate(by_carrier):
        chart = book.add_chart({"type": "column"})
        for column, colour in enumerate(("#b9c4cc", "#1d6a96"), 2 * place + 1):
            cells = {"categories": [sheet.name, 1, 0, 12, 0], "values": [sheet.name, 1, column, 12, column]}
            chart.add_series({"name": [sheet.name, 0, column], "fill": {"color": colour}, **cells})
        chart.set_title({"name": f"Monthly {carrier}"})
        chart.set_legend({"position": "bottom"})
        sheet.insert_chart(len(rows) + 2 + _CHART_ROWS * place, 0, chart, {"x_scale": 1.4})


def _stored_sheet(book: Any, name: str, columns: dict[str, Column], rows: Sequence[Row]) -> None:
    if rows:
        _sheet(book, name, list(columns.values()), [[row[key] for key in columns] for row in rows])


def _sheet(book: Any, name: str, columns: Sequence[Column], rows: Iterable[Sequence[Any]]) -> Any:
    sheet, rows = book.add_worksheet(name), list(rows)
    heading = book.add_format({"bold": True, "bottom": 1, "text_wrap": True, "valign": "bottom"})
    for place, (title, form) in enumerate(columns):
        lengths = [len(row[place] or "") for row in rows] if form == _TEXT else []
        width = min(max([12, *lengths]) + 2, _WIDEST_TEXT)
        sheet.set_column(place, place, width, book.add_format({"num_format": form}))
        sheet.write_string(0, place, title, heading)
    for number, row in enumerate(rows, 1):
        for place, value in enumerate(row):
            # `write` would take a name that begins with = for a formula, and another for a link.
            if isinstance(value, str):
                sheet.write_string(number, place, value)
            elif value is not None:
                sheet.write(number, place, value)
    sheet.set_row(0, 45)
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(rows), len(columns) - 1)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    sheet.repeat_rows(0)
    return sheet

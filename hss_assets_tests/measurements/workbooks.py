"""Rows as a workbook of each kind, written by other libraries than the one that reads them."""

import io
from datetime import date, datetime, time

import xlsxwriter
import xlwt
from odf import opendocument, table, text

KINDS = ("xlsx", "xls", "ods")
_FORMATS = {datetime: "dd/mm/yyyy hh:mm", date: "mm/dd/yy", time: "hh:mm"}


def workbook(kind, from_1904=False, **sheets):
    content = io.BytesIO()
    {"xlsx": _xlsx, "xls": _xls, "ods": _ods}[kind](content, sheets, from_1904)
    return content.getvalue()


def _cells(rows):
    return ((r, c, cell) for r, row in enumerate(rows) for c, cell in enumerate(row) if cell is not None)


def _xlsx(content, sheets, from_1904):
    with xlsxwriter.Workbook(content, {"in_memory": True, "date_1904": from_1904}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for r, c, cell in _cells(rows):
                sheet.write(r, c, cell, book.add_format({"num_format": _FORMATS.get(type(cell), "General")}))


def _xls(content, sheets, from_1904):
    book, styles = (
        xlwt.Workbook(),
        {kind: xlwt.easyxf(num_format_str=form) for kind, form in _FORMATS.items()},
    )
    book.dates_1904 = from_1904
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for r, c, cell in _cells(rows):
            sheet.write(r, c, cell, styles.get(type(cell), xlwt.Style.default_style))
    book.save(content)


def _ods(content, sheets, from_1904):
    book = opendocument.OpenDocumentSpreadsheet()
    if from_1904:
        book.spreadsheet.addElement(settings := table.CalculationSettings())
        settings.addElement(table.NullDate(datevalue="1904-01-01"))
    for name, rows in sheets.items():
        book.spreadsheet.addElement(sheet := table.Table(name=name))
        for row in rows:
            sheet.addElement(line := table.TableRow())
            for cell in row or [None]:
                line.addElement(_ods_cell(cell))
    book.write(content)


def _ods_cell(value):
    if isinstance(value, date):
        return table.TableCell(valuetype="date", datevalue=value.isoformat())
    if isinstance(value, time):
        return table.TableCell(valuetype="time", timevalue=f"PT{value:%HH%MM%SS}")
    if isinstance(value, int | float):
        return table.TableCell(valuetype="float", value=value)
    cell = table.TableCell(**({"valuetype": "string"} if value else {}))
    cell.addElement(text.P(text=value or ""))
    return cell

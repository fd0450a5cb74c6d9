import datetime as dt
import zipfile

import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from hss_assets.cli.main import main

TEXTS = ["=1+1", "007", "https://example.org", "<r>a & b</r>", "{=SUM(A1)}", "1e5"]


def sql(site, query, *more):
    return main(["--data", str(site.data), "sql", query, *map(str, more)])


def test_text_stays_text_in_a_workbook_and_figures_and_times_keep_their_types(site):
    others = "1.5 AS n, TIMESTAMPTZ '2025-01-01 13:00+01' AS t, 12345678901234567 AS id, true AS b, NULL AS x"
    file = site.data / "rows.XLSX"
    assert sql(site, f"SELECT unnest({TEXTS}) AS text, {others}", "-o", file) == 0
    header, *rows = CalamineWorkbook.from_path(file).get_sheet_by_index(0).to_python()
    assert header == ["text", "n", "t", "id", "b", "x"]
    assert rows == [[text, 1.5, dt.datetime(2025, 1, 1, 12), "12345678901234567", True, ""] for text in TEXTS]
    assert b"</f>" not in zipfile.ZipFile(file).read("xl/worksheets/sheet1.xml")


def test_parquet_and_csv(site):
    for name, read in (("rows.parquet", pl.read_parquet), ("rows.csv", pl.read_csv)):
        assert sql(site, "SELECT range AS n, 'é' AS text FROM range(3)", "-o", site.data / name) == 0
        assert read(site.data / name).rows() == [(0, "é"), (1, "é"), (2, "é")]


@pytest.mark.parametrize("query", ["SELECT repeat('x', 40000)", "SELECT nonsense"])
def test_a_file_that_cannot_be_written_whole_leaves_the_last_one(site, query):
    file = site.write("rows.xlsx", "the last one")
    assert sql(site, query, "-o", file) == 1
    assert (file.read_text(), list(site.data.glob(".*"))) == ("the last one", [])

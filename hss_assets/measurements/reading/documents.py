"""Tells what kind of document some bytes are, and gives its blocks of text."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import BinaryIO, TextIO

import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.model.templates import match_pattern
from hss_assets.measurements.reading.delimited import first_text, read_delimited
from hss_assets.measurements.reading.exports.green_button import is_xml, read_green_button
from hss_assets.measurements.reading.exports.nem12 import is_nem, read_nem
from hss_assets.measurements.reading.exports.portfolio_manager import may_be_portfolio, read_portfolio
from hss_assets.measurements.reading.headers import SHEET, find_column, kind_of
from hss_assets.measurements.reading.records import read_json, read_json_lines
from hss_assets.measurements.settings import Collector
from hss_assets.storage.blocks import Block, cell_name
from hss_assets.storage.delimited import NoHeader, next_text
from hss_assets.storage.workbooks import Sheets, is_workbook, read_sheets
from hss_assets.text import open_text
from hss_assets.wording import first_few

_GZIP = b"\x1f\x8b"
_LINES_OF_A_NOTE = 30
"""A sheet with more, and without the columns, may be readings in another layout."""


class WrongEncoding(InputError):
    pass


@contextmanager
def unpacked(opener: Callable[[], BinaryIO]) -> Iterator[io.BufferedReader]:
    """Also explains the damage that the block meets as it reads."""
    try:
        with opener() as kept:
            stream: io.BufferedReader = io.BufferedReader(kept)  # type: ignore[arg-type]
            yield (
                io.BufferedReader(gzip.GzipFile(fileobj=stream)) if stream.peek(2)[:2] == _GZIP else stream
            )
    except UnicodeDecodeError as cause:
        near = cause.object[max(cause.start - 20, 0) : cause.end + 10].decode("ascii", "replace")
        raise WrongEncoding(
            f"it is not {cause.encoding.upper()} text, near {near!r}. Save it as CSV UTF-8, or set the "
            'collector\'s `encoding` (Excel in Western Europe and the Americas uses "cp1252").'
        ) from cause
    except (gzip.BadGzipFile, EOFError, zlib.error) as cause:
        raise InputError(f"its gzip data is cut short or damaged ({cause}).") from cause


def is_json(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))


def has_plain_lines(path: str, head: bytes) -> bool:
    """Whether a document with these first bytes has a record on each line, and a byte 10 ends each."""
    stream: io.BufferedReader = io.BufferedReader(io.BytesIO(head))
    is_one_record = path.lower().endswith(".json") or is_workbook(stream) or is_xml(stream)
    is_wide = not json.detect_encoding(head[:4]).startswith("utf-8")
    return not (is_one_record or is_wide or head.startswith(_GZIP) or re.search(rb"\r[^\r\n]", head))


def read_document(stream: io.BufferedReader, path: str, name: str, collector: Collector) -> Iterator[Block]:
    """`name` is the collector's."""
    if is_workbook(stream):
        return _read_workbook(chosen_sheets(stream, collector), name, collector)
    if is_xml(stream):
        return read_green_button(stream, name)
    text = open_text(stream, collector.encoding)
    if path.lower().removesuffix(".gz").endswith(".json"):
        return read_json(text, collector)
    return read_json_lines(text) if is_json(path) else _read_text(text, name, collector)


def chosen_sheets(stream: io.BufferedReader, collector: Collector) -> Sheets:
    sheets = read_sheets(stream, collector.separator or ",", collector.decimal or ".")
    if not (titles := list(sheets)):
        raise NoHeader("it is empty.")
    for title in titles:
        if all(match_pattern(pattern, title) is None for pattern in collector.sheets or ["*"]):
            del sheets[title]
    if not sheets:
        raise InputError(f"the collector's `sheets` names none of its sheets: {first_few(titles)}.")
    return sheets


def _read_text(stream: TextIO, name: str, collector: Collector) -> Iterator[Block]:
    head = first_text(stream, collector)
    if is_nem(head):
        return read_nem(head, chain(io.StringIO(head), stream), name)
    try:
        return read_delimited(head, stream, collector)
    except NoHeader:
        if may_be_portfolio(head) and (
            found := read_portfolio([head + next_text(stream, -1)], name, collector)
        ):
            return found
        raise


def _read_workbook(sheets: Sheets, name: str, collector: Collector) -> Iterator[Block]:
    """Every sheet that has the columns. Lines count on from one to the next."""
    tables: dict[str, Iterator[Block]] = {}
    refusals: dict[str, NoHeader] = {}
    for title, text in sheets.items():
        stream = io.StringIO(text)
        try:
            head = first_text(stream, collector)
            tables[title] = (
                read_nem(head, io.StringIO(text), name)
                if is_nem(head)
                else read_delimited(head, stream, collector)
            )
        except NoHeader as refusal:
            refusals[title] = refusal
    if not tables:
        if found := read_portfolio(list(sheets.values()), name, collector, sheets.counts_from_1904):
            yield from found
            return
        longest = max(refusals, key=lambda title: len(sheets[title]))
        raise NoHeader(f"in its sheet {longest}, {refusals[longest]}")
    skipped = tuple(
        f"Its sheet {title} lacks the columns, and was skipped. "
        "Name those to read in the collector's `sheets`."
        for title in refusals
        if sheets[title].count("\n") > _LINES_OF_A_NOTE
    )
    lines_before, kinds = 0, set()
    for title, blocks in tables.items():
        for block in blocks:
            kinds.add(kind_of(block.header, collector))
            if len(kinds) > 1:
                raise InputError("it has sheets of meters and of measurements. Save them as two files.")
            block = replace(
                block, warnings=block.warnings + skipped, counts_from_1904=sheets.counts_from_1904
            )
            yield _of_sheet(block, title, lines_before, collector)
        lines_before += sheets[title].count("\n")


def _of_sheet(block: Block, title: str, lines_before: int, collector: Collector) -> Block:
    raw = block.raw
    if f"{{{SHEET}}}" in str(collector.transform()) and find_column(block.header, SHEET) is None:
        is_filled = pl.any_horizontal(pl.all().is_not_null())
        own = pl.when(is_filled).then(pl.lit(title)).alias(cell_name(len(block.header)))
        block = replace(block, header=(*block.header, SHEET), cells=block.cells.with_columns(own))
    return replace(
        block,
        lines=block.lines + lines_before,
        raw=lambda lines: raw([line - lines_before for line in lines]),
        malformed=[bad._replace(line=bad.line + lines_before) for bad in block.malformed],
    )

"""Tables of an Access database (Jet 4 or ACE), read a whole column at a time.

The layout is the one that the mdbtools project documents. A file is a row of 4 KB pages. A table has a
definition page and a map of its data pages; a data page holds rows from its end backwards; and a row holds
its fixed-size values, then its others, then their offsets, then a bit for each value that is present.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.errors import InputError
from hss_assets.tiles.arrays import ranges

_PAGE = 4096
_DATA_PAGE, _DEFINITION_PAGE = 1, 2
_CATALOGUE_PAGE, _LOCAL_TABLE = 2, 1
_HIDDEN, _MOVED, _OFFSET = 0x8000, 0x4000, 0x1FFF
_NUMBERS = {2: "u1", 3: "<i2", 4: "<i4", 6: "<f4", 7: "<f8", 19: "<i8"}
_TEXT, _MEMO = 10, 12
_MEMO_INLINE, _MEMO_ONE_ROW, _MEMO_LENGTH = 1 << 31, 1 << 30, (1 << 30) - 1
_MOST_MOVES = 16


@dataclass(frozen=True)
class _Column:
    kind: int
    number: int
    fixed_offset: int | None
    variable_number: int
    length: int


@dataclass(frozen=True)
class _Table:
    page: int
    row_count: int
    page_map: int
    columns: dict[str, _Column]


class Database:
    """Names of tables and columns are lower case, as Access ignores their case."""

    def __init__(self, path: Path) -> None:
        self._data = path.read_bytes()
        if self._data[4:19] not in (b"Standard Jet DB", b"Standard ACE DB"):
            raise InputError("It is not an Access database. Export it again.")
        if self._data[20:21] == b"\0":
            raise InputError("It is an Access 97 database. Save it in the format of Access 2000 or later.")
        if len(self._data) % _PAGE:
            raise InputError("The database is cut short. Copy or export it again.")
        self._bytes = np.frombuffer(self._data, np.uint8)
        with _damage_reported():
            catalogue = self._read(self._table(_CATALOGUE_PAGE), ("name", "type", "id"))
            local = catalogue.filter(pl.col("type") == _LOCAL_TABLE).drop_nulls()
            self.tables = {name.lower(): number & 0xFFFFFF for name, _, number in local.iter_rows()}

    def columns(self, table: str) -> list[str]:
        with _damage_reported():
            return list(self._table(self.tables[table]).columns)

    def read(self, table: str, columns: Sequence[str]) -> pl.DataFrame:
        """Columns of numbers or text, in the order in which the rows are stored."""
        with _damage_reported():
            return self._read(self._table(self.tables[table]), columns)

    def _read(self, table: _Table, columns: Sequence[str]) -> pl.DataFrame:
        starts, ends = self._rows(table)
        return pl.DataFrame([self._values(name, table.columns[name], starts, ends) for name in columns])

    def _table(self, page: int) -> _Table:
        pieces: dict[int, bytes] = {}
        following = page
        while following and following not in pieces:
            piece = self._data[following * _PAGE : (following + 1) * _PAGE]
            _expect(piece[0] == _DEFINITION_PAGE)
            pieces[following] = piece[8 if pieces else 0 :]
            following = int.from_bytes(piece[4:8], "little")
        definition = b"".join(pieces.values())
        (row_count,) = struct.unpack_from("<I", definition, 16)
        column_count, _, index_count, page_map = struct.unpack_from("<HIII", definition, 45)
        first = 63 + 12 * index_count
        at = first + 25 * column_count
        columns = {}
        for place in range(first, at, 25):
            kind, number, variable, flags, offset, length = struct.unpack_from(
                "<B4xHH6xB5xHH", definition, place
            )
            (size,) = struct.unpack_from("<H", definition, at)
            name = definition[at + 2 : at + 2 + size].decode("utf-16-le").lower()
            columns[name] = _Column(kind, number, offset if flags & 1 else None, variable, length)
            at += 2 + size
        return _Table(page, row_count, page_map, columns)

    def _numbers(self, offsets: np.ndarray, kind: str = "<u2") -> np.ndarray:
        dtype = np.dtype(kind)
        at_every_byte = np.ndarray(len(self._data) - dtype.itemsize + 1, dtype, self._data, strides=(1,))
        return at_every_byte[offsets].astype(np.float64 if dtype.kind == "f" else np.int64)

    def _places(self, pages: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's start and end in the file, and its flags."""
        entries = pages * _PAGE + 14 + 2 * slots
        starts = self._numbers(entries)
        ends = np.where(slots == 0, _PAGE, self._numbers(entries - 2) & _OFFSET)
        return pages * _PAGE + (starts & _OFFSET), pages * _PAGE + ends, starts & ~_OFFSET

    def _row(self, pointer: int) -> bytes:
        page, slot = (pointer >> 8) * _PAGE, pointer & 0xFF
        before, start = struct.unpack_from("<HH", self._data, page + 12 + 2 * slot)
        return self._data[page + (start & _OFFSET) : page + (before & _OFFSET if slot else _PAGE)]

    def _pages(self, table: _Table) -> np.ndarray:
        """The table's own map, because a page that it has given up still bears its name."""

        def set_bits(data: bytes) -> np.ndarray:
            return np.flatnonzero(np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little"))

        row = self._row(table.page_map)
        if row[0] == 0:
            return int.from_bytes(row[1:5], "little") + set_bits(row[5:])
        bitmaps = np.frombuffer(row, "<u4", (len(row) - 1) // 4, 1).tolist()
        pages = [
            place * (_PAGE - 4) * 8 + set_bits(self._data[page * _PAGE + 4 : (page + 1) * _PAGE])
            for place, page in enumerate(bitmaps)
            if page
        ]
        return np.concatenate([np.empty(0, np.int64), *pages])

    def _rows(self, table: _Table) -> tuple[np.ndarray, np.ndarray]:
        mapped = self._pages(table)
        pages = mapped[mapped < len(self._data) // _PAGE]
        owners = self._numbers(pages * _PAGE + 4, "<u4")
        pages = pages[(self._bytes[pages * _PAGE] == _DATA_PAGE) & (owners == table.page)]
        counts = self._numbers(pages * _PAGE + 12)
        _expect((counts <= _PAGE // 4).all())
        starts, ends, flags = self._places(np.repeat(pages, counts), ranges(np.zeros_like(counts), counts))
        # A row that outgrew its page leaves a pointer, and is hidden at its new place, as deleted rows are.
        live = flags & _HIDDEN == 0
        starts, ends, flags = starts[live], ends[live], flags[live]
        for _ in range(_MOST_MOVES):
            if not len(moved := np.flatnonzero(flags & _MOVED)):
                break
            pointers = self._numbers(starts[moved], "<u4")
            starts[moved], ends[moved], flags[moved] = self._places(pointers >> 8, pointers & 0xFF)
        _expect(not (flags & _MOVED).any() and (ends - starts > 2).all() and (ends - starts <= _PAGE).all())
        # Access's own count of rows can be stale, so it shows damage only when pages are lost as well.
        _expect(len(pages) == len(mapped) or len(starts) >= table.row_count)
        return starts, ends

    def _values(self, name: str, column: _Column, starts: np.ndarray, ends: np.ndarray) -> pl.Series:
        if column.kind not in (*_NUMBERS, _TEXT, _MEMO):
            raise InputError(f"The column {name} holds neither plain numbers nor text.")
        # A row that is older than a column has no bit for it.
        column_counts = self._numbers(starts)
        masks = ends - (column_counts + 7) // 8
        _expect((masks >= starts + 2).all())
        rows = np.flatnonzero(column.number < column_counts)
        rows = rows[self._bytes[masks[rows] + column.number // 8] >> (column.number % 8) & 1 == 1]
        if column.fixed_offset is not None:
            firsts = starts[rows] + 2 + column.fixed_offset
            lasts = firsts + column.length
        else:
            rows = rows[column.variable_number < self._numbers(masks[rows] - 2)]
            entries = masks[rows] - 4 - 2 * column.variable_number
            firsts, lasts = starts[rows] + self._numbers(entries), starts[rows] + self._numbers(entries - 2)
        _expect(((firsts <= lasts) & (lasts <= masks[rows])).all())

        if column.kind in _NUMBERS:
            values = pl.Series(name, self._numbers(firsts, _NUMBERS[column.kind]))
        else:
            stored = [
                self._data[first:last] for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True)
            ]
            texts = map(self._memo, stored) if column.kind == _MEMO else stored
            values = pl.Series(name, list(map(_decode, texts)), pl.String)
        if len(rows) == len(starts):
            return values
        places = np.full(len(starts), len(rows))
        places[rows] = np.arange(len(rows))
        return values.extend_constant(None, 1).gather(places)

    def _memo(self, stored: bytes) -> bytes:
        if not stored:
            return b""
        head, pointer = struct.unpack_from("<II", stored)
        length = head & _MEMO_LENGTH
        if head & _MEMO_INLINE:
            return stored[12:]
        if head & _MEMO_ONE_ROW:
            return self._row(pointer)[:length]
        pieces: dict[int, bytes] = {}
        while pointer and pointer not in pieces:
            row = self._row(pointer)
            pieces[pointer] = row[4:]
            pointer = int.from_bytes(row[:4], "little")
        whole = b"".join(pieces.values())
        _expect(len(whole) >= length)
        return whole[:length]


def _decode(stored: bytes) -> str:
    """UTF-16, or, after the mark FF FE, runs of one and of two bytes a letter, with a zero between runs."""
    if not stored.startswith(b"\xff\xfe"):
        return stored.decode("utf-16-le", "replace")
    if 0 not in stored:
        return stored[2:].decode("latin-1")
    text, at, narrow = [], 2, True
    while at < len(stored):
        end = at
        while end < len(stored) and stored[end]:
            end += 1 if narrow else 2
        text.append(stored[at:end].decode("latin-1" if narrow else "utf-16-le", "replace"))
        at, narrow = end + 1, not narrow
    return "".join(text)


def _expect(condition: bool | np.bool_) -> None:
    if not condition:
        raise ValueError("the file contradicts itself")


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (LookupError, ValueError, struct.error) as cause:
        raise InputError(
            "The database is damaged, cut short or encrypted. Export it again, without a password."
        ) from cause

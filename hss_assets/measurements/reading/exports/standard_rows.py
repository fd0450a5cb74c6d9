"""The rows of a recognised export, gathered into blocks that have the standard columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from hss_assets.storage.blocks import Block, Rejection, cell_name

_ROWS_PER_BLOCK = 100_000


class Row(NamedTuple):
    line: int
    raw: str
    cells: dict[str, str | None]
    """By the names of the standard file's columns."""


@dataclass(frozen=True)
class ExportBlock(Block):
    """A collector's mapping is meant for other files than this."""

    format_name: str = ""


Found = Row | Rejection | str
"""Text is a warning."""


def export_blocks(
    format_name: str, provider: str, found: Iterable[Found], *, points_expected: bool = True
) -> Iterator[Block]:
    """At least one block. Each has the columns of those before it."""
    found = iter(found)
    names = dict.fromkeys(("meterId", "eventId", "startAt", "endAt", "measurement.kwh"))
    batch = list(islice(found, _ROWS_PER_BLOCK))
    while True:
        rows = [item for item in batch if isinstance(item, Row)]
        for row in rows:
            if not row.cells.keys() <= names.keys():
                names |= dict.fromkeys(row.cells)
        columns: list[Sequence[str | None]] = [
            [provider] * len(rows),
            *([row.cells.get(name) for row in rows] for name in names),
        ]
        texts = {row.line: row.raw for row in rows}

        def raw(lines: Sequence[int], texts: dict[int, str] = texts) -> list[str]:
            return [texts[line] for line in lines]

        yield ExportBlock(
            ("providerId", *names),
            pl.DataFrame([pl.Series(cell_name(i), cells, pl.String) for i, cells in enumerate(columns)]),
            np.array([row.line for row in rows], np.int64),
            raw,
            points_expected,
            malformed=[item for item in batch if isinstance(item, Rejection)],
            warnings=tuple(item for item in batch if isinstance(item, str)),
            format_name=format_name,
        )
        if not (batch := list(islice(found, _ROWS_PER_BLOCK))):
            return


def event_of(carrier: str | None, direction: str) -> str:
    """As a collector names it by default."""
    return direction if carrier in (None, "electricity") else f"{carrier} {direction}"

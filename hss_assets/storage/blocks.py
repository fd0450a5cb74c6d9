"""What every reader yields: a run of rows as text, with where each came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

MAX_COLUMNS = 2000


class Rejection(NamedTuple):
    line: int
    reason: str
    raw: str


@dataclass(frozen=True)
class Block:
    header: tuple[str, ...]
    cells: pl.DataFrame
    """One text column for each name in the header, called by `cell_name`."""
    lines: np.ndarray
    raw: Callable[[Sequence[int]], list[str]]
    """The original text of the given lines."""
    points_expected: bool
    """Whether the format makes 1.234 a fraction unless the file shows otherwise."""
    padded: bool = True
    """Whether a cell may have white space or a spreadsheet's `="…"` around it."""
    malformed: list[Rejection] = field(default_factory=list)
    warnings: tuple[str, ...] = ()
    open_line: int | None = None
    """The file's last line, if no line end follows it."""
    counts_from_1904: bool = False
    """Of a spreadsheet's day numbers."""


def cell_name(index: int) -> str:
    return f"cell{index}"


def text_schema(width: int) -> dict[str, type[pl.String]]:
    return {cell_name(index): pl.String for index in range(width)}

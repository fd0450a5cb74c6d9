"""The statements of an OBJ file as arrays. Text is parsed in blocks, each a whole column at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.errors import InputError

_MAX_BYTES = 2**31
# As columns of words, text takes ten times its size.
_BLOCK_BYTES = 4_000_000
_WIDTHS = {"v": 6, "vt": 2, "vn": 3}
_NONE, _BEFORE_THE_FIRST = -1, -2
# A comment or a name may end in a Windows path's backslash, so only numbers are continued.
_CONTINUED = re.compile(rb"^[ \t]*(?:f|v[tn]?)\s(?:.*\\\n)+.*", re.MULTILINE)


@dataclass(frozen=True)
class Statements:
    pools: dict[str, np.ndarray]
    """The numbers of the `v`, `vt` and `vn` lines, with NaN where a line has fewer."""
    corners: dict[str, np.ndarray]
    """Each corner's row in each pool that is not empty, or -1."""
    face_sizes: np.ndarray
    face_lines: np.ndarray
    others: pl.DataFrame
    """`line`, `kind` and `rest` of the names, and of the shapes that are no faces."""


def read_obj_bytes(path: Path) -> bytes:
    if path.stat().st_size > _MAX_BYTES:
        raise InputError("It is over 2 GB. Export it as several files, or as GLB.")
    return path.read_bytes()


def read_statements(data: bytes) -> Statements:
    pools: dict[str, list[np.ndarray]] = {kind: [] for kind in _WIDTHS}
    corners: dict[str, list[np.ndarray]] = {kind: [] for kind in _WIDTHS}
    faces, others = [], []
    for lines in _blocks(data):
        own = _faces(lines)
        sizes = own["size"].to_numpy()
        fields = own["corners"].explode().drop_nulls().str.split_exact("/", 2).struct.unnest()
        for kind, field in zip(_WIDTHS, fields, strict=True):
            before = np.repeat(own[kind].to_numpy() + sum(map(len, pools[kind])), sizes)
            corners[kind].append(_rows(field, before))
            pools[kind].append(_numbers(lines, kind))
        faces.append(own.select("line", "size"))
        others.append(lines.filter(pl.col("kind").is_in(["o", "g", "usemtl", "l", "p", "curv", "surf"])))
    if not sum(map(len, faces)):
        raise InputError("It holds no faces: it is empty, cut short, or no OBJ text. Export it as a mesh.")
    face_lines, face_sizes = (column.to_numpy().astype(np.int64) for column in pl.concat(faces))
    joined = {kind: np.concatenate(pools.pop(kind)) for kind in _WIDTHS}
    # Some exporters refer to normals or texture coordinates and write none.
    rows = {kind: np.concatenate(corners.pop(kind)) for kind in _WIDTHS if kind == "v" or len(joined[kind])}
    for kind, own_rows in rows.items():
        wrong = (own_rows < (0 if kind == "v" else _NONE)) | (own_rows >= len(joined[kind]))
        if wrong.any():
            line = np.repeat(face_lines, face_sizes)[wrong][0]
            raise InputError(
                f"The face on line {line:,} uses a '{kind}' that the file lacks. Export it again."
            )
    return Statements(joined, rows, face_sizes, face_lines, pl.concat(others))


def _blocks(data: bytes) -> Iterator[pl.DataFrame]:
    """Each line's number, first word and the rest."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\\\n" in data:
        data = _CONTINUED.sub(
            lambda match: match[0].replace(b"\\\n", b" ") + b"\n" * match[0].count(b"\n"), data
        )
    words = pl.col("text").str.replace_all("\t", " ", literal=True).str.strip_chars().str.splitn(" ", 2)
    start, first_line = 0, 1
    while start < len(data):
        end = data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(data)
        lines = pl.Series([data[start:end].decode("utf-8-sig", "replace")]).str.split("\n")[0]
        yield (
            pl.DataFrame({"text": lines})
            .with_row_index("line", first_line)
            .select("line", words.struct.rename_fields(["kind", "rest"]).struct.unnest())
        )
        start, first_line = end, first_line + len(lines) - 1


def _words(text: pl.Expr) -> pl.Expr:
    uncommented = text.fill_null("").str.splitn("#", 2).struct[0]
    return uncommented.str.replace_all("  +", " ").str.strip_chars().str.split(" ")


def _numbers(lines: pl.DataFrame, kind: str) -> np.ndarray:
    """Some exporters write a decimal comma."""
    own = lines.filter(pl.col("kind") == kind)
    words = own.select(_words(pl.col("rest").str.replace_all(",", ".", literal=True))).to_series()
    columns = [words.list.get(place, null_on_oob=True) for place in range(_WIDTHS[kind])]
    numbers = np.column_stack([column.cast(pl.Float64, strict=False).to_numpy() for column in columns])
    # Exporters write "nan" for the normal of a face without area, and that does no harm.
    if kind == "v" and len(broken := np.flatnonzero(~np.isfinite(numbers[:, :3]).all(axis=1))):
        line, _, rest = own.row(int(broken[0]))
        raise InputError(f"Line {line:,} should hold 3 numbers, not '{(rest or '')[:60]}'. Export it again.")
    return numbers


def _faces(lines: pl.DataFrame) -> pl.DataFrame:
    """Each face's corners, and how many of each kind of vertex data stand before it in the block."""
    faces = (
        lines.with_columns((pl.col("kind") == kind).cum_sum().cast(pl.Int64).alias(kind) for kind in _WIDTHS)
        .filter(pl.col("kind") == "f")
        .with_columns(corners=_words(pl.col("rest")))
        .with_columns(size=pl.col("corners").list.len())
    )
    if len(short := faces.filter(pl.col("size") < 3)):
        raise InputError(
            f"The face on line {short['line'][0]:,} has fewer than three corners. Export it again."
        )
    return faces


def _rows(field: pl.Series, before: np.ndarray) -> np.ndarray:
    """A negative number counts back from the face. Some exporters write 0 for none."""
    numbers = field.cast(pl.Int32, strict=False).fill_null(0).to_numpy()
    counted_back = np.where(before + numbers < 0, _BEFORE_THE_FIRST, before + numbers)
    return np.where(numbers < 0, counted_back, numbers - 1).astype(np.int32)

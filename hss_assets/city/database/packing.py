"""Rows packed into Parquet files that are few enough to scan and small enough to rewrite."""

import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hss_assets.city import schema

FILE_BYTES = 24 << 20
"""In memory. A corrected tile rewrites one or two such files."""
SMALL_FILE_BYTES = 1 << 20
MOST_SMALL_FILES = 8
WRITERS = 2

_REPETITIVE = [*schema.ORIGIN.names, "geometry_lod", "faces.list.element.type", "parts.list.element.type"]


def pack(batches: Iterable[pa.RecordBatch], folder: Path) -> list[Path]:
    """Write the batches and return their files. A file that no commit takes up is left to the next vacuum."""
    files: list[Path] = []
    with ThreadPoolExecutor(WRITERS) as pool:
        writing: deque[Future[None]] = deque()
        for group in _groups(batches):
            files.append(folder / f"{uuid.uuid4()}.parquet")
            writing.append(pool.submit(_write, group, files[-1]))
            if len(writing) > WRITERS:
                writing.popleft().result()
        for write in writing:
            write.result()
    return files


def stragglers(files: Sequence[Path]) -> list[Path]:
    """The small files, once many small imports have left too many."""
    small = [file for file in files if file.stat().st_size < SMALL_FILE_BYTES]
    return small if len(small) > MOST_SMALL_FILES + len(files) // 10 else []


def _groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if size + batch.nbytes > FILE_BYTES and group:
            yield group
            group, size = [], 0
        if batch.num_rows:
            group.append(batch)
            size += batch.nbytes
    if group:
        yield group


def _write(batches: list[pa.RecordBatch], file: Path) -> None:
    pq.write_table(
        pa.Table.from_batches(batches, schema.STORED),
        file,
        compression="zstd",
        use_dictionary=_REPETITIVE,
        write_statistics=[*schema.BOUNDS, "object_id", "source_file", "lod", "is_current"],
    )

"""One model file, parsed into one file of rows."""

import gc
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hss_assets.city import schema
from hss_assets.city.readers.citygml.reader import CityGmlReader
from hss_assets.city.readers.cityjson.reader import CityJsonReader
from hss_assets.city.readers.crs_rules import CrsRules
from hss_assets.city.readers.faces import Polygons, clean, successors
from hss_assets.city.readers.model import ASTRAY, Building, Reader
from hss_assets.city.readers.parse_cache import RECIPE, Parsed
from hss_assets.city.readers.reproject import Reprojection, place
from hss_assets.city.readers.rows import to_rows
from hss_assets.city.readers.source import BadFile
from hss_assets.geo.crs_names import epsg_code
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.atomic import replacing
from hss_assets.storage.hashes import file_sha256

BATCH_FACES = 20_000
MAX_NOTES = 20
"""For each file. Every building also carries its own."""


@dataclass(frozen=True)
class Job:
    path: Path
    is_gml: bool
    lod: int
    rules: CrsRules
    folder: Path
    """Where the rows go, under the name `<version>.arrow`."""
    earlier: Parsed | None = None


def parse_file(job: Job) -> Parsed:
    """Parse a file, unless its content and rules are those of `job.earlier`. Its fault is in the result.

    The caller flushes the rows to disk, so that a worker need not wait for that.
    """
    content = file_sha256(job.path)
    rules = job.rules
    recipe = fingerprint(
        RECIPE,
        job.is_gml,
        job.lod,
        rules.srid,
        rules.reproject,
        rules.given,
        rules.axis_order,
        *rules.datum_grids,
    )
    version = f"{content[:32]}-{recipe[:8]}"
    target = job.folder / f"{version}.arrow"
    if job.earlier and job.earlier.version == version and not job.earlier.error and target.exists():
        return job.earlier
    reader = CityGmlReader(job.path, job.lod) if job.is_gml else CityJsonReader(job.path, job.lod, job.folder)
    tally = _Tally()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    try:
        with (
            _seldom_collecting(),
            replacing(target, durable=False) as hidden,
            pa.ipc.new_file(hidden, schema.PARSED, options=options) as writer,
        ):
            for rows in _rows(reader, job.rules, tally):
                writer.write_batch(rows)
    except BadFile as error:
        return Parsed(version, error=str(error))
    return replace(tally.summary(reader), version=version, srid=rules.srid)


@dataclass
class _Tally:
    ids: set[str] = field(default_factory=set)
    reprojection: Reprojection | None = None
    faces: int = 0
    flawed: int = 0
    unnamed: int = 0
    notes: list[str] = field(default_factory=list)
    bounds: np.ndarray = field(default_factory=lambda: np.full(4, np.nan))

    def admit(self, buildings: list[Building], rows: pa.RecordBatch) -> pa.RecordBatch:
        """Count a batch, and leave out the buildings whose id the file has used before."""
        is_first = []
        for building, name in zip(buildings, rows["object_id"].to_pylist(), strict=True):
            is_first.append(name not in self.ids)
            self.ids.add(name)
            self.unnamed += not building.id
            issues = (
                building.issues if is_first[-1] else ["its id is used twice in the file; the first is kept"]
            )
            self.flawed += bool(issues)
            if issues and self.flawed <= MAX_NOTES:
                more = f"; and {len(issues) - 10} more" if len(issues) > 10 else ""
                self.notes.append(f"building {name}: {'; '.join(issues[:10])}{more}")
        rows = rows if all(is_first) else rows.filter(pa.array(is_first))
        self.faces += pc.sum(pc.list_value_length(rows["faces"]), min_count=0).as_py()
        edges = np.array([rows[name].to_numpy(zero_copy_only=False) for name in schema.BOUNDS])
        edges = np.column_stack([edges, self.bounds])
        self.bounds = np.concatenate([np.fmin.reduce(edges[:2], axis=1), np.fmax.reduce(edges[2:], axis=1)])
        return rows

    def summary(self, reader: Reader) -> Parsed:
        notes = [self.reprojection.doubt] if self.reprojection and self.reprojection.doubt else []
        notes += self.notes
        if self.flawed > MAX_NOTES:
            notes.append(f"{self.flawed - MAX_NOTES} more buildings have flaws; see the column `issues`")
        if self.unnamed:
            notes.append(f"{self.unnamed} of its buildings have no id, and got one made from their content")
        if not self.ids:
            others = ", ".join(f"{count} {kind}" for kind, count in reader.skipped.most_common(5))
            notes.append("it holds no building" + (f", only {others}" if others else ""))
        crs = max(sorted(reader.crs_names), key=len, default=None)
        if crs and self.reprojection and epsg_code(crs) is None:
            crs = f"EPSG:{self.reprojection.source} {crs}"
        return Parsed(
            buildings=len(self.ids),
            flawed_buildings=self.flawed,
            faces=self.faces,
            other_objects=reader.skipped.total(),
            bounds=None if np.isnan(self.bounds).any() else tuple(self.bounds.tolist()),
            crs=crs,
            notes=tuple(notes),
        )


def _rows(reader: Reader, rules: CrsRules, tally: _Tally) -> Iterator[pa.RecordBatch]:
    sample = None
    for buildings in _batches(reader):
        points, ring_sizes = reader.coordinates(buildings)
        if len(points):
            if tally.reprojection is None:
                sample = _typical(points)
                is_mirrored = partial(_is_inside_out, points, ring_sizes)
                tally.reprojection = place(
                    rules, reader.crs_names, sample, reader.follows_crs_axes, is_mirrored
                )
            for building in buildings if tally.reprojection.is_astray else ():
                building.note(ASTRAY)
            with np.errstate(invalid="ignore", over="ignore"):
                points = tally.reprojection.apply(points)
        yield tally.admit(buildings, to_rows(buildings, points, ring_sizes, rules.srid))
    if tally.reprojection:
        # Further names may have come after the first batch.
        rules.source_code(reader.crs_names, sample)


def _batches(reader: Reader) -> Iterator[list[Building]]:
    batch: list[Building] = []
    weight = 0
    with closing(reader.buildings()) as buildings:  # type: ignore[type-var]
        for building in buildings:
            batch.append(building)
            weight += len(building.faces) + 5
            if weight >= BATCH_FACES:
                yield batch
                batch, weight = [], 0
    if batch:
        yield batch


def _is_inside_out(points: np.ndarray, ring_sizes: np.ndarray) -> bool:
    """Whether the rings that turn left from above, as roofs should, lie lower than those that turn right."""
    rings, _, _ = clean(Polygons(points, ring_sizes, np.ones(len(ring_sizes), np.int64)))
    if not len(rings.points):
        return False
    starts = rings.ring_offsets[:-1]
    x, y, _ = (rings.points - np.repeat(rings.points[starts], rings.ring_sizes, axis=0)).T
    areas = np.add.reduceat(x * y[successors(rings)] - y * x[successors(rings)], starts)
    left, right, heights = areas.clip(0), (-areas).clip(0), rings.points[starts, 2]
    is_closed = left.sum() > 0 and abs(left.sum() - right.sum()) < 0.1 * left.sum()
    return bool(is_closed and np.average(heights, weights=left) < np.average(heights, weights=right))


def _typical(points: np.ndarray) -> tuple[float, float] | None:
    sample = points[:: len(points) // 100 + 1, :2]
    sample = sample[np.isfinite(sample).all(axis=1)]
    return tuple(np.median(sample, axis=0).tolist()) if len(sample) else None


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Readers make millions of small objects and no cycles, so the collector's usual pace is wasted."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)

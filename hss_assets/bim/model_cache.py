"""Models as read, kept by the content of their files, so that only a changed file is tessellated again."""

import gc
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from pydantic import ConfigDict, TypeAdapter, ValidationError

from hss_assets import progress
from hss_assets.bim.data.tables import TABLES, ModelData, data_of_elements
from hss_assets.bim.footprints import find_footprints
from hss_assets.bim.formats import FORMATS, MDB2, Format, suffix_of
from hss_assets.bim.georeference import Georeference, Point
from hss_assets.bim.model import Content, Model, describe_content
from hss_assets.bim.notices import Notice
from hss_assets.bim.warm_up import do_without_pandas
from hss_assets.errors import InputError, OutageError
from hss_assets.storage.atomic import flush_to_disk
from hss_assets.storage.formats import naming_damage
from hss_assets.tiles.meshes import Meshes, Texture
from hss_assets.workers import Outcome, WorkerCrashed, map_in_processes

CPU_SECONDS_AT_LEAST = 600
CPU_SECONDS_PER_MB = 60

_SUMMARY = "summary.json"
_FILES = (_SUMMARY, "elements.arrow", "properties.arrow", "boxes.npy", "meshes.npz", "textures.json")
# One stream after another, since each file must be flushed.
_DATA = "data.arrows"
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4")


@dataclass(frozen=True)
class Summary:
    elements: int
    properties: int
    triangles: int
    centre_m: Point
    low_m: Point
    high_m: Point
    content: Content
    georeference: Georeference
    notices: tuple[Notice, ...]
    has_data: bool
    rooms: int
    """Those with a shape. In a model that draws nothing, the extent and the content are theirs."""

    @property
    def has_shapes(self) -> bool:
        return bool(self.triangles or self.rooms)


_SUMMARY_JSON = TypeAdapter(Summary)


@dataclass(frozen=True)
class CachedModel:
    folder: Path
    summary: Summary
    reused: bool

    def elements(self) -> pa.Table:
        """The reader's columns, and `footprint` as WKB in model coordinates."""
        return _read_table(self.folder / "elements.arrow")

    def boxes_m(self) -> np.ndarray:
        """The elements' lowest corners and their highest, as (2, elements, 3). NaN where nothing is drawn."""
        return np.load(self.folder / "boxes.npy")

    def properties(self) -> pa.Table:
        """In the order of their elements."""
        return _read_table(self.folder / "properties.arrow")

    def data(self) -> ModelData:
        if not self.summary.has_data:
            return data_of_elements(self.elements())
        with pa.OSFile(str(self.folder / _DATA)) as file:
            return ModelData(*(pa.ipc.open_stream(file).read_all() for _ in TABLES))

    def meshes(self) -> Meshes:
        with np.load(self.folder / "meshes.npz") as stored:
            arrays = dict(stored)
        textures = self.folder / "textures.json"
        with naming_damage(textures, "Delete it, and the model is read again."):
            images = _textures_json().validate_json(textures.read_bytes())
        return Meshes(**arrays, textures=images)


@dataclass(frozen=True)
class _Task:
    folder: Path
    file: str
    known: Format
    scratch: Path
    cpu_seconds: float


def read_models(
    folder: Path,
    keys: Mapping[str, str],
    store: Path,
    scratch: Path,
    workers: int,
    ensure_unmoved: Callable[[str], None],
) -> dict[str, CachedModel]:
    """Each file's model, from `store` or else read now. One error names every file that cannot be read."""
    known = {key for key in keys.values() if _is_whole(store / key)}
    # One file for each content, the largest first so that no worker is left with it at the end.
    unread = {key: file for file, key in sorted(keys.items(), reverse=True) if key not in known}
    files = sorted(unread.values(), key=lambda file: -_size(folder / file))
    tasks = [
        _Task(folder, file, FORMATS[suffix_of(file)], scratch / keys[file], _cpu_seconds_for(folder / file))
        for file in files
    ]
    faults = []
    store.mkdir(parents=True, exist_ok=True)
    with progress.bar("Reading models", len(tasks)) as bar:
        for outcome in _read_all(tasks, workers):
            file = outcome.item.file
            ensure_unmoved(file)
            try:
                made = outcome.result()
            except InputError as error:
                faults.append(f"{file}: {error}")
            except WorkerCrashed as crash:
                if crash.was_killed:
                    raise OutageError(f"{file} was not read: {crash}. Memory may have run out.") from crash
                fault = "hung" if crash.returncode == -signal.SIGPROF else "crashed"
                faults.append(f"{file}: {fault} the geometry kernel ({crash}). Export it again.")
            else:
                shutil.rmtree(store / keys[file], ignore_errors=True)
                shutil.move(made, store / keys[file])
            bar.update()
    if faults:
        raise InputError("\n".join(sorted(faults)))
    return {file: CachedModel(store / key, _summary(store / key), key in known) for file, key in keys.items()}


def prune_models(store: Path, keep: Iterable[CachedModel]) -> None:
    for folder in set(store.iterdir()) - {model.folder for model in keep}:
        shutil.rmtree(folder, ignore_errors=True)


def _summary(folder: Path) -> Summary:
    return _SUMMARY_JSON.validate_json((folder / _SUMMARY).read_bytes())


def _is_whole(folder: Path) -> bool:
    try:
        files = _FILES + (_DATA,) * _summary(folder).has_data
    except (FileNotFoundError, ValidationError):
        return False
    return all((folder / name).is_file() for name in files)


def _read_all(tasks: list[_Task], workers: int) -> Iterator[Outcome[_Task, Path]]:
    again = []
    for outcome in map_in_processes(_read_one, tasks, workers):
        task, error = outcome.item, outcome.error
        if isinstance(error, WorkerCrashed) and not error.was_killed and task.known.second_reader:
            second = replace(task.known, reader=task.known.second_reader)
            again.append(replace(task, known=second, scratch=task.scratch / "again"))
        else:
            yield outcome
    yield from map_in_processes(_read_one, again, workers)


def _size(file: Path) -> int:
    return os.path.getsize(file) if file.exists() else 0


def _cpu_seconds_for(file: Path) -> float:
    return CPU_SECONDS_AT_LEAST + CPU_SECONDS_PER_MB * _size(file) / 1e6


def _read_one(task: _Task) -> Path:
    do_without_pandas()
    # A reader keeps most of the objects that it makes, so frequent collections only cost time.
    gc.set_threshold(100_000)
    # A thread that works through arrays often needs the interpreter, and would wait 5 ms each time.
    sys.setswitchinterval(2e-4)
    made = task.scratch / "model"
    made.mkdir(parents=True)
    # What a kernel leaves behind when it crashes is then removed with the run's own folder.
    tempfile.tempdir = str(task.scratch)
    # A kernel can loop for ever in native code, which only a signal ends. CPU time is fair on a busy machine.
    signal.setitimer(signal.ITIMER_PROF, task.cpu_seconds)
    model = task.known.read(task.folder / task.file, task.folder)
    _store(model, made, expects_geometry=suffix_of(task.file) != MDB2)
    return made


def _store(model: Model, folder: Path, expects_geometry: bool) -> None:
    meshes = model.meshes
    if not np.isfinite(meshes.positions).all():
        raise InputError("has a coordinate that is not a number. Export it again.")
    footprints = model.footprints or find_footprints(meshes, len(model.elements))
    drawn = ~np.isnan(footprints.low_m[:, 0])
    rooms = _room_boxes_m(model.data) if model.data else np.empty((2, 0, 3))
    low, high = (footprints.low_m[drawn], footprints.high_m[drawn]) if drawn.any() else rooms
    if not len(low):
        low, high = np.zeros((2, 1, 3))
    summary = Summary(
        elements=len(model.elements),
        properties=len(model.properties),
        triangles=footprints.triangles,
        centre_m=tuple(np.quantile((low + high) / 2, 0.5, axis=0, method="higher").tolist()),
        low_m=tuple(low.min(axis=0).tolist()),
        high_m=tuple(high.max(axis=0).tolist()),
        content=describe_content(model.discipline, low, high),
        georeference=model.georeference,
        notices=model.notices,
        has_data=model.data is not None,
        rooms=rooms.shape[1],
    )
    if expects_geometry and not (drawn.any() or summary.rooms):
        summary = replace(summary, notices=(*model.notices, Notice("meshing", "has nothing to draw.")))
    outlines = pa.array(shapely.to_wkb(footprints.outlines), pa.binary())
    _write_table(model.elements.append_column("footprint", outlines), folder / "elements.arrow")
    np.save(folder / "boxes.npy", [footprints.low_m, footprints.high_m])
    is_sorted = (np.diff(model.properties["element"].to_numpy()) >= 0).all()
    _write_table(
        model.properties if is_sorted else model.properties.sort_by("element"), folder / "properties.arrow"
    )
    if model.data:
        _write_data(model.data, folder / _DATA)
    arrays: dict[str, Any] = {name: a for name, a in vars(meshes).items() if isinstance(a, np.ndarray)}
    np.savez(folder / "meshes.npz", **arrays)
    (folder / "textures.json").write_bytes(_textures_json().dump_json(list(meshes.textures)))
    (folder / _SUMMARY).write_bytes(_SUMMARY_JSON.dump_json(summary))
    for file in folder.iterdir():
        flush_to_disk(file)


def _room_boxes_m(data: ModelData) -> np.ndarray:
    west, south, east, north = shapely.bounds(shapely.from_wkb(data.spaces["footprint"].to_numpy())).T
    low = data.spaces["low_z"].to_numpy()
    high = np.fmax(low, data.spaces["high_z"].to_numpy())
    return np.array([[west, south, low], [east, north, high]]).transpose(0, 2, 1)[:, ~np.isnan(west)]


def _textures_json() -> TypeAdapter[list[Texture]]:
    return TypeAdapter(list[Texture], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))


def _write_table(table: pa.Table, file: Path) -> None:
    with pa.ipc.new_file(file, table.schema, options=_COMPRESSED) as writer:
        writer.write_table(table)


def _write_data(data: ModelData, path: Path) -> None:
    with pa.OSFile(str(path), "wb") as file:
        for table in (getattr(data, name) for name in TABLES):
            with pa.ipc.new_stream(file, table.schema, options=_COMPRESSED) as writer:
                writer.write_table(table)


def _read_table(file: Path) -> pa.Table:
    with pa.ipc.open_file(file) as reader:
        return reader.read_all()

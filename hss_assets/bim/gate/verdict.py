"""A group's models against all its requirements. A model is checked again only when it or they change."""

import json
import signal
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pyarrow as pa

from hss_assets.bim.formats import GATE_RECIPE
from hss_assets.bim.model_cache import CPU_SECONDS_AT_LEAST, CPU_SECONDS_PER_MB
from hss_assets.bim.revisions.tables import RESULTS
from hss_assets.errors import InputError, OutageError
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.atomic import write_atomically
from hss_assets.wording import counted, first_few
from hss_assets.workers import WorkerCrashed, map_in_processes

MAX_IDS_BYTES = 16 << 20

Checked = list[dict[str, Any]]
"""What `check_model` returns."""


@dataclass(frozen=True)
class Verdict:
    results: pa.Table
    failures: dict[str, str]
    """In sentences, by a key that stays the same for as long as the model and its faults do."""


@dataclass(frozen=True)
class _Task:
    file: str
    path: Path | None
    requirements: Mapping[str, bytes]
    scratch: Path


def check_group(
    folder: Path,
    models: Mapping[str, str],
    requirements: Mapping[str, bytes],
    cache: Path,
    scratch: Path,
    workers: int,
    ensure_unmoved: Callable[[str], None],
) -> Verdict:
    """`models` are the IFC files, with their hashes."""
    recipe = fingerprint(GATE_RECIPE, version("ifctester"), version("ifcopenshell"), requirements)
    stored = {file: cache / f"{fingerprint(recipe, models.get(file))[:32]}.json" for file in models or [""]}
    checked = {file: found for file, place in stored.items() if (found := _recall(place))}
    tasks = [
        _Task(file, folder / file if file else None, requirements, scratch)
        for file in stored
        if file not in checked
    ]
    for outcome in map_in_processes(_check, tasks, workers):
        file = outcome.item.file
        ensure_unmoved(file)
        try:
            checked[file] = outcome.result()
        except WorkerCrashed as crash:
            if crash.was_killed:
                raise OutageError(f"{file} was not checked: {crash}. Memory may have run out.") from crash
            raise InputError(
                f"{file}: the check against {', '.join(requirements)} hung or crashed ({crash}). Look for a "
                "pattern that repeats a repetition, or for parts that contain one another."
            ) from crash
        write_atomically(stored[file], json.dumps(checked[file]).encode(), durable=False)
    for unused in set(cache.iterdir()) - set(stored.values()):
        unused.unlink()
    return judge({file: checked[file] for file in stored}, models)


def judge(checked: Mapping[str, Checked], hashes: Mapping[str, str]) -> Verdict:
    """What must be there must be so in some model of the group: a heating model has no walls."""
    rows = [row for together in zip(*checked.values(), strict=True) for row in _rows(checked, together)]
    failed = defaultdict(list)
    for row in rows:
        if not row["passed"]:
            failed[row["source_file"], row["ids_file"], row["specification"]].append(row)
    failures = {
        fingerprint(
            hashes[file] if file else sorted(hashes.values()),
            name,
            [(row["global_id"], row["reason"]) for row in own],
        ): _sentence(file, ids_file, name, own)
        for (file, ids_file, name), own in failed.items()
    }
    return Verdict(pa.Table.from_pylist(rows, RESULTS), failures)


def _rows(files: Mapping[str, object], together: tuple[dict[str, Any], ...]) -> Iterator[dict[str, Any]]:
    about = {key: together[0][key] for key in ("specification", "ids_file", "instructions")}
    found = [(file, *row) for file, own in zip(files, together, strict=True) for row in own["rows"]]
    if together[0]["is_required"] and not found:
        found = [(None, None, None, None, f"No model has what it asks for ({together[0]['applies_to']}).")]
    for row in found:
        fields = dict(zip(("source_file", "global_id", "class", "name", "reason"), row, strict=True))
        yield {**about, **fields, "passed": fields["reason"] is None}


def _sentence(file: str | None, ids_file: str, name: str, rows: list[dict[str, Any]]) -> str:
    where, first = f"{file}: " if file else "", rows[0]
    if first["global_id"] is None:
        return f'{where}"{name}" of {ids_file} is not met. {first["reason"]}'
    ids = first_few([row["global_id"] for row in rows], 4)
    fail = "fails" if len(rows) == 1 else "fail"
    return f'{where}{counted(len(rows), "element")} {fail} "{name}" of {ids_file}: {ids}. {first["reason"]}'


def _recall(file: Path) -> Checked | None:
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def _check(task: _Task) -> Checked:
    tempfile.tempdir = str(task.scratch)
    megabytes = task.path.stat().st_size / 1e6 if task.path else 0
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_AT_LEAST + CPU_SECONDS_PER_MB * megabytes)
    # By name, so that only this process loads ifctester.
    return resolve_name("hss_assets.bim.gate.checking:check_model")(task.path, task.requirements)

"""A dataset's optional `regions.json`, which names the subfolders of its model folders."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hss_assets.city.datasets.json_files import is_version_one, read_json_object
from hss_assets.errors import InputError

FILE_NAME = "regions.json"


@dataclass(frozen=True)
class Region:
    name: str
    bbox: tuple[float, float, float, float]
    """West, south, east and north, in WGS 84 degrees."""


def read_regions(file: Path, shown_as: str) -> dict[str, Region]:
    """The regions by their folders' names."""
    document = read_json_object(file, shown_as)
    problems = [f'unknown key "{key}"' for key in document if key not in ("schema_version", "regions")]
    if not is_version_one(document):
        problems.append("schema_version must be the number 1")
    regions = document.get("regions")
    if not (isinstance(regions, dict) and regions):
        problems.append("regions must list at least one folder")
        regions = {}
    problems += [f"region {folder} {fault}" for folder, entry in regions.items() for fault in _faults(entry)]
    if problems:
        raise InputError(f"{shown_as}: {'; '.join(problems)}.")
    return {folder: Region(entry["name"], tuple(entry["bbox"])) for folder, entry in regions.items()}


def _faults(entry: Any) -> list[str]:
    if not isinstance(entry, dict):
        return ["must be an object with name and bbox"]
    faults = [f'has the unknown key "{key}"' for key in entry if key not in ("name", "bbox")]
    if not (isinstance(entry.get("name"), str) and entry["name"].strip()):
        faults.append("needs a name")
    box: Any = entry.get("bbox")
    is_numbers = isinstance(box, list) and len(box) == 4 and all(type(n) in (int, float) for n in box)
    if not (is_numbers and -180 <= box[0] < box[2] <= 180 and -90 <= box[1] < box[3] <= 90):
        faults.append("needs a bbox of west, south, east and north in degrees")
    return faults

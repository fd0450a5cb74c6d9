"""What a flow says of its assets. Their edges are in `reconcile/asset_graph.py`."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg

from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import Stage
from hss_assets.settings import Settings

_MOST_LISTED = 100


@dataclass(frozen=True)
class Report:
    """What an asset did."""

    version: str
    """A hash of what it now holds: equal when nothing in it changed."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    problems: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What each check found, by its name, in sentences. A check with no finding passes."""
    reused: bool = False


Build = Callable[[Attempt[Any]], Report]


@dataclass(frozen=True)
class Rows:
    view: str
    partition: str | None
    """The SQL that gives a row's partition, where there are several."""
    count: Callable[[Settings, str | None], tuple[int, int]] | None = None
    """Gives all rows and a partition's without a query, for a view whose columns are fixed."""


@dataclass(frozen=True)
class Asset:
    build: Build
    """Its docstring describes the asset."""
    kinds: set[str]
    checks: Mapping[str, str] = field(default_factory=dict)
    """The description of each check, by its name."""
    rows: Rows | None = None
    path: Callable[[Any, str], Path | list[Path] | None] | None = None
    """Of a partition, from its stage and name. A downstream asset is given this, or else the rows."""
    is_stream: bool = False
    """New input is expected all the time, so the asset can be late."""
    has_input_folder: bool = False
    """Its partitions are the folders in one folder, where a file of its own is overlooked."""


@dataclass(frozen=True)
class Job:
    stage: type[Stage]
    description: str
    recipe: int
    """The code version of its assets."""
    options: type[dg.Config] = dg.Config
    """What one run can be asked for. It reaches the run as `Attempt.options`."""
    paired_with: str | None = None
    """The stage that feeds it partition by partition, under the same names."""
    assets: dict[str, Asset] = field(default_factory=dict)
    """By their keys, such as "bim/tileset"."""

    def asset(self, key: str, *details: Any, **more: Any) -> Callable[[Build], Asset]:
        """Declares the function that builds it. The other arguments are `Asset`'s."""
        return lambda build: self.assets.setdefault(key, Asset(build, *details, **more))

    @property
    def partitions(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self.stage.name)


def listed(names: Sequence[str]) -> dg.MetadataValue:
    """A list short enough for an asset's metadata."""
    more = [f"and {len(names) - _MOST_LISTED:,} more"] if len(names) > _MOST_LISTED else []
    return dg.MetadataValue.json([*names[:_MOST_LISTED], *more])


def picture(title: str, png: bytes) -> dg.MetadataValue:
    return dg.MetadataValue.md(f"![{title}](data:image/png;base64,{base64.b64encode(png).decode()})")

"""The GeoPackages behind a service, open for one request."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hss_assets.errors import OutageError
from hss_assets.publish.layers import Layer, open_read_only, read_layers, xml_name
from hss_assets.publish.wfs.protocol import invalid, local_name

LONGEST_QUERY_S = 60

_STEPS_BETWEEN_LOOKS = 1_000_000

# The layers of each file, for as long as it is the same file.
_known: dict[Path, tuple[object, tuple[Layer, ...]]] = {}


@dataclass(frozen=True)
class FeatureType:
    layer: Layer
    connection: sqlite3.Connection


class Sources:
    """An open file stays readable when a new version is renamed over it, so one answer never mixes two."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.types: list[FeatureType] = []
        self.allow_time()
        names: set[str] = set()
        with ExitStack() as stack:
            for file in files:
                connection, layers = _open(file, stack)
                connection.set_progress_handler(
                    lambda: time.monotonic() > self._deadline, _STEPS_BETWEEN_LOOKS
                )
                connection.create_function("casefold", 1, _casefold, deterministic=True)
                for layer in layers:
                    self.types.append(
                        FeatureType(replace(layer, name=xml_name(layer.name, names)), connection)
                    )
            self._stack = stack.pop_all()

    def named(self, name: str) -> FeatureType:
        for feature_type in self.types:
            if feature_type.layer.name.lower() == local_name(name).lower():
                return feature_type
        known = ", ".join(feature_type.layer.name for feature_type in self.types)
        raise invalid("typeNames", f"There is no feature type {name}. There are: {known}.")

    def has_model_data(self, name: str) -> bool:
        """Whether the file of this feature type is a group's, with its objects and rooms."""
        file = self.named(name).connection
        tables = {each.layer.table for each in self.types if each.connection is file}
        return tables >= {"features", "objects", "spaces", "storeys", "system_members", "object_properties"}

    def allow_time(self) -> None:
        """Start the clock anew. The time that a client takes to read an answer does not count."""
        self._deadline = time.monotonic() + LONGEST_QUERY_S

    def close(self) -> None:
        self._stack.close()


def _open(file: Path, stack: ExitStack) -> tuple[sqlite3.Connection, tuple[Layer, ...]]:
    try:
        before = _identity(file)
        connection = stack.enter_context(closing(open_read_only(file)))
        if before != _identity(file):
            return connection, read_layers(connection)
        known = _known.get(file)
        if known is None or known[0] != before:
            known = _known[file] = before, read_layers(connection)
        return connection, known[1]
    except (OSError, sqlite3.Error) as cause:
        reason = getattr(cause, "strerror", None) or cause
        raise OutageError(f"The GeoPackage {file.name} cannot be read: {reason}.") from cause


def _identity(file: Path) -> object:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


def _casefold(value: Any) -> Any:
    return value.casefold() if isinstance(value, str) else value

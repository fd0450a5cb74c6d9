"""What a flow tells the reconciler about itself."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from hss_assets.reconcile.bucket_scans import Scan
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.listing import Listing
from hss_assets.settings import Settings
from hss_assets.storage.stores.access import S3Connector

T = TypeVar("T")


def fingerprint(*parts: Any) -> str:
    """A hash of plain values. Paths, dates and the like count as their text."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class Observation:
    """What a partition should be built from, as of now."""

    listing: Listing = field(default_factory=Listing)
    """Users' files. They must settle before a run starts."""
    recipe: Mapping[str, Any] = field(default_factory=dict)
    """All else that decides the result: settings, recipe and tool versions, upstream versions."""
    _: KW_ONLY
    token: str = ""
    """Stands for input that is not in files, such as the number of the latest notification."""
    file_by_file: bool = False
    """Each file settles by itself, and a run is given the settled ones: for a folder that never rests."""
    idle: str | None = None
    """Why there is nothing to build, such as "holds no model file". A run can still be asked for."""
    hold: str | None = None
    """Why a change has to wait, such as an upstream partition that is still running."""

    @cached_property
    def input_digest(self) -> str:
        return fingerprint(self.listing.digest, self.token)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.input_digest, self.recipe)


@dataclass(frozen=True)
class Withdrawal:
    """What `hss withdraw` would remove, or `hss accept` bring back.

    `carry_out` runs under the partition's lock and can be repeated.
    """

    items: Sequence[str]
    carry_out: Callable[[], object]


class Stage(ABC):
    """One kind of partition, built by one job. It is made anew, from fresh settings, for each tick and run.

    `partitions`, `observe` and `output_state` are called every few seconds: they list, and never hash.
    """

    flow: ClassVar[str]
    """The flow's public name."""
    name: ClassVar[str]
    """Unique among stages; it names the job, the sensor and the partitions."""
    builds_on_request: ClassVar[bool] = True
    """Whether a run that someone asks for can succeed on a partition that is idle."""

    def __init__(self, settings: Settings, s3: S3Connector) -> None:
        self.settings = settings
        self.s3 = s3
        self._shared: dict[Callable[[], Any], Any] | None = None

    @contextmanager
    def one_look(self) -> Iterator[None]:
        """Surrounds a look at all partitions."""
        self._shared = {}
        try:
            yield
        finally:
            self._shared = None

    def once_a_look(self, method: Callable[[], T]) -> T:
        """For what is the same for every partition. Outside a look it is found anew each time."""
        if (shared := self._shared) is None:
            return method()
        if method not in shared:
            shared[method] = method()
        return shared[method]

    @abstractmethod
    def partitions(self) -> list[str]:
        """The partitions whose input is there now, by their plain names."""

    @abstractmethod
    def observe(self, partition: str) -> Observation: ...

    def scan_for_partitions(self) -> Scan | None:
        """Starts a look: the listing of a bucket for which `partitions` would have to wait."""
        return None

    def before_look(self, partition: str) -> None:
        """Called before a run observes, under the partition's lock."""
        return

    def note_acceptance(self, partition: str, by: str) -> None:
        """Record who has accepted a held change. It is called under the partition's lock."""
        return

    def unfinished_scan(self, partition: str) -> Scan | None:
        """The listing of a bucket for which `observe` would have to wait. It is started if need be."""
        return None

    def rest_seconds(self) -> float:
        """How long the daemon leaves a partition alone after a run, for input that never stops arriving."""
        return 0

    def warming_up(self) -> AbstractContextManager[None]:
        """Surrounds a command's runs. What it starts can get ready while Dagster loads."""
        return nullcontext()

    def input_folder(self) -> Path | None:
        """The folder that holds the partitions. If it vanishes after use, that is reported as an outage."""
        return None

    def input_setting(self) -> str | None:
        """The setting that names `input_folder`, if someone has set it. That folder must then exist."""
        return None

    def is_emptied(self) -> bool:
        """Whether the partitions' folders are there with no file in any of them. That is an outage too."""
        return False

    def output_files(self, partition: str) -> list[Path]:
        """Files that a run renames into place. A stage that follows reads them without settling."""
        return []

    def output_state(self, partition: str) -> Any:
        """A cheap, plain value that differs when outputs were deleted or replaced behind our back."""
        stats = [file.stat() if file.exists() else None for file in self.output_files(partition)]
        return [stat and (stat.st_size, stat.st_mtime_ns) for stat in stats]

    def rename(self, old: str, new: str) -> None:
        """Pass on what people have made of a partition, which is about to be replaced under a new name."""
        return

    def withdrawal(self, partition: str, file: str | None) -> Withdrawal | None:
        """What was built from a partition, or from one file of it; None if this stage has no such thing."""
        return None

    def reinstatement(self, partition: str, file: str | None) -> Withdrawal | None:
        """What undoes the withdrawal of a partition, or of one file of it, before its next run."""
        is_withdrawn = Ledger(self.settings, self.name, partition).withdrawn()
        if file is not None or not is_withdrawn or partition not in self.partitions():
            return None
        return Withdrawal([f"what is built and published from {partition}"], lambda: None)

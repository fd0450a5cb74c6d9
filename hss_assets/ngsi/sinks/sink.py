"""The contract that every sink meets."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel

from hss_assets.ngsi.entities import Attribute
from hss_assets.ngsi.rules.routing import Route
from hss_assets.ngsi.settings import Layout
from hss_assets.storage.formats import refuse_newer

FORMAT = 1
ROW_FIELDS = (
    *("recvTimeTs", "recvTime", "fiwareServicePath", "entityId", "entityType"),
    *("attrName", "attrType", "attrValue", "attrMd"),
)
COLUMN_FIELDS = ROW_FIELDS[1:5]
NOT_A_COLUMN = "alterationType"

_MOST_REASONS = 100

Records = dict[Any, list[Any]]
"""What goes into each table or file, in a form that only its sink knows."""


class Event(NamedTuple):
    """An entity on its way to one table or file. Its own names are the notified ones."""

    recv_ms: int
    service_path: str
    entity_id: str
    entity_type: str
    route: Route
    attributes: list[Attribute]


class Span(BaseModel):
    """How the notifications up to `last` were written: enough to make the same records again."""

    last: int
    layout: dict[str, Any]
    rules: str | None
    """None stands for the rules that each notification arrived under."""


class Progress(BaseModel):
    """What a sink holds. It is committed together with the records."""

    format: int = FORMAT
    spans: list[Span] = []
    refused: dict[str, int] = {}
    """How many entities were left out, by reason."""

    @classmethod
    def read(cls, content: dict[str, Any], place: str) -> "Progress":
        refuse_newer(place, content["format"], FORMAT)
        return cls.model_validate(content)

    @property
    def last(self) -> int:
        return self.spans[-1].last if self.spans else 0

    def cover(self, after: int, span: Span) -> None:
        """Note that the notifications past `after`, where a span ends, are written as `span` says."""
        earlier = [each for each in self.spans if each.last <= after]
        if earlier and (earlier[-1].layout, earlier[-1].rules) == (span.layout, span.rules):
            earlier.pop()
        self.spans = [*earlier, span, *(each for each in self.spans if each.last > span.last)]

    def refuse(self, reason: str, count: int = 1) -> None:
        if reason not in self.refused and len(self.refused) >= _MOST_REASONS:
            reason = "other reasons"
        self.refused[reason] = self.refused.get(reason, 0) + count


class Sink(ABC):
    """Used by one run at a time. A sink that cannot be reached raises `OutageError`."""

    layout_type: ClassVar[type[Layout]]
    most_targets: ClassVar[int]
    """About how many tables or files one commit may touch."""
    address: str

    @abstractmethod
    def open(self) -> Progress:
        """Connect, finish what a killed run left, and say how far the sink has come."""

    @abstractmethod
    def records(self, layout: Any, event: Event) -> Iterator[tuple[Any, Any]]:
        """The event's records, each with its table or file. Raises `Refused` before the first one."""

    @abstractmethod
    def commit(self, removed: Records, added: Records, progress: Progress) -> None:
        """Take out one copy of each removed record, add the others and store the progress: all or nothing."""

    def rerouting(self, progress: Progress) -> AbstractContextManager[None]:
        """Surrounds the commits that remove records. They may all take effect at its end, with `progress`."""
        return nullcontext()

    def close(self) -> None:  # noqa: B027
        """Release the connection, if there is one."""

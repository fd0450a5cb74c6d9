"""Warnings about a conversion that went through. Each topic is an asset check."""

from dataclasses import dataclass
from typing import Literal

Topic = Literal[
    "placement", "heights", "meshing", "formats", "duplicates", "shrinkage", "labels", "relations"
]


@dataclass(frozen=True)
class Notice:
    """`message` says what happened and how to mend it; `file` is relative to the group's folder."""

    topic: Topic
    message: str
    file: str | None = None
    holds: bool = False
    """The result is most likely wrong, so a group with this notice waits to be mended or accepted."""

    def __str__(self) -> str:
        return f"{self.file}: {self.message}" if self.file else self.message

"""What reading a document came to. Sensors load this, so it imports nothing heavy."""

from dataclasses import dataclass, field

from hss_assets.measurements.model.fields import Kind


@dataclass
class Outcome:
    """With an `error`, any rows that the document gave are void."""

    kind: Kind | None = None
    rows: int = 0
    rejected: int = 0
    period_ms: tuple[int, int] | None = None
    """From the first start to the last end, or to just after the last instant."""
    open_line: int | None = None
    """The last line, if no line end follows it."""
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    is_table: bool = True

"""What reading a document came to. Sensors load this, so it imports nothing heavy."""

from dataclasses import dataclass, field

from hss_assets.measurements.model.fields import Kind

# In a `tally`: the rows that are read by others around them.
INFERRED, MARKERS, REPEATED_HOUR = "inferred durations", "markers", "in the repeated hour"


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
    last_line: int | None = None
    """The last that is not empty, in a document whose lines can be read without those far above them."""
    tally: dict[str, int] = field(default_factory=dict)
    """All that was counted over its lines, so that the reading of further lines can go on from there."""
    conventions: list[str] = field(default_factory=list)
    """The settings, of `decimal` and `date_order`, for which its lines show the second option."""

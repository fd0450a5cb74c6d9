"""The decision at the heart of the reconciler, as a pure function."""

from dataclasses import dataclass
from enum import Enum

from hss_assets.reconcile.ledger import Record

FIRST_RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = 300


class Action(Enum):
    EQUAL = "equal"
    RUNNING = "running"
    BACK_OFF = "back off"
    PARKED = "parked"
    HELD = "held"
    RUN = "run"


@dataclass(frozen=True)
class Decision:
    action: Action
    reason: str
    error: str | None = None
    """Set while the latest attempt at this very input has failed."""


def decide(want: str, outputs: str, last: Record | None, *, running: bool, now: float) -> Decision:
    """Compare the wanted fingerprint and the outputs' present state with the latest attempt."""
    if running:
        return Decision(Action.RUNNING, "a run is under way")
    if last is None:
        return Decision(Action.RUN, "it is new")
    if last.fingerprint != want:
        return Decision(Action.RUN, "its input, settings or recipe changed")
    if last.is_conclusive and last.outputs != outputs:
        return Decision(Action.RUN, "an output was removed or replaced")
    if last.outcome == "built":
        return Decision(Action.EQUAL, "up to date")
    if last.outcome == "incomplete":
        return Decision(Action.RUN, "its last run built only a part")
    error = last.error or "Its last run was killed or cancelled before it finished."
    if last.outcome == "held":
        return Decision(Action.HELD, "held until its input changes, or `hss accept`", error)
    if last.outcome == "refused":
        return Decision(Action.PARKED, "parked until its input or settings change", error)
    wait = retry_delay(last.attempts) - (now - last.at)
    if wait > 0 and last.at <= now:
        return Decision(Action.BACK_OFF, f"attempt {last.attempts + 1} follows in {wait:.0f} s", error)
    return Decision(Action.RUN, f"attempt {last.attempts + 1} is due", error)


def retry_delay(attempts: int) -> float:
    return min(FIRST_RETRY_SECONDS * 2 ** min(attempts - 1, 16), LONGEST_RETRY_SECONDS)

"""Servers that let a call run out of time. They are left alone for a while, so each costs one wait."""

import time
from collections.abc import Hashable, Mapping

_PAUSES_PER_WAIT = 2

_until: dict[Hashable, float] = {}


def note_silence(server: Hashable, waited_seconds: float) -> None:
    _until[server] = time.monotonic() + _PAUSES_PER_WAIT * waited_seconds


def is_silent(server: Hashable) -> bool:
    return time.monotonic() < _until.get(server, 0)


def known_silences() -> dict[Hashable, float]:
    return dict(_until)


def adopt_silences(known: Mapping[Hashable, float]) -> None:
    """Those of another process on this machine."""
    _until.update({server: max(until, _until.get(server, 0)) for server, until in known.items()})


def forget_silences() -> None:
    _until.clear()


def no_answer(seconds: float) -> str:
    return f"the server gave no answer for {seconds:g} s"


STILL_SILENT = "the server gave no answer a moment ago"

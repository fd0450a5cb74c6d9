"""Servers that let a call run out of time. They are left alone for a while, so each costs one wait."""

import time
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager

_PAUSES_PER_WAIT = 2
_COMMANDS_PAUSE_SECONDS = 600

_until: dict[Hashable, float] = {}
_shortest_pause_seconds = 0


def note_silence(server: Hashable, waited_seconds: float) -> None:
    _until[server] = time.monotonic() + max(_PAUSES_PER_WAIT * waited_seconds, _shortest_pause_seconds)


def is_silent(server: Hashable) -> bool:
    return time.monotonic() < _until.get(server, 0)


def known_silences() -> dict[Hashable, float]:
    return dict(_until)


def adopt_silences(known: Mapping[Hashable, float]) -> None:
    """Those of another process on this machine."""
    _until.update({server: max(until, _until.get(server, 0)) for server, until in known.items()})


def forget_silences() -> None:
    _until.clear()


@contextmanager
def waiting_once() -> Iterator[None]:
    """For a command, which should end rather than see whether a server comes back."""
    global _shortest_pause_seconds
    forget_silences()
    _shortest_pause_seconds = _COMMANDS_PAUSE_SECONDS
    try:
        yield
    finally:
        _shortest_pause_seconds = 0
        forget_silences()


def no_answer(seconds: float) -> str:
    return f"the server gave no answer for {seconds:g} s"


STILL_SILENT = "the server gave no answer a moment ago"

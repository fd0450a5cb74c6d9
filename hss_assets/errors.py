"""The errors that hss reports to people. Their kind decides whether a run is tried again."""

from collections.abc import Mapping, Sequence

from hss_assets.redaction import redact


class HssError(Exception):
    """The root of every error that hss raises on purpose; its message is written for the user."""

    def __str__(self) -> str:
        # Messages quote libraries and servers, which may quote what they were given.
        return redact(super().__str__())


class InputError(HssError):
    """The input is wrong. The partition is parked until its input or settings change."""


class HeldError(InputError):
    """A change would cost much and looks like an accident. It waits for new input or for `hss accept`."""

    def __init__(self, changes: Mapping[str, str]) -> None:
        super().__init__("\n".join(changes.values()))
        self.keys = tuple(changes)
        self.findings: Mapping[str, Sequence[str]] = {}
        """What a check found, by its name, if that is why."""


class OutageError(HssError):
    """The world is down: a disk, a mount or a server. The partition is retried, for ever."""


class SettingsError(InputError):
    """`hss.toml` or an `HSS_*` variable is wrong."""


def is_bad_input(error: BaseException) -> bool:
    """Whether the fault lies in a file or request, and not in the settings, the world or hss."""
    return isinstance(error, InputError) and not isinstance(error, SettingsError)

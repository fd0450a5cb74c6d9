"""The errors that hss reports to people. Their kind decides whether a run is tried again."""


class HssError(Exception):
    """The root of every error that hss raises on purpose; its message is written for the user."""


class InputError(HssError):
    """The input is wrong. The partition is parked until its input or settings change."""


class OutageError(HssError):
    """The world is down: a disk, a mount or a server. The partition is retried, for ever."""


class SettingsError(InputError):
    """`hss.toml` or an `HSS_*` variable is wrong."""

"""The rules that every store keeps: what a newer release wrote is refused, and damage is never misread."""

from collections.abc import Iterator
from contextlib import contextmanager

from hss_assets.errors import OutageError, SettingsError

RESTORE = "Restore it from a back-up."


class DamagedStore(OutageError):
    """It is retried, since a restored file changes no input."""


def refuse_newer(place: object, found: int, known: int) -> None:
    """A `SettingsError` is retried, so the work goes on by itself after the upgrade."""
    if found > known:
        raise SettingsError(
            f"{place} has format {found}, and this release of hss reads up to {known}. "
            "Upgrade hss to use this data folder."
        )


@contextmanager
def naming_damage(place: object, mend: str = RESTORE) -> Iterator[None]:
    """For a block that does nothing but decode what is stored at `place`."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as cause:
        raise DamagedStore(f"{place} is damaged. {mend}") from cause

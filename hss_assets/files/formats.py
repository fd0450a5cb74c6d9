"""The rule that every store keeps: what a newer release wrote is refused, and left as it is."""

from hss_assets.errors import SettingsError


def refuse_newer(place: object, found: int, known: int) -> None:
    """A `SettingsError` is retried, so the work goes on by itself after the upgrade."""
    if found > known:
        raise SettingsError(
            f"{place} has format {found}, and this release of hss reads up to {known}. "
            "Upgrade hss to use this data folder."
        )

"""Where the flow's outputs are."""

from pathlib import Path

from hss_assets.settings import Settings


def years_folder(settings: Settings) -> Path:
    return settings.derived / "energy" / "years"


def heat_folder(settings: Settings) -> Path:
    return settings.derived / "energy" / "heat"


def report_file(settings: Settings, year: str, suffix: str = ".html") -> Path:
    return settings.derived / "energy" / "reports" / f"energy-{year}{suffix}"

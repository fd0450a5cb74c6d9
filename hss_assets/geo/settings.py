"""The `[geo]` table of `hss.toml`, and the search for a geoid grid, which needs no PROJ."""

import os
import sys
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from hss_assets.errors import SettingsError
from hss_assets.settings import Section, Settings

_GRID_NAMES = ("us_nga_egm08_25.tif", "egm08_25.gtx", "us_nga_egm96_15.tif", "egm96_15.gtx")
_SYSTEM_FOLDERS = ("/usr/share/proj", "/usr/local/share/proj", "/opt/homebrew/share/proj")

NO_GEOID = (
    "No geoid grid was found, so heights above sea level were taken as heights above the ellipsoid, which "
    "is up to 100 m off (40 to 50 m too low in much of Europe). Install Debian's proj-data, or set "
    "`geo.geoid_grid` in hss.toml."
)


class GeoSettings(Section):
    table: ClassVar[str] = "geo"

    geoid_grid: str | None = Field(
        None, description='A .gtx or .tif geoid grid, or "none". By default EGM2008 or EGM96, if installed.'
    )


def find_geoid_grid(settings: Settings) -> Path | None:
    """Put the result into the fingerprint of whatever is built with it."""
    chosen = settings.section(GeoSettings).geoid_grid
    if chosen and chosen.lower() == "none":
        return None
    if chosen:
        if not settings.path(chosen).is_file():
            raise SettingsError(f"`geo.geoid_grid`: there is no file at {settings.path(chosen)}.")
        return settings.path(chosen)
    folders = [
        *filter(None, settings.environment.get("PROJ_DATA", "").split(os.pathsep)),
        os.path.expanduser("~/.local/share/proj"),
        f"{sys.prefix}/share/proj",
        *_SYSTEM_FOLDERS,
    ]
    candidates = (Path(folder, name) for name in _GRID_NAMES for folder in folders)
    return next(filter(os.path.isfile, candidates), None)

"""The `[geo]` table of `hss.toml`, and the search for grids, which needs no PROJ."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from hss_assets.errors import SettingsError
from hss_assets.settings import Section, Settings

_GRID_NAMES = ("us_nga_egm08_25.tif", "egm08_25.gtx", "us_nga_egm96_15.tif", "egm96_15.gtx")
_SYSTEM_FOLDERS = ("/usr/share/proj", "/usr/local/share/proj", "/opt/homebrew/share/proj")
_OWN_GEOID = Path(__file__).with_name("grids") / "egm96_15_cm.tif"

NO_GEOID = (
    'No geoid grid is used, since `geo.geoid_grid` is "none". Heights above sea level are taken as heights '
    "above the ellipsoid, which is 40 to 50 m too low in much of Europe. Remove that setting to raise them."
)


class GeoSettings(Section):
    table: ClassVar[str] = "geo"

    geoid_grid: str | None = Field(
        None, description='A .gtx or .tif geoid grid, or "none". By default EGM2008 if installed, else EGM96.'
    )


def find_geoid_grid(settings: Settings) -> Path | None:
    """None only if that is asked for. Put the result into the fingerprint of whatever is built with it."""
    chosen = settings.section(GeoSettings).geoid_grid
    if chosen and chosen.lower() == "none":
        return None
    if chosen:
        if not settings.path(chosen).is_file():
            raise SettingsError(f"`geo.geoid_grid`: there is no file at {settings.path(chosen)}.")
        return settings.path(chosen)
    folders = grid_folders(settings.environment)
    candidates = (Path(folder, name) for name in _GRID_NAMES for folder in folders)
    return next(filter(os.path.isfile, candidates), _OWN_GEOID)


def grid_folders(environment: Mapping[str, str] = os.environ) -> list[str]:
    return [
        *filter(None, environment.get("PROJ_DATA", "").split(os.pathsep)),
        os.path.expanduser("~/.local/share/proj"),
        f"{sys.prefix}/share/proj",
        *_SYSTEM_FOLDERS,
    ]


def datum_grids() -> list[str]:
    """The installed grids' names. Put them into the fingerprint of whatever changes a datum."""
    names = set()
    for folder in grid_folders():
        with suppress(OSError):
            names |= {name for name in os.listdir(folder) if name.lower().endswith((".gsb", ".tif"))}
    return sorted(names)

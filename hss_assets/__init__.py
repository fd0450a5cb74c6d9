"""hss: a Dagster data platform for the digital twin of a site."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from hss_assets.notebook import Site


def open_site(data: "Path | str | None" = None) -> "Site":
    """The tables of a data folder: the given one, else `HSS_DATA`, else `./data`."""
    from hss_assets.notebook import Site
    from hss_assets.settings import load_settings

    return Site(load_settings(data))

"""What the publish flow offers the rest of hss."""

from hss_assets.changes.stage import Stage
from hss_assets.lake.views import View
from hss_assets.settings import Section, Settings

SECTIONS: tuple[type[Section], ...] = ()
STAGES: tuple[type[Stage], ...] = ()


def views(settings: Settings) -> list[View]:
    return []

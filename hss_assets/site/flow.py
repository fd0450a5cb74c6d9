"""What the site flow offers the rest of hss."""

from hss_assets.reconcile.stage import Stage
from hss_assets.settings import Section
from hss_assets.site.stage import SiteStage
from hss_assets.site.table import views

__all__ = ["SECTIONS", "STAGES", "views"]

SECTIONS: tuple[type[Section], ...] = ()
STAGES: tuple[type[Stage], ...] = (SiteStage,)

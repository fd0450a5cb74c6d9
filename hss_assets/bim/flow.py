"""What the bim flow offers the rest of hss."""

from hss_assets.bim.element_table import views
from hss_assets.bim.plant.settings import ConverterSettings
from hss_assets.bim.settings import BimSettings
from hss_assets.bim.stage import BimStage
from hss_assets.geo.settings import GeoSettings
from hss_assets.reconcile.stage import Stage
from hss_assets.settings import Section
from hss_assets.tiles.settings import TilesSettings

__all__ = ["SECTIONS", "STAGES", "views"]

SECTIONS: tuple[type[Section], ...] = (BimSettings, ConverterSettings, GeoSettings, TilesSettings)
STAGES: tuple[type[Stage], ...] = (BimStage,)

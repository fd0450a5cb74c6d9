"""What the city flow offers the rest of hss."""

from hss_assets.city.database.stages import DatabaseStage, DatasetStage
from hss_assets.city.features.stages import FeaturesStage
from hss_assets.city.links.stages import LinksStage
from hss_assets.city.outputs.stages import ArchiveStage, PostgisStage
from hss_assets.city.settings import CitySettings
from hss_assets.reconcile.stage import Stage
from hss_assets.settings import Section, Settings
from hss_assets.storage.tables.views import View

SECTIONS: tuple[type[Section], ...] = (CitySettings,)
STAGES: tuple[type[Stage], ...] = (
    DatasetStage,
    DatabaseStage,
    FeaturesStage,
    LinksStage,
    ArchiveStage,
    PostgisStage,
)


def views(settings: Settings) -> list[View]:
    from hss_assets.city.database.views import city_views
    from hss_assets.city.features.views import feature_views

    return [*city_views(settings), *feature_views(settings)]

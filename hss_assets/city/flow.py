"""What the city flow offers the rest of hss."""

from hss_assets.changes.stage import Stage
from hss_assets.city.features.stages import FeaturesStage
from hss_assets.city.links.stages import LinksStage
from hss_assets.city.outputs.stages import ArchiveStage, PostgisStage
from hss_assets.city.settings import CitySettings
from hss_assets.city.stages import DatabaseStage, DatasetStage
from hss_assets.lake.views import View
from hss_assets.settings import Section, Settings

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
    from hss_assets.city.features.views import feature_views
    from hss_assets.city.views import city_views

    return [*city_views(settings), *feature_views(settings)]

"""What the measurements flow offers the rest of hss."""

from hss_assets.changes.stage import Stage
from hss_assets.lake.views import View
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.stages import CollectorStage, UsageStage
from hss_assets.settings import Section, Settings

SECTIONS: tuple[type[Section], ...] = (MeasurementsSettings,)
STAGES: tuple[type[Stage], ...] = (CollectorStage, UsageStage)


def views(settings: Settings) -> list[View]:
    from hss_assets.measurements.views import build_views

    return build_views(settings)

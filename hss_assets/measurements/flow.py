"""What the measurements flow offers the rest of hss."""

from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.stages import CollectorStage, UsageStage
from hss_assets.reconcile.stage import Stage
from hss_assets.settings import Section, Settings
from hss_assets.storage.tables.views import View

SECTIONS: tuple[type[Section], ...] = (MeasurementsSettings,)
STAGES: tuple[type[Stage], ...] = (CollectorStage, UsageStage)


def views(settings: Settings) -> list[View]:
    from hss_assets.measurements.views import build_views

    return build_views(settings)

"""What the ngsi flow offers the rest of hss."""

from hss_assets.ngsi.settings import PARTITION_COLUMN, NgsiSettings
from hss_assets.ngsi.stages import HistoryStage, SinkStage
from hss_assets.reconcile.stage import Stage
from hss_assets.settings import Section, Settings
from hss_assets.storage.tables.views import View

SECTIONS: tuple[type[Section], ...] = (NgsiSettings,)
STAGES: tuple[type[Stage], ...] = (HistoryStage, SinkStage)


def views(settings: Settings) -> list[View]:
    from hss_assets.ngsi.history.table import history_table

    sql = f"SELECT * EXCLUDE ({PARTITION_COLUMN}) FROM _ngsi_history"
    return [View("ngsi_history", sql, {"_ngsi_history": history_table(settings)})]

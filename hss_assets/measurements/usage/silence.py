"""Meters that have stopped reporting."""

import time

from hss_assets.measurements.model.fields import HOUR_MS
from hss_assets.measurements.model.months import moment
from hss_assets.measurements.model.templates import match_pattern
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.store.index import Index


def silent_meters(index: Index, config: MeasurementsSettings, month: str) -> list[str]:
    """The newest month tells of them. Imported history is judged by its own newest row, not by the clock."""
    if month != max(index.month_digests, default=None):
        return []
    now_ms = time.time() * 1000 if index.live else min(index.newest_ms, time.time() * 1000)
    return [
        f"Meter {meter} ({provider}) has been silent since {moment(last_ms):%Y-%m-%d %H:%M} UTC."
        for provider, meter, last_ms, spacing_ms in index.last_seen
        if now_ms - last_ms > max(config.silent_after_hours * HOUR_MS, 2 * spacing_ms)
        and all(match_pattern(pattern, meter) is None for pattern in config.retired_meters)
    ]

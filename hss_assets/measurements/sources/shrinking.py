"""Earlier releases kept each version of a growing file whole. This leaves of each what it added."""

from contextlib import suppress

from hss_assets.errors import InputError
from hss_assets.measurements.sources.contents import Content
from hss_assets.measurements.sources.deliveries import Deliveries
from hss_assets.measurements.sources.deliveries_schema import KEPT_WHOLE_UNTIL
from hss_assets.settings import Settings


def shrink_versions(settings: Settings) -> int:
    """Returns how many shrank. It may be killed, and run beside anything: each content stays readable."""
    kept, shrunk = Deliveries(settings), 0
    for collector in kept.noted(KEPT_WHOLE_UNTIL):
        if until := kept.notes(collector).get(KEPT_WHOLE_UNTIL):
            last: dict[str, Content] = {}
            for delivery in (d for d in kept.of(collector) if d.mark and d.id <= until):
                if earlier := last.get(delivery.path):
                    # A copy that is gone is for `hss doctor` to report.
                    with suppress(InputError):
                        shrunk += kept.contents.shrink(delivery.content, earlier, kept.folder / "incoming")
                last[delivery.path] = delivery.content
            kept.record(collector, notes={KEPT_WHOLE_UNTIL: None})
    return shrunk

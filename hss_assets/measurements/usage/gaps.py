"""The meters that a carbon total has only for a part of the time asked about."""

from collections import defaultdict
from collections.abc import Sequence

from hss_assets.measurements.model.carriers import UNKNOWN
from hss_assets.measurements.model.fields import DEFAULT_CARRIER, DEFAULT_DIRECTION
from hss_assets.measurements.model.templates import match_pattern
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.usage.series import Series, register
from hss_assets.settings import Settings
from hss_assets.storage.tables.views import Connection

_WHOLE = 0.995


def meter_gaps(
    connection: Connection,
    settings: Settings,
    chosen: Sequence[Series],
    rows: str,
    asked_ms: str,
    step_ms: int,
) -> dict[str, float]:
    """Each with the share that its readings cover. `rows` and `asked_ms` are SQL, and `_sums` is made."""
    meters: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for series in chosen:
        if series.direction == DEFAULT_DIRECTION and series.carrier != "water":
            meters[series.provider_id, series.meter_id, series.carrier].append(series.series)
    covered = dict(
        connection.execute(f"SELECT series, sum(covered_ms) / {asked_ms} FROM _sums GROUP BY 1").fetchall()
    )
    side_by_side = _side_by_side(connection, list(meters.values()), rows, step_ms)
    absent = [number for own in meters.values() if covered.keys().isdisjoint(own) for number in own]
    elsewhere = _with_energy(connection, absent)
    retired = settings.section(MeasurementsSettings).retired_meters
    shares: dict[str, float] = {}
    for place, ((provider, meter, carrier), own) in enumerate(meters.items()):
        is_expected = all(match_pattern(pattern, meter) is None for pattern in retired)
        # A meter that names a fuel and never has energy reports it in some unit that is not known.
        is_metered = carrier not in (DEFAULT_CARRIER, UNKNOWN) or elsewhere.intersection(own)
        if not covered.keys().isdisjoint(own) or (is_expected and is_metered):
            share = sum(covered.get(number, 0) for number in own) / side_by_side.get(place, 1)
            label = f"{meter} ({provider})"
            shares[label] = min(share, shares.get(label, 1))
    return {meter: share for meter, share in shares.items() if share < _WHOLE}


def _side_by_side(
    connection: Connection, meters: Sequence[Sequence[int]], rows: str, step_ms: int
) -> dict[int, int]:
    """By the meter's place, how many of its series usually run at once, as those of two tariffs do."""
    members = [(number, place) for place, own in enumerate(meters) if len(own) > 1 for number in own]
    if not members:
        return {}
    register(connection, "_meters", {"series": int, "meter": int}, members)
    query = f"""SELECT meter, greatest(round(quantile_cont(covered_ms, 0.95) / {step_ms}), 1) FROM (
        SELECT meter, sum(covered_ms) AS covered_ms FROM ({rows}) JOIN _meters USING (series)
        GROUP BY meter, period_start) GROUP BY 1"""
    return dict(connection.execute(query).fetchall())


def _with_energy(connection: Connection, series: Sequence[int]) -> set[int]:
    """Those that have energy or a volume at any time, unlike a thermometer."""
    if not series:
        return set()
    register(connection, "_absent", {"series": int}, [(number,) for number in series])
    query = "SELECT DISTINCT series FROM _usage SEMI JOIN _absent USING (series) WHERE kind = 'energy'"
    return {number for (number,) in connection.execute(query).fetchall()}

"""The energy of buildings and elements: usage, chosen and grouped by the site flow's links."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from hss_assets.energy.folders import years_folder
from hss_assets.flows import all_views
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.store.index import usage_folder
from hss_assets.measurements.usage.query import UsageQuery, ask
from hss_assets.measurements.usage.report import Report, answer_from
from hss_assets.measurements.usage.series import Series, location_levels
from hss_assets.measurements.usage.snapshot import KeptSnapshot
from hss_assets.reconcile.stage import fingerprint
from hss_assets.server.access import READER, guarded_router
from hss_assets.settings import Settings
from hss_assets.site.table import KINDS, PLACES, WITH_AREAS, links_folder
from hss_assets.site_buildings import buildings_folder
from hss_assets.storage.tables.delta import latest_commit
from hss_assets.storage.tables.views import connect

Json = dict[str, Any]

_TABLES = (usage_folder, links_folder, buildings_folder, years_folder)
_SPAN = "SELECT epoch(min(period_start)), epoch(max(period_start)) FROM _usage WHERE kind = 'energy'"
_LINKS = f"""
    SELECT l.*, room, area_m2, ids FROM meter_links l {WITH_AREAS.format(kind="kind")}
    LEFT JOIN (SELECT group_name, level_id, list(global_id) AS ids FROM _levels GROUP BY ALL) v
        ON v.group_name = l.group_name AND level_id = target_id
    ORDER BY ALL"""
_AREAS = """
    SELECT target, sum(floor_area_m2) FROM (
        SELECT unnest(list_distinct([building, object_id, group_name])) AS target, floor_area_m2
        FROM site_buildings
    ) GROUP BY 1 HAVING count(floor_area_m2) = count(*)"""


class Period(BaseModel):
    model_config = ConfigDict(extra="forbid")

    start: str | None = Field(None, alias="from", description="Such as 2024, 2024-03 or 2024-03-31.")
    to: str | None = Field(None, description="The first instant that is left out.")


class ThingQuery(Period):
    building: str | None = Field(None, description="An object id, or the name of a group.")
    element: str | None = Field(None, description="A GlobalId.")
    space: str | None = Field(None, description="A room's GlobalId.")
    storey: str | None = Field(None, description="The GlobalId of any storey of the level.")
    system: str | None = Field(None, description="A GlobalId.")
    group: str | None = Field(None, description="That of the room, storey or system, whose id may recur.")
    by: Literal["hour", "day", "month", "year"] = "day"


@dataclass(frozen=True)
class _Linked(UsageQuery):
    """Admits the linked series alone, and has the dimension `target_id`."""

    targets: Mapping[tuple[str, str, str | None], str]

    def choose(self, series: Sequence[Series]) -> list[Series]:
        return [s for s in super().choose(series) if (s.provider_id, s.meter_id, s.location) in self.targets]

    def group_of(self, series: Series) -> tuple[Hashable, ...]:
        target = self.targets[series.provider_id, series.meter_id, series.location]
        return target, series.carrier, series.direction


def build_router(settings: Settings) -> APIRouter:
    router = guarded_router("usage", READER, prefix="/api/v1/site")
    kept = KeptSnapshot()

    def answer(links: Sequence[Json], period: Period, step: str | None) -> Report:
        current = settings.reload()
        zone = current.section(MeasurementsSettings).time_zone
        asked = ask([step] if step else [], zone, period.start, period.to)
        targets = {
            (link["provider_id"], link["meter_id"], link["location"]): link["target_id"] for link in links
        }
        fields: Json = vars(asked) | {"dimensions": ("target_id", *asked.dimensions)}
        with kept.borrowed(current) as snapshot:
            return answer_from(snapshot, _Linked(**fields, targets=targets))

    @lru_cache(maxsize=1)
    def read_links(version: object) -> dict[str, dict[str, list[Json]]]:
        links: dict[str, dict[str, list[Json]]] = {kind: defaultdict(list) for kind in KINDS}
        with connect(all_views(settings), "meter_links _metered_areas") as connection:
            for link in connection.sql(_LINKS).to_arrow_table().to_pylist():
                links[link["kind"]][link["target_id"]].append(link)
        return links

    def links() -> dict[str, dict[str, list[Json]]]:
        return read_links(latest_commit(links_folder(settings)))

    @lru_cache(maxsize=1)
    def read_areas(version: object) -> dict[str, float]:
        with connect(all_views(settings, "site"), "site_buildings") as connection:
            return dict(connection.sql(_AREAS).fetchall())

    def areas() -> dict[str, float]:
        return read_areas(latest_commit(buildings_folder(settings)))

    def area_of(kind: str, target: str, own: Sequence[Json]) -> float | None:
        if kind == "building":
            return areas().get(target)
        by_room = {link["room"]: link["area_m2"] for link in own}
        return (
            by_room.get(None)
            if None in by_room or not all(by_room.values())
            else sum(by_room.values()) or None
        )

    @router.get("/meters")
    def meters() -> Json:
        """The readings' `first_day`, `last_day`, `time_zone`, location `levels`, and a `version` that changes
        with the figures.
        """
        current = settings.reload()
        zone = ZoneInfo(current.section(MeasurementsSettings).time_zone)
        with kept.borrowed(current) as snapshot:
            series = snapshot.catalogue.series
            (span,) = snapshot.connection.sql(_SPAN).fetchall()
        first, last = (at and datetime.fromtimestamp(at, zone).date() for at in span)
        locations = sorted({each.location or "" for each in series})
        # The map asks this on opening, so the first click finds the links already read.
        links()
        areas()
        return {
            "version": fingerprint([latest_commit(folder(current)) for folder in _TABLES]),
            "time_zone": zone.key,
            "first_day": first,
            "last_day": last,
            "levels": list(dict.fromkeys(level for path in locations for level, _ in location_levels(path))),
        }

    @router.get("/usage")
    def usage(query: Annotated[ThingQuery, Query()]) -> Json:
        """One thing's `meters` and `floor_area_m2`, with `rows` and `totals` of its usage."""
        kind = next((kind for kind in reversed(KINDS) if getattr(query, kind)), "building")
        target = getattr(query, kind) or ""
        own = links()[kind].get(target, [])
        if kind == "storey":
            own = [
                link for level in links()[kind].values() for link in level if target in (link["ids"] or ())
            ]
        own = [link for link in own if kind not in PLACES or query.group in (None, link["group_name"])]
        shown = {(link["provider_id"], link["meter_id"]): link["linked_by"] for link in own}
        report = answer(own, query, query.by) if own else Report("", [], [], [])
        return {
            "meters": [{"provider_id": p, "meter_id": m, "linked_by": by} for (p, m), by in shown.items()],
            "floor_area_m2": area_of(kind, target, own),
            **report.as_json(),
        }

    @router.get("/energy")
    def energy(period: Annotated[Period, Query()]) -> list[Json]:
        """Each linked thing's imported `energy_kwh` and its `floor_area_m2`."""
        things = []
        for kind, by_id in links().items():
            targets: dict[Hashable, list[Json]] = defaultdict(list)
            for link in (link for own in by_id.values() for link in own):
                # Two houses of one type have the same GlobalIds.
                key = link["target_id"], link["group_name"] if kind in PLACES else None
                targets[key].append(link | {"id": link["target_id"], "target_id": key})
            totals: dict[Hashable, float] = defaultdict(float)
            every = [link for own in targets.values() for link in own]
            for row in answer(every, period, None).as_json()["rows"] if every else ():
                if row["direction"] == "import" and row["energy_kwh"] is not None:
                    totals[row["target_id"]] += row["energy_kwh"]
            for target, kwh in totals.items():
                own = targets[target]
                things += [
                    {"kind": kind, "id": name, "group_name": group, "feature_id": feature}
                    | {"energy_kwh": kwh, "floor_area_m2": area_of(kind, name, own)}
                    for name, group, feature in {(n["id"], n["group_name"], n["feature_id"]) for n in own}
                ]
        return things

    return router

"""Carrying out a region that was asked for over HTTP."""

from typing import Any

from hss_assets.city.api.runs import STAGES, Run, save_run
from hss_assets.city.countries import load_country
from hss_assets.city.database.stages import DatabaseStage
from hss_assets.city.features.stages import FeaturesStage
from hss_assets.city.features.state import wishing
from hss_assets.city.links.stages import LinksStage, find_pylovo
from hss_assets.city.outputs.stages import PostgisStage
from hss_assets.city.readers.import_options import ImportRequest
from hss_assets.errors import HssError
from hss_assets.flows import connect_s3
from hss_assets.progress import show_logs
from hss_assets.reconcile.attempt import describe
from hss_assets.reconcile.stage import Stage
from hss_assets.reconcile.survey import status_of
from hss_assets.settings import Settings
from hss_assets.sync.running import Request, Result, run


def carry_out(task: tuple[Settings, Run]) -> None:
    """Import, measure and link a run's box, and record how far it got. It can be repeated at any point."""
    from hss_assets.city.api.places import buildings_in, native_box
    from hss_assets.city.features.index import surroundings

    show_logs()
    settings, record = task
    country, reason = record.country, f"region request {record.run_id}"

    def enter(stage: str) -> None:
        record.status, record.stage = "running", stage
        save_run(settings, record)

    def require(stage: Stage, options: dict[str, Any] | None = None) -> None:
        (result,) = run([Request(stage, country, reason, options)])
        if result.error:
            raise HssError(result.error)

    try:
        importing, extracting, linking = STAGES
        enter(importing)
        database, features = DatabaseStage(settings, connect_s3), FeaturesStage(settings, connect_s3)
        known = load_country(settings, country)
        box = native_box(record.area, known.srid)
        if box and country in database.partitions():
            require(database, ImportRequest(box).to_options())
            # Without its neighbours, a house at the box's edge would have no party wall.
            if around := surroundings(settings, known, box):
                require(database, ImportRequest(around).to_options())
        if box and features.imported(country, "buildings"):
            with wishing(settings, country) as wishes:
                wishes.features.add(box)
                wishes.links.add(box)
            enter(extracting)
            require(features)
            enter(linking)
            if find_pylovo(settings, known):
                require(LinksStage(settings, connect_s3))
            for result in update_postgis(settings, country):
                if result.error:
                    raise HssError(result.error)
        record.status = "completed" if len(buildings_in(settings, country, record.area)) else "no_data"
    except (HssError, OSError) as error:
        record.status, record.error = "failed", describe(error)
    save_run(settings, record)


def update_postgis(settings: Settings, country: str) -> list[Result]:
    stage = PostgisStage(settings, connect_s3)
    if country not in stage.partitions() or (status := status_of(stage, country)).state == "fresh":
        return []
    return run([Request(stage, country, status.reason)])

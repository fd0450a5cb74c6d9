"""What follows an import in `c2t`."""

import argparse
import logging
from typing import Any

from hss_assets.city.countries import load_country
from hss_assets.city.features.stages import FeaturesStage
from hss_assets.city.features.state import commit_of, given_storey_height, wishing
from hss_assets.city.links.stages import NOT_CONFIGURED, LinksStage, find_pylovo
from hss_assets.errors import InputError
from hss_assets.flows import connect_s3
from hss_assets.reconcile.stage import Stage
from hss_assets.settings import Settings
from hss_assets.sync.city_regions import update_postgis
from hss_assets.sync.running import Request, Result, run, synchronise

log = logging.getLogger("hss_assets.c2t")


def derive(settings: Settings, country: str, flags: argparse.Namespace, limit: int) -> list[Result]:
    """Take up what the flags ask for, and let all that was computed before follow the import."""
    features, links = FeaturesStage(settings, connect_s3), LinksStage(settings, connect_s3)
    if flags.reset_city2tabula:
        from hss_assets.city.reset import reset_features

        reset_features(settings, country)
    results = []
    if flags.extract_features:
        if not features.imported(country, "buildings"):
            raise InputError(f"Nothing of {country} is imported. Run `c2t -import-data` first.")
        with wishing(settings, country) as wishes:
            wishes.features.everything |= not limit
            wishes.storey_height = given_storey_height(settings)
        results += _update(features, country, {"limit": limit} if limit else None)
    elif not flags.reset_city2tabula:
        results += _update(features, country)

    options: dict[str, Any] = {}
    if flags.link_pylovo and not find_pylovo(settings, load_country(settings, country)):
        log.warning("%s", NOT_CONFIGURED)
    elif flags.link_pylovo and not commit_of(settings, country):
        log.warning("%s has no features to link. Run `c2t -extract-features` first.", country)
    elif flags.link_pylovo:
        with wishing(settings, country) as wishes:
            wishes.links.everything |= not limit
        options = {"limit": limit, "relink": flags.relink}
    return results + _update(links, country, options) + update_postgis(settings, country)


def summary(settings: Settings, country: str) -> str:
    from hss_assets.city.features.rows import scan
    from hss_assets.city.features.schema import features_table, links_table

    types = scan(features_table(settings, country)).filter("is_shown").select("tabula_variant_code").collect()
    linked = scan(links_table(settings, country)).drop_nulls("osm_id").select("object_id").unique().collect()
    typed = types.to_series().count()
    return f"{country}: {len(types)} buildings have features, {typed} a TABULA type, {len(linked)} a link."


def _update(stage: Stage, country: str, options: dict[str, Any] | None = None) -> list[Result]:
    if options:
        return run([Request(stage, country, "c2t asked for it", options)])
    return synchronise([stage], lambda _, partition: partition == country)

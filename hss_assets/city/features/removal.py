"""`c2t -reset-city2tabula`: drop all that was derived from a country's buildings."""

import shutil
from contextlib import ExitStack

from hss_assets.changes.ledger import Ledger
from hss_assets.city.features.inputs import copies_folder
from hss_assets.city.features.schema import features_table, links_table
from hss_assets.city.features.stages import FeaturesStage
from hss_assets.city.features.state import Scope, wishing
from hss_assets.city.links.stages import LinksStage
from hss_assets.city.removal import remove_table
from hss_assets.files.locks import hold
from hss_assets.settings import Settings


def reset_features(settings: Settings, country: str) -> None:
    """The FeatureIDs stay, so that links to a building work again when it returns."""
    with ExitStack() as locks:
        for stage in (FeaturesStage, LinksStage):
            locks.enter_context(hold(Ledger(settings, stage.name, country).lock))
        with wishing(settings, country) as wishes:
            wishes.features, wishes.links, wishes.storey_height = Scope(), Scope(), None
        remove_table(links_table(settings, country).path)
        remove_table(features_table(settings, country).path)
        shutil.rmtree(copies_folder(settings, country), ignore_errors=True)

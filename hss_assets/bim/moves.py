"""A renamed group: what was built and published under its old name gives way to the new."""

import logging
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from hss_assets.bim.sizes import forget_size
from hss_assets.bim.stage import BimStage
from hss_assets.reconcile.ledger import Ledger, recorded_partitions
from hss_assets.reconcile.stage import Stage
from hss_assets.reconcile.survey import fed_by
from hss_assets.reconcile.withdrawal import plan_withdrawal, withdraw

log = logging.getLogger(__name__)


class Moves:
    """For one run of the group `name`. Each step can be repeated after a crash."""

    def __init__(self, stage: BimStage, followers: Sequence[Stage], name: str) -> None:
        self._stage = stage
        self._followers = followers
        self._name = name
        gone = tuple(orphan for orphan in stage.orphans() if orphan.kept != stage.kept_folder(name))
        # An upload is no rename: a sender must not come by another group's history and audience.
        self.orphans = () if gone and stage.history(name).had_uploads() else gone

    def not_yet_accepted(self, changes: Mapping[str, str]) -> dict[str, str]:
        """What was accepted under the old name stays accepted."""
        names = self._names(orphan.kept for orphan in self.orphans) if changes else ()
        accepted = changes.keys() & {key for name in names for key in self._ledger(name).accepted()}
        if accepted:
            self._ledger(self._name).mark_accepted(accepted)
        return {key: text for key, text in changes.items() if key not in accepted}

    def announce(self, moved: Sequence[Path]) -> None:
        """Before the new archive appears, so that it is never published to more people than the old one."""
        for old in self._names(moved):
            for follower in self._followers:
                if fed_by(follower, self._stage, old):
                    follower.rename(old, self._name)

    def retire(self, moved: Sequence[Path]) -> None:
        """Once the new outputs are in place. The old FeatureIDs stay, in case a copy returns."""
        for old in self._names(moved):
            if old in self._stage.partitions():
                return
            log.info("bim %s: it was renamed from %s, whose outputs are removed.", self._name, old)
            for step in plan_withdrawal([self._stage, *self._followers], self._stage, old, None):
                withdraw(step)
            # Nobody has withdrawn it, so it is built again if it is renamed back.
            self._ledger(old).mark_withdrawn(None)
            shutil.rmtree(self._ledger(old).folder, ignore_errors=True)
        for kept in moved:
            forget_size(kept)

    def _names(self, kept: Iterable[Path]) -> list[str]:
        if not (wanted := set(kept)):
            return []
        stage = self._stage
        archives = (file.stem for file in stage.archive(self._name).parent.glob("*.zip"))
        known = {*recorded_partitions(stage.settings, stage.name), *archives}
        return sorted(name for name in known if stage.kept_folder(name) in wanted)

    def _ledger(self, name: str) -> Ledger:
        return Ledger(self._stage.settings, self._stage.name, name)

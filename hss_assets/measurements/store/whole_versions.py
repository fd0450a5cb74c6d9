"""Reads new or outdated versions of files from their first lines, and settles what they replace."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hss_assets.measurements.sources.collectors import Transforms
from hss_assets.measurements.sources.deliveries import Deliveries, Delivery
from hss_assets.measurements.store.edits import Edits, Fate
from hss_assets.measurements.store.new_rows import read_deliveries
from hss_assets.measurements.store.readings import Reading, Readings
from hss_assets.measurements.store.table import RowFile
from hss_assets.measurements.store.versions import Versions
from hss_assets.reconcile.stage import fingerprint


def recipe_of(recipe: str, delivery: Delivery) -> str:
    return fingerprint(recipe, delivery.sha256, delivery.path, bool(delivery.accepted))[:32]


class WholeVersions:
    """`everything` is all the versions of some files, in order."""

    def __init__(
        self,
        transforms: Transforms,
        recipe: str,
        everything: Sequence[Delivery],
        kept: Deliveries,
        log: Readings,
        scratch: Path,
    ) -> None:
        self._kept, self._replace_all = kept, transforms.current.collector.on_replace == "all"
        self.before = before = log.of(delivery.id for delivery in everything)
        self.standing = [delivery for delivery in everything if not delivery.withdrawn]
        self.withdrawn = [d.id for d in everything if d.withdrawn and d.id in before]

        def is_outdated(delivery: Delivery) -> bool:
            return before[delivery.id].recipe != recipe_of(recipe, delivery) and not transforms.are_lost

        # What a version replaced is gone from the table. If it goes or is read again, so are the others.
        reopened = {d.path for d in everything if d.id in before and (d.withdrawn or is_outdated(d))}
        # So are they when an earlier version comes back from a withdrawal.
        latest_read = {d.path: d.id for d in self.standing if d.id in before}
        reopened |= {
            d.path for d in self.standing if d.id not in before and d.id < latest_read.get(d.path, 0)
        }
        due = [d for d in self.standing if d.path in reopened or d.id not in before]
        firsts = {d.path: d.id for d in reversed(self.standing)}.values()
        self.edits = Edits()
        self._new = new = read_deliveries(transforms, due, set(firsts), kept, self.edits, scratch)
        self.files = new.files
        self._removed = {*new.outcomes, *new.subsumed, *self.withdrawn}
        self._removed |= {before[key].stored_as or key for key in self._removed & before.keys()}

        self.entered: dict[int, Reading] = {}
        """What is now known of those that were due."""
        for delivery in due:
            reading = before.get(delivery.id, Reading())
            if delivery.id in new.outcomes:
                reading = Reading(**vars(new.outcomes[delivery.id]))
            elif (reading.stored_as or delivery.id) in self._removed:
                reading = Reading()
            if refusal := new.refusals.get(delivery.id):
                reading = replace(reading, error=refusal.error, is_table=refusal.is_table)
            self.entered[delivery.id] = replace(reading, recipe=recipe_of(recipe, delivery))
        self.read = {d: self.entered[d.id].rows for d in due if d.id not in new.subsumed}

    def apply(self, old: Sequence[RowFile]) -> None:
        """Enter in `edits` what becomes of the table's rows, and complete `entered`."""
        removed = sorted(self._removed)
        for file in old:
            self.edits.mark_deliveries(file, removed, Fate.DROPPED)
        readings = self.before | self.entered
        # Where lines were appended, the rows go by the id of the first version and the content of the last.
        stored = {d._replace(id=readings[d.id].stored_as or d.id): readings[d.id] for d in self.standing}
        with_rows = {delivery: reading for delivery, reading in stored.items() if reading.kind}
        by_id = {delivery.id: reading for delivery, reading in with_rows.items()}
        Versions([*old, *self.files], self.edits, by_id, self._kept).apply(
            with_rows, self._new.outcomes, replace_all=self._replace_all
        )

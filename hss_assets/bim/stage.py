"""What the reconciler knows of the processing flow: each folder of INBOX is a partition."""

import os
import re
import shutil
import time
from contextlib import AbstractContextManager
from functools import cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hss_assets.bim import element_table
from hss_assets.bim.formats import BINZ, FORMATS, GATE_RECIPE, IDS, POINT_CLOUDS, UNREADABLE, ZIP, suffix_of
from hss_assets.bim.inbox.places import Bucket, Folder, Inbox
from hss_assets.bim.inbox.uploads import Uploads, groups_being_delivered
from hss_assets.bim.revisions.history import History, now
from hss_assets.bim.settings import BimSettings, Options
from hss_assets.bim.sizes import Orphan, copied_from, read_size
from hss_assets.bim.warm_up import load_reader
from hss_assets.errors import InputError
from hss_assets.reconcile.bucket_scans import Scan
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.listing import Entry, list_names
from hss_assets.reconcile.stage import Observation, Stage, Withdrawal
from hss_assets.storage.names import slug
from hss_assets.wording import first_few
from hss_assets.workers import warm_worker


class BimStage(Stage):
    flow = "bim"
    name = "bim"
    builds_on_request = False

    @cached_property
    def options(self) -> Options:
        return Options.of(self.settings)

    @cached_property
    def _folders(self) -> BimSettings:
        return self.settings.section(BimSettings)

    @cached_property
    def inbox(self) -> Inbox:
        if bucket := self._folders.s3:
            return Bucket(bucket, self.s3)
        return Folder(self.settings.path(self._folders.inbox, "bim.inbox"))

    def history(self, partition: str) -> History:
        return History(self.settings, partition)

    def uploads(self, partition: str) -> Uploads:
        return Uploads(self.settings, self.inbox, partition)

    def input_folder(self) -> Path | None:
        return self.inbox.root if isinstance(self.inbox, Folder) else None

    def scan_for_partitions(self) -> Scan | None:
        return self.inbox.scan() if isinstance(self.inbox, Bucket) else None

    def unfinished_scan(self, partition: str) -> Scan | None:
        if isinstance(self.inbox, Folder):
            return None
        last = Ledger(self.settings, self.name, partition).last()
        scan = self.inbox.scan(last.at if last else 0, anew=False)
        return None if scan.ended.is_set() else scan

    def before_look(self, partition: str) -> None:
        self.uploads(partition).finish()
        if isinstance(self.inbox, Bucket):
            self.inbox.scan(time.time())

    def note_acceptance(self, partition: str, by: str) -> None:
        history = self.history(partition)
        if held := history.wanted():
            history.save(history.revision(held).model_copy(update={"accepted_by": by, "accepted_at": now()}))

    def present_listing(self, partition: str) -> str:
        """The digest of a group's files as they are now."""
        if partition not in self.partitions():
            raise InputError(f"{self.inbox.address(partition)} is gone. Make it again; it may be empty.")
        return self.inbox.listing(partition).digest

    def input_setting(self) -> str | None:
        return "bim.inbox" if self._folders.inbox != BimSettings().inbox else None

    def partitions(self) -> list[str]:
        return sorted({*self.inbox.groups(), *groups_being_delivered(self.settings)})

    def is_emptied(self) -> bool:
        if isinstance(self.inbox, Bucket):
            return False
        unreadable: list[OSError] = []
        walk = os.walk(self.inbox.root, onerror=unreadable.append, followlinks=True)
        return not (any(files for _, _, files in walk) or unreadable)

    def orphans(self) -> list[Orphan]:
        present, kept = set(map(slug, self.partitions())), self.settings.kept / "bim"
        gone = [folder for folder in list_names(kept, folders=True) if folder not in present]
        names = {slug(file.stem): file.stem for file in self._outbox().glob("*.zip")} if gone else {}
        return [Orphan(kept / folder, names.get(folder)) for folder in gone]

    def refuse_bad_name(self, partition: str) -> None:
        if "/" in partition or partition.startswith(".") or not partition:
            raise InputError(f"{partition!r} is not the name of a folder in {self.inbox.address()}.")
        if partition.startswith("city-") and re.fullmatch(r"city-[a-z0-9_]+-lod[23]", partition):
            raise InputError(f"{partition} is the name of a city's archive. Rename the group's folder.")

    def observe(self, partition: str) -> Observation:
        self.refuse_bad_name(partition)
        listing = self.inbox.listing(partition)
        suffixes = {suffix_of(entry.path) for entry in listing.entries}
        idle = None
        if suffixes.isdisjoint((*FORMATS, *UNREADABLE, *POINT_CLOUDS, BINZ, ZIP)):
            others = first_few([entry.path for entry in listing.entries])
            idle = f"holds no model file, only {others}" if others else "holds no model file"
        recipe = self.options.recipe(suffixes)
        # A run says so when the group that this one was copied from goes, and stops once that is withdrawn.
        if originals := self._copied_from(partition):
            recipe["copied_from"] = originals
        of_site = self.once_a_look(self._site_requirements)
        if of_site or IDS in suffixes:
            recipe["requirements"] = [GATE_RECIPE, _ifctester_version(), of_site]
        if self.uploads(partition).is_unfinished:
            recipe["unfinished_delivery"], idle = True, None
        history = self.history(partition)
        rollback = history.rollback()
        if idle and rollback and rollback.listing == listing.digest and not history.has_ended(rollback):
            idle = None
        return Observation(listing, recipe=recipe, token=rollback.at if rollback else "", idle=idle)

    def _copied_from(self, partition: str) -> list[str]:
        orphans = self.once_a_look(self._shown_orphans)
        size = read_size(self.kept_folder(partition)) if orphans else None
        return copied_from(orphans, size.models) if size else []

    def _shown_orphans(self) -> list[Orphan]:
        return [orphan for orphan in self.orphans() if orphan.shown_as]

    def _site_requirements(self) -> list[Entry]:
        return [*self.inbox.requirements(), *Folder(self.settings.data).requirements()]

    def warming_up(self) -> AbstractContextManager[None]:
        # A command may have used libraries whose threads a copy of it would lack.
        return warm_worker(load_reader, copy=False)

    def archive(self, partition: str) -> Path:
        return self._outbox() / f"{partition}.zip"

    def _outbox(self) -> Path:
        return self.settings.path(self._folders.outbox, "bim.outbox")

    def kept_folder(self, partition: str) -> Path:
        return self.settings.kept / "bim" / slug(partition)

    def cache_folder(self, partition: str) -> Path:
        return self.settings.derived / "bim" / slug(partition)

    def output_files(self, partition: str) -> list[Path]:
        return [self.archive(partition)]

    def output_state(self, partition: str) -> Any:
        # With the history, so that a run follows when it is missing or a back-up of it was put back.
        head = self.history(partition).head().model_dump()
        return super().output_state(partition), element_table.has_rows(self.settings, partition), head

    def withdrawal(self, partition: str, file: str | None) -> Withdrawal | None:
        """The history and the FeatureIDs stay, so that links work again if the group returns."""
        archive, cache = self.archive(partition), self.cache_folder(partition)
        if not (cache.exists() or self.kept_folder(partition).exists()):
            return None
        if file is not None:
            raise InputError(f"To take {file} out of {partition}, remove it from the group's folder.")

        def carry_out() -> None:
            if (history := self.history(partition)).head().latest:
                history.move_head(published=None, checked=None)
            archive.unlink(missing_ok=True)
            element_table.remove_rows(self.settings, partition)
            shutil.rmtree(cache, ignore_errors=True)

        rows = f"the rows of {partition} in elements, objects and the other views of models"
        there = {
            str(archive): archive.exists(),
            rows: element_table.shows_rows(self.settings, partition),
            str(cache): cache.exists(),
        }
        return Withdrawal([item for item, exists in there.items() if exists], carry_out)


@lru_cache
def _ifctester_version() -> str:
    return version("ifctester")

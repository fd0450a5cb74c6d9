"""What the reconciler knows of the processing flow: each folder of INBOX is a partition."""

import os
import re
import shutil
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from hss_assets.bim import element_table
from hss_assets.bim.formats import BINZ, FORMATS, POINT_CLOUDS, UNREADABLE, suffix_of
from hss_assets.bim.group_files import list_group
from hss_assets.bim.settings import BimSettings, Options
from hss_assets.bim.sizes import Orphan, copied_from, read_size
from hss_assets.bim.warm_up import load_reader
from hss_assets.errors import InputError
from hss_assets.reconcile.listing import list_names
from hss_assets.reconcile.stage import Observation, Stage, Withdrawal
from hss_assets.storage.names import slug
from hss_assets.wording import first_few
from hss_assets.workers import warm_worker


class BimStage(Stage):
    flow = "bim"
    name = "bim"
    builds_on_request = False
    _shown_orphans: list[Orphan] | None = None
    """Found once for each look at the groups."""

    @cached_property
    def options(self) -> Options:
        return Options.of(self.settings)

    @cached_property
    def _folders(self) -> BimSettings:
        return self.settings.section(BimSettings)

    def input_folder(self) -> Path:
        return self.settings.path(self._folders.inbox, "bim.inbox")

    def input_setting(self) -> str | None:
        return "bim.inbox" if self._folders.inbox != BimSettings().inbox else None

    def partitions(self) -> list[str]:
        self._shown_orphans = None
        return list_names(self.input_folder(), folders=True)

    def is_emptied(self) -> bool:
        unreadable: list[OSError] = []
        walk = os.walk(self.input_folder(), onerror=unreadable.append, followlinks=True)
        return not (any(files for _, _, files in walk) or unreadable)

    def orphans(self) -> list[Orphan]:
        present, kept = set(map(slug, self.partitions())), self.settings.kept / "bim"
        gone = [folder for folder in list_names(kept, folders=True) if folder not in present]
        names = {slug(file.stem): file.stem for file in self._outbox().glob("*.zip")} if gone else {}
        return [Orphan(kept / folder, names.get(folder)) for folder in gone]

    def observe(self, partition: str) -> Observation:
        if "/" in partition or partition.startswith(".") or not partition:
            raise InputError(f"{partition!r} is not the name of a folder in {self.input_folder()}.")
        if partition.startswith("city-") and re.fullmatch(r"city-[a-z0-9_]+-lod[23]", partition):
            raise InputError(f"{partition} is the name of a city's archive. Rename the group's folder.")
        listing = list_group(self.input_folder() / partition)
        suffixes = {suffix_of(entry.path) for entry in listing.entries}
        idle = None
        if suffixes.isdisjoint((*FORMATS, *UNREADABLE, *POINT_CLOUDS, BINZ)):
            others = first_few([entry.path for entry in listing.entries])
            idle = f"holds no model file, only {others}" if others else "holds no model file"
        recipe = self.options.recipe(suffixes)
        # A run says so when the group that this one was copied from goes, and stops once that is withdrawn.
        if originals := self._copied_from(partition):
            recipe["copied_from"] = originals
        return Observation(listing, recipe=recipe, idle=idle)

    def _copied_from(self, partition: str) -> list[str]:
        if self._shown_orphans is None:
            self._shown_orphans = [orphan for orphan in self.orphans() if orphan.shown_as]
        size = read_size(self.kept_folder(partition)) if self._shown_orphans else None
        return copied_from(self._shown_orphans, size.models) if size else []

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
        return super().output_state(partition), element_table.has_rows(self.settings, partition)

    def withdrawal(self, partition: str, file: str | None) -> Withdrawal | None:
        """The FeatureIDs stay, so that links work again if the group returns."""
        archive, cache = self.archive(partition), self.cache_folder(partition)
        if not (cache.exists() or self.kept_folder(partition).exists()):
            return None
        if file is not None:
            raise InputError(f"To take {file} out of {partition}, remove it from the group's folder.")

        def carry_out() -> None:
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

"""The two stages of the import: each dataset's files are parsed, then applied to its country's database."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

from hss_assets.city.countries import databases_folder, load_country, read_pins
from hss_assets.city.database.admitted_versions import Admissions
from hss_assets.city.datasets import folders
from hss_assets.city.datasets.folders import Dataset
from hss_assets.city.readers.crs_rules import CrsRules
from hss_assets.city.readers.parse_cache import RECIPE, ParseCache
from hss_assets.errors import InputError
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.listing import list_names
from hss_assets.reconcile.stage import Observation, Stage, Withdrawal
from hss_assets.reconcile.survey import status_of
from hss_assets.storage.names import printable
from hss_assets.storage.tables.delta import latest_commit

ON_REQUEST = "its country is imported on request only"


class DatasetStage(Stage):
    flow = "city"
    name = "city_dataset"

    def partitions(self) -> list[str]:
        return folders.dataset_names(self.settings.data)

    def input_folder(self) -> Path:
        roots = [self.settings.data / lod for lod in folders.LODS]
        return next((root for root in roots if root.exists()), roots[0])

    def observe(self, partition: str) -> Observation:
        listing = folders.list_models(self.settings.data / partition)
        try:
            _, rules = self.open(partition)
        except InputError as error:
            return Observation(listing, recipe={"problem": str(error)})
        country = load_country(self.settings, rules.country)
        recipe = {
            "recipe": RECIPE,
            "rules": astuple(rules),
            "resets": read_pins(self.settings, country.name).resets,
        }
        return Observation(listing, recipe=recipe, idle=ON_REQUEST if country.on_request else None)

    def output_state(self, partition: str) -> Any:
        return self.cache(partition).state(), Admissions(self.settings, partition).state()

    def withdrawal(self, partition: str, file: str | None) -> Withdrawal | None:
        from hss_assets.city.database.withdrawal import plan_withdrawal

        return plan_withdrawal(self.settings, partition, file)

    def reinstatement(self, partition: str, file: str | None) -> Withdrawal | None:
        from hss_assets.city.database.withdrawal import plan_return

        whole = super().reinstatement(partition, file)
        return whole or (
            plan_return(self.settings, partition, file) if partition in self.partitions() else None
        )

    def open(self, partition: str) -> tuple[Dataset, CrsRules]:
        """Raises if the folder or its country's settings are invalid."""
        dataset = folders.open_dataset(self.settings.data / partition, partition)
        if dataset.problems or not dataset.attribution:
            raise InputError(printable("\n".join(dataset.problems)))
        country = load_country(self.settings, folders.country_of(partition))
        return dataset, CrsRules.of(self.settings, country, dataset.attribution.dataset_id)

    def cache(self, partition: str) -> ParseCache:
        return ParseCache(self.settings, partition)


class DatabaseStage(Stage):
    flow = "city"
    name = "city"

    def partitions(self) -> list[str]:
        """A country stays while it has a database, because its files may be cleared out."""
        with_files = map(folders.country_of, folders.country_folders(self.settings.data))
        return sorted({*with_files, *list_names(databases_folder(self.settings), folders=True)})

    def observe(self, partition: str) -> Observation:
        datasets, problems = folders.inspect_country(self.settings.data, partition)
        has_database = any(self.output_state(partition))
        has_folder = bool(folders.country_folders(self.settings.data, partition))
        if not (datasets or problems or (has_database and has_folder)):
            return Observation(idle="it has no dataset")
        try:
            country = load_country(self.settings, partition)
        except InputError as error:
            problems.append(str(error))
        if problems:
            return Observation(recipe={"problems": problems})
        parsed = {dataset.name: ParseCache(self.settings, dataset.name).state() for dataset in datasets}
        admitted = {dataset.name: Admissions(self.settings, dataset.name).state() for dataset in datasets}
        recipe = {
            "country": (country.srid, country.on_change),
            "credits": {dataset.name: dataset.attribution for dataset in datasets},
            "parsed": parsed,
            "admitted": admitted,
            "resets": read_pins(self.settings, partition).resets,
        }
        is_unasked = country.on_request and not (has_database or any(admitted.values()))
        observation = Observation(recipe=recipe, idle=ON_REQUEST if is_unasked else None)
        last = Ledger(self.settings, self.name, partition).last()
        if last and last.fingerprint == observation.fingerprint:
            return observation
        return replace(observation, hold=self._awaited(datasets, last.at if last else 0))

    def _awaited(self, datasets: Sequence[Dataset], applied_at: float) -> str | None:
        """Wait for files that are about to be parsed, unless others are ready.

        So a delivery is applied in one run, and a folder that never rests holds up no other.
        """
        stage = DatasetStage(self.settings, self.s3)
        awaited = None
        for dataset in datasets:
            status, saved = status_of(stage, dataset.name), stage.cache(dataset.name).state()
            saved_at = saved[1] / 1e9 if saved else 0
            is_midway = status.state == "running" and status.last and saved_at > status.last.at
            if saved_at > applied_at and not is_midway:
                return None
            if status.state in ("waiting", "running"):
                awaited = f"waiting for {printable(dataset.name)} to be parsed"
        return awaited

    def output_state(self, partition: str) -> Any:
        database = databases_folder(self.settings) / partition
        return [latest_commit(database / table) for table in ("buildings", "credits")]

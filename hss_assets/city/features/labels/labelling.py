"""Storeys, use and type: what follows from a building's measures, the settings and the user's tables."""

import shutil
from dataclasses import dataclass, replace

import polars as pl
import pyarrow as pa

from hss_assets.city.countries import Country
from hss_assets.city.datasets.attribution import FILE_NAME, read_attribution
from hss_assets.city.features import schema
from hss_assets.city.features.inputs import (
    ATTRIBUTES,
    TABULA,
    TABULA_CREDIT,
    USES_FILE,
    copies_folder,
    copy_name,
)
from hss_assets.city.features.labels.storeys import derived_storeys, unstacked, with_stacks
from hss_assets.city.features.labels.tabula import Typology
from hss_assets.city.features.labels.tabula_table import read_types
from hss_assets.city.features.labels.uses import main_uses, read_units, with_classes
from hss_assets.city.features.stages import FeaturesStage
from hss_assets.city.settings import CitySettings, Matching
from hss_assets.errors import InputError
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.atomic import replacing
from hss_assets.storage.hashes import file_sha256


@dataclass(frozen=True)
class Labeller:
    storey_height_m: float
    matching: Matching
    typology: Typology | None
    uses: pl.DataFrame | None
    version: str
    notes: dict[str, list[str]]
    """About the user's tables, by their folder."""

    def for_buildings(self, ids: pl.Series) -> "Labeller":
        """Small enough to send to a worker."""
        uses = None if self.uses is None else self.uses.join(ids.to_frame(), on="object_id", how="semi")
        return replace(self, uses=uses)

    def unused_tables(self, ids: pl.Series) -> list[str]:
        """A spreadsheet that takes long ids for numbers leaves a table that reads well and names nobody."""
        if self.uses is None or not len(ids):
            return []
        tables = self.uses.group_by("use_dataset_id").agg(
            is_used=pl.col("object_id").is_in(ids.implode()).any(), example=pl.min("object_id")
        )
        return [
            f'The {USES_FILE} of {name} names no imported building. Its ids are like "{example}", and '
            f'theirs like "{ids[0]}".'
            for name, is_used, example in tables.sort("use_dataset_id").iter_rows()
            if not is_used
        ]

    def label(self, rows: pa.Table) -> dict[str, pa.ChunkedArray]:
        """The `LABELS` of rows that hold their ids, the `VALUES` and what is `STATED`."""
        names = ["object_id", "dataset_id", "solids", *schema.VALUES.names, *schema.STATED.names]
        frame = with_classes(pl.DataFrame(rows.select(names)), "function_code")
        if self.matching.by_shape:
            frame = derived_storeys(unstacked(frame), self.storey_height_m)
        else:
            frame = with_stacks(derived_storeys(frame, self.storey_height_m), self.storey_height_m)
        full, attic, floor = pl.col("full"), pl.col("attic"), pl.col("floor")
        storeys = full + attic.cast(pl.Int32)
        if not self.matching.by_shape:
            storeys, full = pl.coalesce("stated_storeys", storeys), pl.coalesce("stated_full_storeys", full)
            floor = pl.when(floor.is_not_null()).then(pl.coalesce("stated_storey_area", floor))
        frame = frame.with_columns(
            storey_height=self.storey_height_m,
            full_storeys=full,
            attic_storey=attic,
            number_of_storeys=storeys,
            area_total_floor=(floor + pl.when(attic).then("attic_floor_area").otherwise(0)).round(2),
        )
        if self.uses is not None:
            frame = frame.join(self.uses, on="object_id", how="left", maintain_order="left").with_columns(
                pl.when(pl.col("use_type").is_null()).then("use_dataset_id").name.keep(),
                use_type=pl.coalesce("use_type", "use_type_right"),
                residential=pl.coalesce("residential", "residential_right"),
            )
        frame = frame.with_columns(not_residential=~pl.col("residential"))
        if self.typology and len(frame):
            frame = frame.hstack(self.typology.match(frame, self.matching))
        frame = frame.with_columns(
            *(pl.lit(None).alias(name) for name in schema.LABELS.names if name not in frame)
        )
        labels = frame.select(schema.LABELS.names).to_arrow().cast(schema.LABELS)
        return dict(zip(labels.column_names, labels.columns, strict=True))


def open_labeller(attempt: Attempt[FeaturesStage], country: Country, storey_height_m: float) -> Labeller:
    """Raises if a table is bad, and then keeps the copies of the last good ones."""
    folder = copies_folder(attempt.settings, country.name)
    listed = {copy_name(entry.path): entry.path for entry in attempt.listing.entries}
    kept = {file.relative_to(folder).as_posix(): file for file in folder.rglob("[!.]*") if file.is_file()}
    files = kept | {name: attempt.settings.data / path for name, path in listed.items()}
    notes: dict[str, list[str]] = {TABULA: [], ATTRIBUTES: []}

    types, typology = f"{TABULA}/types.csv", None
    if types in files:
        typology = Typology(read_types(files[types], listed.get(types, str(files[types])), country.iso))
    if types not in listed:
        result = "types come from its last copy" if typology else "no building has a TABULA type"
        notes[TABULA].append(
            f"There is no {TABULA}/{country.name}.csv, so {result}. Put TABULA's table there."
        )
    path = listed.get(f"{TABULA}/{FILE_NAME}")
    if path and read_attribution(attempt.settings.data / path, path).dataset_id != TABULA_CREDIT.dataset_id:
        raise InputError(f'{path}: dataset_id must be "{TABULA_CREDIT.dataset_id}".')

    units = []
    for name in sorted(name for name in files if name.endswith(USES_FILE)):
        shown, credit = listed.get(name, str(files[name])), name.removesuffix(USES_FILE) + FILE_NAME
        credit_path = f"{shown.rpartition('/')[0]}/{FILE_NAME}"
        dataset = read_attribution(files.get(credit, folder / credit), credit_path).dataset_id
        units.append(read_units(files[name], shown).with_columns(use_dataset_id=pl.lit(dataset)))
        if len(unknown := units[-1].filter(pl.col("residential").is_null())["use_code"].drop_nulls()):
            notes[ATTRIBUTES].append(
                f'{shown}: {len(unknown)} rows have an unknown use, such as "{unknown[0]}".'
            )

    digests = {name: file_sha256(file) for name, file in files.items()}
    # Else labels from what was read would be stored under the version of what came after.
    attempt.ensure_unmoved()
    for name, path in listed.items():
        if name.endswith(FILE_NAME):
            read_attribution(files[name], path)
        if name not in kept or file_sha256(kept[name]) != digests[name]:
            with replacing(folder / name) as hidden:
                shutil.copyfile(files[name], hidden)
                attempt.ensure_unmoved([path])
    matching = attempt.settings.section(CitySettings).matching
    digests.pop(f"{TABULA}/{FILE_NAME}", None)
    version = fingerprint(storey_height_m, matching, country.iso, digests)[:16]
    uses = main_uses(pl.concat(units)) if units else None
    return Labeller(storey_height_m, matching, typology, uses, version, notes)

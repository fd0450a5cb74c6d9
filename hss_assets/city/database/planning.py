"""Which parsed files differ from what a country's table holds of them."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from hss_assets.city.countries import Country
from hss_assets.city.database.admitted_versions import Admission
from hss_assets.city.database.commit import FileChange
from hss_assets.city.database.table import Held, Snapshot
from hss_assets.city.datasets.folders import Dataset
from hss_assets.city.readers.import_options import Box
from hss_assets.city.readers.parse_cache import ParseCache, Parsed, content_of
from hss_assets.city.readers.parse_dataset import read_keys, selected
from hss_assets.storage.names import printable

_ADDED_ONLY = "+kept"
"""Marks the version of a file whose earlier buildings were kept, so that `replace` applies it in full."""


@dataclass(frozen=True)
class Planner:
    country: Country
    snapshot: Snapshot
    held: Mapping[str, Held]
    withdrawn: Mapping[str, str]
    box: Box | None
    """In the country's system."""

    def changes(
        self,
        dataset: Dataset,
        cache: ParseCache,
        admitted: Mapping[str, Admission],
        picked: Mapping[str, int | None],
    ) -> Iterator[FileChange]:
        """`picked` is what this run's box or limit asked for, as `Reading` gives it."""
        assert dataset.attribution
        dataset_id = dataset.attribution.dataset_id
        for path, state in cache.read().items():
            name, parsed = f"{printable(dataset.name)}/{path}", state.parsed
            if parsed is None or parsed.error or parsed.srid != self.country.srid:
                continue
            if path not in admitted or admitted[path].version != parsed.version:
                continue
            if self.withdrawn.get(name) == content_of(parsed.version):
                continue
            held = self.held.get(name)
            version = parsed.version
            if held and self.country.on_change == "skip" and held.version != version:
                version += _ADDED_ONLY
            is_same = bool(
                held and (held.version, held.dataset_id, held.has_yielded) == (version, dataset_id, False)
            )
            rows = cache.rows_of(parsed)
            if admitted[path].is_whole or (held and held.scope is None):
                take, scope, count = None, None, parsed.buildings
            elif path in picked or (held and not is_same):
                take, scope = self._part(name, parsed, cache, picked, path)
                count = int(take.sum())
            else:
                continue
            if (not is_same or scope != held.scope or count > held.copies) if held else count:
                origin = {
                    "country": self.country.name,
                    "lod": dataset.lod,
                    "srid": self.country.srid,
                    "dataset_id": dataset_id,
                    "source_file": name,
                    "source_crs": parsed.crs,
                    "source_version": version,
                    "source_scope": scope,
                }
                yield FileChange(origin, rows, take, count)

    def _part(
        self, name: str, parsed: Parsed, cache: ParseCache, picked: Mapping[str, int | None], path: str
    ) -> tuple[np.ndarray, str]:
        """Of a file never imported whole: the buildings ever asked for, and by which boxes."""
        held = self.held.get(name)
        boxes = json.loads(held.scope) if held and held.scope else []
        keys = read_keys(cache.rows_of(parsed))
        take = np.zeros(len(keys), bool)
        if path in picked:
            take, most = selected(keys, self.box), picked[path]
            if most is not None:
                take &= np.cumsum(take) <= most
            elif self.box and [*self.box.bounds, self.box.mode] not in boxes:
                boxes.append([*self.box.bounds, self.box.mode])
        for box in boxes:
            take |= selected(keys, Box(*box))
        if held:
            ids = self.snapshot.copies().filter(pl.col("source_file") == name).select("object_id").collect()
            take |= pc.is_in(keys["object_id"], ids["object_id"].to_arrow().cast(pa.string())).to_numpy()
        return take, json.dumps(boxes)

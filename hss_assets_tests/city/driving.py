"""The city flow without Dagster, and independent measures of what it stores."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import shapely
from pyarrow import feather

from hss_assets.city.database.importing import import_country, parse_dataset
from hss_assets.city.database.table import Snapshot, buildings_table
from hss_assets.city.datasets import folders
from hss_assets.city.readers.crs_rules import CrsRules
from hss_assets.city.readers.import_options import ImportRequest
from hss_assets.city.readers.parse_file import Job, parse_file
from hss_assets.errors import InputError
from hss_assets.reconcile.acceptance import accept
from hss_assets.reconcile.attempt import begin
from hss_assets.reconcile.survey import survey
from hss_assets_tests.city import files


class Refused(Exception):
    pass


def as_bytes(content):
    content = json.dumps(content) if isinstance(content, dict) else content
    return content.encode() if isinstance(content, str) else content


def read(folder, content, name=None, lod=2, srid=25832, **rules):
    """Parse one file: its summary, and its rows by id."""
    path = folder / (name or ("model.json" if isinstance(content, dict) else "model.gml"))
    path.write_bytes(as_bytes(content))
    parsed = parse_file(
        Job(path, "json" not in path.name, lod, CrsRules("germany", "de-x", srid, **rules), folder)
    )
    if parsed.error:
        raise Refused(parsed.error)
    rows = feather.read_table(folder / f"{parsed.version}.arrow").to_pylist()
    return parsed, {row["object_id"]: row for row in rows}


def normal(ring):
    points = np.reshape(ring, (-1, 3))
    points = points - points[0]
    return np.cross(points, np.roll(points, -1, axis=0)).sum(axis=0) / 2


def area(face):
    outer, *holes = (np.linalg.norm(normal(ring)) for ring in face["rings"])
    return outer - sum(holes)


def areas(row):
    found = Counter()
    for face in row["faces"]:
        found[face["type"].removesuffix("Surface")] += area(face)
    return {kind: round(total, 3) for kind, total in found.items()}


def volume(row):
    origin = np.array(row["faces"][0]["rings"][0][:3])
    rings = [ring for face in row["faces"] if face["in_solid"] for ring in face["rings"]]
    return round(sum(normal(ring) @ (ring[:3] - origin) for ring in rings) / 3, 3)


def footprint(row):
    return shapely.from_wkb(row["footprint"])


class City:
    def __init__(self, site, country="germany"):
        self.site = site
        self.country = country
        self.errors = []
        self.readings = {}

    def put(self, name, content, dataset="a", lod=2):
        """Write a model file, from {id: shape} or as given, and an attribution if its dataset has none."""
        folder = f"lod{lod}/{self.country}/{dataset}"
        if not (self.site.data / folder / "attribution.json").exists():
            self.credit(dataset, lod)
        is_json = "json" in name.lower()
        if isinstance(content, dict) and "CityObjects" not in content:
            content = files.sequence(content) if is_json else files.gml(content)
        return self.site.write(f"{folder}/{'cityjson' if is_json else 'gml'}/{name}", as_bytes(content))

    def credit(self, dataset="a", lod=2, **changes):
        name = "".join(filter(str.isascii, filter(str.isalnum, dataset))).lower()
        content = files.attribution(**{"dataset_id": f"{name}-lod{lod}", **changes})
        return self.site.write(f"lod{lod}/{self.country}/{dataset}/attribution.json", json.dumps(content))

    def accept(self):
        """Every held change. Returns whether there was one."""
        datasets = self.site.stages("city")[0]
        held = [status.last for status in survey(datasets) if status.last and status.last.held]
        for record in held:
            accept(datasets, record)
        return bool(held)

    def update(self, accept=False, **asked):
        """Run the stages as `c2t` would. The datasets' refusals and holds are left in `errors`."""
        imported = self._update(ImportRequest(**asked))
        if accept and self.accept():
            again = self._update(ImportRequest(**asked))
            return replace(again, counts=imported.counts + again.counts)
        return imported

    def _update(self, request):
        datasets, database = self.site.stages("city")[:2]
        self.errors, self.readings = [], {}
        for name in [] if request.is_partial else folders.dataset_names(self.site.data, self.country):
            try:
                with begin(datasets, name) as attempt:
                    if not attempt.withdrawn:
                        self.readings[name] = parse_dataset(attempt)
                        attempt.finish()
            except InputError as error:
                self.errors.append(str(error))
        with begin(database, self.country, request.to_options()) as attempt:
            imported = import_country(attempt)
            attempt.finish()
        return imported

    def snapshot(self):
        return Snapshot(buildings_table(self.site.settings, self.country))

    def rows(self):
        return self.snapshot().buildings().drop("data_file").sort("lod", "object_id").collect().to_dicts()

    def heights(self):
        return {row["object_id"]: row["zmax"] - row["zmin"] for row in self.rows()}

    def sources(self):
        return {row["object_id"]: row["source_file"].rpartition("/")[2] for row in self.rows()}

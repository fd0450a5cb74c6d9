"""Every output of a data folder, in a form that can be compared with another's."""

import json
import re
from collections import Counter

import numpy as np

from hss_assets.flows import all_views
from hss_assets.storage.tables.views import connect
from hss_assets_tests.faults.readers import layer_of, open_archive, tiles_of, wfs_features

# Timestamps, FeatureIDs, and counters of the order in which things happened.
_VARYING = re.compile(
    r"(building_)?feature_?id|(routed|created|inserted|updated)_at|recv_?time(ts)?|notification|(hss_)?version",
    re.I,
)
_QUERIES = {
    # A delivery from NGSI is named by its time.
    "measurements": "SELECT * REPLACE (if(collector = 'entities', '', source_file) AS source_file) "
    "FROM measurements",
    "element_properties": "SELECT p.*, global_id FROM element_properties p "
    "LEFT JOIN elements USING (group_name, feature_id)",
    "meter_links": "SELECT l.*, global_id FROM meter_links l "
    "LEFT JOIN elements USING (group_name, feature_id)",
}
# These tell the way to the present inputs, which the site without faults did not go.
_HISTORIES = ("revisions", "element_changes", "space_changes", "global_id_aliases")
_UNFINISHED = re.compile(r"\.tmp\b|#\d+$")


def outputs(site, http):
    """{output: how often it holds each row}"""
    found = {**dict(_views(site)), **_tables(site, ""), **_tables(site, "_de")}
    for archive in (site.data / "outbox").glob("[!.]*.zip"):
        found |= {f"{archive.stem}: {kind}": rows for kind, rows in _published(site, http, archive.stem)}
    for file in (site.data / "fiware").rglob("[!.]*.txt"):
        found[f"file sink {file.name}"] = map(json.loads, file.read_text().splitlines())
    for kind in ("publications", "datasources"):
        entries = http.get(f"/api/v1/{kind}").raise_for_status().json()
        found[kind] = [{key: each.get(key) for key in ("title", "roles", "protocol")} for each in entries]
    return {name: Counter(map(_comparable, rows)) for name, rows in found.items()}


def differences(expected, found):
    """A line for each output that differs."""
    lines = []
    for name in sorted({*expected, *found}):
        wanted, held = expected.get(name, Counter()), found.get(name, Counter())
        for verb, rows in (("lacks", wanted - held), ("has too many", held - wanted)):
            if rows:
                lines.append(f"{name} {verb}: {rows.total()} rows, such as {min(rows)[:1500]}")
    return lines


def temporary_folders(site, tmpdir):
    return sorted([*site.data.glob("var/tmp/*/*"), *site.data.glob("var/tmp?*"), *tmpdir.iterdir()])


def unfinished_files(*folders):
    return sorted(path for folder in folders for path in folder.rglob("*") if _UNFINISHED.search(path.name))


def _comparable(row):
    # Sums depend on the order of their terms in the last digits.
    kept = {key: value for key, value in row.items() if not _VARYING.fullmatch(key)}
    return repr(sorted((key, f"{v:.12g}" if isinstance(v, float) else str(v)) for key, v in kept.items()))


def _views(site):
    views = list(all_views(site.settings))
    for name in [view.name for view in views if not (view.name.startswith("_") or view.name in _HISTORIES)]:
        query = _QUERIES.get(name, f"FROM {name}")
        with connect(views, query) as sql:
            yield f"view {name}", sql.sql(query).to_arrow_table().to_pylist()


def _tables(site, suffix):
    query = (
        "SELECT table_schema || '.' || table_name FROM information_schema.tables "
        "WHERE table_schema IN ('city2tabula', 'plant')"
    )
    found = {}
    for (table,) in site.postgres(query, suffix)[1]:
        columns, rows = site.postgres(f"SELECT * FROM {table}", suffix)
        found[f"table {table}"] = [dict(zip(columns, row, strict=True)) for row in rows]
    return found


def _published(site, http, name):
    tileset, geopackage, manifest = open_archive(site, name)
    features = wfs_features(http, name)
    # Each FeatureID is replaced by what a click on it shows, so ids that disagree between outputs differ.
    picked = {row["FeatureID"]: row["GlobalId"] for row in features}
    yield "WFS", features
    yield "manifest", manifest.get("inputs", ())
    published = tiles_of(lambda path: site.fetch("tiles", f"{name}/{path}"))
    yield "archived tiles", _shapes(tileset, picked)
    yield "published tiles", _shapes(published, picked)
    for kind, file in (("archived", geopackage), ("published", site.fetch("data", f"{name}/{name}.gpkg"))):
        for layer in ("features", "properties"):
            yield (
                f"{kind} {layer}",
                [{**row, "picked": picked.get(row["FeatureID"])} for row in layer_of(file, layer)],
            )


def _shapes(tileset, picked):
    for number, row in tileset.features.items():
        corners = tileset.corners(number)
        box = np.round([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))], 3).tolist()
        yield {**row, "picked": picked.get(number), "triangles": len(corners), "box": box}

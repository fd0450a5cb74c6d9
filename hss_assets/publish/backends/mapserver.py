"""MapServer as the WFS: a mapfile beside the GeoPackage.

`<name>.map` is written once and then belongs to people. It includes `<name>.layers.map`, which the flow
rewrites; what stands after the INCLUDE wins.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence

from hss_assets.publish.backends.interface import BackendContext, NameTaken, Outcome, ServiceSpec
from hss_assets.publish.layers import Bounds, Geometry, Layer
from hss_assets.publish.settings import PublishSettings
from hss_assets.storage.tables.quoting import sql_name

_GENERATED = "# Written by hss for each new archive. Make your changes in the mapfile that includes this one."
_KEYWORDS = re.compile(r"""^[^#\n]*["'](?:wfs|ows)_keywordlist["']\s+["']([^"']*)["']""", re.I | re.M)
_EVERYWHERE = (-1e8, -1e8, 1e8, 1e8)
_OTHER_SYSTEMS = ("EPSG:4326", "EPSG:3857")


class MapServer:
    def __init__(self, context: BackendContext) -> None:
        self._store = context.data_store
        self._keyword = context.keyword
        self._data = context.settings.section(PublishSettings).data

    def publish(self, spec: ServiceSpec) -> Outcome:
        mapfile, included = _mapfiles(spec.data_path)
        present = self._store.read(mapfile)
        if present is not None and not self._has_keyword(present):
            raise NameTaken(
                f"{self._store.address(mapfile)} lacks {self._keyword} in its wfs_keywordlist. "
                "Add the keyword, move that file away, or rename the archive."
            )
        layers = _layers_file(spec).encode()
        if self._store.read(included) != layers:
            self._store.put(included, layers)
        if present is None:
            self._store.put(mapfile, _main_file(spec.name, included, self._keyword).encode())
        address = self._store.address(mapfile)
        to_do = []
        if present is not None and _text(posixpath.basename(included)).encode() not in present:
            to_do.append(f"Add INCLUDE {_text(posixpath.basename(included))} to {address}.")
        return Outcome([f"{'Created' if present is None else 'Reused'} the mapfile {address}"], to_do)

    def made_for(self, name: str) -> list[str]:
        return [f"the mapfile {self._store.address(key)}" for key in self._own_files(name)]

    def withdraw(self, name: str) -> None:
        self._store.delete(self._own_files(name))

    def _own_files(self, name: str) -> list[str]:
        mapfile, included = _mapfiles(self._data.path_of(name))
        main = self._store.read(mapfile)
        if main is not None and not (main.startswith(b"# Created by hss") and self._has_keyword(main)):
            return []
        return [key for key in (mapfile, included) if self._store.size(key) is not None]

    def _has_keyword(self, mapfile: bytes) -> bool:
        lists = _KEYWORDS.findall(mapfile.decode(errors="replace"))
        return any(self._keyword == word.strip() for words in lists for word in words.split(","))


def _mapfiles(data_path: str) -> tuple[str, str]:
    stem = posixpath.splitext(data_path)[0]
    folder, name = posixpath.split(stem)
    # INCLUDE, unlike other keywords, knows no escapes.
    plain = re.sub(r"""["'\\%]""", lambda found: f"%{ord(found[0]):X}", name)
    return f"{stem}.map", posixpath.join(folder, f"{plain}.layers.map")


def _main_file(name: str, included: str, keyword: str) -> str:
    return f"""# Created by hss, which never changes this file. Keep the keyword.
MAP
  NAME "hss"
  INCLUDE {_text(posixpath.basename(included))}
  WEB
    METADATA
      "wfs_title" {_text(name)}
      "wfs_keywordlist" {_text(keyword)}
      "wfs_enable_request" "*"
    END
  END
END
"""


def _layers_file(spec: ServiceSpec) -> str:
    file = posixpath.basename(spec.data_path)
    layers = "".join(text for layer in spec.layers for text in _layers(layer, file))
    crs, extent = _map_frame(spec.layers)
    return f"""{_GENERATED}
EXTENT {" ".join(map(repr, extent))}
PROJECTION "init={crs.lower()}" END
OUTPUTFORMAT
  NAME "geojson"
  DRIVER "OGR/GEOJSON"
  MIMETYPE "application/json"
  FORMATOPTION "STORAGE=stream"
  FORMATOPTION "FORM=SIMPLE"
END
WEB
  METADATA
    "wfs_onlineresource" {_text(spec.url + ("&" if "?" in spec.url else "?"))}
    "wfs_getfeature_formatlist" "geojson"
  END
END
{layers}"""


def _map_frame(layers: Sequence[Layer]) -> tuple[str, Bounds]:
    """MapServer reads a bbox that names no system in the map's, and counts hits within the map's extent."""
    geometries = [layer.geometry for layer in layers if layer.geometry]
    if len({geometry.crs for geometry in geometries}) == 1 and _has_code(geometries[0]):
        return str(geometries[0].crs), _EVERYWHERE
    return "EPSG:4326", (-180, -90, 180, 90)


def _has_code(geometry: Geometry) -> bool:
    return bool(geometry.crs and geometry.crs.startswith("EPSG:"))


def _layers(layer: Layer, file: str) -> Iterator[str]:
    """MapServer serves only what has a geometry, and a query cannot use the spatial index."""
    if layer.geometry is None:
        return
    joined = next((column for column in layer.columns if column.kind == "json"), None)
    if joined:
        query = f"SELECT f.*, {joined.sql} AS {sql_name(joined.name)} FROM {sql_name(layer.table)} AS f"
        yield _layer(layer.name, layer, layer.geometry, file, query)
    yield _layer(f"{layer.name}_plain" if joined else layer.name, layer, layer.geometry, file, layer.table)


def _layer(name: str, layer: Layer, geometry: Geometry, file: str, data: str) -> str:
    has_code = _has_code(geometry)
    projection = _text(f"init={geometry.crs}".lower()) if has_code else "AUTO"
    metadata = {
        "wfs_title": layer.title,
        "wfs_srs": " ".join(dict.fromkeys([str(geometry.crs)] * has_code + list(_OTHER_SYSTEMS))),
        "wfs_use_default_extent_for_getfeature": "false",
        "gml_include_items": "all",
        "gml_types": "auto",
        "gml_featureid": layer.key,
    }
    # MapServer writes a column's name into the XML as it is.
    metadata |= {f"gml_{c.source}_alias": c.name for c in layer.columns if c.source and c.source != c.name}
    if geometry.bounds:
        metadata["wfs_extent"] = " ".join(map(repr, geometry.bounds))
    shape = "POINT" if "POINT" in geometry.type else "LINE" if "LINE" in geometry.type else "POLYGON"
    pairs = "".join(f"    {_text(key)} {_text(value)}\n" for key, value in metadata.items())
    return f"""LAYER
  NAME {_text(name)}
  TYPE {shape}
  STATUS ON
  CONNECTIONTYPE OGR
  CONNECTION {_text(file)}
  DATA {_text(data)}
  PROJECTION {projection} END
  METADATA
{pairs}  END
END
"""


def _text(value: str) -> str:
    """A quoted mapfile string."""
    return '"' + re.sub(r'(["\\])', r"\\\1", re.sub(r"[\x00-\x1f]", " ", value)) + '"'

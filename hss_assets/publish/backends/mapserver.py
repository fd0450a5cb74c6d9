"""MapServer as the WFS: a mapfile beside the GeoPackage.

`<name>.map` is written once and then belongs to people. It includes `<name>.layers.map`, which the flow
rewrites; what stands after the INCLUDE wins.

MapServer gives a row with no geometry the envelope -1 -1, and leaves it out of `features_plain`.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence

from hss_assets.publish.backends.interface import BackendContext, NameTaken, Outcome, ServiceSpec
from hss_assets.publish.layers import Bounds, Geometry, Layer, column_from
from hss_assets.publish.settings import PublishSettings
from hss_assets.storage.tables.quoting import sql_name

_GENERATED = "# Written by hss for each new archive. Make your changes in the mapfile that includes this one."
_KEYWORDS = re.compile(r"""^[^#\n]*["'](?:wfs|ows)_keywordlist["']\s+["']([^"']*)["']""", re.I | re.M)
_EVERYWHERE = (-1e8, -1e8, 1e8, 1e8)
_OTHER_SYSTEMS = ("EPSG:4326", "EPSG:3857")
# Its default of 6 is a tenth of a metre in degrees.
_DECIMALS = 15
_TYPES = {"boolean": "Boolean", "long": "Long", "double": "Real"}
_SHAPES = {
    "POINT": "point",
    "LINESTRING": "line",
    "POLYGON": "polygon",
    "MULTIPOINT": "multipoint",
    "MULTILINESTRING": "multiline",
    "MULTIPOLYGON": "multipolygon",
}
_NO_SHAPE = "X'4750001100000000010300000000000000'"
"""An empty polygon in a GeoPackage. MapServer leaves out a row whose geometry is null, but not this."""
_ROW = "hss_row"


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
        if re.search(r",|\./", mapfile):
            to_do.append(
                f'MapServer refuses {address} by default. Set its MS_MAP_BAD_PATTERN to "//|/[.]+/", '
                "or rename the archive."
            )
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
    own = [str(layer.geometry.crs) for layer in spec.layers if layer.geometry and _has_code(layer.geometry)]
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
    "wfs_srs" {_text(" ".join(dict.fromkeys([crs, *own, *_OTHER_SYSTEMS])))}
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
    """What a table lacks takes a query, and a query cannot use the spatial index."""
    geometry = layer.geometry
    if geometry and not geometry.has_nulls and all(column.source for column in layer.columns):
        yield _layer(layer.name, layer, file, layer.table)
        return
    shape = f"coalesce(f.{sql_name(geometry.source)}, {_NO_SHAPE})" if geometry else _NO_SHAPE
    columns = [f"{shape} AS {sql_name(geometry.source if geometry else 'hss_no_shape')}"]
    columns += [f"{column.sql} AS {sql_name(column.source or column.name)}" for column in layer.columns]
    if not column_from(layer.columns, layer.key):
        # GDAL would take it for the row's own number, and MapServer not see it.
        columns.append(f"f.{sql_name(layer.key)} + 0 AS {_ROW}")
    yield _layer(layer.name, layer, file, f"SELECT {', '.join(columns)} FROM {sql_name(layer.table)} AS f")
    if geometry:
        yield _layer(f"{layer.name}_plain", layer, file, layer.table)


def _layer(name: str, layer: Layer, file: str, data: str) -> str:
    geometry = layer.geometry
    metadata = {
        "wfs_title": layer.title,
        "wfs_use_default_extent_for_getfeature": "false",
        "gml_include_items": "all",
        "gml_exclude_items": _ROW,
        "gml_types": "auto",
        "gml_featureid": layer.key if data == layer.table or column_from(layer.columns, layer.key) else _ROW,
        **(_geometry_metadata(geometry) if geometry else {"gml_geometries": "none", "wfs_geomtype": "None"}),
    }
    for column in layer.columns:
        # MapServer writes a column's name into the XML as it is.
        if column.source and column.source != column.name:
            metadata[f"gml_{column.source}_alias"] = column.name
        if column.kind in _TYPES:
            metadata[f"gml_{column.source}_type"] = _TYPES[column.kind]
    kind = geometry.type if geometry else ""
    shape = "POINT" if "POINT" in kind else "LINE" if "LINE" in kind else "POLYGON"
    projection = _text(f"init={geometry.crs}".lower()) if geometry and _has_code(geometry) else "AUTO"
    pairs = "".join(f"    {_text(key)} {_text(value)}\n" for key, value in metadata.items())
    return f"""LAYER
  NAME {_text(name)}
  TYPE {shape}
  STATUS ON
  CONNECTIONTYPE OGR
  CONNECTION {_text(file)}
  DATA {_text(data)}
  {f"PROJECTION {projection} END" if geometry else ""}
  METADATA
{pairs}  END
END
"""


def _geometry_metadata(geometry: Geometry) -> dict[str, str]:
    metadata = {"wfs_geometry_precision": str(_DECIMALS), "gml_geometries": geometry.name}
    if geometry.type in _SHAPES:
        metadata |= {f"gml_{geometry.name}_type": _SHAPES[geometry.type], "wfs_geomtype": geometry.type}
    if geometry.bounds:
        metadata["wfs_extent"] = " ".join(map(repr, geometry.bounds))
    return metadata


def _text(value: str) -> str:
    """A quoted mapfile string."""
    return '"' + re.sub(r'(["\\])', r"\\\1", re.sub(r"[\x00-\x1f]", " ", value)) + '"'

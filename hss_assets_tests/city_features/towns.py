"""The stages that follow the import, without Dagster, and the shapes and tables that they are given."""

from contextlib import closing

import numpy as np
import pyarrow as pa
import shapely
from pyproj import Transformer

from hss_assets.city.features.extraction import extract_features
from hss_assets.city.features.geometry.measures import measure
from hss_assets.city.links.linking import link_buildings
from hss_assets.city.outputs.archive import build_archives
from hss_assets.city.outputs.postgis import mirror_country
from hss_assets.city.schema import PARSED
from hss_assets.flows import all_views
from hss_assets.geo.geopackage import Layer, write_geopackage
from hss_assets.reconcile.attempt import begin
from hss_assets.storage.tables.views import connect
from hss_assets_tests.city import files
from hss_assets_tests.city.driving import City, read
from hss_assets_tests.city.files import EAST, NORTH

TABULA_HEADER = (
    "id,Code_BuildingVariant,Number_BuildingVariant,Code_BuildingSizeClass,Year1_Building,Year2_Building,"
    "V_C,A_C_ExtDim,n_Storey,Code_AttachedNeighbours,Code_ComplexFootprint,Code_ComplexRoof,"
    "A_Roof_1,A_Roof_2,A_Wall_1,A_Wall_2,A_Wall_3"
)
TABULA = f"""{TABULA_HEADER}
1,DE.N.SFH.01.Gen.ReEx.001.001,1,SFH,0,1948,450.5,160,2,B_Alone,Simple,Simple,80,0,200,16,0
2,DE.N.SFH.01.Gen.ReEx.001.002,2,SFH,0,1948,480,160,2,B_Alone,Simple,Simple,80,0,216,0,0
3,DE.N.TH.02.Gen.ReEx.001.001,1,TH,1949,9999,500,0,2,B_N2,0,0,70,0,120,0,0
4,DE.N.MFH.02.Gen.ReEx.001.001,1,MFH,1949,9999,4450.5,1560,6,B_Alone,Standard,0,280,20,1120,0,0
"""
"""Made-up types in TABULA's layout."""


class Town(City):
    def step(self, name, work, **options):
        (stage,) = [stage for stage in self.site.stages("city") if stage.name == name]
        with begin(stage, self.country, options) as attempt:
            result = work(attempt)
            attempt.finish()
        return result

    def extract(self, **options):
        self.update()
        return self.step("city_features", extract_features, **options)

    def link(self, **options):
        return self.step("city_links", link_buildings, **options)

    def pack(self):
        return self.step("city_archive", build_archives)

    def mirror(self):
        return self.step("city_postgis", mirror_country).rows_written

    def query(self, sql):
        with connect(all_views(self.site.settings), sql) as connection:
            return connection.sql(sql).to_arrow_table().to_pylist()

    def features(self):
        return {row["object_id"]: row for row in self.query("FROM building_features")}

    def column(self, name):
        return dict(self.site.sql(f"SELECT object_id, {name} FROM building_features"))

    def links(self):
        columns = "object_id, match_type, osm_id, pylovo_table, match_confidence"
        return self.site.sql(f"SELECT {columns} FROM building_links ORDER BY ALL")


def house(name, shape, **attributes):
    said = "".join(f"<bldg:{key}>{value}</bldg:{key}>" for key, value in attributes.items())
    return files.building(name, said + files.surfaces(shape))


def in_parts(name, *shapes):
    return files.building(name, "".join(files.part(f"p{i}", files.surfaces(s)) for i, s in enumerate(shapes)))


def measured(folder, *members, **shapes):
    """Each building's measures, with no table in between."""
    _, rows = read(folder, files.document(*members, *(house(*item) for item in shapes.items())))
    table = pa.Table.from_pylist([rows[name] for name in sorted(rows)], PARSED)
    return dict(
        zip(sorted(rows), measure(table, np.ones(len(rows), bool), np.ones(3)).to_pylist(), strict=True)
    )


def gable(x=0, y=0, width=10, depth=8, eave=6, ridge=9):
    """Its ridge runs east."""

    def at(u, v, z):
        return EAST + x + u * width, NORTH + y + v * depth, z

    ends = [[at(u, 0, 0), at(u, 1, 0), at(u, 1, eave), at(u, 0.5, ridge), at(u, 0, eave)] for u in (0, 1)]
    sides = [[at(0, v, 0), at(1, v, 0), at(1, v, eave), at(0, v, eave)] for v in (0, 1)]
    roofs = [[at(0, v, eave), at(1, v, eave), at(1, 0.5, ridge), at(0, 0.5, ridge)] for v in (0, 1)]
    return [
        ("GroundSurface", [[at(0, 0, 0), at(0, 1, 0), at(1, 1, 0), at(1, 0, 0)]]),
        *(("RoofSurface", [ring]) for ring in (roofs[0], roofs[1][::-1])),
        *(("WallSurface", [ring]) for ring in (sides[0], sides[1][::-1], ends[0][::-1], ends[1])),
    ]


def moved(shape, change):
    return [
        (kind, [[tuple(map(float, change(*p))) for p in ring] for ring in rings]) for kind, rings in shape
    ]


def degrees(xmin, ymin, xmax, ymax):
    """A box in metres from the houses' origin, as c2t's routes take it."""
    to_wgs84 = Transformer.from_crs(25832, 4326, always_xy=True)
    bounds = to_wgs84.transform_bounds(EAST + xmin, NORTH + ymin, EAST + xmax, NORTH + ymax)
    return dict(zip(("xmin", "ymin", "xmax", "ymax"), bounds, strict=True))


def way(x, y, width=10, depth=8):
    to_europe = Transformer.from_crs(25832, 3035, always_xy=True)
    outline = shapely.box(EAST + x, NORTH + y, EAST + x + width, NORTH + y + depth)
    return shapely.transform(outline, to_europe.transform, interleaved=False)


def pylovo_file(path, **tables):
    schema = pa.schema([("osm_id", pa.string()), ("geom", pa.binary())])
    rows = {
        name: pa.table([list(ways), [w.wkb for w in ways.values()]], schema=schema)
        for name, ways in tables.items()
    }
    path.unlink(missing_ok=True)
    write_geopackage(path, [Layer(name, schema, [own], "Polygon", "EPSG:3035") for name, own in rows.items()])


def pylovo_tables(postgres, database, **tables):
    with closing(postgres.connect(database)) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE EXTENSION IF NOT EXISTS postgis")
        for name, ways in tables.items():
            cursor.execute(f"DROP TABLE IF EXISTS {name}")
            cursor.execute(f"CREATE TABLE {name} (osm_id varchar, geom geometry(MultiPolygon, 3035))")
            for osm_id, shape in ways.items():
                cursor.execute(
                    f"INSERT INTO {name} VALUES (%s, ST_Multi(%s::geometry))", [osm_id, shape.wkb_hex]
                )


def pylovo_variables(postgres, **tables):
    database = postgres.create_database()
    pylovo_tables(postgres, database, **tables)
    given = {"HOST": postgres.host, "PORT": str(postgres.port), "DBNAME": database, "USER": postgres.user}
    return {f"PYLOVO_FDW_{name}": value for name, value in given.items()}

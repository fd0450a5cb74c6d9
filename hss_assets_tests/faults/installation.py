"""A data folder with every flow switched on, and its own places on the SFTP, S3 and PostgreSQL servers."""

import json
from contextlib import closing
from typing import NamedTuple

from hss_assets_tests.city import files as city
from hss_assets_tests.city_features.towns import TABULA, pylovo_file, way
from hss_assets_tests.support.site import Site

DATASET = "lod2/germany/town"


class Servers(NamedTuple):
    sftp: object
    s3: object
    postgres: object


class Installation(Site):
    def __init__(self, data, remote, servers, bucket, tiles_on):
        """`remote` is a folder for the SFTP server. Tiles go to `tiles_on`, and GeoPackages to the other."""
        super().__init__(data)
        self.remote, self.servers, self.bucket = remote, servers, bucket
        self.stores = {"tiles": tiles_on, "data": "s3" if tiles_on == "sftp" else "sftp"}
        self.s3 = servers.s3.client()
        self.database = servers.postgres.create_database()
        sftp, s3, postgres = servers
        in_bucket = f'bucket = "{bucket}", endpoint_url = "{s3.url}", region = "us-east-1"'
        by_sftp = f'host = "{sftp.host}", port = {sftp.port}, user = "{sftp.user}"'
        keys = f'key_file = "{sftp.key_file}", host_key = "{sftp.host_key}"'

        def store(name):
            if self.stores[name] == "s3":
                return f'root = "{self.prefix(name)}"\ns3 = {{ {in_bucket} }}'
            return f'root = "{remote / name}"\nsftp = {{ {by_sftp}, {keys} }}'

        self.write(
            "hss.toml",
            f"""
            [city]
            compute_all = true
            postgis = true
            pylovo.geopackage = "pylovo.gpkg"
            datasets.de-test-lod2.height_offset = 0
            [publish.tiles]
            public_url = "http://127.0.0.1/tiles/{{path}}"
            {store("tiles")}
            [publish.data]
            {store("data")}
            [ngsi.postgresql.sink]
            host = "{postgres.host}"
            port = {postgres.port}
            database = "{self.database}"
            data_model = "dm-by-entity-type"
            [ngsi.files.lines]
            folder = "fiware"
            [measurements.collectors.bucket]
            s3 = {{ {in_bucket}, prefix = "readings", scan_seconds = 3 }}
            [measurements.collectors.entities]
            ngsi = {{ service = "plant" }}
            duration = "1min"
            values = [{{ column = "a", unit = "W" }}]
            """,
        )
        self.variables |= {
            "DB_HOST": postgres.host,
            "DB_PORT": str(postgres.port),
            "DB_USER": postgres.user,
            "DB_NAME": self.database,
        }
        for table in ("PUBLISH_TILES", "PUBLISH_DATA", "MEASUREMENTS_COLLECTORS_BUCKET"):
            if self.stores.get(table.removeprefix("PUBLISH_").lower(), "s3") == "s3":
                self.variables[f"HSS_{table}_S3_ACCESS_KEY_ID"] = s3.access_key_id
                self.variables[f"HSS_{table}_S3_SECRET_ACCESS_KEY"] = s3.secret_access_key
        self.write(f"{DATASET}/attribution.json", json.dumps(city.attribution()))
        self.write("tabula/germany.csv", TABULA)
        pylovo_file(data / "pylovo.gpkg", res={"1": way(0, 0), "2": way(10, 8)}, oth={"3": way(20, 0)})

    def prefix(self, store):
        return f"{self.remote.name}/{store}"

    def fetch(self, store, path):
        """A published file, or FileNotFoundError."""
        if self.stores[store] == "sftp":
            return (self.remote / store / path).read_bytes()
        try:
            return self.s3.get_object(Bucket=self.bucket, Key=f"{self.prefix(store)}/{path}")["Body"].read()
        except self.s3.exceptions.NoSuchKey as error:
            raise FileNotFoundError(path) from error

    def postgres(self, query, suffix=""):
        """The names of a query's columns, and its rows."""
        with closing(self.servers.postgres.connect(self.database + suffix)) as connection:
            cursor = connection.cursor()
            cursor.execute(query)
            return [column.name for column in cursor.description], cursor.fetchall()

"""Settings that name every kind of connection."""

from hss_assets.flows import SECTIONS
from hss_assets.settings import ANY_NAME, key_paths, variable_of


def connect_everything(site, *, postgres_port, database, s3_url, bucket, sftp, issuer, more=""):
    s3 = f'{{ bucket = "{bucket}", endpoint_url = "{s3_url}", region = "us-east-1" }}'
    place = f'host = "127.0.0.1"\nport = {postgres_port}\ndatabase = "{database}"'
    site.write(
        "hss.toml",
        f"""
        [server]
        tokens.orion.roles = ["hss-writer"]
        oidc = {{ issuer = "{issuer}", client_id = "hss" }}
        [publish.tiles]
        s3 = {s3}
        public_url = "https://tiles.example/{{name}}"
        [publish.data]
        root = "{site.data.parent}/remote"
        sftp = {sftp}
        [measurements.collectors.cloud]
        s3 = {s3}
        [ngsi.files.lines]
        s3 = {s3}
        [ngsi.postgresql.tables]
        {place}
        [city]
        postgis = true
        [city.countries.germany]
        [city.pylovo]
        {place}
        {more}
        """,
    )
    site.variables |= {"DB_HOST": "127.0.0.1", "DB_PORT": str(postgres_port), "DB_NAME": database}


def sftp_table(sshd, key_file):
    return (
        f'{{ host = "127.0.0.1", port = {sshd.port}, user = "{sshd.user}", key_file = "{key_file}", '
        f'host_key = "{sshd.host_key}" }}'
    )


def secret_variables(site):
    """Of every table that is declared."""
    document = site.settings.document
    return [
        variable_of(path)
        for section in SECTIONS
        for path, secret in key_paths(section, document.get(section.table), (section.table,), {})
        if secret and ANY_NAME not in path and _is_declared(document, path)
    ]


def _is_declared(document, path):
    """A secret would bring an `s3` or `sftp` table into being."""
    for key in path[:-1] if {"s3", "sftp"} & set(path) else ():
        if (document := document.get(key)) is None:
            return False
    return True

"""The `[cluster]` table."""

import re
from typing import ClassVar, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from hss_assets.settings import Section

DATABASE_VARIABLE = "HSS_CLUSTER_DATABASE_URL"
BROKER_VARIABLE = "HSS_CLUSTER_BROKER_URL"
_TLS_OPTIONS = ("ssl_cert_reqs", "ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_check_hostname")
_CERTIFICATE_RULES = ("required", "optional", "none", "CERT_REQUIRED", "CERT_OPTIONAL", "CERT_NONE")


class ClusterSettings(Section):
    table: ClassVar[str] = "cluster"

    database_url: SecretStr | None = None
    """The PostgreSQL database for Dagster's storage, the catalogue and the locks."""
    broker_url: SecretStr | None = None
    """The Redis database for workers. A `rediss://` address must end in `?ssl_cert_reqs=required`."""
    parallel_runs: int = Field(4, ge=1)
    """How many runs of one job the workers get at once. Make it the sum of their `--runs`."""

    @field_validator("database_url")
    @classmethod
    def _is_postgresql(cls, url: SecretStr) -> SecretStr:
        return SecretStr(postgres_url(url.get_secret_value()))

    @field_validator("broker_url")
    @classmethod
    def _is_redis(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value()
        number = _is_url(text, "redis", "rediss") and (urlsplit(text).path.strip("/") or "0")
        if not (number and number.isdecimal()):
            raise ValueError(_mend(BROKER_VARIABLE, "redis://:password@host:6379/0"))
        parts = urlsplit(text)
        options, has_tls = dict(parse_qsl(parts.query)), parts.scheme == "rediss"
        if options.keys() - (_TLS_OPTIONS if has_tls else ()):
            raise ValueError(
                f"{BROKER_VARIABLE} takes options only after rediss://: {', '.join(_TLS_OPTIONS)}"
            )
        # Celery would otherwise accept any certificate.
        if has_tls and options.get("ssl_cert_reqs") not in _CERTIFICATE_RULES:
            raise ValueError(f"end {BROKER_VARIABLE} with ?ssl_cert_reqs=required")
        return url

    @model_validator(mode="after")
    def _workers_share_a_database(self) -> Self:
        if self.broker_url and not self.database_url:
            raise ValueError(f"workers need a database too, so set {DATABASE_VARIABLE}")
        return self


def postgres_url(text: str) -> str:
    """In the one spelling that both libpq and SQLAlchemy read."""
    if not _is_url(text, "postgresql", "postgres", "postgresql+psycopg2"):
        raise ValueError(_mend(DATABASE_VARIABLE, "postgresql://user:password@host:5432/database"))
    return "postgresql://" + text.partition("://")[2]


def place_of(url: str) -> str:
    """The host, port and database, for messages: the rest may hold a password."""
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2] + parts.path


def _is_url(text: str, *schemes: str) -> bool:
    """Strict, since a driver that splits a password at the wrong place quotes it in its error."""
    try:
        parts = urlsplit(text)
        _ = parts.port
    except ValueError:
        return False
    return (
        text.partition("://")[0] in schemes
        and text.count("@") == min(1, parts.netloc.count("@"))
        and not re.search(r"[\s#]|%(?![0-9A-Fa-f]{2})", text)
    )


def _mend(variable: str, example: str) -> str:
    return f"{variable} must look like {example}; percent-encode any @ / # ? % or space in the password"

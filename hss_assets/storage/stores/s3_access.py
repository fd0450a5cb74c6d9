"""How to reach an S3 server. The client itself is made by the Dagster layer and handed down."""

from collections.abc import Callable
from typing import Any

from pydantic import SecretStr

from hss_assets.settings import Group


class S3Settings(Group):
    """A bucket. Without keys, the usual AWS variables, profiles and roles apply."""

    bucket: str
    endpoint_url: str | None = None
    region: str | None = None
    profile: str | None = None
    access_key_id: SecretStr | None = None
    secret_access_key: SecretStr | None = None


S3Connector = Callable[[S3Settings], Any]
"""Gives a boto3 S3 client."""

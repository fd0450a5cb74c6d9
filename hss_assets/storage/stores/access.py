"""How to reach an S3 or SFTP server."""

from collections.abc import Callable
from typing import Any, Self

from pydantic import Field, SecretStr, model_validator

from hss_assets.settings import Group

# The reconciler retries for ever, so a server that is down should be reported soon.
S3_ATTEMPTS = 2


class SftpSettings(Group):
    """The server's key must be `host_key`, or else be listed in `known_hosts`."""

    host: str
    port: int = Field(22, ge=1, le=65535)
    user: str
    key_file: str | None = None
    key_passphrase: SecretStr | None = None
    password: SecretStr | None = None
    host_key: str | None = None
    known_hosts: str = "~/.ssh/known_hosts"
    timeout_seconds: float = Field(30, gt=0)

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        if not (self.key_file or self.password):
            raise ValueError("set `key_file`, or give the password in this table's HSS_*_PASSWORD variable")
        return self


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

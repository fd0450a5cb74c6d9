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
    """The private key, unless a password is given."""
    key_passphrase: SecretStr | None = None
    password: SecretStr | None = None
    host_key: str | None = None
    """The server's public key."""
    known_hosts: str = "~/.ssh/known_hosts"
    """Used without `host_key`, and read as OpenSSH reads it, with `@cert-authority` and `@revoked`."""
    timeout_seconds: float = Field(30, gt=0)
    """How long to wait for an answer."""

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        if not (self.key_file or self.password):
            raise ValueError("set `key_file`, or give the password in this table's HSS_*_PASSWORD variable")
        return self


class S3Settings(Group):
    """A bucket. Without keys, the usual AWS variables, profiles and roles apply."""

    bucket: str
    endpoint_url: str | None = None
    """The address of a store other than Amazon's."""
    region: str | None = None
    profile: str | None = None
    access_key_id: SecretStr | None = None
    """Without keys, the usual AWS variables, profiles and roles apply."""
    secret_access_key: SecretStr | None = None


S3Connector = Callable[[S3Settings], Any]
"""Gives a boto3 S3 client."""

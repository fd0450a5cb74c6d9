"""How to reach an SFTP server."""

from typing import Self

from pydantic import Field, SecretStr, model_validator

from hss_assets.settings import Group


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

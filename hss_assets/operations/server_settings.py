"""The `[server]` table."""

from typing import ClassVar

from pydantic import Field, SecretStr, field_validator

from hss_assets.settings import Group, Section

MIN_TOKEN_LENGTH = 16


class ApiToken(Group):
    secret: SecretStr | None = None
    roles: tuple[str, ...]


class OidcSettings(Group):
    """An OpenID Connect provider, such as a Keycloak realm."""

    issuer: str
    client_id: str
    jwks_url: str | None = None


class ServerSettings(Section):
    table: ClassVar[str] = "server"

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    public_url: str | None = Field(None, pattern=r"^https?://[^/]")
    cors_origins: tuple[str, ...] = ()
    admin_token: SecretStr | None = None
    tokens: dict[str, ApiToken] = Field(default_factory=dict)
    oidc: OidcSettings | None = None
    open_groups: tuple[str, ...] = ()
    wfs_page_size: int = Field(100_000, ge=1)

    @field_validator("cors_origins")
    @classmethod
    def _as_browsers_send_them(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(origin.rstrip("/").lower() for origin in origins)

    @property
    def controls_access(self) -> bool:
        return bool(self.admin_token or self.tokens or self.oidc)

    @property
    def url(self) -> str:
        """The address that users reach the server at."""
        if self.public_url:
            return self.public_url.rstrip("/")
        host = "127.0.0.1" if self.host in ("0.0.0.0", "::") else self.host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


SECTIONS = (ServerSettings,)

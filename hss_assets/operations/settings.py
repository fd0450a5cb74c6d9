"""The `[server]`, `[viewer]`, `[retention]` and `[alerts]` tables."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from hss_assets.settings import Group, Section
from hss_assets.storage.tables.delta import HISTORY_HOURS

MIN_TOKEN_LENGTH = 16
Address = Annotated[str, Field(pattern=r"^https?://[^/\s]")]


class ViewerSettings(Section):
    table: ClassVar[str] = "viewer"

    title: str = "hss"
    imagery_url: Address | None = None
    imagery_credit: str | None = None
    imagery_max_level: int = Field(19, ge=0, le=30)
    terrain_url: Address | None = None
    dagster_url: Address | None = None

    @field_validator("imagery_url")
    @classmethod
    def _names_its_tiles(cls, url: str | None) -> str | None:
        if url and "{" not in url:
            raise ValueError("give a template, such as https://tiles.example.org/{z}/{x}/{y}.png")
        return url


class ApiToken(Group):
    secret: SecretStr | None = None
    roles: tuple[str, ...] = ()
    groups: tuple[str, ...] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _grants_something(self) -> Self:
        if not {"roles", "groups"} & self.model_fields_set:
            raise ValueError("give it `roles`, or `groups` for a sender")
        return self


class OidcSettings(Group):
    """An OpenID Connect provider, such as a Keycloak realm."""

    issuer: str
    client_id: str
    jwks_url: str | None = None
    ca_file: str | None = None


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


class RetentionSettings(Section):
    table: ClassVar[str] = "retention"

    every_hours: int = Field(6, ge=0)
    table_history_hours: int = Field(HISTORY_HOURS, ge=1, le=24 * 3650)
    cache_days: float = Field(30, ge=0)
    run_days: float = Field(90, gt=0, le=36500)
    # Dagster's daemon purges ticks by itself at these upper limits.
    tick_days: float = Field(7, gt=0, le=30)
    idle_tick_hours: float = Field(1, gt=0, le=48)


class AlertSettings(Section):
    table: ClassVar[str] = "alerts"

    webhook_url: SecretStr | None = None

    @field_validator("webhook_url")
    @classmethod
    def _is_an_address(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().strip().lower().startswith(("http://", "https://")):
            raise ValueError("HSS_ALERTS_WEBHOOK_URL must start with http:// or https://")
        return url

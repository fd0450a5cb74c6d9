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
    """The site's name on the pages and in the report."""
    imagery_url: Address | None = None
    """Web Mercator tiles, as in `https://tiles.example.org/{z}/{x}/{y}.png`."""
    imagery_credit: str | None = None
    """The credit shown for them."""
    imagery_max_level: int = Field(19, ge=0, le=30)
    """Their deepest zoom level."""
    terrain_url: Address | None = None
    """Quantized-mesh terrain with a `layer.json`."""
    dagster_url: Address | None = None
    """The Dagster UI, for links to runs. `hss up` knows its own."""

    @field_validator("imagery_url")
    @classmethod
    def _names_its_tiles(cls, url: str | None) -> str | None:
        if url and "{" not in url:
            raise ValueError("give a template, such as https://tiles.example.org/{z}/{x}/{y}.png")
        return url


class ApiToken(Group):
    secret: SecretStr | None = None
    """The token itself, of 16 characters or more."""
    roles: tuple[str, ...] = ()
    """The roles that it has."""
    groups: tuple[str, ...] | None = Field(None, min_length=1)
    """The groups of models to which a sender may deliver."""

    @model_validator(mode="after")
    def _grants_something(self) -> Self:
        if not {"roles", "groups"} & self.model_fields_set:
            raise ValueError("give it `roles`, or `groups` for a sender")
        return self


class OidcSettings(Group):
    """An OpenID Connect provider, such as a Keycloak realm."""

    issuer: str
    """The address of an OpenID Connect provider."""
    client_id: str
    """The client that a token must name in `aud` or `azp`."""
    jwks_url: str | None = None
    """The provider's keys, if its discovery document cannot be reached."""
    ca_file: str | None = None
    """A further certificate authority to trust."""


class ServerSettings(Section):
    table: ClassVar[str] = "server"

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    public_url: str | None = Field(None, pattern=r"^https?://[^/]")
    """The address used in links and capabilities. The default is the request's own."""
    cors_origins: tuple[str, ...] = ()
    """The origins whose pages may call the server, or `["*"]`."""
    admin_token: SecretStr | None = None
    """A token with the role `hss-admin`."""
    tokens: dict[str, ApiToken] = Field(default_factory=dict)
    oidc: OidcSettings | None = None
    open_groups: tuple[str, ...] = ()
    """The groups of routes that need no token."""
    wfs_page_size: int = Field(100_000, ge=1)
    """How many features a WFS 2.0 answer has when no `count` is given."""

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
    """How often the housekeeping runs. 0 leaves it to `hss tidy`."""
    table_history_hours: int = Field(HISTORY_HOURS, ge=1, le=24 * 3650)
    """How long a table's replaced files stay, and so how long a query may take."""
    cache_days: float = Field(30, ge=0)
    """How long a cache outlives its input."""
    run_days: float = Field(90, gt=0, le=36500)
    """How long Dagster keeps a run, apart from a partition's last success and failure."""
    # Dagster's daemon purges ticks by itself at these upper limits.
    tick_days: float = Field(7, gt=0, le=30)
    """How long it keeps sensor ticks that did something, at most 30."""
    idle_tick_hours: float = Field(1, gt=0, le=48)
    """How long it keeps the other ticks, at most 48."""


class AlertSettings(Section):
    table: ClassVar[str] = "alerts"

    webhook_url: SecretStr | None = None
    """Where failures are posted."""

    @field_validator("webhook_url")
    @classmethod
    def _is_an_address(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().strip().lower().startswith(("http://", "https://")):
            raise ValueError("HSS_ALERTS_WEBHOOK_URL must start with http:// or https://")
        return url

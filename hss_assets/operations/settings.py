"""The `[retention]` and `[alerts]` tables."""

from typing import ClassVar

from pydantic import Field, SecretStr, field_validator

from hss_assets.settings import Section
from hss_assets.storage.tables.delta import HISTORY_HOURS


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


SECTIONS = (RetentionSettings, AlertSettings)

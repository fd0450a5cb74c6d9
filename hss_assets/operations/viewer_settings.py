"""The `[viewer]` table."""

from typing import Annotated, ClassVar

from pydantic import Field, field_validator

from hss_assets.settings import Section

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


SECTIONS = (ViewerSettings,)

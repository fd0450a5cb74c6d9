"""The `[tiles]` table of `hss.toml`."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from hss_assets.settings import Section


class TilesSettings(Section):
    """How 3D Tiles are written, for models and cities alike."""

    table: ClassVar[str] = "tiles"

    version: Literal["1.1", "1.0"] = Field("1.1", description='"1.0" writes b3dm, for older viewers.')
    instancing: bool = Field(False, description="Store repeated parts once, with GPU instancing.")
    tolerance_m: float = Field(0.001, ge=1e-5, le=1, description="How far a vertex may move when stored.")

    @field_validator("version", mode="before")
    @classmethod
    def _accept_a_number(cls, version: Any) -> Any:
        return f"{version:.1f}" if version in (1.0, 1.1) else version

    @model_validator(mode="after")
    def _refuse_instancing_in_b3dm(self) -> Self:
        if self.instancing and self.version == "1.0":
            raise ValueError('instancing needs version "1.1"; change one of the two')
        return self

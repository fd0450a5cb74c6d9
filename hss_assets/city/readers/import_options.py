"""What a command can ask of one import, beyond following the files."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from hss_assets.errors import InputError

MODES = ("intersects", "contains", "on_tile")


@dataclass(frozen=True)
class Box:
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    mode: str = "intersects"
    srid: int | None = None
    """None for the country's own. Degrees are longitude first."""

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise InputError(f'The box\'s mode "{self.mode}" must be one of {", ".join(MODES)}.')
        if not (all(map(math.isfinite, self.bounds)) and self.xmin < self.xmax and self.ymin < self.ymax):
            raise InputError("A box needs finite numbers, with xmin below xmax and ymin below ymax.")

    @classmethod
    def parse(cls, text: str, mode: str = "intersects") -> "Box":
        words = [word.strip() for word in text.split(",")]
        try:
            xmin, ymin, xmax, ymax = map(float, words[:4])
            (srid,) = [int(word.upper().removeprefix("EPSG:")) for word in words[4:]] or [None]  # type: ignore[list-item]
        except ValueError:
            raise InputError(
                f'The box "{text}" must be xmin,ymin,xmax,ymax[,srid], with decimal points.'
            ) from None
        return cls(xmin, ymin, xmax, ymax, mode, srid)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        return self.xmin, self.ymin, self.xmax, self.ymax

    def in_system(self, srid: int) -> "Box":
        """The box around this one in a country's system, which is what its buildings are compared with."""
        if self.srid is None:
            return self
        from hss_assets.city.readers.reproject import system, transform_bounds

        if system(self.srid).is_geographic and not Box(-180, -90, 180, 90, "contains").selects(*self.bounds):
            raise InputError(f"A box in EPSG:{self.srid} is in degrees, longitude first.")
        return Box(*transform_bounds(self.bounds, self.srid, srid), mode=self.mode)

    def meets(self, xmin: Any, ymin: Any, xmax: Any, ymax: Any) -> Any:
        return (xmin <= self.xmax) & (xmax >= self.xmin) & (ymin <= self.ymax) & (ymax >= self.ymin)

    def selects(self, xmin: Any, ymin: Any, xmax: Any, ymax: Any) -> Any:
        """For arrays of envelopes. With `on_tile`, a building falls in just one of two adjoining boxes."""
        if self.mode == "contains":
            return (xmin >= self.xmin) & (xmax <= self.xmax) & (ymin >= self.ymin) & (ymax <= self.ymax)
        if self.mode == "on_tile":
            x, y = (xmin + xmax) / 2, (ymin + ymax) / 2
            return (x > self.xmin) & (x <= self.xmax) & (y > self.ymin) & (y <= self.ymax)
        return self.meets(xmin, ymin, xmax, ymax)


@dataclass(frozen=True)
class ImportRequest:
    box: Box | None = None
    limit: int = 0
    """At most this many buildings from each gml/ or cityjson/ folder; 0 for all."""
    prune: bool = False
    credits_only: bool = False

    @property
    def is_partial(self) -> bool:
        return bool(self.box or self.limit)

    def to_options(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "ImportRequest":
        given = {field.name: options[field.name] for field in fields(cls) if field.name in options}
        box = given.pop("box", None)
        return cls(box=box and Box(**box), **given)

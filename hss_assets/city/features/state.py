"""Where a country's features are, and what has been asked of them. Every command imports this."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hss_assets.city.readers.import_options import Box
from hss_assets.city.settings import CitySettings
from hss_assets.errors import SettingsError
from hss_assets.settings import Settings
from hss_assets.storage.json_store import read_versioned, write_versioned
from hss_assets.storage.locks import hold
from hss_assets.storage.tables.delta import latest_commit

FORMAT_VERSION = 1
STOREY_HEIGHT_M = 2.8


@dataclass
class Scope:
    """The buildings to compute, now and as they arrive. Those computed once stay in scope besides."""

    everything: bool = False
    boxes: list[Box] = field(default_factory=list)
    """In the country's system."""

    def __bool__(self) -> bool:
        return self.everything or bool(self.boxes)

    def add(self, box: Box) -> None:
        def holds(outer: Box, inner: Box) -> bool:
            is_wide = outer.mode in (inner.mode, "intersects")
            return is_wide and Box(*outer.bounds, mode="contains").selects(*inner.bounds)

        if not (self.everything or any(holds(old, box) for old in self.boxes)):
            self.boxes = [*(old for old in self.boxes if not holds(box, old)), box]

    def selects(self, bounds: Any) -> Any:
        """For an (n, 4) array of envelopes."""
        import numpy as np

        chosen = np.full(len(bounds), self.everything)
        for box in () if self.everything else self.boxes:
            chosen |= box.selects(*bounds.T)
        return chosen


@dataclass
class Wishes:
    features: Scope = field(default_factory=Scope)
    links: Scope = field(default_factory=Scope)
    storey_height: float | None = None
    """From c2t's STOREY_HEIGHT, which the sensor and `hss sync` may not see."""


def features_folder(settings: Settings, country: str) -> Path:
    return settings.derived / "city_features" / country


def kept_folder(settings: Settings, country: str) -> Path:
    return settings.kept / "city_features" / country


def commit_of(settings: Settings, country: str, table: str = "buildings") -> tuple[str, int] | None:
    """Differs whenever the table does; None before its first write."""
    return latest_commit(features_folder(settings, country) / table)


def read_wishes(settings: Settings, country: str) -> Wishes:
    return read_versioned(_wishes, kept_folder(settings, country) / "wishes.json", FORMAT_VERSION) or Wishes()


def _wishes(storey_height: float | None, **scopes: Any) -> Wishes:
    features, links = (
        Scope(scopes[name]["everything"], [Box(**box) for box in scopes[name]["boxes"]])
        for name in ("features", "links")
    )
    return Wishes(features, links, storey_height)


@contextmanager
def wishing(settings: Settings, country: str) -> Iterator[Wishes]:
    """The wishes, to be changed in place."""
    with hold(settings.locks / "city_wishes" / f"{country}.lock"):
        wishes = read_wishes(settings, country)
        yield wishes
        write_versioned(kept_folder(settings, country) / "wishes.json", FORMAT_VERSION, asdict(wishes))


def wishes_in_force(settings: Settings, country: str) -> Wishes:
    """With the settings laid over them."""
    config, wishes = settings.section(CitySettings), read_wishes(settings, country)
    if config.compute_all:
        wishes.features = wishes.links = Scope(everything=True)
    wishes.storey_height = (
        config.storey_height or given_storey_height(settings) or wishes.storey_height or STOREY_HEIGHT_M
    )
    return wishes


def given_storey_height(settings: Settings) -> float | None:
    if not (text := settings.environment.get("STOREY_HEIGHT", "").strip()):
        return None
    try:
        if 1 <= (height := float(text.replace(",", "."))) <= 20:
            return height
    except ValueError:
        pass
    raise SettingsError(f'STOREY_HEIGHT must be a number of metres from 1 to 20, not "{text}".')

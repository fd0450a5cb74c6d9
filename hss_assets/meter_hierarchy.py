"""Which record a meter's measurements join, and which meters lie above it.

Usage and the energy of buildings must agree on this, or they would count sub-meters differently.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

Meter = tuple[str, str]
"""A provider and a meter id."""


class Hierarchy:
    """A meter is found by provider and id, or failing that by an id that only one has."""

    def __init__(self, parents: Mapping[Meter, str | None], reporting: Iterable[Meter]) -> None:
        """`parents` has every record, and `reporting` the meters that have measurements."""
        self._parents = parents
        self._recorded = _by_id(parents)
        self._known = _by_id({*parents, *map(self.identity, reporting)})

    def identity(self, meter: Meter) -> Meter:
        """The record that a meter's measurements join, or the meter itself."""
        return _find(self._recorded, meter) or meter

    def parent(self, meter: Meter) -> Meter | None:
        name = self._parents.get(meter)
        return _find(self._known, (meter[0], name)) if name else None

    def above(self, meter: Meter) -> list[Meter]:
        """Its ancestors. A meter in a circle has none, or the whole circle would drop out of totals."""
        chain = self._chain(self.identity(meter))
        return [] if self.identity(meter) in chain else list(chain)

    def faults(self) -> list[str]:
        found = []
        for meter, name in sorted(self._parents.items()):
            if name and not self.parent(meter):
                found.append(f"The parent of meter {meter[1]} ({meter[0]}), {name}, is not one known meter.")
            elif meter in self._chain(meter):
                found.append(f"Meter {meter[1]} ({meter[0]}) is its own ancestor, so its parent is ignored.")
        return found

    def _chain(self, meter: Meter) -> dict[Meter, None]:
        chain: dict[Meter, None] = {}
        while (parent := self.parent(meter)) and parent not in chain:
            chain[parent] = None
            meter = parent
        return chain


def _by_id(meters: Iterable[Meter]) -> dict[str, set[str]]:
    providers = defaultdict(set)
    for provider, meter_id in meters:
        providers[meter_id].add(provider)
    return providers


def _find(providers_by_id: Mapping[str, set[str]], meter: Meter) -> Meter | None:
    providers = providers_by_id.get(meter[1], set())
    if meter[0] in providers:
        return meter
    return (next(iter(providers)), meter[1]) if len(providers) == 1 else None

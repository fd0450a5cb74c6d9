"""One frame for the models of one building, where their records disagree.

The best founded position wins: a map conversion or a CRS before a site, the architecture before the structure
and the services, and then the majority. A map conversion gives way only where walls interlock, or to that of
another discipline which names the same IfcBuilding or which it would stick out of.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product

from hss_assets.bim.placement.frame import Placement, Subject
from hss_assets.bim.placement.kinship import Located, Pair

BY_SITE = "site latitude and longitude"

_AUTHORITY = ("other", "services", "structure", "architecture")


@dataclass(frozen=True)
class Disagreement:
    """Two models that overlap in their own coordinates, and that their records place differently."""

    subject: Subject
    other: Subject
    drift_m: float
    is_one_building: bool
    """Then the position of `other` is the best founded. Else each may have an origin of its own."""


def find_disagreements(placed: Mapping[Subject, Placement]) -> Iterator[Disagreement]:
    if len({placement.frame for placement in placed.values()}) < 2:
        return
    models = [Located(subject, placement.frame) for subject, placement in placed.items()]
    pairs = {frozenset((a, b)): Pair(a, b) for a, b in combinations(models, 2)}

    def pair(a: Located, b: Located) -> Pair:
        return pairs[frozenset((a, b))]

    def is_surveyed(model: Located) -> bool:
        return placed[model.subject].method != BY_SITE

    def are_two_buildings(a: Located, b: Located) -> bool:
        both = pair(a, b)
        are_both_fixed = is_surveyed(a) and is_surveyed(b) and not (both.agrees or both.is_beyond_doubt)
        return are_both_fixed or (both.are_rivals and not both.is_one_building)

    building_of = {model: [model] for model in models}
    links = [both for both in pairs.values() if both.is_one_building]
    # A model that fits two buildings goes to the one that it agrees with, names, or is nearest to.
    for link in sorted(links, key=lambda both: (not both.agrees, not both.names_one_building, both.drift_m)):
        ours, theirs = building_of[link.guest], building_of[link.host]
        if ours is not theirs and not any(are_two_buildings(a, b) for a, b in product(ours, theirs)):
            building_of |= dict.fromkeys(united := ours + theirs, united)

    def standing(model: Located) -> tuple[bool, int, int, int]:
        votes = sum(pair(model, other).agrees for other in building_of[model] if other is not model)
        return is_surveyed(model), _AUTHORITY.index(model.content.discipline), votes, model.content.elements

    standings = {model: standing(model) for model in models}
    leaders = {
        model: max(sorted(building_of[model], key=lambda one: one.subject.file), key=standings.__getitem__)
        for model in models
    }
    for number, (model, leader) in enumerate(leaders.items()):
        if model is not leader and not pair(model, leader).agrees:
            yield Disagreement(model.subject, leader.subject, pair(model, leader).drift_m, True)
        for other in models[:number]:
            is_open = leaders[other] is not leader and pair(model, other).is_in_doubt
            if is_open and not (frames := pair(leader, leaders[other])).agrees:
                yield Disagreement(model.subject, other.subject, frames.drift_m, False)
                break


def best_neighbour(subject: Subject, nearest: Mapping[Subject, Placement]) -> Subject:
    """For a model with no position: of those that are as near, the one that it is most likely a part of."""

    def fit(donor: Subject) -> tuple[bool, bool, float]:
        frame = nearest[donor].frame
        both = Pair(Located(subject, frame), Located(donor, frame))
        return not both.are_rivals, both.names_one_building, both.likeness

    return max(nearest, key=fit)

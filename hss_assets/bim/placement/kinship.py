"""Whether two models share their local coordinates, as the disciplines of one building do.

Overlapping proves little, since most buildings are drawn beside their own origin. Nor do GlobalIds alone,
since a template hands the same ones to every project.
"""

import math
from functools import cached_property
from itertools import product

import numpy as np

from hss_assets.bim.model import Content
from hss_assets.bim.placement.frame import Frame, Subject
from hss_assets.bim.placement.walls import Walls, meeting_of

_SAME_PLACE_M = 0.05
_MARGIN_M = 1.5
_NEXT_DOOR_M = 30
_FAR_FROM_ORIGIN_M = 200
_SAME_TOWN_M = 20_000
_MOSTLY, _ALIKE = 0.7, 0.9
_GRID = np.array(list(product(np.linspace(0, 1, 5), repeat=3)))


class Located:
    """A model in the frame that its own records give it."""

    def __init__(self, subject: Subject, frame: Frame) -> None:
        self.subject = subject
        self.frame = frame
        self.content = subject.content or Content("other", 1, subject.low_m, subject.high_m)
        self.low, self.high = np.array([self.content.low_m, self.content.high_m])
        self.size = self.high - self.low

    @cached_property
    def probes(self) -> np.ndarray:
        return self.low + _GRID * self.size

    @cached_property
    def walls(self) -> Walls | None:
        return self.subject.read_walls() if self.subject.read_walls else None

    @cached_property
    def to_earth(self) -> np.ndarray:
        """The frame near the model, as a matrix."""
        centre = (self.low + self.high) / 2
        at, *ends = self.frame.to_ecef(centre + np.vstack([np.zeros(3), np.eye(3)]), None)
        linear = (np.array(ends) - at).T
        return np.vstack([np.column_stack([linear, at - linear @ centre]), (0, 0, 0, 1)])

    def holds(self, points: np.ndarray, axes: int) -> float:
        """The share of the points that lie in its box: in plan with 2 axes, in space with 3."""
        inside = (points >= self.low - _MARGIN_M) & (points <= self.high + _MARGIN_M)
        return float(inside[:, :axes].all(axis=1).mean())

    def overhang_m(self, points: np.ndarray) -> float:
        return float(np.maximum(self.low - points, points - self.high).max(initial=0))


class Pair:
    """`guest` is the one with the smaller plan."""

    def __init__(self, a: Located, b: Located) -> None:
        self.guest, self.host = sorted((a, b), key=lambda one: math.hypot(*one.size[:2]))
        self._disciplines = {a.content.discipline, b.content.discipline}
        self._gaps_m = np.maximum(a.low - b.high, b.low - a.high)

    @cached_property
    def drift_m(self) -> float:
        """How far the two frames put one point of the guest apart, at most."""
        if self.guest.frame == self.host.frame:
            return 0.0
        return float(np.linalg.norm(self._as_placed - self.guest.probes, axis=1).max())

    @property
    def agrees(self) -> bool:
        return self.drift_m < _SAME_PLACE_M

    @cached_property
    def is_one_building(self) -> bool:
        if self._gaps_m.max() > _NEXT_DOOR_M or self._lines_up_better_as_placed:
            return False
        meets = self._gaps_m.max() < _MARGIN_M
        if self.agrees or (meets and self.drift_m < self.guest.size[:2].min() / 2):
            return True  # as placed, they would stand in one another
        if self.are_rivals:
            return False
        if self.names_one_building or (self._has_one_site_point and (meets or self._names_one_project)):
            return True
        fits = meets and self.host.holds(self.guest.probes, 2) >= _MOSTLY
        return (fits and self._belongs_inside) or self._interlocks

    @property
    def is_beyond_doubt(self) -> bool:
        """Enough to overrule a survey: their walls interlock, or one is a discipline within the other."""
        guest, host = self.guest, self.host
        if not self.is_one_building:
            return False
        if len(self._disciplines) == 1 or host.holds(guest.probes, 3) < _MOSTLY:
            return self._interlocks
        ours, theirs = (set(one.subject.georeference.building_ids) for one in (guest, host))
        sticks_out = host.overhang_m(self._as_placed) > host.overhang_m(guest.probes) + _SAME_PLACE_M
        return bool(ours & theirs) or (sticks_out and self.drift_m < host.size[:2].min() / 2)

    @property
    def is_in_doubt(self) -> bool:
        """They overlap in their own coordinates, and nothing shows that each has an origin of its own."""
        are_two_of_a_project = self._names_one_project and not self.names_one_building
        return self._overlaps and not (self.agrees or are_two_of_a_project or self._lines_up_better_as_placed)

    @cached_property
    def are_rivals(self) -> bool:
        """They fill the same space with a building each, or with copies of one design."""
        are_stacked = -self._gaps_m[2] < min(self.guest.size[2], self.host.size[2]) / 2
        if len(self._disciplines) > 1 or not self._overlaps or are_stacked:
            return False
        if "architecture" not in self._disciplines:
            return self._are_copies and not self._has_one_site_point
        # A facade and its interior are both architecture.
        return self._are_copies or not (
            (self.names_one_building and self.likeness > _ALIKE) or self._interlocks
        )

    @cached_property
    def likeness(self) -> float:
        """What their plans have in common, as a share of what they cover together."""
        shared = np.clip(-self._gaps_m, 0, np.minimum(self.guest.size, self.host.size))[:2].prod()
        return float(shared / max(self.guest.size[:2].prod() + self.host.size[:2].prod() - shared, 1e-9))

    @cached_property
    def names_one_building(self) -> bool:
        ours, theirs = (one.subject.georeference.building_ids for one in (self.guest, self.host))
        return not set(ours).isdisjoint(theirs) if ours and theirs else self._names_one_project

    @property
    def _overlaps(self) -> bool:
        return bool(self._gaps_m.max() < -_SAME_PLACE_M)

    @property
    def _are_copies(self) -> bool:
        guest, host = self.guest, self.host
        return guest.content.elements == host.content.elements and np.allclose(
            [guest.low, guest.high], [host.low, host.high], rtol=0, atol=0.001
        )

    @cached_property
    def _interlocks(self) -> bool:
        """The guest's walls complete the host's, as partitions do a facade."""
        if not self._overlaps or self._are_copies or self.host.holds(self.guest.probes, 2) < _MOSTLY:
            return False
        ours, theirs = self.guest.walls, self.host.walls
        if not (ours and theirs) or (meeting := meeting_of(ours, theirs)) == "clashing":
            return False
        is_interior = self.names_one_building and theirs.has_windows and not ours.has_windows
        return meeting == "interlocking" or is_interior

    @property
    def _names_one_project(self) -> bool:
        ours, theirs = (one.subject.georeference.project_ids for one in (self.guest, self.host))
        return not set(ours).isdisjoint(theirs)

    @property
    def _has_one_site_point(self) -> bool:
        ours, theirs = (one.subject.georeference.site for one in (self.guest, self.host))
        return bool(
            ours
            and theirs
            and math.dist((ours.latitude, ours.longitude), (theirs.latitude, theirs.longitude)) < 1e-6
        )

    @cached_property
    def _as_placed(self) -> np.ndarray:
        """Where the guest's own frame puts it, in the host's coordinates."""
        matrix = np.linalg.solve(self.host.to_earth, self.guest.to_earth)
        return self.guest.probes @ matrix[:3, :3].T + matrix[:3, 3]

    @property
    def _lines_up_better_as_placed(self) -> bool:
        """Then each has an origin of its own, which its records allow for."""
        return self.host.holds(self._as_placed, 3) > self.host.holds(self.guest.probes, 3) + 0.25

    @property
    def _belongs_inside(self) -> bool:
        guest, host = self.guest, self.host
        from_origin_m = math.hypot(*np.maximum(np.maximum(guest.low, -guest.high), 0)[:2])
        share = math.hypot(*guest.size[:2]) / max(math.hypot(*host.size[:2]), 1e-9)
        if from_origin_m > _FAR_FROM_ORIGIN_M:
            return True
        # A wide network's box holds any house that is drawn at the origin.
        is_astray = self.drift_m > _SAME_TOWN_M and not guest.holds(np.array([host.subject.centre_m]), 2)
        if host.content.discipline == "services" and is_astray:
            return False
        if guest.content.discipline == "architecture" and "services" not in self._disciplines:
            return self.likeness >= _MOSTLY
        # A small thing that was drawn by itself would stand on its origin.
        if share < 0.5 and from_origin_m > 1 and guest.content.discipline in ("services", "other"):
            return True
        if len(self._disciplines) == 1:
            return False
        if self._names_one_project or self.likeness >= _MOSTLY:
            return True
        return "services" in self._disciplines and share > 0.25

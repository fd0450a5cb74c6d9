"""Whether two models share their local coordinates, as the disciplines of one building do.

Overlapping proves little, since most buildings are drawn beside their own origin. Nor do GlobalIds alone,
since a template hands the same ones to every project.
"""

import math
from functools import cached_property
from itertools import product

import numpy as np

from hss_assets.bim.content import Content
from hss_assets.bim.placement.frame import Frame, Subject

_SAME_PLACE_M = 0.05
_MARGIN_M = 1.5
_NEXT_DOOR_M = 30
_FAR_FROM_ORIGIN_M = 200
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
        overlaps = self._gaps_m.max() < _MARGIN_M
        if overlaps and self.drift_m < self.guest.size[:2].min() / 2:
            return True  # as placed, they would stand in one another
        if self.agrees or self.are_rivals:
            return self.agrees
        if self.names_one_building or (self._has_one_site_point and (overlaps or self._names_one_project)):
            return True
        return overlaps and self.host.holds(self.guest.probes, 2) >= _MOSTLY and self._belongs_inside

    @property
    def is_beyond_doubt(self) -> bool:
        """Two disciplines of one named building, one within the other. Enough to overrule a survey."""
        ours, theirs = (set(one.subject.georeference.building_ids) for one in (self.guest, self.host))
        fits = self.is_one_building and self.host.holds(self.guest.probes, 3) >= _MOSTLY
        return bool(ours & theirs) and len(self._disciplines) > 1 and fits

    @cached_property
    def are_rivals(self) -> bool:
        """They fill the same space with a building each, or with copies of one design."""
        guest, host = self.guest, self.host
        are_stacked = -self._gaps_m[2] < min(guest.size[2], host.size[2]) / 2
        if len(self._disciplines) > 1 or self._gaps_m.max() > -_SAME_PLACE_M or are_stacked:
            return False
        are_copies = guest.content.elements == host.content.elements and np.allclose(
            [guest.low, guest.high], [host.low, host.high], rtol=0, atol=0.001
        )
        if "architecture" not in self._disciplines:
            return are_copies and not self._has_one_site_point
        # A facade and its interior are both architecture.
        return are_copies or not (self.names_one_building and self.likeness > _ALIKE)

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

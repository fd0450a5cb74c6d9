"""Which statement about a model's position is believed, and what the user is told about the others.

In order: `group.toml`, the model's map conversion, `directory.prj`, a CRS that the model names, its site's
latitude and longitude, and the frame of the group's other models. Models that share their coordinates get
one frame, whatever their sites say. A group that none of these places has no position.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from hss_assets.bim.formats import GROUP_FILE, PRJ_FILE
from hss_assets.bim.georeference import Point, SitePosition
from hss_assets.bim.notices import Notice
from hss_assets.bim.placement.frame import Frame, Placement, Subject, level_frame, map_frame
from hss_assets.bim.placement.map_conversion import (
    contradiction,
    convert,
    is_placeholder,
    turn_about_the_maps_origin,
)
from hss_assets.bim.placement.overrides import Origin, Overrides
from hss_assets.bim.placement.sharing import BY_SITE, best_neighbour, find_disagreements
from hss_assets.errors import InputError
from hss_assets.geo.crs import MapSystem, distance_m, map_system, recognise

_SAME_SITE_M = 20_000
_REVIT_DEFAULT_SITES = ((-71.05674, 42.35866), (-71.25807, 42.41486), (-71.03300, 42.21300))
_HOW_TO_PLACE = (
    f"To place it, add a {PRJ_FILE} that names the CRS of its coordinates, or a {GROUP_FILE} with "
    "origin = { latitude = 48.78, longitude = 9.18, height_m = 250 }."
)
_NOWHERE = Placement(
    replace(level_frame((0.0, 0.0), 0.0, (0, 0, 0), 0.0), above_sea_level=False), "not placed", is_known=False
)


def place_group(
    subjects: Sequence[Subject], prj: MapSystem | None, overrides: Overrides
) -> tuple[dict[str, Placement], list[Notice]]:
    """Each model's placement by its file."""
    placer = _Placer(prj, overrides)
    placed = {subject: found for subject in subjects if (found := placer.by_own_position(subject))}
    is_unknown = bool(subjects) and not placed
    if is_unknown:
        placed = {subject: found for subject in subjects if (found := placer.by_site(subject))}
    placed |= placer.in_shared_frames(placed)
    donors = dict(placed)
    for subject in subjects:
        if subject not in placed:
            placed[subject] = placer.beside(subject, donors) if donors else _unplaced(subjects[0])
    if is_unknown:
        placed = {subject: replace(found, is_known=False) for subject, found in placed.items()}
        placer.explain_unknown(subjects)
    placer.check(placed, donors)
    return {subject.file: _adjusted(placed[subject], overrides) for subject in subjects}, placer.notices


class _Placer:
    def __init__(self, prj: MapSystem | None, overrides: Overrides) -> None:
        self.notices: list[Notice] = []
        self._prj = prj
        self._overrides = overrides
        self._anchored: list[tuple[Subject, Point]] = []

    def by_own_position(self, subject: Subject) -> Placement | None:
        site = subject.georeference.site
        return (
            self._by_overrides(subject)
            or self._by_conversion(subject)
            or self._by_prj(subject)
            or self._by_named_crs(subject)
            or (None if site is None or _is_revit_default(site) else self.by_site(subject))
        )

    def explain_unknown(self, subjects: Sequence[Subject]) -> None:
        has_site = any(subject.georeference.site for subject in subjects)
        stand_in = "Revit's default location, near Boston," if has_site else "latitude 0, longitude 0"
        message = (
            f"Position unknown: no model says where it stands. Tiles need a place, so {stand_in} stands in. "
            f"{_HOW_TO_PLACE}"
        )
        # First, since only so many warnings are shown.
        self.notices.insert(0, Notice("placement", message))
        if self._prj and not subjects[0].georeference.site:
            self._say(subjects[0], f"{_outside(subjects[0], self._prj)}.")

    def _by_overrides(self, subject: Subject) -> Placement | None:
        crs, origin = self._overrides.crs, self._overrides.origin
        if origin:
            return Placement(_origin_frame(origin, crs, self._overrides.rotation_deg or 0.0), GROUP_FILE)
        if crs is None:
            return None
        system, conversion = map_system(crs), subject.georeference.conversion
        frame = self._in_map_coordinates(subject, system)
        if frame is None and conversion and (converted := convert(subject, conversion, system)):
            frame = converted[0]
            self._say(subject, *converted[1])
        if frame is None:
            self._say(subject, f"{_outside(subject, system)}, so the `crs` of {GROUP_FILE} was not applied.")
        return Placement(frame, f"{GROUP_FILE}, {system.name}") if frame else None

    def _by_conversion(self, subject: Subject) -> Placement | None:
        conversion = subject.georeference.conversion
        if conversion is None or conversion.is_crs_alone:
            return None
        system = _named_system(subject) or self._prj
        if is_placeholder(subject, conversion):
            if system and (frame := self._by_world_axes(subject, system)):
                return Placement(frame, f"world coordinate system, {system.name}")
            self._say(subject, "has a placeholder map conversion (0, 0), which was ignored.")
            return None
        if system is None:
            name = repr(conversion.crs_names[0][:80]) if conversion.crs_names else "no name"
            self._say(
                subject,
                f"has a map conversion to an unknown CRS ({name}), which was ignored. Name it in {PRJ_FILE}.",
            )
            return None
        converted = convert(subject, conversion, system)
        if converted is None:
            self._say(
                subject,
                f"has a map conversion ({conversion.eastings:.0f}, {conversion.northings:.0f}) that puts it "
                f"outside the area of {system.name}, so it was ignored. Name the right `crs` in "
                f"{GROUP_FILE}.",
            )
            return None
        frame, remarks = converted
        self._say(subject, *remarks, contradiction(subject, frame, "map conversion"))
        self._say(subject, turn_about_the_maps_origin(subject, frame), holds=True)
        return Placement(frame, f"map conversion, {system.name}")

    def _by_prj(self, subject: Subject) -> Placement | None:
        if self._prj is None:
            return None
        frame = self._in_map_coordinates(subject, self._prj)
        if frame is None and subject.georeference.site:
            self._say(subject, f"{_outside(subject, self._prj)}, so {PRJ_FILE} was not applied to it.")
        if frame is None:
            return None
        if named := _crs_alone(subject):
            x, y = (value / named.unit_m for value in subject.centre_m[:2])
            here, there = frame.locate(subject.centre_m), named.locate(x, y)
            if not (here and there and distance_m(here, there) < 10):
                self._say(subject, f"names {named.name} as its CRS, but was placed by {PRJ_FILE}.")
        return Placement(frame, f"{PRJ_FILE}, {self._prj.name}")

    def _by_named_crs(self, subject: Subject) -> Placement | None:
        if (system := _crs_alone(subject)) is None:
            return None
        if frame := self._in_map_coordinates(subject, system):
            self._say(subject, contradiction(subject, frame, "CRS"))
            if (conversion := subject.georeference.conversion) and conversion.has_ellipsoidal_heights:
                frame = replace(frame, above_sea_level=False)
            return Placement(frame, f"its own CRS, {system.name}")
        self._say(subject, f"{_outside(subject, system)}, which it names with no map conversion.")
        return None

    def _in_map_coordinates(self, subject: Subject, system: MapSystem) -> Frame | None:
        if system.is_geographic:
            return _in_degrees(subject, system)
        if frame := self._by_world_axes(subject, system):
            return frame
        # The two kinds of foot differ by two parts in a million, which is metres at map coordinates.
        ratio = system.unit_m / subject.georeference.length_unit_m
        scale = ratio if abs(ratio - 1) < 1e-5 else 1.0
        frame = map_frame(system, (0.0, 0.0, 0.0), scale=(scale, scale, 1.0))
        if frame.covers(subject.centre_m):
            if math.hypot(*subject.centre_m[:2]) < 1_000:
                self._say(
                    subject, f"stands at the very origin of {system.name}. Check that it belongs there."
                )
            return frame.at_true_size(self._shared_anchor(subject))
        anchor_m = self._shared_anchor(subject)
        x, y = (value / subject.georeference.length_unit_m for value in anchor_m[:2])
        if math.hypot(*subject.centre_m[:2]) > _SAME_SITE_M and system.covers(x, y):
            self._say(
                subject, f"fits {system.name} only if its position is in that system's unit, as was assumed."
            )
            return map_frame(system, (x, y, anchor_m[2]), anchor_m).at_true_size(anchor_m)
        return None

    def _by_world_axes(self, subject: Subject, system: MapSystem) -> Frame | None:
        axes = subject.georeference.world_axes
        x_m, y_m, z_m = axes.origin_m
        if math.hypot(x_m, y_m) < _SAME_SITE_M or math.hypot(*subject.centre_m[:2]) > _SAME_SITE_M:
            return None
        position = (x_m / system.unit_m, y_m / system.unit_m, z_m)
        frame = map_frame(system, position, rotation_deg=axes.rotation_deg)
        return frame.at_true_size(frame.pivot_m) if frame.covers(subject.centre_m) else None

    def _shared_anchor(self, subject: Subject) -> Point:
        """Models of one building must be corrected about one point, or they would slide apart."""
        anchor = next((at for other, at in self._anchored if _gap_m(subject, other) < 10), subject.anchor_m)
        self._anchored.append((subject, anchor))
        return anchor

    def by_site(self, subject: Subject) -> Placement | None:
        site, pivot_m = subject.georeference.site, subject.georeference.site_axes.origin_m
        if site is None:
            return None
        if math.dist(pivot_m[:2], subject.centre_m[:2]) > _SAME_SITE_M:
            pivot_m = (*self._shared_anchor(subject)[:2], pivot_m[2])
            self._say(
                subject,
                f"seems to be in map coordinates ({_shown(subject)}) of no known CRS, so it was centred on "
                f"its site's latitude and longitude. {_HOW_TO_PLACE}",
            )
        # A site that is raised to its height in the model often leaves its elevation at zero.
        height_m = site.elevation_m or pivot_m[2]
        if not -500 < height_m < 9_000:
            self._say(subject, f"has a site elevation of {height_m:,.0f} m, which was ignored.")
            height_m = 0.0
        frame = level_frame(
            (site.longitude, site.latitude), height_m, pivot_m, -subject.georeference.true_north_deg
        )
        return Placement(frame, BY_SITE)

    def in_shared_frames(self, placed: dict[Subject, Placement]) -> dict[Subject, Placement]:
        moved = {}
        for found in find_disagreements(placed):
            other = found.other.file
            site = found.subject.georeference.site
            shared = "site" if site and site == found.other.georeference.site else "coordinates"
            apart = _length(found.drift_m)
            fault = f"has the same {shared} as {other}, but the two disagree by {apart} on where that is"
            if found.is_one_building:
                moved[found.subject] = Placement(placed[found.other].frame, f"frame of {other}")
                outcome = f", so it shares the frame of {other}. Export both with the same georeference or,"
            else:
                outcome = (
                    ". They may be two buildings, so each stands where it says. If it is a part of the "
                    f"other, give the group an `origin` in {GROUP_FILE}; if a revision, remove the older;"
                )
            self._say(found.subject, f"{fault}{outcome} if it stands apart, give it a group of its own.")
        return moved

    def beside(self, subject: Subject, donors: dict[Subject, Placement]) -> Placement:
        least_m = min(_gap_m(subject, other) for other in donors)
        donor = best_neighbour(subject, {d: at for d, at in donors.items() if _gap_m(subject, d) == least_m})
        frame = donors[donor].frame
        if _gap_m(subject, donor) > _SAME_SITE_M:
            is_local = math.hypot(*subject.centre_m[:2]) < _SAME_SITE_M
            own = (0.0, 0.0, 0.0) if is_local else subject.anchor_m
            x, y, z = (
                p - there + here for p, there, here in zip(frame.pivot_m, donor.anchor_m, own, strict=True)
            )
            frame = replace(frame, pivot_m=(x, y, z))
            self._say(
                subject,
                f"has no position, and its coordinates ({_shown(subject)}) are far from the others'. It "
                f"was put at {donor.file}. Export it with the same origin, or give it a group of its own.",
            )
        elif any(_disagree(frame, other.frame, subject.centre_m) for other in donors.values()):
            self._say(
                subject, f"has no position, and the other models' frames differ. It shares {donor.file}'s."
            )
        elif subject.georeference.site:
            self._say(subject, f"is at Revit's default location, so it shares the frame of {donor.file}.")
        return Placement(frame, f"frame of {donor.file}")

    def check(self, placed: dict[Subject, Placement], donors: dict[Subject, Placement]) -> None:
        first = None
        for subject, placement in placed.items():
            frame = placement.frame
            place = frame.locate(subject.centre_m)
            if not (place and frame.locate(subject.low_m) and frame.locate(subject.high_m)):
                raise InputError(
                    f"{subject.file}: has elements too far apart to be on Earth. Remove the strays."
                )
            reach_m = max(math.dist(subject.centre_m, corner) for corner in (subject.low_m, subject.high_m))
            if reach_m > 5 * _SAME_SITE_M:
                self._say(
                    subject, f"has elements {reach_m / 1000:,.0f} km from the rest. Check their placement."
                )
            if subject in donors and frame.system.lacks_datum_shift(*frame.on_map(subject.centre_m)):
                raise InputError(
                    f"{subject.file}: is in {frame.system.name}, whose datum has no known shift to WGS 84, "
                    f"so it could be some hundred metres off. Name an EPSG code as `crs` in {GROUP_FILE}."
                )
            if (
                not -12_000
                < (height_m := frame.height_m(subject.centre_m) + self._overrides.height_offset_m)
                < 9_000
            ):
                message = f"stands at a height of {height_m:,.0f} m. Check the unit of its height."
                self._say(subject, message, holds=True)
            first = first or (subject.file, place)
            if (apart_m := distance_m(first[1], place)) > _SAME_SITE_M:
                self._say(subject, f"stands {apart_m / 1000:,.0f} km from {first[0]}. Check both positions.")

    def _say(self, subject: Subject, *remarks: str | None, holds: bool = False) -> None:
        self.notices += [Notice("placement", remark, subject.file, holds) for remark in remarks if remark]


def _origin_frame(origin: Origin, crs: str | None, rotation_deg: float) -> Frame:
    zero = (0.0, 0.0, 0.0)
    if crs is None:
        return level_frame(
            (origin.longitude or 0.0, origin.latitude or 0.0), origin.height_m, zero, rotation_deg
        )
    system = map_system(crs)
    position = (*origin.on_map(system), origin.height_m)
    return map_frame(system, position, rotation_deg=rotation_deg).at_true_size(zero)


def _named_system(subject: Subject) -> MapSystem | None:
    conversion = subject.georeference.conversion
    return next(filter(None, map(recognise, conversion.crs_names if conversion else ())), None)


def _crs_alone(subject: Subject) -> MapSystem | None:
    conversion = subject.georeference.conversion
    return _named_system(subject) if conversion and conversion.is_crs_alone else None


def _in_degrees(subject: Subject, system: MapSystem) -> Frame | None:
    """Any small model's metres would pass for degrees, but then it would span countries."""
    per_m = 1 / subject.georeference.length_unit_m
    frame = map_frame(system, (0.0, 0.0, 0.0), scale=(per_m, per_m, 1.0))
    span_deg = math.dist(subject.low_m[:2], subject.high_m[:2]) * per_m
    return frame if span_deg < 0.1 and frame.covers(subject.centre_m) else None


def _unplaced(first: Subject) -> Placement:
    if math.hypot(*first.centre_m[:2]) < _SAME_SITE_M:
        return _NOWHERE
    return replace(_NOWHERE, frame=replace(_NOWHERE.frame, pivot_m=(*first.anchor_m[:2], 0.0)))


def _adjusted(placement: Placement, overrides: Overrides) -> Placement:
    frame = placement.frame.raised(overrides.height_offset_m)
    if overrides.heights:
        frame = replace(frame, above_sea_level=overrides.heights == "sea level")
    return replace(placement, frame=frame)


def _is_revit_default(site: SitePosition) -> bool:
    return any(distance_m((site.longitude, site.latitude), place) < 10 for place in _REVIT_DEFAULT_SITES)


def _disagree(a: Frame, b: Frame, point: Point) -> bool:
    here, there = a.locate(point), b.locate(point)
    return not (here and there and distance_m(here, there) < 0.1)


def _gap_m(a: Subject, b: Subject) -> float:
    """Between their plans, in model coordinates."""
    return math.hypot(*(max(a.low_m[i] - b.high_m[i], b.low_m[i] - a.high_m[i], 0) for i in (0, 1)))


def _length(metres: float) -> str:
    return f"{metres / 1000:,.0f} km" if metres >= 10_000 else f"{metres:,.1f} m"


def _shown(subject: Subject) -> str:
    return f"{subject.centre_m[0]:.0f} m, {subject.centre_m[1]:.0f} m"


def _outside(subject: Subject, system: MapSystem) -> str:
    return f"has coordinates ({_shown(subject)}) that are not in the area of {system.name}"

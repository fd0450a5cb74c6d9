"""Placing a model by its map conversion, with the slips that exporters make in one."""

import math
from collections.abc import Iterator
from dataclasses import replace

from hss_assets.bim.georeference import MapConversion
from hss_assets.bim.placement.frame import Frame, Subject
from hss_assets.geo.crs import MapSystem, distance_m

_LOCAL_REACH_M = 5_000
_CONTRADICTION_M = 1_000


def is_placeholder(subject: Subject, conversion: MapConversion) -> bool:
    """It has no offset, and the model has no map coordinates either."""
    offset = math.hypot(conversion.eastings, conversion.northings)
    return offset < 1 and math.hypot(*subject.centre_m[:2]) < _LOCAL_REACH_M


def convert(subject: Subject, conversion: MapConversion, system: MapSystem) -> tuple[Frame, list[str]] | None:
    """The first reading that puts the model inside the system's area, with what to tell the user."""
    for frame, remarks in _readings(subject, conversion, system):
        is_near = math.dist(subject.centre_m[:2], frame.pivot_m[:2]) < _LOCAL_REACH_M
        anchor_m = frame.pivot_m if is_near or system.is_geographic else subject.anchor_m
        if frame.covers(anchor_m if system.is_geographic else subject.centre_m):
            true_size = frame.at_true_size(anchor_m)
            if true_size is frame and _scale(subject, conversion, system) is None:
                remarks.append(
                    f"has a map conversion with a Scale of {conversion.scale:g}, which was ignored."
                )
            return true_size, remarks
    return None


def contradiction(subject: Subject, frame: Frame, statement: str) -> str | None:
    site = subject.georeference.site
    if site is None:
        return None
    points = (subject.centre_m, subject.georeference.site_axes.origin_m, frame.pivot_m)
    places = filter(None, map(frame.locate, points))
    apart_m = min(distance_m(place, (site.longitude, site.latitude)) for place in places)
    if apart_m < _CONTRADICTION_M:
        return None
    return (
        f"has a {statement} that contradicts its site's latitude and longitude ({site.latitude:.5f}, "
        f"{site.longitude:.5f}) by {apart_m / 1000:,.0f} km. The {statement} was used."
    )


def turn_about_the_maps_origin(subject: Subject, frame: Frame) -> str | None:
    """Exporters write true north there, which swings a model at map coordinates by kilometres."""
    is_turned = abs(frame.rotation_deg) > 1e-4 and math.hypot(*frame.position[:2], *frame.pivot_m[:2]) < 1
    if not is_turned or math.hypot(*subject.centre_m[:2]) < 20 * _LOCAL_REACH_M:
        return None
    if subject.georeference.site and not contradiction(subject, frame, "map conversion"):
        return None
    return (
        f"is at map coordinates already, and its map conversion turns it by {frame.rotation_deg:.4g}° "
        "about the map's origin. If that has moved it, name its `crs` in group.toml."
    )


def _readings(
    subject: Subject, conversion: MapConversion, system: MapSystem
) -> Iterator[tuple[Frame, list[str]]]:
    stated = conversion.map_unit_m
    if stated and conversion.means_any_foot and math.isclose(stated, system.unit_m, rel_tol=1e-5):
        stated = system.unit_m
    project_unit_m = subject.georeference.length_unit_m
    # With no map unit, the standard means the project's unit, and most exporters mean the system's.
    expected = [stated] if stated else [system.unit_m, project_unit_m]
    for unit_m in dict.fromkeys([*expected, system.unit_m, project_unit_m, 1.0, 0.001]):
        frame, remarks = _frame(subject, conversion, system, unit_m)
        if unit_m not in expected:
            remarks.append(
                f"has a map conversion that falls outside {system.name} in the unit it states, so its "
                f"eastings and northings were read in units of {unit_m:g} m."
            )
        yield frame, remarks
    slips = {
        "its eastings and northings are swapped": replace(
            conversion, eastings=conversion.northings, northings=conversion.eastings
        )
    }
    if "UTM" in system.name:
        per_million = 1e6 / expected[0]
        slips["its eastings begin with the zone's number"] = replace(
            conversion, eastings=conversion.eastings % per_million
        )
    for slip, mended in slips.items():
        frame, remarks = _frame(subject, mended, system, expected[0])
        yield (
            frame,
            [*remarks, f"has a map conversion that fits {system.name} only if {slip}, as was assumed."],
        )


def _frame(
    subject: Subject, conversion: MapConversion, system: MapSystem, unit_m: float
) -> tuple[Frame, list[str]]:
    to_crs = 1.0 if system.is_geographic else unit_m / system.unit_m
    x_m, y_m, height_m = (v * unit_m for v in (conversion.eastings, conversion.northings, conversion.height))
    scale = _scale(subject, conversion, system) or 1.0
    factor_x, factor_y, factor_z = conversion.axis_factors
    frame = Frame(
        system.definition,
        (conversion.eastings * to_crs, conversion.northings * to_crs, height_m),
        rotation_deg=conversion.rotation_deg,
        scale=(scale * factor_x, scale * factor_y, factor_z),
        above_sea_level=not (system.has_ellipsoidal_heights or conversion.has_ellipsoidal_heights),
    )
    offset_m, (centre_x, centre_y, centre_z) = math.hypot(x_m, y_m), subject.centre_m
    if offset_m < 2 * _LOCAL_REACH_M or math.dist((centre_x, centre_y), (x_m, y_m)) > offset_m / 10:
        return frame, []
    is_turned = (
        abs(math.remainder(subject.georeference.site_axes.rotation_deg - frame.rotation_deg, 360)) < 0.01
    )
    once = replace(
        frame,
        pivot_m=(x_m, y_m, height_m if abs(centre_z - height_m) < abs(centre_z) else 0.0),
        rotation_deg=0.0 if is_turned else frame.rotation_deg,
    )
    return once, [
        "is at map coordinates already, and its map conversion holds the same offset, which was applied once."
    ]


def _scale(subject: Subject, conversion: MapConversion, system: MapSystem) -> float | None:
    """The map's scale factor, without the ratio of units (either way up) that Scale may also hold."""
    project_unit_m = subject.georeference.length_unit_m
    ratio = project_unit_m / (conversion.map_unit_m or system.unit_m)
    stated = conversion.scale or 1.0
    factors = (stated / units for units in (ratio, 1.0, 1 / ratio, project_unit_m, 1 / project_unit_m))
    return next((factor for factor in factors if abs(factor - 1) < 0.02), None)

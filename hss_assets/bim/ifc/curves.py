"""IFC curves as runs of points, with the parameter that the standard gives each point."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hss_assets.bim.ifc.matrices import Matrices
from hss_assets.bim.ifc.source import Entity, optional

ARC_STEP_RAD = math.radians(11.25)
_DEFLECTION_M = 0.004
_MOST_STEPS = 720
_STEPS_PER_SPAN = (1, 2, 4, 8, 16, 32, 64, 128)
_SHARE_OF_SIZE = 1 / 2000


@dataclass(frozen=True)
class Curve:
    points: np.ndarray  # (n, 3), in the file's unit
    parameters: np.ndarray  # (n,), ascending
    segments: int = 1
    turn_rad: float = 0.0  # how much of the parameters' range is angles

    @property
    def distances(self) -> np.ndarray:
        return np.append(0.0, np.cumsum(np.linalg.norm(np.diff(self.points, axis=0), axis=1)))

    def reversed(self) -> "Curve":
        parameters = self.parameters[0] + self.parameters[-1] - self.parameters[::-1]
        return replace(self, points=self.points[::-1], parameters=parameters)

    def between(self, start: float, end: float) -> "Curve":
        if start > end:
            return self.between(end, start).reversed()
        old = self.parameters
        new = np.concatenate([[start], old[(old > start) & (old < end)], [end]])
        return Curve(np.column_stack([np.interp(new, old, axis) for axis in self.points.T]), new)

    def parameter_at(self, point: np.ndarray) -> float:
        starts, steps = self.points[:-1], np.diff(self.points, axis=0)
        shares = ((point - starts) * steps).sum(axis=1) / np.maximum((steps**2).sum(axis=1), 1e-30)
        shares = np.clip(shares, 0, 1)
        nearest = np.linalg.norm(starts + shares[:, None] * steps - point, axis=1).argmin()
        return float(self.parameters[nearest] + shares[nearest] * np.diff(self.parameters)[nearest])


class Curves:
    """A curve of a kind that is not known here raises `ValueError`."""

    def __init__(self, matrices: Matrices, unit_m: float, angle_unit_rad: float) -> None:
        self.angle_unit_rad = angle_unit_rad
        self._matrices = matrices
        self._deflection = _DEFLECTION_M / unit_m

    def of(self, curve: Entity) -> Curve:
        kind = curve.is_a()
        if kind == "IfcPolyline":
            return _polyline(_in_space([point[0] for point in curve[0]]))
        if kind == "IfcIndexedPolyCurve":
            return self._indexed(curve)
        if kind == "IfcTrimmedCurve":
            return self._trimmed(curve)
        if kind in ("IfcCircle", "IfcEllipse"):
            return self._conic(curve, 0.0, math.tau)
        if kind in ("IfcCompositeCurve", "Ifc2DCompositeCurve"):
            return _joined([self._segment(segment) for segment in curve[0]])
        if curve.is_a("IfcBSplineCurve"):
            controls = _in_space([point[0] for point in curve.ControlPointsList])
            return Curve(*sample_spline(curve, controls, self._deflection))
        raise ValueError(f"{kind} is not sampled")

    def between(self, curve: Entity, start: float, end: float) -> Curve:
        """Of a line or a conic, which have no ends of their own."""
        if curve.is_a("IfcLine"):
            origin, step = _line(curve)
            return Curve(origin + np.outer([start, end], step), np.array([0.0, abs(end - start)]))
        unit = self._unit_of_angles(start, end)
        return self._conic(curve, start * unit, _turn(start * unit, end * unit, anticlockwise=True))

    def arc(self, start: np.ndarray, middle: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The points of the circle's arc through these three."""
        a, b = start - middle, end - middle
        normal = np.cross(b, a)
        if normal @ normal <= 1e-16 * (a @ a) * (b @ b):
            return np.array([start, middle, end])
        centre = middle + np.cross(normal, (a @ a) * b - (b @ b) * a) / (2 * normal @ normal)
        x = start - centre
        y = np.cross(normal / np.linalg.norm(normal), x)
        turn = math.atan2((end - centre) @ y, (end - centre) @ x) % math.tau
        angles = self._angles(turn, float(np.linalg.norm(x)))
        return centre + np.outer(np.cos(angles), x) + np.outer(np.sin(angles), y)

    def _angles(self, turn: float, radius: float) -> np.ndarray:
        step = min(ARC_STEP_RAD, math.sqrt(8 * self._deflection / radius))
        return np.linspace(0, turn, min(max(math.ceil(abs(turn) / step - 1e-6), 2), _MOST_STEPS) + 1)

    def _conic(self, conic: Entity, start: float, turn: float) -> Curve:
        centre, x, y = self._axes_of(conic)
        steps = self._angles(turn, max(_radii(conic)))
        points = centre + np.outer(np.cos(start + steps), x) + np.outer(np.sin(start + steps), y)
        return Curve(points, np.abs(steps) / self.angle_unit_rad, turn_rad=abs(turn))

    def _axes_of(self, conic: Entity) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        matrix, (a, b) = self._matrices.of(conic.Position), _radii(conic)
        return matrix[:3, 3], matrix[:3, 0] * a, matrix[:3, 1] * b

    def _unit_of_angles(self, *angles: float) -> float:
        """Some exporters write degrees in a file whose unit is the radian."""
        are_degrees = self.angle_unit_rad == 1 and max(map(abs, angles)) > 2 * math.tau
        return math.radians(1) if are_degrees else self.angle_unit_rad

    def _trimmed(self, curve: Entity) -> Curve:
        basis, first, second, same_sense, master = (curve[index] for index in range(5))
        trims = [_trim(trim, by_point=master != "PARAMETER") for trim in (first, second)]
        if basis.is_a("IfcConic"):
            centre, x, y = self._axes_of(basis)
            unit = self._unit_of_angles(0.0, *(trim for trim in trims if isinstance(trim, float)))
            start, end = (
                trim * unit
                if isinstance(trim, float)
                else math.atan2((trim - centre) @ y / (y @ y), (trim - centre) @ x / (x @ x))
                for trim in trims
            )
            return self._conic(basis, start, _turn(start, end, anticlockwise=same_sense))
        if basis.is_a("IfcLine"):
            origin, step = _line(basis)
            start, end = (t if isinstance(t, float) else (t - origin) @ step / (step @ step) for t in trims)
            return self.between(basis, start, end)
        whole = self.of(basis)
        return whole.between(*(t if isinstance(t, float) else whole.parameter_at(t) for t in trims))

    def _segment(self, segment: Entity) -> Curve:
        curve = self.of(segment.ParentCurve)
        if length := optional(segment, "ParamLength"):
            curve = Curve(curve.points, curve.parameters * length / np.ptp(curve.parameters))
        return curve if segment.SameSense else curve.reversed()

    def _indexed(self, curve: Entity) -> Curve:
        points = _in_space(curve[0][0])
        if not curve[1]:
            return _polyline(points)
        pieces = []
        for segment in curve[1]:
            own = points[np.array(segment[0]) - 1]
            if segment.is_a() == "IfcArcIndex":
                own = self.arc(*own)
                pieces.append(Curve(own, np.linspace(0, 1, len(own))))
            else:
                pieces.append(_polyline(own))
        return _joined(pieces)


def _in_space(points: list[tuple[float, ...]]) -> np.ndarray:
    return np.array([(*point, 0.0)[:3] for point in points], float)


def _polyline(points: np.ndarray) -> Curve:
    return Curve(points, np.arange(len(points), dtype=float), len(points) - 1)


def _line(line: Entity) -> tuple[np.ndarray, np.ndarray]:
    origin, direction = _in_space([line.Pnt[0], line.Dir.Orientation[0]])
    return origin, direction * line.Dir.Magnitude / np.linalg.norm(direction)


def _radii(conic: Entity) -> tuple[float, float]:
    radii = conic[1], conic[len(conic) - 1]
    if not min(radii) > 0:
        raise ValueError("a conic has no size")
    return radii


def _trim(selects: tuple[Entity, ...], *, by_point: bool) -> float | np.ndarray:
    chosen = min(selects, key=lambda select: bool(select.id()) != by_point)
    return _in_space([chosen[0]])[0] if chosen.id() else float(chosen[0])


def _turn(start: float, end: float, *, anticlockwise: bool) -> float:
    """From one angle to the other. Equal ones mean a whole turn."""
    sign = 1 if anticlockwise else -1
    turn = sign * (end - start) % math.tau
    return sign * (turn if turn > 1e-9 else math.tau)


def _joined(pieces: list[Curve]) -> Curve:
    """Exporters get a segment's sense wrong more often than its ends, so the ends decide."""
    first = pieces[0]
    if len(pieces) > 1:
        start_gap, end_gap = (
            min(math.dist(first.points[own], pieces[1].points[other]) for other in (0, -1)) for own in (0, -1)
        )
        first = first.reversed() if start_gap < end_gap / 100 - 1e-6 else first
    points, parameters = [first.points], [first.parameters - first.parameters[0]]
    for stated in pieces[1:]:
        start_gap, end_gap = (math.dist(points[-1][-1], stated.points[own]) for own in (0, -1))
        piece = stated.reversed() if end_gap < start_gap / 100 - 1e-6 else stated
        # What rounding leaves between two segments would be a step in a direction of its own.
        skip = int(min(start_gap, end_gap) <= 0.05 * math.dist(*piece.points[:2]))
        points.append(piece.points[skip:])
        parameters.append((piece.parameters - piece.parameters[0] + parameters[-1][-1])[skip:])
    turn_rad = sum(piece.turn_rad for piece in pieces)
    return Curve(np.concatenate(points), np.concatenate(parameters), len(pieces), turn_rad)


def sample_spline(curve: Entity, controls: np.ndarray, deflection: float) -> tuple[np.ndarray, np.ndarray]:
    """The points and their parameters. No chord strays from the curve by more than `deflection`."""
    degree = curve.Degree
    if stated := optional(curve, "Knots"):
        repeats = curve.KnotMultiplicities
    else:
        spans = (len(controls) - 1) // degree
        stated, repeats = np.arange(spans + 1.0), [degree + 1, *[degree] * (spans - 1), degree + 1]
    if not 0 < degree < len(controls) or sum(repeats) != len(controls) + degree + 1:
        raise ValueError("a spline's knots do not match its points")
    knots = np.repeat(stated, repeats)
    weights = np.array(optional(curve, "WeightsData") or [1.0] * len(controls))
    weighted = np.column_stack([controls * weights[:, None], weights])
    breaks = np.unique(knots[degree : len(controls) + 1])
    deflection = min(deflection, float(np.ptp(controls, axis=0).max()) * _SHARE_OF_SIZE)
    for steps in _STEPS_PER_SPAN:
        # In thirds, since the middle of an S lies on its chord.
        places = np.linspace(0, len(breaks) - 1, 3 * steps * (len(breaks) - 1) + 1)
        parameters = np.interp(places, np.arange(len(breaks)), breaks)
        points = _de_boor(weighted, knots, degree, parameters)
        starts, ends = points[:-1:3], points[3::3]
        strays = np.concatenate([points[n::3] - starts - (ends - starts) * n / 3 for n in (1, 2)])
        if np.linalg.norm(strays, axis=1).max() <= deflection:
            break
    return points[::3], parameters[::3]


def _de_boor(weighted: np.ndarray, knots: np.ndarray, degree: int, parameters: np.ndarray) -> np.ndarray:
    spans = np.clip(np.searchsorted(knots, parameters, "right") - 1, degree, len(weighted) - 1)
    points = [weighted[spans - degree + index] for index in range(degree + 1)]
    for level in range(1, degree + 1):
        for index in range(degree, level - 1, -1):
            low, high = knots[spans + index - degree], knots[spans + index + 1 - level]
            share = ((parameters - low) / np.where(high > low, high - low, 1))[:, None]
            points[index] = (1 - share) * points[index - 1] + share * points[index]
    return points[degree][:, :3] / points[degree][:, 3:]

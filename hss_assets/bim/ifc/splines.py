"""Points along a B-spline or Bézier curve, rational or not."""

import numpy as np

from hss_assets.bim.ifc.source import Entity, optional

_STEPS_PER_SPAN = (1, 2, 4, 8, 16, 32, 64, 128)
_SHARE_OF_SIZE = 1 / 2000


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

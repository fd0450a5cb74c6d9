"""Daily use = base + slope · heating degree days + slope · cooling degree days, as CalTRACK has it.

Each balance point is found by search, and a slope is kept only where it explains enough to pay for itself.
"""

from dataclasses import dataclass

import numpy as np

_HEATING_BELOW = np.arange(5, 22.1, 0.5)
_COOLING_ABOVE = np.arange(12, 28.1, 0.5)
_LEAST_DEGREE_DAYS, _LEAST_DAYS_WITH_ANY = 10, 10
_LEAST_SPARE_PERIODS = 3
_WEEK = 7
_LIMITS = {False: (0.2, 0.6, 0.5), True: (0.15, 0.4, 0.75)}
"""By whether it is of bills, which even out the noise of days and can fit by chance."""
_MOST_BILLS = 60


def is_good(cv_rmse: float, r2: float, periods: int) -> bool:
    """Use that hardly varies needs no explaining. Use that does must mostly follow the model."""
    steady, noisy, explained = _LIMITS[periods <= _MOST_BILLS]
    return cv_rmse <= steady or (cv_rmse <= noisy and r2 >= explained)


@dataclass(frozen=True)
class Fit:
    bases: np.ndarray
    """kWh a day, for each day of the week."""
    heating: tuple[float, float] | None
    """The balance point in °C, and the kWh for each degree day."""
    cooling: tuple[float, float] | None
    periods: int
    mean: float
    rmse: float
    r2: float

    @property
    def cv_rmse(self) -> float:
        return self.rmse / self.mean

    def expected(self, celsius: np.ndarray, weekdays: np.ndarray) -> np.ndarray:
        kwh = self.bases[weekdays]
        if self.heating:
            kwh = kwh + self.heating[1] * np.maximum(self.heating[0] - celsius, 0)
        if self.cooling:
            kwh = kwh + self.cooling[1] * np.maximum(celsius - self.cooling[0], 0)
        return np.maximum(kwh, 0)


def fit(kwh: np.ndarray, celsius: np.ndarray, weekdays: np.ndarray, bills: np.ndarray | None) -> Fit | None:
    """The arrays have a value for each day that is known. `bills` numbers the periods, if they are longer."""
    degrees = np.maximum(np.hstack([_HEATING_BELOW - celsius[:, None], celsius[:, None] - _COOLING_ABOVE]), 0)
    is_felt = (degrees.sum(axis=0) >= _LEAST_DEGREE_DAYS) & (
        (degrees > 0).sum(axis=0) >= _LEAST_DAYS_WITH_ANY
    )
    table, weights, kinds = np.column_stack([degrees, kwh]), np.ones(len(kwh)), weekdays
    if bills is not None:
        starts = np.flatnonzero(np.diff(bills, prepend=-1))
        weights = np.diff(starts, append=len(bills)).astype(float)
        table, kinds = np.add.reduceat(table, starts) / weights[:, None], np.zeros(len(starts), int)
    count, members = len(table), np.equal.outer(np.arange(kinds.max(initial=0) + 1), kinds) * weights
    if count - len(members) < _LEAST_SPARE_PERIODS or not members.any(axis=1).all() or kwh.mean() <= 0:
        return None
    # With each kind of day's mean taken out, one or two slopes are all that is left to solve for.
    means = np.einsum("kd,dc->kc", members, table) / members.sum(axis=1)[:, None]
    centred = table - means[kinds]
    # Not by BLAS, whose threads cost ten times the work of so small a product on a busy machine.
    products = np.einsum("da,db->ab", centred * weights[:, None], centred)
    floor = 1e-12 * weights.sum() * kwh.mean() ** 2
    choices = [
        (columns, slopes, max(squares, 0), len(members) + 2 * len(columns))
        for columns, slopes, squares in _best_slopes(products, is_felt)
        if count - len(members) - 2 * len(columns) >= _LEAST_SPARE_PERIODS
    ]
    # By the Bayesian information criterion.
    columns, slopes, squares, parameters = min(
        choices, key=lambda choice: count * np.log(choice[2] + floor) + choice[3] * np.log(count)
    )
    bases = means[:, -1] - means[:, columns] @ slopes
    points = np.concatenate([_HEATING_BELOW, _COOLING_ABOVE])
    terms = {
        c < len(_HEATING_BELOW): (float(points[c]), float(s)) for c, s in zip(columns, slopes, strict=True)
    }
    variance = np.average((table[:, -1] - kwh.mean()) ** 2, weights=weights)
    residual = squares / weights.sum() * count / (count - parameters)
    r2 = 1 - residual * (count - 1) / count / variance if variance * weights.sum() > floor else 1
    return Fit(
        np.resize(bases, _WEEK),
        terms.get(True),
        terms.get(False),
        count,
        kwh.mean(),
        residual**0.5,
        max(r2, 0),
    )


def _best_slopes(products: np.ndarray, is_felt: np.ndarray) -> list[tuple[list[int], np.ndarray, float]]:
    """With no slope, with heating, with cooling, and with both: its columns, slopes and squared residuals."""
    total, with_use, own = products[-1, -1], products[-1, :-1], products.diagonal()[:-1]
    found = [(list[int](), np.empty(0), total)]
    heating, cooling = slice(0, len(_HEATING_BELOW)), slice(len(_HEATING_BELOW), len(own))
    with np.errstate(all="ignore"):
        alone = np.where(is_felt & (own > 1e-9), with_use / own, np.nan)
        for side in (heating, cooling):
            explained = np.where(alone[side] > 0, alone[side] * with_use[side], 0)
            if explained.any():
                best = side.start + int(explained.argmax())
                found.append(([best], alone[[best]], total - explained.max()))
        cross, h, c = products[heating, cooling], with_use[heating, None], with_use[cooling]
        both = own[heating, None] * own[cooling]
        determinant = both - cross**2
        warm, cold = (
            (h * own[cooling] - c * cross) / determinant,
            (c * own[heating, None] - h * cross) / determinant,
        )
    is_sound = (
        (warm > 0) & (cold > 0) & (determinant > 1e-9 * both) & (_HEATING_BELOW[:, None] <= _COOLING_ABOVE)
    )
    is_sound &= is_felt[heating, None] & is_felt[cooling]
    if is_sound.any():
        explained = np.where(is_sound, np.nan_to_num(warm) * h + np.nan_to_num(cold) * c, 0)
        at = np.unravel_index(explained.argmax(), explained.shape)
        found.append(
            ([int(at[0]), cooling.start + int(at[1])], np.array([warm[at], cold[at]]), total - explained[at])
        )
    return found

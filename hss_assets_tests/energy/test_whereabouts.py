"""Whatever the providers say of where a meter is, sharing it out neither adds nor loses anything."""

import numpy as np
import pytest
from pytest import approx

from hss_assets.energy.years.whereabouts import Whereabouts

HOURS = 2000


def in_stretches(chance, known):
    """Bills and runs of hourly figures, with gaps, zeros and credits."""
    hourly = np.full(HOURS, np.nan)
    for own in np.split(np.arange(HOURS), np.sort(chance.integers(0, HOURS, 8))):
        if chance.random() < known:
            hourly[own] = chance.choice([-1, 0, 1, 1, 5]) * chance.random(chance.choice([1, len(own)]))
    return hourly


@pytest.mark.parametrize("seed", range(50))
def test_the_places_have_all_of_the_energy_and_the_cost(seed):
    chance = np.random.default_rng(seed)
    guides = [np.stack([in_stretches(chance, 0.4) for _ in range(3)]) for _ in range(2)]
    where = Whereabouts(guides, np.arange(0, HOURS, 720), 720)
    kwh, cost = in_stretches(chance, chance.choice([0, 0.8])), in_stretches(chance, 0.8)
    energy, costs = where.energy_shares(kwh), where.cost_shares(kwh, cost)
    assert np.nansum(energy, axis=0) == approx(np.ones(HOURS))
    for year in (slice(720), slice(720, None)):
        assert np.nansum((costs * cost)[:, year]) == approx(np.nansum(cost[year]))
    assert min(np.nanmin(energy), np.nanmin(costs)) >= 0

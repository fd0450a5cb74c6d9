"""The seeds of a test that plays random histories. HISTORIES sets their number."""

import os

import pytest


def seeds(count):
    """`make test` plays the first, and `make test-long` the others."""
    count = int(os.environ.get("HISTORIES", count))
    return [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, count))]

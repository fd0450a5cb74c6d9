"""Logs and progress bars on standard error. A bar shows only on a terminal, when the work takes a while."""

import logging
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def show_logs() -> None:
    logger = logging.getLogger("hss_assets")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)


def announce(text: str) -> None:
    """A line for the console of `hss up`, where Dagster has taken the log over."""
    with suppress(OSError):
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr, flush=True)


def bar(description: str, total: float | None = None, unit: str = "file", items: Any = None) -> Any:
    """A tqdm bar, to use in a `with` block and advance with `update`. The unit "B" counts bytes."""
    from tqdm import tqdm

    return tqdm(
        items,
        desc=description,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        disable=None,
        delay=0.5,
        leave=False,
    )


def track(items: Iterable[T], description: str, total: int | None = None, unit: str = "file") -> Iterable[T]:
    return bar(description, total, unit, items)

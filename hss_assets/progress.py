"""Progress bars on standard error, shown only on a terminal and only when the work takes a while."""

from collections.abc import Iterable
from typing import Any, TypeVar

T = TypeVar("T")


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

"""Lets two steps of a pipeline work at once."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """Yield `items`, of which none is None, while another thread makes the next."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def ahead_if_many(items: Iterator[T]) -> Iterator[T]:
    """Starts no thread for a single item."""
    first = list(islice(items, 2))
    yield from ahead(chain(first, items)) if len(first) > 1 else first

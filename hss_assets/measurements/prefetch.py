"""Lets two steps of a pipeline work at once."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")


def prefetch(items: Iterator[T], count: int = 1) -> Generator[T, None, None]:
    """Yield `items`, of which none is None, while another thread makes the next `count`."""
    pool = ThreadPoolExecutor(1)
    try:
        coming = deque(pool.submit(next, items, None) for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


def prefetch_if_many(items: Iterator[T]) -> Iterator[T]:
    """Starts no thread for a single item."""
    first = list(islice(items, 2))
    yield from prefetch(chain(first, items)) if len(first) > 1 else first

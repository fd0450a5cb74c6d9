"""Array operations on runs: many short lists laid end to end."""

import numpy as np


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Where each run begins, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def ranges(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`arange(first, first + count)` for each pair, end to end."""
    starts = starts_of(counts)
    return np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])


def groups(keys: np.ndarray) -> list[np.ndarray]:
    """The rows of each distinct key, in the order of the keys."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def divide_space(centres: np.ndarray, weights: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows of up to `count` compact cells of about equal weight, each in ascending order."""

    def divide(rows: np.ndarray, count: int) -> list[np.ndarray]:
        if count <= 1 or len(rows) == 1:
            return [np.sort(rows)]
        points = centres[rows]
        axis = np.argmax([np.ptp(points[:, axis]) for axis in range(3)])
        rows = rows[np.argsort(points[:, axis], kind="stable")]
        total = np.cumsum(weights[rows])
        first = count // 2
        cut = np.clip(np.searchsorted(total, total[-1] * first / count, "right"), 1, len(rows) - 1)
        return divide(rows[:cut], first) + divide(rows[cut:], count - first)

    return divide(np.arange(len(centres)), count)


def number_alike(keys: list[np.ndarray]) -> np.ndarray:
    """One number for all the rows that agree in every 64-bit key, by sorting a hash of them."""
    hashes = np.zeros(len(keys[0]), np.uint64)
    for key in keys:
        hashes ^= key.view(np.uint64)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0xD6E8FEB86659FD93)
    order = np.argsort(hashes)
    ordered = hashes[order]
    numbers = np.zeros(len(order), np.intp)
    numbers[order[1:]] = np.cumsum(ordered[1:] != ordered[:-1])
    return numbers

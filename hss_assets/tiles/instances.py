"""Finding the parts that are worth drawing as instances, and their translation, rotation and scale."""

import numpy as np

from hss_assets.tiles.arrays import groups

# Each set of instances costs a draw call and a kilobyte of JSON: a few copies of a large shape pay for
# that, or many copies of a small one.
_LEAST_TRIANGLES_SAVED = 400
_ALWAYS_WORTH_COPIES = 8


def repeated_sets(keys: np.ndarray, triangle_counts: np.ndarray, eligible: np.ndarray) -> list[np.ndarray]:
    """The rows of each set of eligible parts with one key that is large enough to pay."""
    rows = np.flatnonzero(eligible)
    _, set_of, sizes = np.unique(keys[rows], return_inverse=True, return_counts=True)
    saved = (sizes[set_of] - 1) * triangle_counts[rows]
    rows = rows[(saved >= _LEAST_TRIANGLES_SAVED) | (sizes[set_of] >= _ALWAYS_WORTH_COPIES)]
    return [rows[members] for members in groups(keys[rows])]


def decompose(linear: np.ndarray, extents: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Quaternions and scales for (n, 3, 3) matrices, and the matrices that those two really give.

    A sheared or mirrored matrix has no such form, and so comes back changed. A map's scale shears every
    tilted part a little, so the axis along which the shape's `extents` come out longest is kept exact.
    """
    scales = np.linalg.norm(linear, axis=1)
    longest_first = np.argsort(-scales * extents, axis=1)[:, None]
    axes, triangle = np.linalg.qr(np.take_along_axis(linear, longest_first, axis=2))
    axes *= np.where(np.einsum("nii->ni", triangle) < 0, -1, 1)[:, None]
    axes = np.take_along_axis(axes, np.argsort(longest_first, axis=2), axis=2)
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = axes.transpose(1, 2, 0)
    # Each row is the quaternion times one of its own components; the longest row is the most exact.
    multiples = np.array(
        [
            [1 + xx - yy - zz, xy + yx, xz + zx, zy - yz],
            [xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx],
            [xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy],
            [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
        ]
    )
    quaternions = multiples[np.einsum("iin->in", multiples).argmax(axis=0), :, np.arange(len(linear))]
    quaternions /= np.linalg.norm(quaternions, axis=1, keepdims=True)
    return quaternions, scales, rotation_matrices(quaternions) * scales[:, None]


def rotation_matrices(quaternions: np.ndarray) -> np.ndarray:
    """(n, 3, 3) for (n, 4) in glTF's order, x, y, z, w, of any length."""
    x, y, z, w = quaternions.T / np.maximum(np.linalg.norm(quaternions, axis=1), 1e-30)
    rotations = 2 * np.array(
        [
            [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
            [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
            [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
        ]
    )
    return rotations.transpose(2, 0, 1)

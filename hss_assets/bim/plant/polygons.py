"""Cutting an OBJ file's faces into triangles."""

import numpy as np

from hss_assets.tiles.arrays import ranges, starts_of


def triangulate(
    positions: np.ndarray, corners: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Triangles as rows of `corners`, and each one's face. Face i has `sizes[i]` corners, three or more."""
    firsts = starts_of(sizes)[:-1]
    faces = np.repeat(np.arange(len(sizes)), sizes - 2)
    seconds = ranges(firsts + 1, sizes - 2)
    fans = np.column_stack([firsts[faces], seconds, seconds + 1])

    # A fan covers its polygon exactly when none of its triangles is folded back.
    rows = np.flatnonzero(sizes[faces] > 3)
    a, b, c = (positions[corners[fans[rows, corner]]] for corner in range(3))
    crossed = np.cross(b - a, c - a)
    normals = np.column_stack([np.bincount(faces[rows], axis, len(sizes)) for axis in crossed.T])
    own = normals[faces[rows]]
    folded = np.unique(faces[rows][np.sum(crossed * own, axis=1) < -1e-9 * np.sum(own * own, axis=1)])
    if not len(folded):
        return fans, faces
    triangles, owners = _cut_concave(positions, corners, firsts[folded], sizes[folded], normals[folded])
    kept = ~np.isin(faces, folded[owners])
    return np.concatenate([fans[kept], triangles]), np.concatenate([faces[kept], folded[owners]])


def _cut_concave(
    positions: np.ndarray, corners: np.ndarray, firsts: np.ndarray, sizes: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Faces that cross themselves give no triangles here, and so keep their fans."""
    import shapely

    rows, owners = ranges(firsts, sizes), np.repeat(np.arange(len(sizes)), sizes)
    axes = (np.abs(normals).argmax(axis=1)[:, None] + np.arange(1, 3)) % 3
    flat = np.take_along_axis(positions[corners[rows]], axes[owners], axis=1)
    # Each corner's row rides along as its height, which says what corner a triangle's point is.
    polygons = shapely.polygons(shapely.linearrings(np.column_stack([flat, rows]), indices=owners))
    # OBJ has no holes, so exporters lead the outline in to each hole and back, which this undoes.
    polygons = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    pieces, owners = shapely.get_parts(shapely.constrained_delaunay_triangles(polygons), return_index=True)
    points = shapely.get_coordinates(pieces, include_z=True).reshape(-1, 4, 3)[:, :3]
    found = np.clip(np.nan_to_num(points[..., 2]), 0, len(corners) - 1).astype(np.int64)
    named = np.take_along_axis(positions[corners[found]], axes[owners, None], axis=2)
    sound = ~np.isin(owners, owners[(named != points[..., :2]).any(axis=(1, 2))])
    triangles, owners = found[sound], owners[sound]
    a, b, c = (positions[corners[triangles[:, corner]]] for corner in range(3))
    backwards = np.sum(np.cross(b - a, c - a) * normals[owners], axis=1) < 0
    triangles[backwards] = triangles[backwards, ::-1]
    return triangles, owners

"""A Wavefront OBJ file as a scene: its objects and groups, their faces and their materials."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hss_assets.bim.notices import Notice
from hss_assets.bim.plant.images import lost_textures, usable
from hss_assets.bim.plant.mtl import Material, read_libraries
from hss_assets.bim.plant.obj_text import Statements, read_obj_bytes, read_statements
from hss_assets.bim.plant.scene import Node, Scene
from hss_assets.bim.plant.settings import Axes
from hss_assets.tiles.arrays import ranges, starts_of
from hss_assets.tiles.meshes import Meshes, Texture
from hss_assets.wording import first_few

_UNIT_NAMES = {
    "mm": "mm|millimet(?:er|re)s?",
    "cm": "cm|centimet(?:er|re)s?",
    "m": "m|met(?:er|re)s?",
    "in": r"inch(?:es)?|in(?=\W*$)",
    "us-ft": r"(?:us.)?survey.f(?:ee|oo)t|us.f(?:ee|oo)?t",
    "ft": "ft|feet|foot",
}
_UNSTYLED = [0.6, 0.6, 0.6]
_REPEAT, _CLAMP = 10497, 33071


def parse_obj(path: Path, folder: Path) -> Scene:
    data = read_obj_bytes(path)
    libraries = read_libraries(data, path, folder)
    text = read_statements(data)
    unit = _stated_unit(data[:4096].decode(errors="replace"))
    del data

    pools, corners = text.pools, text.corners
    positions = pools["v"][:, :3]
    triangles, owners = triangulate(positions, corners["v"], text.face_sizes)
    parts, face_parts = _parts(text)
    triangles = triangles[np.argsort(face_parts[owners], kind="stable")]
    nodes, part_nodes = _nodes(parts, path.stem)
    materials = [libraries.materials.get(name, Material()) for name in parts["usemtl"]]
    textures, part_textures, lost = _textures(materials if len(pools["vt"]) else [])

    attributes: dict[str, Any] = {
        "positions": positions[corners["v"]],
        "triangles": triangles.astype(np.uint32),
    }
    if len(pools["vn"]):
        attributes["normals"] = _picked(pools["vn"], corners["vn"])
    if textures:
        corner_parts = np.repeat(face_parts, text.face_sizes)
        scales, offsets = np.array([(m.uv_scale, m.uv_offset) for m in materials], np.float32).transpose(
            1, 0, 2
        )
        uvs = _picked(pools["vt"], corners["vt"]) * scales[corner_parts] + offsets[corner_parts]
        uvs[:, 1] = 1 - uvs[:, 1]
        part_textures[np.bincount(corner_parts, corners["vt"] >= 0) == 0] = -1
        attributes |= {"uvs": uvs, "part_textures": part_textures, "textures": textures}
    if (colours := _vertex_colours(pools["v"][:, 3:])) is not None:
        attributes["vertex_colours"] = colours[corners["v"]]
    meshes = Meshes(
        **attributes,
        shape_starts=starts_of(np.bincount(face_parts[owners])),
        part_features=part_nodes,
        part_colours=_part_colours(materials, part_textures, painted=colours is not None),
        feature_ids=np.arange(len(nodes)),
    )

    notices = lost_textures(lost)
    undefined = [
        name
        for name in parts["usemtl"].drop_nulls().unique(maintain_order=True)
        if name not in libraries.materials
    ]
    if libraries.missing:
        message = f"Its colours are lost, because the group's folder lacks {first_few(libraries.missing)}."
        notices.append(Notice("meshing", message))
    elif undefined and libraries.files:
        notices.append(
            Notice("meshing", f"These materials are not defined, and drawn grey: {first_few(undefined)}.")
        )
    if others := text.others.filter(pl.col("kind").is_in(["l", "p", "curv", "surf"])).height:
        notices.append(
            Notice("meshing", f"Only faces are drawn, not its {others:,} points, lines or free-form shapes.")
        )
    return Scene(nodes, meshes, Axes(unit=unit), notices)


def _stated_unit(head: str) -> Any:
    """A name such as "# object Unit FT-101" states none."""
    for unit, names in _UNIT_NAMES.items():
        stated = rf"^\W*#.*\bunits?\b(?:\W|are|is|in(?= ))*(?:{names})\b(?![ _-]?\d)"
        if any(re.match(stated, line, re.IGNORECASE) for line in head.splitlines()):
            return unit
    return None


def _parts(text: Statements) -> tuple[pl.DataFrame, np.ndarray]:
    """The parts, and each face's. A part is all the faces of one object and group that have one material.

    A group may be taken up again by its name, but every `o` starts an object: many may be called "Pipe".
    """
    kind, name = pl.col("kind"), pl.col("rest").fill_null("").str.strip_chars()
    in_force = text.others.select(
        *(pl.when(kind == key).then(name).forward_fill().alias(key) for key in ("o", "usemtl")),
        g=pl.when(kind == "g").then(name).when(kind == "o").then(pl.lit("")).forward_fill(),
        object=(kind == "o").cum_sum(),
    )
    statements, face_runs = np.unique(
        np.searchsorted(text.others["line"].to_numpy(), text.face_lines), return_inverse=True
    )
    runs = pl.concat([in_force.clear(1), in_force])[statements]
    parts = runs.unique(maintain_order=True).with_row_index("part")
    run_parts = runs.join(parts, runs.columns, "left", nulls_equal=True, maintain_order="left")["part"]
    return parts, run_parts.to_numpy()[face_runs]


def _picked(pool: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Row -1 gives zeros."""
    padded = np.vstack([np.nan_to_num(pool, posinf=0, neginf=0), np.zeros(pool.shape[1])])
    return padded.astype(np.float32)[rows]


def _nodes(parts: pl.DataFrame, file_name: str) -> tuple[list[Node], np.ndarray]:
    """Objects, with their groups below them, and each part's node."""
    nodes: list[Node] = []
    rows: dict[tuple[int, int, str], int] = {}
    part_nodes = []
    for number, *names in parts.select("object", "o", "g").iter_rows():
        row = -1
        given = dict.fromkeys(name for name in names if name and name not in ("default", "(null)"))
        for name in given or [file_name]:
            if (number, row, name) not in rows:
                rows[number, row, name] = len(nodes)
                nodes.append(Node(name, row))
            row = rows[number, row, name]
        part_nodes.append(row)
    return nodes, np.array(part_nodes)


def _textures(materials: list[Material]) -> tuple[list[Texture], np.ndarray, list[str]]:
    textures: list[Texture] = []
    rows: dict[tuple[Path | None, str | None, bool], int] = {}
    lost = []
    keys = [(material.image, material.image_name, material.clamped) for material in materials]
    for key in dict.fromkeys(keys):
        image, name, clamped = key
        wrap = _CLAMP if clamped else _REPEAT
        texture = usable(Texture(image.read_bytes(), (wrap, wrap), "MASK")) if image else None
        rows[key] = len(textures) if texture else -1
        if texture:
            textures.append(texture)
        elif name:
            lost.append(name)
    return textures, np.array([rows[key] for key in keys], np.int64), lost


def _vertex_colours(rgb: np.ndarray) -> np.ndarray | None:
    painted = np.isfinite(rgb).all(axis=1)
    if not painted.any():
        return None
    colours = np.full((len(rgb), 4), 255, np.uint8)
    colours[painted, :3] = np.rint(np.clip(rgb[painted] * (1 if rgb[painted].max() > 1.01 else 255), 0, 255))
    return colours


def _part_colours(materials: list[Material], part_textures: np.ndarray, painted: bool) -> np.ndarray:
    plain = [1.0, 1.0, 1.0] if painted else _UNSTYLED
    colours = np.array([(*(material.colour or plain), material.alpha) for material in materials])
    # Modellers replace `Kd` by its image, and write any colour there, often black.
    colours[np.flatnonzero(part_textures >= 0), :3] = 1
    return colours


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

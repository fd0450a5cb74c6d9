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
from hss_assets.bim.plant.polygons import triangulate
from hss_assets.bim.plant.scene import Node, Scene
from hss_assets.bim.plant.settings import Axes
from hss_assets.tiles.arrays import starts_of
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

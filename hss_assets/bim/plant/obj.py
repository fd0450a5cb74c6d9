"""A Wavefront OBJ file, parsed a whole column at a time."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hss_assets.bim.notices import Notice, first_few
from hss_assets.bim.plant.images import lost_textures, usable
from hss_assets.bim.plant.mtl import Material, read_libraries
from hss_assets.bim.plant.polygons import triangulate
from hss_assets.bim.plant.scene import Node, Scene
from hss_assets.bim.plant.settings import Axes
from hss_assets.errors import InputError
from hss_assets.tiles.arrays import starts_of
from hss_assets.tiles.meshes import Meshes, Texture

_UNIT_NAMES = {
    "mm": "mm|millimet(?:er|re)s?",
    "cm": "cm|centimet(?:er|re)s?",
    "m": "m|met(?:er|re)s?",
    "in": "inch(?:es)?",
    "ft": "ft|feet|foot",
}
_UNSTYLED = [0.6, 0.6, 0.6]
_REPEAT, _CLAMP = 10497, 33071
_VERTEX_KINDS = ("v", "vt", "vn")


def parse_obj(path: Path, folder: Path) -> Scene:
    data = path.read_bytes()
    libraries = read_libraries(data, path, folder)
    lines = _statements(data)
    unit = _stated_unit(data[:4096].decode(errors="replace"))
    del data

    faces = _faces(lines)
    if faces.is_empty():
        raise InputError("It holds no faces: it is empty, cut short, or no OBJ text. Export it as a mesh.")
    vertices = _numbers(lines, "v", 6)
    pools = {"v": vertices[:, :3], "vt": _numbers(lines, "vt", 2), "vn": _numbers(lines, "vn", 3)}
    corners = _corners(faces, {kind: len(pool) for kind, pool in pools.items()})
    triangles, owners = triangulate(pools["v"], corners["v"], faces["size"].to_numpy().astype(np.int64))

    # A part is all the faces of one object and group that have one material.
    keys = ["o", "g", "usemtl"]
    parts = faces.select(keys).unique(maintain_order=True).with_row_index("part")
    face_parts = (
        faces.select(keys)
        .join(parts, keys, "left", nulls_equal=True, maintain_order="left")["part"]
        .to_numpy()
    )
    triangles = triangles[np.argsort(face_parts[owners], kind="stable")]
    nodes, part_nodes = _nodes(parts, path.stem)
    materials = [libraries.materials.get(name, Material()) for name in parts["usemtl"]]
    textures, part_textures, lost = _textures(materials if len(pools["vt"]) else [])

    attributes: dict[str, Any] = {
        "positions": pools["v"][corners["v"]],
        "triangles": triangles.astype(np.uint32),
    }
    if len(pools["vn"]):
        attributes["normals"] = _picked(pools["vn"], corners["vn"])
    if textures:
        corner_parts = np.repeat(face_parts, faces["size"].to_numpy())
        scales, offsets = np.array([(m.uv_scale, m.uv_offset) for m in materials], np.float32).transpose(
            1, 0, 2
        )
        uvs = _picked(pools["vt"], corners["vt"]) * scales[corner_parts] + offsets[corner_parts]
        uvs[:, 1] = 1 - uvs[:, 1]
        part_textures[np.bincount(corner_parts, corners["vt"] >= 0) == 0] = -1
        attributes |= {"uvs": uvs, "part_textures": part_textures, "textures": textures}
    if (colours := _vertex_colours(vertices[:, 3:])) is not None:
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
    if others := lines.filter(pl.col("kind").is_in(["l", "p", "curv", "surf"])).height:
        notices.append(
            Notice("meshing", f"Only faces are drawn, not its {others:,} points, lines or free-form shapes.")
        )
    return Scene(nodes, meshes, Axes(unit=unit), notices)


def _statements(data: bytes) -> pl.DataFrame:
    """Each line's number, first word and the rest."""
    text = data.decode("utf-8-sig", "replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\\\n" in text:
        # A comment or a name may end in a Windows path's backslash, so only numbers are continued.
        continued = re.compile(r"^[ \t]*(?:f|v[tn]?)\s(?:.*\\\n)+.*", re.MULTILINE)
        text = continued.sub(lambda match: match[0].replace("\\\n", " ") + "\n" * match[0].count("\n"), text)
    line = pl.col("text").str.replace_all("\t", " ", literal=True).str.strip_chars().str.splitn(" ", 2)
    return (
        pl.DataFrame({"text": pl.Series([text]).str.split("\n")[0]})
        .with_row_index("line", 1)
        .select("line", line.struct.rename_fields(["kind", "rest"]).struct.unnest())
    )


def _stated_unit(head: str) -> Any:
    for unit, names in _UNIT_NAMES.items():
        if re.search(
            rf"^\W*#.*\bunits?\b(?:\W|are|is|in(?= ))*(?:{names})\b", head, re.IGNORECASE | re.MULTILINE
        ):
            return unit
    return None


def _words(text: pl.Expr) -> pl.Expr:
    return (
        text.fill_null("")
        .str.splitn("#", 2)
        .struct[0]
        .str.replace_all("  +", " ")
        .str.strip_chars()
        .str.split(" ")
    )


def _numbers(lines: pl.DataFrame, kind: str, wanted: int) -> np.ndarray:
    """(lines, wanted), with NaN where a line has fewer. Some exporters write a decimal comma."""
    own = lines.filter(pl.col("kind") == kind)
    words = own.select(_words(pl.col("rest").str.replace_all(",", ".", literal=True))).to_series()
    columns = [words.list.get(place, null_on_oob=True) for place in range(wanted)]
    numbers = np.column_stack([column.cast(pl.Float64, strict=False).to_numpy() for column in columns])
    # Exporters write "nan" for the normal of a face without area, and that does no harm.
    if kind == "v" and len(broken := np.flatnonzero(~np.isfinite(numbers[:, :3]).all(axis=1))):
        line, _, rest = own.row(int(broken[0]))
        raise InputError(f"Line {line:,} should hold 3 numbers, not '{(rest or '')[:60]}'. Export it again.")
    return numbers


def _faces(lines: pl.DataFrame) -> pl.DataFrame:
    """Each face's corners, with the names and the numbers of vertices that stand before it."""
    kind, name = pl.col("kind"), pl.col("rest").fill_null("").str.strip_chars()
    group = pl.when(kind == "g").then(name).when(kind == "o").then(pl.lit(""))
    faces = (
        lines.with_columns(
            *((kind == vertex).cum_sum().cast(pl.Int64).alias(vertex) for vertex in _VERTEX_KINDS),
            *(pl.when(kind == key).then(name).forward_fill().alias(key) for key in ("o", "usemtl")),
            g=group.forward_fill(),
        )
        .filter(kind == "f")
        .with_columns(corners=_words(pl.col("rest")))
        .with_columns(size=pl.col("corners").list.len())
    )
    if len(short := faces.filter(pl.col("size") < 3)):
        raise InputError(
            f"The face on line {short['line'][0]:,} has fewer than three corners. Export it again."
        )
    return faces


def _corners(faces: pl.DataFrame, counts: dict[str, int]) -> dict[str, np.ndarray]:
    """For each kind of vertex data, each corner's row, or -1."""
    fields = faces["corners"].explode().str.split_exact("/", 2).struct.unnest()
    owners = np.repeat(np.arange(len(faces)), faces["size"].to_numpy())
    corners = {}
    for kind, field in zip(_VERTEX_KINDS, fields, strict=True):
        # Some exporters refer to normals or texture coordinates and write none, or write 0 for none.
        if kind != "v" and not counts[kind]:
            continue
        numbers = field.cast(pl.Int64, strict=False).fill_null(0).to_numpy()
        rows = np.where(numbers < 0, faces[kind].to_numpy()[owners] + numbers, numbers - 1)
        wrong = ((rows < 0) | (rows >= counts[kind])) & ((numbers != 0) | (kind == "v"))
        if wrong.any():
            line = faces["line"][int(owners[wrong][0])]
            raise InputError(
                f"The face on line {line:,} uses a '{kind}' that the file lacks. Export it again."
            )
        corners[kind] = rows
    return corners


def _picked(pool: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Row -1 gives zeros."""
    return np.vstack([np.nan_to_num(pool, posinf=0, neginf=0), np.zeros(pool.shape[1])]).astype(np.float32)[
        rows
    ]


def _nodes(parts: pl.DataFrame, file_name: str) -> tuple[list[Node], np.ndarray]:
    """Objects, with their groups below them, and each part's node."""
    nodes: list[Node] = []
    rows: dict[tuple[int, str], int] = {}
    part_nodes = []
    for names in parts.select("o", "g").iter_rows():
        row = -1
        for name in dict.fromkeys(name for name in names if name and name not in ("default", "(null)")) or [
            file_name
        ]:
            if (row, name) not in rows:
                rows[row, name] = len(nodes)
                nodes.append(Node(name, row))
            row = rows[row, name]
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

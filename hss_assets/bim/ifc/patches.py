"""Items that are coloured face by face, split into one item for each colour."""

from collections import defaultdict
from collections.abc import Iterable

from hss_assets.bim.ifc.jobs import Job, StepWriter, references
from hss_assets.bim.ifc.source import Entity
from hss_assets.bim.ifc.styles import Colour, Styles, make_colour

Patch = tuple[Job, Colour | None]

# More colours than this are a scan or a heat map, which is drawn in the commonest of them.
_MOST_COLOURS = 64


def split_by_colour(item: Entity, styles: Styles, step: StepWriter, *, whole: bool = False) -> list[Patch]:
    """With `whole`, or where one colour covers all, the item itself comes back in its commonest colour."""
    colour_map = styles.colour_maps.get(item.id())
    faces = _indexed_faces(item, colour_map) if colour_map else _styled_faces(item, styles)
    if whole or not 1 < len(faces) <= _MOST_COLOURS:
        commonest = max(faces, key=lambda colour: len(faces[colour]), default=None)
        # A style says more than a colour map, which often leaves the transparency out.
        return [(Job(item.id(), item), None if colour_map and styles.of_item(item) else commonest)]
    return [(Job(_write_subset(item, subset, step), item), colour) for colour, subset in faces.items()]


def _indexed_faces(item: Entity, colour_map: Entity) -> dict[Colour | None, list[Entity]]:
    opacity = 1.0 if colour_map.Opacity is None else colour_map.Opacity
    colours = {number: make_colour(rgb, opacity) for number, rgb in enumerate(colour_map.Colours[0], 1)}
    faces = item.Faces if item.is_a("IfcPolygonalFaceSet") else item.CoordIndex
    numbers = iter(colour_map.ColourIndex)
    return _group((colours.get(next(numbers, 1)), face) for face in faces)


def _styled_faces(item: Entity, styles: Styles) -> dict[Colour | None, list[Entity]]:
    if not styles.styled_faces:
        return {}
    if item.is_a() in ("IfcFacetedBrep", "IfcAdvancedBrep"):
        shells = [item.Outer]
    elif item.is_a() in ("IfcShellBasedSurfaceModel", "IfcFaceBasedSurfaceModel"):
        shells = item[0]
    else:
        return {}
    return _group(
        (styles.of_item(face) if face.id() in styles.styled_faces else None, face)
        for shell in shells
        for face in shell.CfsFaces
    )


def _group(pairs: Iterable[tuple[Colour | None, Entity]]) -> dict[Colour | None, list[Entity]]:
    groups = defaultdict(list)
    for colour, face in pairs:
        groups[colour].append(face)
    return groups


def _write_subset(item: Entity, faces: list[Entity], step: StepWriter) -> int:
    if not item.is_a("IfcTessellatedFaceSet"):
        listed = references(face.id() for face in faces)
        if item.is_a("IfcAdvancedBrep"):
            return step.add(f"IFCADVANCEDBREP(#{step.add(f'IFCCLOSEDSHELL({listed})')})")
        return step.add(f"IFCSHELLBASEDSURFACEMODEL((#{step.add(f'IFCOPENSHELL({listed})')}))")
    points, order = item.Coordinates.id(), _integers(item.PnIndex) if item.PnIndex else "$"
    if item.is_a("IfcPolygonalFaceSet"):
        return step.add(f"IFCPOLYGONALFACESET(#{points},$,{references(face.id() for face in faces)},{order})")
    return step.add(f"IFCTRIANGULATEDFACESET(#{points},$,$,({','.join(map(_integers, faces))}),{order})")


def _integers(values: Iterable[int]) -> str:
    return f"({','.join(map(str, values))})"

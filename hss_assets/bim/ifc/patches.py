"""Items that are coloured face by face, split into one item for each colour."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from hss_assets.bim.ifc.jobs import Job, StepWriter, real, references
from hss_assets.bim.ifc.source import Entity, optional
from hss_assets.bim.ifc.styles import Colour, Styles, make_colour

Patch = tuple[Job, Colour | None]


def split_by_colour(item: Entity, styles: Styles, step: StepWriter) -> list[Patch]:
    """The patch with the most faces comes first. Where one colour covers all, it is the item itself."""
    colour_map = styles.colour_maps.get(item.id())
    faces = _indexed_faces(item, colour_map) if colour_map else _styled_faces(item, styles)
    if len(faces) < 2:
        # A style says more than a colour map, which often leaves the transparency out.
        only = None if colour_map and styles.of_item(item) else next(iter(faces), None)
        return [(Job(item.id(), item), only)]
    subsets = sorted(faces.items(), key=lambda subset: -len(subset[1]))
    if item.is_a("IfcTessellatedFaceSet"):
        points = item.Coordinates[0]
        points = [points[index - 1] for index in item.PnIndex] if optional(item, "PnIndex") else points
        return [(Job(_write_indexed(own, points, step), item), colour) for colour, own in subsets]
    return [(Job(_write_shell(item, own, step), item), colour) for colour, own in subsets]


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


def _write_shell(item: Entity, faces: list[Entity], step: StepWriter) -> int:
    listed = references(face.id() for face in faces)
    if item.is_a("IfcAdvancedBrep"):
        return step.add(f"IFCADVANCEDBREP(#{step.add(f'IFCCLOSEDSHELL({listed})')})")
    return step.add(f"IFCSHELLBASEDSURFACEMODEL((#{step.add(f'IFCOPENSHELL({listed})')}))")


def _write_indexed(faces: list[Entity], points: Sequence[Sequence[float]], step: StepWriter) -> int:
    """With only the points that it uses, since a scan may have thousands of colours."""
    used: dict[int, int] = {}

    def loop(indices: Iterable[int]) -> str:
        return _integers(used.setdefault(index, len(used) + 1) for index in indices)

    def polygon(face: Entity) -> int:
        if holes := optional(face, "InnerCoordIndices"):
            return step.add(
                f"IFCINDEXEDPOLYGONALFACEWITHVOIDS({loop(face[0])},({','.join(map(loop, holes))}))"
            )
        return step.add(f"IFCINDEXEDPOLYGONALFACE({loop(face[0])})")

    are_triangles = isinstance(faces[0], tuple)
    listed = f"({','.join(map(loop, faces))})" if are_triangles else references(map(polygon, faces))
    coordinates = ",".join(f"({','.join(map(real, points[index - 1]))})" for index in used)
    own = step.add(f"IFCCARTESIANPOINTLIST3D(({coordinates}){step.point_list_tail})")
    if are_triangles:
        return step.add(f"IFCTRIANGULATEDFACESET(#{own},$,$,{listed},$)")
    return step.add(f"IFCPOLYGONALFACESET(#{own},$,{listed},$)")


def _integers(values: Iterable[int]) -> str:
    return f"({','.join(map(str, values))})"

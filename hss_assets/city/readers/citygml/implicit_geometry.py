"""The faces of a CityGML `ImplicitGeometry`."""

from collections.abc import Callable

import msgspec
import numpy as np

from hss_assets.city.readers import templates
from hss_assets.city.readers.citygml.polygons import FaceCollector, Geometry
from hss_assets.city.readers.citygml.rings import point_text, to_points
from hss_assets.city.readers.model import NO_SURFACE, Building, Part
from hss_assets.city.readers.source import BadFile
from hss_assets.city.readers.xml_stream import HREF, Element

KIND = "ImplicitRepresentation"


def add_instance(
    building: Building, part: int, geometry: Geometry, target: Callable[[str], Element | None]
) -> None:
    holder = geometry.holder
    instance = holder[0] if len(holder) else target(holder.get(HREF))
    if instance is None:
        return
    shape = next(instance.iterchildren("{*}relativeGMLGeometry", "{*}relativeGeometry"), None)
    if shape is None:
        building.note("a template that lies in another file is not read")
        return
    matrix, anchor = _placement(building, instance)
    # A collector of its own, because the building's takes each polygon only once.
    template = Building(building.id, [Part(None, "", None, {})])
    FaceCollector(template, target).collect([[Geometry(1, KIND, shape, NO_SURFACE)]])
    points, sizes = to_points([template])
    rings = iter(np.split(templates.placed(building, points, matrix, anchor), np.cumsum(sizes)))
    is_mirrored = templates.is_mirroring(matrix)
    building.faces += [
        msgspec.structs.replace(
            face,
            part=part,
            surface=geometry.surface,
            rings=[" ".join(map(repr, next(rings).ravel().tolist())) for _ in face.rings],
            id=None,
            is_reversed=face.is_reversed != is_mirrored,
        )
        for face in template.faces
    ]
    templates.limit_faces(building)


def _placement(building: Building, instance: Element) -> tuple[list[float], np.ndarray]:
    try:
        words = instance.findtext("{*}transformationMatrix", "").split()
        matrix = np.array(words or templates.IDENTITY, float).reshape(16)
        anchor = " ".join(map(point_text, instance.iterchildren("{*}referencePoint")))
        return matrix.tolist(), np.array(anchor.split(), float).reshape(3)
    except ValueError:
        raise BadFile(
            f"line {instance.sourceline}: an ImplicitGeometry of building {building.id} needs a "
            "referencePoint with its coordinates, and 16 numbers in any transformationMatrix."
        ) from None

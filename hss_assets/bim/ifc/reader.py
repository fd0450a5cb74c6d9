"""An IFC file as a `Model`."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from hss_assets.bim.footprints import Footprints, find_footprints
from hss_assets.bim.ifc.geometry import read_geometry
from hss_assets.bim.ifc.matrices import Matrices
from hss_assets.bim.ifc.objects import read_data
from hss_assets.bim.ifc.position import read_georeference
from hss_assets.bim.ifc.properties import Properties
from hss_assets.bim.ifc.quantities import Quantities
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.source import MALFORMED, Entity, Source, as_text, open_source
from hss_assets.bim.ifc.units import ProjectUnits
from hss_assets.bim.model import ELEMENTS, Discipline, Model
from hss_assets.bim.notices import Notice
from hss_assets.errors import InputError

_STRUCTURE = ("IfcWall", "IfcSlab", "IfcRoof", "IfcColumn", "IfcBeam", "IfcMember", "IfcFooting", "IfcPile")
_FITTINGS = ("IfcDistributionElement", "IfcFurnishingElement", "IfcElectricalElement", "IfcEquipmentElement")


def read_ifc(path: Path, folder: Path | None = None, *, fast: bool = True) -> Model:
    """`folder` is not used: nothing that an IFC file refers to is opened."""
    with ThreadPoolExecutor(1) as thread:
        model, footprints = _read_or_refuse(open_source(path), thread, fast)
    return replace(model, footprints=footprints.result() if footprints else None)


def read_ifc_slowly(path: Path, folder: Path | None = None) -> Model:
    """With IfcOpenShell alone, for a file that has crashed or hung ifclite."""
    return read_ifc(path, fast=False)


def _read_or_refuse(source: Source, thread: Executor, fast: bool) -> tuple[Model, Future[Footprints] | None]:
    try:
        return _read(source, thread, fast)
    except MALFORMED as error:
        raise InputError(f"is not valid IFC ({error}). Export it again.") from error


def _read(source: Source, thread: Executor, fast: bool) -> tuple[Model, Future[Footprints] | None]:
    """What needs the interpreter is done here, while kernels and arrays are worked through beside it."""
    units = ProjectUnits(source.file)
    relations = Relations(source)
    matrices = Matrices(units.length_m)
    properties, quantities = Properties(source, relations, units), Quantities(source, relations, units)

    def prepare(products: Sequence[Entity]) -> None:
        properties.prepare(products)
        quantities.prepare(products)

    geometry = read_geometry(source, relations, matrices, units, prepare, fast=fast)
    products, meshes = geometry.products, geometry.meshes
    is_finite = np.isfinite(meshes.positions).all()
    footprints = thread.submit(find_footprints, meshes, len(products)) if is_finite else None
    own = properties.of(products)
    data = read_data(source, relations, matrices, units, geometry, properties, quantities)
    georeference, doubts = read_georeference(source.file, matrices, units.length_m)
    notices = [*source.notices(), *geometry.notices, *doubts, *relations.notices()]
    if products and not units.has_length:
        notices.append(Notice("placement", "names no unit of length, so its lengths were taken as metres."))
    columns = [
        [as_text(product[0]) for product in products],
        [as_text(product[2]) for product in products],
        [product.is_a() for product in products],
        [relations.storey_of(product) for product in products],
    ]
    elements = pa.table(columns, schema=ELEMENTS)
    return Model(
        elements, own, meshes, georeference, tuple(notices), discipline_of(products), data
    ), footprints


def discipline_of(products: Sequence[Entity]) -> Discipline:
    """Whose model a file is, to judge by the classes of its elements."""
    classes = [product.is_a() for product in products]
    counts, samples = Counter(classes), dict(zip(classes, products, strict=True))

    def count(*kinds: str) -> int:
        return sum(counts[name] for name, sample in samples.items() if any(map(sample.is_a, kinds)))

    if count("IfcWall", "IfcCurtainWall", "IfcPlate") and count("IfcDoor", "IfcWindow"):
        return "architecture"
    structure = count(*_STRUCTURE)
    # A services model may hold a few plinths and supports, and a house a great many fittings.
    if count(*_FITTINGS) > 10 * structure:
        return "services"
    return "structure" if structure else "other"

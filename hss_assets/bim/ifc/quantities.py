"""The net quantities that a file states, in metres, and which of them each class has."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from hss_assets.bim.data.assemblies import Shares
from hss_assets.bim.data.measures import Form
from hss_assets.bim.ifc.materials import MaterialUse
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.source import MALFORMED, Entity, Source, as_text, optional
from hss_assets.bim.ifc.units import ProjectUnits, size_in_si

_FORMS = {
    Form.WALL: ("IfcWall", "IfcCurtainWall"),
    Form.SHEET: (
        "IfcSlab", "IfcRoof", "IfcCovering", "IfcPlate", "IfcRampFlight", "IfcPavement", "IfcCourse",
    ),
    Form.BEAM: ("IfcBeam",),
    Form.POST: ("IfcColumn", "IfcPile"),
    Form.BAR: ("IfcMember", "IfcFlowSegment", "IfcReinforcingBar", "IfcTendon", "IfcRail"),
}  # fmt: skip
# For length, area and volume, the best first.
_LENGTHS, _VOLUMES = ("netlength", "length", "nominallength"), ("netvolume", "volume")
_ONE_SIDE = (_LENGTHS, ("netsidearea", "netsidearealeft", "netarea", "area"), _VOLUMES)
_ALL_SIDES = (_LENGTHS, ("netarea", "area", "netsurfacearea", "outersurfacearea"), _VOLUMES)
_OF_ROOMS = ((), ("netfloorarea", "netarea", "area"), _VOLUMES)
_POWERS = {
    name: power
    for names in (_ONE_SIDE, _ALL_SIDES, _OF_ROOMS)
    for power, own in enumerate(names, 1)
    for name in own
}
# Outside the standard's own sets, these may be gross, or in plan.
_VAGUE = ("area", "volume")
_QUANTITIES = {"IfcQuantityLength": 1, "IfcQuantityArea": 2, "IfcQuantityVolume": 3}
# IFC2x3 has no quantity sets for services.
_SEGMENT_SETS = ("Pset_FlowSegment", "Pset_CableSegmentType")
# Revit writes some areas in millimetres times feet. No way of measuring differs from a mesh by so much.
_WRONG_UNIT = 500

_Materials = tuple[list[MaterialUse], list[str | None]]
"""With their names."""
_Stated = dict[str, tuple[float, bool]]
"""By name: the value, and whether its unit is known."""


def form_of(product: Entity) -> Form:
    return next((form for form, kinds in _FORMS.items() if any(map(product.is_a, kinds))), Form.BODY)


class Quantities:
    def __init__(self, source: Source, relations: Relations, units: ProjectUnits) -> None:
        self._reading, self._original_of = source.reading, source.original_of
        self._relations = relations
        self._units = units
        self._sets: dict[int, tuple[bool, _Stated]] = {}
        self._types: dict[int, _Stated] = {}
        self._uses: dict[tuple[int, ...], _Materials] = {}

    def stated(self, product: Entity, form: Form | None, computed: Sequence[float]) -> list[float]:
        """Length, area and volume, or NaN. A room or storey has no `form`."""
        found = self._of_type(self._relations.type_of(product)) | self._of_sets(self._definitions(product))
        if not found:
            return [math.nan] * 3
        wanted = _OF_ROOMS if form is None else _ONE_SIDE if form >= Form.WALL else _ALL_SIDES
        best = [next((found[name] for name in names if name in found), (math.nan, True)) for names in wanted]
        values = [
            _credible(value, measured) if has_unit else self._without_unit(value, power, measured)
            for power, ((value, has_unit), measured) in enumerate(zip(best, computed, strict=True), 1)
        ]
        for (given, _), value, measured in zip(best, values, computed, strict=True):
            if given > 0 and measured > 0 and math.isnan(value):
                self._relations.blame("Objects measured because a quantity they state is far off", product)
        return values

    def prepare(self, products: Sequence[Entity]) -> None:
        for product in products:
            self._of_sets(self._definitions(product))

    def shares(self, product: Entity) -> Shares:
        uses, names = self._materials_of(product)
        if len(set(names)) < 2:
            return dict.fromkeys(filter(None, names), 1.0)
        weights = _numbers([use.thickness if use.role == "Layer" else use.fraction for use in uses])
        if uses[0].role == "Constituent" and not abs(weights.sum() - 1) < 0.02:
            widths = list(self._layer_widths(product))
            is_in_order = [name for name, _ in widths] == [use.name for use in uses]
            by_name = [dict(widths).get(use.name) for use in uses]
            weights = _numbers([width for _, width in widths] if is_in_order else by_name)
        shares: Shares = defaultdict(float)
        for name, share in zip(names, (weights / (weights.sum() or math.nan)).tolist(), strict=True):
            shares[name] += share
        return dict(shares)

    def thickness_m(self, product: Entity) -> float:
        thicknesses = _numbers([use.thickness for use in self._materials_of(product)[0]])
        return float(thicknesses.sum() * self._units.length_m) or math.nan

    def _definitions(self, product: Entity) -> Sequence[Entity]:
        return self._relations.definitions.get(product.id(), ())

    def _materials_of(self, product: Entity) -> _Materials:
        associations = {one.id(): one for one in self._relations.materials_of(product)}
        key = tuple(associations)
        if key not in self._uses:
            uses = []
            for association in associations.values():
                with self._reading(association):
                    uses += self._relations.uses_of(association)
            uses = [use for use in uses if use.role == "Layer"] or uses
            self._uses[key] = uses, [_name(use.material) for use in uses]
        return self._uses[key]

    def _layer_widths(self, product: Entity) -> Iterator[tuple[str | None, float]]:
        """Revit's Reference View gives layers as constituents, and their widths as quantities."""
        for pset in filter(lambda one: one.is_a() == "IfcElementQuantity", self._definitions(product)):
            with self._reading(pset):
                for layer in filter(None, pset[5] or ()):
                    for quantity in filter(None, optional(layer, "HasQuantities") or ()):
                        if quantity[0] == "Width":
                            yield as_text(layer[0]), quantity[3]

    def _without_unit(self, value: float, power: int, computed: float) -> float:
        """The file names no unit of area or volume. Its mesh tells metres from the unit of length."""
        readings = (value, value * self._units.length_m**power)
        return next((reading for reading in readings if 0.5 < reading / (computed or math.nan) < 2), math.nan)

    def _of_type(self, kind: Entity | None) -> _Stated:
        if kind is None:
            return {}
        if (key := kind.id()) not in self._types:
            self._types[key] = {}
            with self._reading(kind):
                self._types[key] = self._of_sets(list(filter(None, kind.HasPropertySets or ())))
        return self._types[key]

    def _of_sets(self, sets: Sequence[Entity]) -> _Stated:
        standard_last = sorted(map(self._of_set, sets), key=lambda one: one[0])
        return {name: value for _, values in standard_last for name, value in values.items()}

    def _of_set(self, pset: Entity) -> tuple[bool, _Stated]:
        """Whether it is one of the standard's, and what it states."""
        key = self._original_of(pset)
        if key not in self._sets:
            self._sets[key] = False, {}
            with self._reading(pset):
                title = as_text(pset[2]) or ""
                is_standard = title.startswith("Qto_") or title.replace(" ", "").endswith("BaseQuantities")
                if pset.is_a() == "IfcElementQuantity":
                    self._sets[key] = is_standard, dict(self._read(pset[5], is_standard or not title))
                elif (is_standard or title.startswith(_SEGMENT_SETS)) and pset.is_a() == "IfcPropertySet":
                    self._sets[key] = False, dict(self._read(pset[4], is_standard))
        return self._sets[key]

    def _read(
        self, members: Sequence[Entity] | None, is_standard: bool
    ) -> Iterator[tuple[str, tuple[float, bool]]]:
        for member in filter(None, members or ()):
            name = str(member.get_argument(0)).lower().replace(" ", "")
            if not (power := _POWERS.get(name)) or (name in _VAGUE and not is_standard):
                continue
            with self._reading(member):
                if _QUANTITIES.get(member.is_a()) == power:
                    value, unit = member[3], member[2]
                elif member.is_a() == "IfcPropertySingleValue" and member[2] is not None:
                    value, unit = member[2][0], member[3]
                else:
                    continue
                # Exporters write 0 for what they have not worked out.
                if isinstance(value, int | float) and 0 < value < math.inf:
                    size = size_in_si(unit) if unit else self._units.size_of(power)
                    yield name, (value * (size or 1.0), size is not None)


def _name(material: Entity | None) -> str | None:
    with suppress(*MALFORMED):
        return as_text(material[0]) if material and material.is_a() == "IfcMaterial" else None
    return None


def _credible(stated: float, computed: float) -> float:
    return math.nan if computed > 0 and not 1 / _WRONG_UNIT < stated / computed < _WRONG_UNIT else stated


def _numbers(values: Sequence[object]) -> np.ndarray:
    return np.array([one if isinstance(one, int | float) and one >= 0 else math.nan for one in values], float)

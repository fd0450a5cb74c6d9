"""Small IFC files with a spatial structure, quantities and systems."""

from hss_assets_tests.bim.ifc_files import DERIVED, UNITS, Ifc, Raw

_DIMENSIONS = {"Length": 1, "Area": 2, "Volume": 3}


class House(Ifc):
    """Its own methods take metres, whatever the file's unit."""

    def __init__(self, name="House", *, east=0, turn_deg=0, unit="m", **options):
        super().__init__(unit=unit, **options)
        self.metre = 1 / UNITS[unit]
        if self.schema != "IFC2X3":
            self.map_conversion("EPSG:25832", 513000 + east, 5403000, 250, turn_deg, unit="m")
        self.building = self.add_building(name)

    def scaled(self, values):
        return [value * self.metre for value in values]

    def add_building(self, name):
        return self.Building(self.guid(), None, name, None, None, self.placement(), *[None] * 6)

    def storey(self, name, elevation=0, building=None, placed=None):
        placement = self.placement(self.scaled((0, 0, elevation if placed is None else placed)))
        head = self.guid(), None, name, None, None, placement
        storey = self.BuildingStorey(*head, None, None, None, float(elevation * self.metre))
        self.relate("Aggregates", building or self.building, [storey])
        return storey

    def block(self, kind, name, size=(1, 1, 1), at=(0, 0, 0), within=None, turn_deg=0, guid=None):
        """With no size it has no shape."""
        items = size and [self.box(self.scaled(size))]
        made = self.element(items, kind, name, self.placement(self.scaled(at), turn_deg), guid)
        if within and kind == "Space":
            self.relate("Aggregates", within, [made])
        elif within:
            self.relate("ContainedInSpatialStructure", [made], within)
        return made

    def space(self, name, kind, size, at=(0, 0, 0), within=None):
        """`kind` is its predefined type, or in IFC2x3 whether it is indoors."""
        shape = self.ProductDefinitionShape(None, None, [self.representation([self.box(self.scaled(size))])])
        head = self.guid(), None, name, None, None, self.placement(self.scaled(at)), shape
        made = self.Space(*head, None, None, Raw(f".{kind}."), None)
        if within:
            self.relate("Aggregates", within, [made])
        return made

    def state(self, product, title="BaseQuantities", unit=None, **values):
        tail = [] if self.schema == "IFC2X3" else [None]
        quantities = [
            getattr(self, f"Quantity{kind}")(name, None, unit, float(value), *tail)
            for name, value in values.items()
            for kind in _DIMENSIONS
            if name.endswith(kind)
        ]
        self.relate(
            "DefinesByProperties",
            [product],
            self.ElementQuantity(self.guid(), None, title, None, None, quantities),
        )

    def size_unit(self, kind, name):
        """Of area or volume: the square or cube of a unit of length."""
        base = Raw(".SQUARE_METRE." if kind == "Area" else ".CUBIC_METRE.")
        prefix = Raw(".MILLI.") if name == "mm" else None
        unit = self.SIUnit(DERIVED, Raw(f".{kind.upper()}UNIT."), prefix, base)
        size = UNITS[name] ** _DIMENSIONS[kind]
        return unit if name in ("m", "mm") else self._converted(kind.upper(), name, size, unit)

    def assign_units(self, *units):
        [row] = [row for row, record in enumerate(self.records) if "=IFCUNITASSIGNMENT" in record]
        self.records[row] = self.records[row].replace("((", "((" + "".join(f"#{int(one)}," for one in units))

    def made_of(self, product, material):
        self.relate("AssociatesMaterial", [product], material)

    def layers(self, **thicknesses):
        layers = [
            self.MaterialLayer(self.material(name.rstrip("_")), float(thickness * self.metre), *[None] * 5)
            for name, thickness in thicknesses.items()
        ]
        return self.MaterialLayerSet(layers, None, None)

    def port(self, owner, direction):
        port = self.DistributionPort(self.guid(), *[None] * 6, Raw(f".{direction}."), None, None)
        if owner:
            self.relate("Nests", owner, [port])
        return port

    def group(self, kind, name, members):
        group = getattr(self, kind)(self.guid(), None, name, None, None, *[None] * (kind == "Zone"))
        self.relate("AssignsToGroup", members, None, group)
        return group

"""The many ways to associate a material, flattened to one."""

from dataclasses import dataclass

from hss_assets.bim.ifc.source import Entity, optional


@dataclass(frozen=True)
class MaterialUse:
    material: Entity | None
    role: str  # Material, Layer, Constituent or Profile
    name: str | None = None  # of the layer, constituent or profile
    thickness: float | None = None
    fraction: float | None = None


def flatten(association: Entity | None) -> list[MaterialUse]:
    if association is None:
        return []
    match association.is_a():
        case "IfcMaterial":
            return [MaterialUse(association, "Material")]
        case "IfcMaterialLayer" | "IfcMaterialLayerWithOffsets":
            name = optional(association, "Name")
            return [MaterialUse(association[0], "Layer", name, association[1])]
        case "IfcMaterialConstituent":
            return [MaterialUse(association[2], "Constituent", association[0], None, association[3])]
        case "IfcMaterialProfile" | "IfcMaterialProfileWithOffsets":
            name = getattr(association.Profile, "ProfileName", None) or association.Name
            return [MaterialUse(association.Material, "Profile", name)]
        case "IfcMaterialLayerSetUsage" | "IfcMaterialProfileSetUsage" | "IfcMaterialProfileSetUsageTapering":
            members = [association[0]]
        case "IfcMaterialList" | "IfcMaterialLayerSet":
            members = association[0]
        case "IfcMaterialConstituentSet" | "IfcMaterialProfileSet":
            members = association[2]
        case _:
            members = []
    return [use for member in members or () for use in flatten(member)]


def name_of_set(association: Entity) -> str | None:
    """Such as "Cavity wall 300", for a set of layers, constituents or profiles."""
    whole = association[0] if "Usage" in association.is_a() else association
    if whole is None or not whole.is_a().endswith("Set"):
        return None
    return whole.LayerSetName if whole.is_a("IfcMaterialLayerSet") else whole.Name

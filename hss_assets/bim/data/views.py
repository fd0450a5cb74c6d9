"""The columns of a group's data, as its GeoPackage and the SQL views have them."""

_TEXT, _NUMBER = "string", "float64"


def _texts(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), _TEXT)


def _numbers(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), _NUMBER)


# Types by their names in Arrow, which most commands never load.
COLUMNS = {
    "objects": _texts("global_id class name type_name parent_id building storey storey_id level space_id")
    | {"space_source": _TEXT, "feature_id": "int64", "source_file": _TEXT}
    | _numbers("length_m area_m2 volume_m3 bottom_m top_m"),
    "spaces": _texts("global_id name long_name parent_id building storey storey_id level")
    | {"predefined_type": _TEXT, "is_room": "bool"}
    | _numbers("area_m2 volume_m3")
    | _texts("area_source volume_source")
    | _numbers("bottom_m top_m")
    | _texts("source_file"),
    "storeys": _texts("global_id name building")
    | {"elevation_m": _NUMBER, "level": _TEXT}
    | _numbers("area_m2 volume_m3 bottom_m")
    | _texts("source_file"),
    "quantities": _texts("global_id")
    | _numbers("length_m area_m2 volume_m3")
    | _texts("length_source area_source volume_source source_file"),
    "material_quantities": _texts("global_id material") | _numbers("volume_m3") | _texts("source_file"),
    "system_members": _texts("system_id system system_class description global_id source_file"),
    "connections": _texts("from_id to_id from_port_id to_port_id source_file"),
    "object_properties": _texts("global_id pset name value unit source_file"),
}
WITH_FOOTPRINTS = ("spaces", "storeys")

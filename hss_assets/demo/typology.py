"""Made-up building types in the layout of a TABULA table, whose own licence keeps it out of hss."""

import json
import math
from pathlib import Path
from typing import Any

from hss_assets.city.features.inputs import DEMO

_STOREY_M = 2.9
_TYPES = [
    # Size class, width and depth in metres, storeys, roof slope in degrees, neighbours.
    ("SFH", 8.5, 10, 1, 45, "B_Alone"),
    ("SFH", 7, 10, 2, 35, "B_N1"),
    ("TH", 6.5, 11, 2, 40, "B_N2"),
    ("MFH", 12, 13, 3, 35, "B_N1"),
    ("AB", 11, 26, 4, 0, "B_Alone"),
]
_U_VALUES = {"Roof": 1.1, "Wall": 1.3, "Floor": 1.0, "Window": 2.8, "Door": 3.0}
_MEASURES = {
    # By variant, the thermal resistance that is added to an element, or that a new window or door has.
    1: dict.fromkeys(_U_VALUES, 0.0),
    2: {"Roof": 3.4, "Wall": 3.4, "Floor": 2.3, "Window": 0.77, "Door": 0.77},
    3: {"Roof": 8.6, "Wall": 6.9, "Floor": 3.4, "Window": 1.25, "Door": 1.25},
}
_PARTS = {"Roof": 2, "Wall": 3, "Floor": 2, "Window": 2, "Door": 1}
_SUN = {"East": 260, "South": 390, "West": 230, "North": 125}
_USE_AND_CLIMATE = {
    "HeatingDays": 215,
    "Theta_e": 4.5,
    "theta_i": 20,
    "F_red_htr1": 0.9,
    "F_red_htr4": 0.8,
    "c_m": 45,
    "n_air_use": 0.4,
    "n_air_infiltration": 0.2,
    "h_room": 2.5,
    "phi_int": 3,
    "A_Window_Horizontal": 0,
    "I_Sol_Hor": 370,
    "F_sh_hor": 0.8,
    "F_sh_vert": 0.6,
    "F_f": 0.3,
    "F_w": 0.9,
    "delta_U_ThermalBridging_Original": 0.1,
    "delta_U_ThermalBridging_Refurbished": 0.1,
}
# This file speaks for every country's table, so it has to stay true once a real one is added.
_ATTRIBUTION = {
    "schema_version": 1,
    "dataset_id": "tabula-episcope",
    "provider": "IEE Projects TABULA + EPISCOPE; the hss project for the types coded DEMO",
    "dataset": "TABULA building typologies, and made-up types coded DEMO",
    "licence": "LicenseRef-TABULA-EPISCOPE",
    "licence_url": "https://episcope.eu/communication/download/",
    "credit": "DEMO types are made up; others: IEE Projects TABULA + EPISCOPE (www.episcope.eu)",
    "credit_url": "https://episcope.eu/",
    "changes": "Each building is given the nearest type by its shape.",
}


def write(data: Path) -> None:
    folder = data / "tabula"
    folder.mkdir(parents=True, exist_ok=True)
    rows = [_row(number, *shape) for number, shape in enumerate(_TYPES, 1)]
    rows = [
        row | _for_heat(row, variant) | (_refurbished(row, variant) if variant > 1 else {})
        for variant in _MEASURES
        for row in rows
    ]
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    (folder / "germany.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    (folder / "attribution.json").write_text(json.dumps(_ATTRIBUTION, indent=2) + "\n", encoding="utf-8")


def _row(
    number: int, size_class: str, width: float, depth: float, storeys: int, slope: float, neighbours: str
) -> dict[str, object]:
    footprint, eave = width * depth, storeys * _STOREY_M
    return {
        "id": number,
        "Code_BuildingVariant": f"{DEMO}.MadeUp.{size_class}.{number:02}",
        "Number_BuildingVariant": 1,
        "Code_BuildingSizeClass": size_class,
        "Year1_Building": 0,
        "Year2_Building": 9999,
        "V_C": round(footprint * eave),
        "A_C_ExtDim": round(footprint * storeys),
        "n_Storey": storeys,
        "A_Roof_1": round(footprint / math.cos(math.radians(slope))),
        "A_Roof_2": 0,
        "A_Wall_1": round(2 * (width + depth) * eave),
        "A_Wall_2": 0,
        "A_Wall_3": 0,
        "Code_ComplexFootprint": "Simple",
        "Code_ComplexRoof": "Simple",
        "Code_AttachedNeighbours": neighbours,
    }


def _refurbished(row: dict[str, Any], variant: int) -> dict[str, object]:
    return {
        "id": row["id"] + (variant - 1) * len(_TYPES),
        "Code_BuildingVariant": f"{row['Code_BuildingVariant']}.{variant:03}",
        "Number_BuildingVariant": variant,
    }


def _for_heat(row: dict[str, Any], variant: int) -> dict[str, object]:
    """The columns of the seasonal method, after those that `row` has."""
    glazing = round(row["A_C_ExtDim"] / 7)
    areas = {"Floor_1": round(row["A_C_ExtDim"] / row["n_Storey"]), "Window_1": glazing, "Door_1": 2}
    columns: dict[str, object] = {"Code_TypeVariant": "Refurbishment", **_USE_AND_CLIMATE}
    for side, sun in _SUN.items():
        columns |= {f"A_Window_{side}": glazing / len(_SUN), f"I_Sol_{side}": sun}
    for kind, count in _PARTS.items():
        is_opening = kind in ("Window", "Door")
        for name in (f"{kind}_{number + 1}" for number in range(count)):
            own = {"A": row.get(f"A_{name}", areas.get(name, 0)), "U": _U_VALUES[kind], "f_Measure": 1}
            own["R_PredefinedMeasure"] = _MEASURES[variant][kind]
            own["Code_MeasureType"] = 0 if variant == 1 else "Replace" if is_opening else "Add"
            if kind == "Window":
                own |= {"g_gl_n": 0.75, "g_gl_n_PredefinedMeasure": 0.6, "Code_Measure": int(variant > 1)}
            if not is_opening:
                own |= {"b_Transmission": 0.5 if kind == "Floor" else 1, "R_Add_UnheatedSpace": 0}
                own |= {f"d_Insulation{which}": 0 for which in ("", "_PredefinedMeasure", "_Input_Measure")}
            columns |= {f"{prefix}_{name}": value for prefix, value in own.items()}
    return columns

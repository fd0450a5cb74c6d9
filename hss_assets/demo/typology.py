"""Made-up building types in the layout of a TABULA table, whose own licence keeps it out of hss."""

import json
import math
from pathlib import Path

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

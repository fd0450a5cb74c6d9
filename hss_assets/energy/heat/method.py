"""TABULA's seasonal method, on whole arrays. Its columns keep their names."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

ROOFS, FLOORS = ("Roof_1", "Roof_2"), ("Floor_1", "Floor_2")
WALLS, WINDOWS = ("Wall_1", "Wall_2", "Wall_3"), ("Window_1", "Window_2")
OPAQUE = (*ROOFS, *WALLS, *FLOORS)
ELEMENTS = (*OPAQUE, *WINDOWS, "Door_1")
SIDES = ("East", "South", "West", "North")
AREAS = {
    "A_C_Ref_Input": 1,
    "A_C_IntDim": 1,
    "A_C_ExtDim": 0.85,
    "A_C_Living": 1.1,
    "A_C_Use": 1.4,
    "V_C": 0.85 / 3,
}
"""The first that is given makes the reference area."""

_AIR_WH_PER_M3K = 0.34
_KILOHOURS_PER_DAY = 0.024
_INSULATION_W_PER_MK = 0.04

Columns = Mapping[str, np.ndarray]
"""An empty number is 0, and an empty code is "0"."""


@dataclass(frozen=True)
class Types:
    """A row for each type; `areas`, `losses` and `is_refurbished` have a column for each of `ELEMENTS`."""

    reference_m2: np.ndarray
    areas: np.ndarray
    losses: np.ndarray
    """W/m²K, after refurbishment and with the factor for what lies beyond."""
    is_refurbished: np.ndarray
    """The share of the element that is."""
    bridging: np.ndarray
    refurbished_bridging: np.ndarray
    ventilation: np.ndarray
    degree_kilohours: np.ndarray
    reduction_low: np.ndarray
    reduction_high: np.ndarray
    solar_kwh: np.ndarray
    internal_kwh_per_m2: np.ndarray
    heat_capacity: np.ndarray

    def only(self, rows: np.ndarray) -> "Types":
        return Types(*(getattr(self, field.name)[rows] for field in fields(self)))

    def resized(self, roof: np.ndarray, wall: np.ndarray, ground: np.ndarray, floor: np.ndarray) -> "Types":
        """With a building's own areas. `wall` includes windows and doors, and `floor` is gross."""
        areas = np.zeros_like(self.areas)
        for names, own in ((ROOFS, roof), (FLOORS, ground), ((*WALLS, *WINDOWS, "Door_1"), wall)):
            places = [ELEMENTS.index(name) for name in names]
            parts = self.areas[:, places]
            # A type that has none of them still has a U-value for the first.
            parts[:, 0] += parts.sum(axis=1) == 0
            areas[:, places] = parts * (own / parts.sum(axis=1))[:, None]
        windows = [ELEMENTS.index(name) for name in WINDOWS]
        glazing = _ratio(areas[:, windows].sum(axis=1), self.areas[:, windows].sum(axis=1))
        reference = floor * AREAS["A_C_ExtDim"]
        return replace(self, reference_m2=reference, areas=areas, solar_kwh=self.solar_kwh * glazing)

    def need_kwh_per_m2(self) -> np.ndarray:
        """NaN where a type lacks its area, its envelope or its climate."""
        with np.errstate(all="ignore"):
            envelope = self.areas.sum(axis=1)
            share = (self.areas * self.is_refurbished).sum(axis=1) / envelope
            bridging = (1 - share) * self.bridging + share * self.refurbished_bridging
            fabric = (self.areas * self.losses).sum(axis=1)
            transmission = (fabric + bridging * envelope) / self.reference_m2
            low, high = self.reduction_low, self.reduction_high
            reduction = np.where(
                transmission <= 1,
                low + (1 - transmission) * (1 - low) / 0.5,
                low + (np.minimum(transmission, 4) - 1) * (high - low) / 3,
            )
            transfer = transmission + self.ventilation
            loss = transfer * self.degree_kilohours * reduction
            gain = self.solar_kwh / self.reference_m2 + self.internal_kwh_per_m2
            ratio, inertia = gain / loss, 0.8 + self.heat_capacity / transfer / 30
            used = np.where(
                ratio == 1, inertia / (inertia + 1), (1 - ratio**inertia) / (1 - ratio ** (inertia + 1))
            )
            need = loss - gain * used
        return np.where(np.isfinite(need) & (fabric > 0) & (loss > 0), need, np.nan)


def types_of(table: Columns) -> Types:
    given = np.array([table[name] * factor for name, factor in AREAS.items()])
    reference = given[(given > 0).argmax(axis=0), np.arange(given.shape[1])]
    losses, shares = (
        np.array(part).T for part in zip(*(_element(table, name) for name in ELEMENTS), strict=True)
    )
    refurbished = table["delta_U_ThermalBridging_Refurbished"]
    season = _KILOHOURS_PER_DAY * table["HeatingDays"]
    return Types(
        np.where(reference > 0, reference, np.nan),
        np.array([table[f"A_{name}"] for name in ELEMENTS]).T,
        losses,
        shares,
        np.where(
            table["Code_TypeVariant"] == "variation", refurbished, table["delta_U_ThermalBridging_Original"]
        ),
        refurbished,
        _AIR_WH_PER_M3K * (table["n_air_use"] + table["n_air_infiltration"]) * table["h_room"],
        season * (table["theta_i"] - table["Theta_e"]),
        table["F_red_htr1"],
        table["F_red_htr4"],
        _solar_kwh(table),
        season * table["phi_int"],
        table["c_m"],
    )


def _element(table: Columns, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Its loss for each m², and the share of it that is refurbished."""
    u, share, kind = table[f"U_{name}"], table[f"f_Measure_{name}"], table[f"Code_MeasureType_{name}"]
    added, beyond, factor = table[f"R_PredefinedMeasure_{name}"], 0 * u, 1 + 0 * u
    own = np.divide(1, u, out=np.full(len(u), np.inf), where=u > 0)
    kept = own
    if name in OPAQUE:
        thickness = _ratio(
            table[f"d_Insulation_Input_Measure_{name}"], table[f"d_Insulation_PredefinedMeasure_{name}"]
        )
        added = added * np.where(thickness > 0, thickness, 1)
        beyond, factor = table[f"R_Add_UnheatedSpace_{name}"], table[f"b_Transmission_{name}"]
        kept = own - (kind == "replaceinsulation") * table[f"d_Insulation_{name}"] / _INSULATION_W_PER_MK
    after = np.where(added > 0, np.where(kind == "replace", 0, kept) + added, own)
    return ((1 - share) / (own + beyond) + share / (after + beyond)) * factor, share * (added > 0)


def _solar_kwh(table: Columns) -> np.ndarray:
    passed = sum(
        table[f"A_{name}"]
        * np.where(
            table[f"Code_Measure_{name}"] != "0",
            table[f"g_gl_n_PredefinedMeasure_{name}"],
            table[f"g_gl_n_{name}"],
        )
        for name in WINDOWS
    )
    upright = sum(table[f"A_Window_{side}"] * table[f"I_Sol_{side}"] for side in SIDES)
    falling = (
        table["A_Window_Horizontal"] * table["I_Sol_Hor"] * table["F_sh_hor"] + table["F_sh_vert"] * upright
    )
    glass = _ratio(np.asarray(passed), table["A_Window_1"] + table["A_Window_2"])
    return falling * (1 - table["F_f"]) * table["F_w"] * glass


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)

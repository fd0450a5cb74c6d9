"""A country's TABULA table, and the need of its types and of the buildings that have one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.energy.heat.method import AREAS, ELEMENTS, OPAQUE, SIDES, WINDOWS, Types, types_of
from hss_assets.storage.tables.views import View, connect
from hss_assets.storage.user_tables import read_table
from hss_assets.wording import counted, first_few

_CODE, _VARIANT, _OUTSIDE = "Code_BuildingVariant", "Number_BuildingVariant", "Theta_e"
_VARIANTS = (1, 2, 3)


def _each(prefixes: str, names: Iterable[str]) -> list[str]:
    return [f"{prefix}_{name}" for prefix in prefixes.split() for name in names]


_BY_ELEMENT = {
    "A U": ELEMENTS,
    "b_Transmission R_Add_UnheatedSpace": OPAQUE,
    "g_gl_n": WINDOWS,
    "A_Window I_Sol": SIDES,
}
_NEEDED = [
    *(name for prefixes, names in _BY_ELEMENT.items() for name in _each(prefixes, names)),
    *("delta_U_ThermalBridging_Original", "n_air_use", "n_air_infiltration", "h_room", "phi_int", "c_m"),
    *("HeatingDays", "theta_i", _OUTSIDE, "F_red_htr1", "F_red_htr4"),
    *("A_Window_Horizontal", "I_Sol_Hor", "F_sh_hor", "F_sh_vert", "F_f", "F_w"),
]
_OF_MEASURES = [
    *_each("f_Measure R_PredefinedMeasure", ELEMENTS),
    *_each("d_Insulation d_Insulation_PredefinedMeasure d_Insulation_Input_Measure", OPAQUE),
    *_each("g_gl_n_PredefinedMeasure", WINDOWS),
    "delta_U_ThermalBridging_Refurbished",
]
_CODES = ["Code_TypeVariant", *_each("Code_MeasureType", ELEMENTS), *_each("Code_Measure", WINDOWS)]
_BUILDINGS = """
    SELECT object_id, tabula_variant_code AS code, age_is_guessed, area_total_roof AS roof,
        area_total_wall AS wall, footprint_area AS ground, area_total_floor AS floor
    FROM building_features WHERE country = ? AND tabula_variant_code IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY object_id ORDER BY lod) = 1 ORDER BY object_id"""


@dataclass(frozen=True)
class Typology:
    rows: pl.DataFrame
    """Each type's `code`, its `variant`, and the `family` of those that are one building."""
    types: Types
    lacks: list[str]
    """The columns without which no need can be given."""


@dataclass(frozen=True)
class Demand:
    rows: pl.DataFrame
    types: int
    buildings: int
    findings: list[str]


def heat_demand(views: Iterable[View], country: str, file: Path | None) -> Demand:
    """With no table, a country has no figures."""
    rows = [pl.DataFrame({"kind": ["country"]}), *_shapes()]
    types = buildings = 0
    findings = []
    if file:
        typology = read_typology(file, f"{file.parent.name}/{file.name}")
        with connect(views, "building_features") as connection:
            typed = pl.DataFrame(connection.sql(_BUILDINGS, params=[country]).to_arrow_table())
        own, needs = type_needs(typology), building_needs(typology, typed)
        rows += [own.with_columns(kind=pl.lit("type")), needs.with_columns(kind=pl.lit("building"))]
        types, buildings = own.height, needs.drop_nulls("heat_need_kwh")["object_id"].n_unique()
        if typology.lacks:
            findings.append(f"{file.name} gives no heat need, since it lacks {first_few(typology.lacks)}.")
        elif buildings < typed.height:
            unknown = counted(typed.height - buildings, "typed building")
            findings.append(
                f"No heat need is known for {unknown}: an area, or a value of the type, is missing."
            )
    stored = pl.concat(rows, how="diagonal_relaxed").with_columns(country=pl.lit(country))
    return Demand(stored, types, buildings, findings)


def _shapes() -> list[pl.DataFrame]:
    figures = dict.fromkeys(
        ("reference_area_m2", "heat_need_kwh", "heat_need_kwh_per_m2", "saving_kwh"), pl.Float64
    )
    names = {"code": pl.String, "object_id": pl.String, "variant": pl.Int32, "age_is_guessed": pl.Boolean}
    return [pl.DataFrame(schema=names | figures)]


def read_typology(file: Path, name: str) -> Typology:
    numbers = [_VARIANT, *AREAS, *_NEEDED, *_OF_MEASURES]
    table = read_table(file, name, [_CODE], [*numbers, *_CODES])
    # Of all the numbers, only a winter's mean temperature may be below zero.
    is_frost = table.rows[_OUTSIDE].str.contains("^[-−]").fill_null(False)
    table = replace(table, rows=table.rows.with_columns(pl.col(_OUTSIDE).str.strip_chars_start("-−")))
    rows = table.rows.with_columns(table.numbers(numbers))
    rows = rows.with_columns(pl.col(_OUTSIDE) * (1 - 2 * is_frost.cast(pl.Float64))).drop_nulls(_CODE)
    values = rows.select(pl.col(numbers).fill_null(0), pl.col(_CODES).fill_null("0").str.to_lowercase())
    is_refurbished = (values[_VARIANT] > 1).any()
    needed = [*_NEEDED, *((*_OF_MEASURES, *_CODES) if is_refurbished else ())]
    names = rows.select(
        code=_CODE, variant=pl.col(_VARIANT).cast(pl.Int32, strict=False), family=_family(pl.col(_CODE))
    )
    types = types_of({column.name: column.to_numpy() for column in values})
    return Typology(names, types, [column for column in needed if column in table.absent])


def type_needs(typology: Typology) -> pl.DataFrame:
    return typology.rows.select("code", "variant", *_figures(typology, typology.types))


def building_needs(typology: Typology, buildings: pl.DataFrame) -> pl.DataFrame:
    """A row for each building and each variant that its type has."""
    variants = typology.rows.with_row_index("row").filter(pl.col("variant").is_in(_VARIANTS))
    variants = variants.unique(["family", "variant"], keep="first", maintain_order=True)
    rows = buildings.with_columns(family=_family(pl.col("code"))).drop("code")
    rows = rows.join(variants, on="family", maintain_order="left_right")
    areas = (rows[name].cast(pl.Float64).to_numpy() for name in ("roof", "wall", "ground", "floor"))
    types = typology.types.only(rows["row"].to_numpy()).resized(*areas)
    need = pl.col("heat_need_kwh")
    return (
        rows.select("object_id", "code", "variant", "age_is_guessed", *_figures(typology, types))
        .with_columns(heat_need_kwh=pl.col("heat_need_kwh_per_m2") * pl.col("reference_area_m2"))
        .with_columns(saving_kwh=need.filter(pl.col("variant") == 1).first().over("object_id") - need)
    )


def _figures(typology: Typology, types: Types) -> list[pl.Series]:
    need = types.need_kwh_per_m2() * (np.nan if typology.lacks else 1)
    return [
        pl.Series("reference_area_m2", types.reference_m2, nan_to_null=True),
        pl.Series("heat_need_kwh_per_m2", need, nan_to_null=True),
    ]


def _family(code: pl.Expr) -> pl.Expr:
    """A code ends in the number of its variant."""
    return code.str.replace(r"\.\d{3}$", "")

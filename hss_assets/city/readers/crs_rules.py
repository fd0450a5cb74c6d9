"""Which coordinate system a file is taken to be in, or why it is refused."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hss_assets.city.countries import Country
from hss_assets.city.readers.source import BadFile
from hss_assets.city.settings import AxisOrder, CitySettings, DatasetSettings
from hss_assets.geo.crs_names import epsg_code, horizontal_code, is_same_system
from hss_assets.geo.settings import datum_grids
from hss_assets.settings import Settings


class UnknownCrs(BadFile):
    """A file names no system that is known."""


class WrongCrs(BadFile):
    """A file is in another system than its country's."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class CrsRules:
    country: str
    dataset_id: str
    srid: int
    reproject: bool | None = None
    given: int | None = None
    axis_order: AxisOrder | None = None
    datum_grids: tuple[str, ...] = ()
    """Those that are installed, if they can matter."""

    @classmethod
    def of(cls, settings: Settings, country: Country, dataset_id: str) -> "CrsRules":
        own = settings.section(CitySettings).datasets.get(dataset_id, DatasetSettings())
        reproject = country.reproject if own.reproject is None else own.reproject
        grids = tuple(datum_grids()) if reproject is not False or own.crs else ()
        return cls(country.name, dataset_id, country.srid, reproject, own.crs, own.axis_order, grids)

    def source_code(self, names: Collection[str], sample: tuple[float, float] | None = None) -> int:
        """The EPSG code of a file that declares these names. `sample` is one of its points, as written."""
        if self.given:
            return self.given
        names = [name for name in names if name.strip()]
        if not names:
            raise UnknownCrs(
                "it declares no CRS (an srsName, or metadata.referenceSystem). Give it one, or name the CRS "
                f"of its coordinates in hss.toml{self._advice(sample)}"
            )
        codes = {name: self._code_of(name, sample) for name in sorted(names)}
        first, *others = codes.values()
        if not all(is_same_system(first, other) for other in others):
            raise BadFile(
                f"it mixes the CRSs {' and '.join(codes)}. Split it; or, if all its coordinates are in one, "
                f"name that in hss.toml:{self.setting(self.srid)}"
            )
        if not (is_same_system(first, self.srid) or self._converts(first, sample)):
            name = next(iter(codes))
            if epsg_code(name) is None:
                raise WrongCrs(
                    f'its CRS "{name}" is EPSG:{first}, which its coordinates fit, and not that of '
                    f"{self.country}. To convert them, add to hss.toml:{self.setting(first)}"
                    "\nreproject = true",
                    first,
                )
            shown = name if name == f"EPSG:{first}" else f"{name} (EPSG:{first})"
            raise WrongCrs(
                f"its CRS is {shown}, and that of {self.country} is "
                f"EPSG:{self.srid}. To convert its coordinates, add to hss.toml:\n"
                f"[city.datasets.{self.dataset_id}]\nreproject = true\n"
                "If it declares the wrong CRS, name the right one there instead, as `crs`.",
                first,
            )
        return first

    def _converts(self, code: int, sample: tuple[float, float] | None) -> bool:
        if self.reproject is not None or sample is None:
            return bool(self.reproject)
        from hss_assets.geo.crs_search import is_borne_out

        return is_borne_out(code, sample, self.srid)

    def _code_of(self, name: str, sample: tuple[float, float] | None) -> int:
        code = epsg_code(name)
        if code and (code == self.srid or horizontal_code(code)):
            return code
        from hss_assets.geo.crs_search import systems_named

        found = systems_named(name, sample, self.srid) if sample else []
        if len(found) == 1:
            return found[0]
        raise UnknownCrs(
            f'its CRS "{name}" is not known. Name the EPSG code of its coordinates in hss.toml'
            + self._advice(sample, found)
        )

    def _advice(self, sample: tuple[float, float] | None, named: Sequence[int] = ()) -> str:
        """Never a system that the coordinates cannot be in, since a user would take it on trust."""
        from hss_assets.geo.crs_search import is_possible, systems_fitting

        if sample is None or (not named and is_possible(sample, self.srid)):
            return f"; if that is {self.country}'s:{self.setting(self.srid)}"
        at = f"{sample[0]:.10g} {sample[1]:.10g}"
        if found := named[:3] or systems_fitting(sample, self.srid):
            listed = " or ".join(f"EPSG:{code}" for code in found)
            return f". They are like {at}, which fits {listed}:{self.setting(found[0])}"
        return f", as `city.datasets.{self.dataset_id}.crs`. They are like {at}, which fits none here."

    def setting(self, code: int) -> str:
        return f'\n[city.datasets.{self.dataset_id}]\ncrs = "EPSG:{code}"'

"""Which coordinate system a file is taken to be in, or why it is refused."""

from collections.abc import Collection
from dataclasses import dataclass

from hss_assets.city.countries import Country
from hss_assets.city.crs_names import epsg_code, horizontal_code, is_same_system
from hss_assets.city.readers.source import BadFile
from hss_assets.city.settings import AxisOrder, CitySettings, DatasetSettings
from hss_assets.settings import Settings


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
    reproject: bool = False
    given: int | None = None
    axis_order: AxisOrder | None = None

    @classmethod
    def of(cls, settings: Settings, country: Country, dataset_id: str) -> "CrsRules":
        own = settings.section(CitySettings).datasets.get(dataset_id, DatasetSettings())
        reproject = country.reproject if own.reproject is None else own.reproject
        return cls(country.name, dataset_id, country.srid, reproject, own.crs, own.axis_order)

    def source_code(self, names: Collection[str]) -> int:
        """The EPSG code of the coordinates of a file that declares these names."""
        if self.given:
            return self.given
        names = [name for name in names if name.strip()]
        if not names:
            raise BadFile(
                "it declares no CRS (an srsName, or metadata.referenceSystem). Give it one, or name the CRS "
                f"of its coordinates in hss.toml; if that is {self.country}'s:{self.setting(self.srid)}"
            )
        codes = {name: epsg_code(name) for name in sorted(names)}
        for name, code in codes.items():
            if code is None or (code != self.srid and horizontal_code(code) is None):
                raise BadFile(
                    f'its CRS "{name}" is not known. Name the EPSG code of its coordinates in hss.toml; '
                    f"if that is {self.country}'s:{self.setting(self.srid)}"
                )
        first, *others = (code for code in codes.values() if code)
        if not all(is_same_system(first, other) for other in others):
            raise BadFile(
                f"it mixes the CRSs {' and '.join(codes)}. Split it; or, if all its coordinates are in one, "
                f"name that in hss.toml:{self.setting(self.srid)}"
            )
        if not (self.reproject or is_same_system(first, self.srid)):
            name = next(iter(codes))
            shown = name if name == f"EPSG:{first}" else f"{name} (EPSG:{first})"
            raise WrongCrs(
                f"its CRS is {shown}, and that of {self.country} is "
                f"EPSG:{self.srid}. To convert its coordinates, add to hss.toml:\n"
                f"[city.datasets.{self.dataset_id}]\nreproject = true\n"
                "If it declares the wrong CRS, name the right one there instead, as in crs = "
                f'"EPSG:{self.srid}".',
                first,
            )
        return first

    def setting(self, code: int) -> str:
        return f'\n[city.datasets.{self.dataset_id}]\ncrs = "EPSG:{code}"'

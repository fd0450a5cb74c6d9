"""What a building is used for, in City2TABULA's twelve classes."""

import re
from bisect import bisect_right
from functools import lru_cache
from pathlib import Path

import polars as pl

from hss_assets.storage.user_tables import read_table

# The AdV numbers building functions by kind, so a class holds from its code up to the next one listed.
_ALKIS_FROM = {
    "residential": (1000, 1311),
    "office": (2020, 3010),
    "retail": (2050,),
    "hospitality": (2070,),
    "education": (2160, 3020, 3065),
    "health": (3050, 3240),
    "public": (3000, 3030, 3060, 3066, 3260),
    "commercial": (2010, 2060, 2090, 2130, 2310),
    "industry": (2100, 2140, 2170, 2500, 2524, 2613),
    "agriculture": (2700,),
    "ancillary": (1313, 2412, 2460, 2523, 2612),
    "other": (1310, 2400, 2413),
    # Bavaria gives 2000 to sheds as well as to businesses.
    None: (0, 2000, 3300),
}
_ALKIS = sorted((code, use) for use, codes in _ALKIS_FROM.items() for code in codes)
_WITH_DWELLINGS = (2310, 2320, 3100)
_CANOPIES = ("51009_1610", "51009_1611")
_BUSINESS = 2000
_ALKIS_HOMES = (*range(1120, 1124), 1130, 1131, 1210, *range(1220, 1224))
"""All that the AdV has between 1120 and 1310, where CityGML's list has offices, shops and hotels."""

# CityGML's own list, by the SIG 3D, is numbered by kind too, and in tens.
_CITYGML_FROM = {
    "residential": (1000, 1080),
    "office": (1120, 1970),
    "retail": (1160,),
    "hospitality": (1210,),
    "education": (1380, 2070, 2380),
    "health": (2300, 2600),
    "public": (1960, 1980, 2120, 2340, 2390, 2540, 2610),
    "commercial": (1150, 1260, 1340),
    "industry": (1310, 1360, 1390, 1660),
    "agriculture": (1070, 1870),
    "ancillary": (1610,),
    "other": (1200, 1460, 2480, 2700),
    None: (0, 2710),
}
_CITYGML = sorted((code, use) for use, codes in _CITYGML_FROM.items() for code in codes)
_CODE = re.compile(r"(31001|5[123]00\d|citygml)_(\d{4})")
_LISTS = {"31001": re.compile(r"\badv\b|alkis|geb(ae|ä)udefunktion"), "citygml": re.compile("sig3d|citygml")}

_BAG = {
    "woonfunctie": "residential",
    "kantoorfunctie": "office",
    "winkelfunctie": "retail",
    "logiesfunctie": "hospitality",
    "onderwijsfunctie": "education",
    "gezondheidszorgfunctie": "health",
    **dict.fromkeys(("bijeenkomstfunctie", "celfunctie", "sportfunctie"), "public"),
    "industriefunctie": "industry",
    "geen verblijfsobject": "ancillary",
    "overige gebruiksfunctie": "other",
}
_NO_HOME = re.compile(r"\b(non|not|nicht|niet)[ -]?(resid|wohn|woon|domestic)|unbewohnt")
_HOME = re.compile(r"\br[eé]sid|wohn|woon|woning|dwelling|apartment|famil(y|ien)|habitation|tenement|bolig")
_AND = re.compile(r"\b(and|with|und|mit|en|met)\b|[,;/+&]")
_STEMS = {
    "ancillary": r"garage|carport|\bsheds?\b|schuppen|parking|car park|parkhaus|nebengeb|gartenhaus|ancillary"
    r"|outbuilding|canopy|überdachung|^(roof|hut)$",
    "office": r"office|b(ü|ue)ro|verwaltung|administrat|kantoor|bureau",
    "retail": r"retail|\bshop|supermar|kiosk|kaufhaus|\bladen|winkel|department store|^trade$",
    "hospitality": r"hotel|restaurant|gastst|guest ?house",
    "education": r"school|schule|universit|college|kindergarten|education",
    "health": r"hospital|krankenhaus|clinic|klinik|health",
    "industry": r"industr|warehouse|factory|fabrik|workshop|werkstatt|lager|storage|hangar|transformer"
    r"|boiler",
    "agriculture": r"agri|\bbarn\b|scheune|stall\b|stable|cowshed|(green|glass) ?house|gewächshaus"
    r"|farm auxiliary",
    "commercial": r"commerc|business|gewerbe|geschäft",
    "public": r"public|öffentlich|church|kirche|chapel|kapelle|cathedral|mosque|synagogue|temple|museum"
    r"|theat(re|er)|library|sport|stadium|station|town ?hall|rathaus|civic|government",
    "residential": r"^((semi)? ?detached|terraced?|row|town)? ?(house)?$|reihenhaus|doppelhaus"
    r"|bungalow|dormitory",
}
"""The first that is found decides."""
USE_TYPES = tuple(use for use in _ALKIS_FROM if use)
USES = {"use_type": pl.String, "residential": pl.Boolean}

Use = tuple[str | None, bool | None]


@lru_cache(4096)
def classify(code: str) -> Use:
    """The class of a function's code or name, and whether people live there. Either may be unknown."""
    code = code.strip().lower()
    if "://" in code or code.startswith("urn:"):
        *steps, last = re.split("[/#:]", code.rstrip("/"))
        return classify(in_code_list(last, " ".join(steps)))
    if coded := _CODE.match(code):
        return _of_number(coded[1], int(coded[2]))
    if re.fullmatch(r"[0-9]{4}", code):
        return _of_bare_number(int(code))
    use = code if code in USE_TYPES else _BAG.get(code)
    return (use, use == "residential") if use else _of_words(re.sub(r"[_\s-]+", " ", code))


def in_code_list(code: str, space: object) -> str:
    """A bare number, with the prefix of the list that its code space names if that settles more."""
    if space and re.fullmatch(r"[0-9]{4}", code):
        for prefix, pattern in _LISTS.items():
            if pattern.search(str(space).lower()):
                return code if classify(code) == classify(f"{prefix}_{code}") else f"{prefix}_{code}"
    return code


def _of_number(prefix: str, number: int) -> Use:
    if prefix.startswith("5"):
        is_canopy = f"{prefix}_{number}" in _CANOPIES
        return (None, None) if number == 9998 else ("ancillary" if is_canopy else "other", False)
    steps = _CITYGML if prefix == "citygml" else _ALKIS
    use = steps[bisect_right(steps, number, key=lambda step: step[0]) - 1][1]
    if use is None:
        return None, False if number == _BUSINESS else None
    return use, use == "residential" or (steps is _ALKIS and number in _WITH_DWELLINGS)


def _of_bare_number(number: int) -> Use:
    """What the lists that have this number agree on."""
    has = {
        "31001": number < 1120 or number in _ALKIS_HOMES or 1310 <= number <= 1313 or number >= _BUSINESS,
        "citygml": number % 10 == 0 and number <= 2700,
    }
    readings = [_of_number(prefix, number) for prefix, is_listed in has.items() if is_listed]
    uses, homes = {use for use, _ in readings}, {is_home for _, is_home in readings}
    return uses.pop() if len(uses) == 1 else None, homes.pop() if len(homes) == 1 else None


def _of_words(words: str) -> Use:
    if not words:
        return None, None
    use = next((use for use, stems in _STEMS.items() if re.search(stems, words)), None)
    if _NO_HOME.search(words):
        return use, False
    # A "residential garage" is no home, and a "dwelling with garage" is.
    if _HOME.search(words) and (use != "ancillary" or _AND.search(words)):
        return "residential", True
    return (use, use == "residential") if use else (None, None)


def with_classes(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    classes = [(code, *classify(code)) for code in rows[column].drop_nulls().unique()]
    known = pl.DataFrame(classes, {column: pl.String, **USES}, orient="row")
    return rows.join(known, on=column, how="left", maintain_order="left")


def read_units(file: Path, name: str) -> pl.DataFrame:
    """The rows of a `building_use.csv`, with their classes."""
    table = read_table(file, name, ("object_id", "use_code", "floor_area"))
    table.refuse(pl.col("object_id").is_null(), "object_id", "Each row needs its building's id.")
    return with_classes(
        table.rows.select("object_id", "use_code", *table.numbers(["floor_area"])), "use_code"
    )


def main_uses(units: pl.DataFrame) -> pl.DataFrame:
    """For each building the class with the most floor area. Any dwelling makes it residential."""
    return (
        units.drop_nulls("residential")
        .group_by("object_id", "use_type")
        .agg(pl.sum("floor_area"), pl.col("residential").any(), pl.min("use_dataset_id"))
        .sort("floor_area", "use_type", descending=[True, False], nulls_last=True)
        .group_by("object_id")
        .agg(pl.first("use_type", "use_dataset_id"), pl.col("residential").any())
    )

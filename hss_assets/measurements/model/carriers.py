"""Energy carriers by the names that bills and exports give them."""

import re
import unicodedata

GAS = "gas"
UNKNOWN = "unknown"
"""That of a volume whose carrier nobody names: it cannot be the default, electricity."""

_NAMES = {
    "electricity": "electric, electrical, elec, power, electric power, grid electricity, mains electricity, "
    "electric grid, strom, elektrizität, électricité, electricite, elektriciteit, electricidad",
    GAS: "natural gas, nat gas, mains gas, grid gas, fossil gas, ng, erdgas, aardgas, gaz, gaz naturel, "
    "gas natural, gas naturale, metano",
    "district heating": "district heat, district hot water, heat network, fernwärme, fernwaerme, "
    "stadsverwarming, fjernvarme, fjärrvärme, chauffage urbain",
    "district cooling": "district chilled water, fernkälte, fernkaelte",
    "heat": "heating, thermal, wärme, waerme, warmte",
    "oil": "heating oil, fuel oil, kerosene, burning oil, heizöl, heizoel, fioul, stookolie",
    "lpg": "propane, liquefied petroleum gas, flüssiggas",
    "water": "mains water, potable water, drinking water, tap water, wasser, trinkwasser, eau, agua",
}

_BY_WORDS = {
    name.replace(" ", ""): carrier
    for carrier, names in _NAMES.items()
    for name in (carrier, *names.split(","))
}
_QUALIFIERS = {"grid", "mains", "natural", "purchased", "supply", "no", "2", "kwh", "therms", "m3"}


def known_carrier(name: str) -> str | None:
    """`Natural Gas` and `Gas (mains)` are `gas`."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).lower())
    bare = [word for word in words if word not in _QUALIFIERS]
    return _BY_WORDS.get("".join(words)) or _BY_WORDS.get("".join(bare))


def carrier_named(name: str) -> str:
    """A name that is not known stands for itself."""
    return known_carrier(name) or name.lower()

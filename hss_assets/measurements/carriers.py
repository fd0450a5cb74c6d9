"""Energy carriers by the names that bills and exports give them."""

GAS = "gas"
UNKNOWN = "unknown"
"""That of a volume whose carrier nobody names: it cannot be the default, electricity."""

_NAMES = {
    "electricity": "electric, electrical, elec, power, electric power, grid electricity, mains electricity, "
    "electric grid, strom, elektrizität, électricité, electricite, elektriciteit, electricidad",
    GAS: "natural gas, nat gas, mains gas, grid gas, fossil gas, ng, erdgas, aardgas, gaz, gaz naturel, "
    "gas natural, gas naturale, metano",
    "district heating": "district heat, heat network, fernwärme, fernwaerme, stadsverwarming, fjernvarme, "
    "fjärrvärme, chauffage urbain",
    "district cooling": "district chilled water, fernkälte, fernkaelte",
    "heat": "heating, thermal, wärme, waerme, warmte",
    "oil": "heating oil, fuel oil, heizöl, heizoel, fioul, stookolie",
    "lpg": "propane, liquefied petroleum gas, flüssiggas",
    "water": "mains water, potable water, drinking water, tap water, wasser, trinkwasser, eau, agua",
}

CARRIERS = {
    joint.join(name.split()): carrier
    for carrier, names in _NAMES.items()
    for name in (carrier, *names.split(","))
    for joint in (" ", "_", "-", "")
}
"""By each spelling, in lower case."""


def carrier_named(name: str) -> str:
    """`Natural Gas` is `gas`. A name that is not known stands for itself."""
    return CARRIERS.get(name.lower(), name.lower())

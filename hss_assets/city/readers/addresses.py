"""The many spellings of an address in xAL and CityJSON, under a few plain keys."""

from collections.abc import Iterable
from typing import Any

_KEYS = {
    "country": "country",
    "countryname": "country",
    "administrativearea": "region",
    "administrativeareaname": "region",
    "locality": "city",
    "localityname": "city",
    "dependentlocalityname": "district",
    "sublocality": "district",
    "thoroughfare": "street",
    "thoroughfarename": "street",
    "thoroughfarenumber": "number",
    "thoroughfarenumbersuffix": "number",
    "number": "number",
    "postalcode": "postcode",
    "postalcodenumber": "postcode",
    "postcode": "postcode",
}


def plain_address(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Fields that share a key are joined in order; one that has no plain key keeps its own."""
    address: dict[str, Any] = {}
    for name, value in fields:
        key = _KEYS.get(name.lower(), name)
        if value is not None and value != "":
            address[key] = f"{address[key]} {value}" if key in address else value
    return address

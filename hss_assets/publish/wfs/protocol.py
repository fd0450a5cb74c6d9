"""What differs between WFS 2.0 and 1.1, and how both report errors."""

import re
from dataclasses import dataclass

from hss_assets.errors import InputError

NAMESPACE = "urn:hss:wfs"
XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
GEOJSON = "application/json"
FEATURE_BY_ID = "urn:ogc:def:query:OGC-WFS::GetFeatureById"

_SPECIAL = re.compile('[&<>"\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]')
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;"}


@dataclass(frozen=True)
class Version:
    number: str
    wfs: str
    ows: str
    gml: str
    filter: str
    gml_format: str
    wfs_schema: str
    gml_schema: str


V2 = Version(
    "2.0.0",
    wfs="http://www.opengis.net/wfs/2.0",
    ows="http://www.opengis.net/ows/1.1",
    gml="http://www.opengis.net/gml/3.2",
    filter="http://www.opengis.net/fes/2.0",
    gml_format="application/gml+xml; version=3.2",
    wfs_schema="http://schemas.opengis.net/wfs/2.0/wfs.xsd",
    gml_schema="http://schemas.opengis.net/gml/3.2.1/gml.xsd",
)
V1 = Version(
    "1.1.0",
    wfs="http://www.opengis.net/wfs",
    ows="http://www.opengis.net/ows",
    gml="http://www.opengis.net/gml",
    filter="http://www.opengis.net/ogc",
    gml_format="text/xml; subtype=gml/3.1.1",
    wfs_schema="http://schemas.opengis.net/wfs/1.1.0/wfs.xsd",
    gml_schema="http://schemas.opengis.net/gml/3.1.1/base/gml.xsd",
)
VERSIONS = {"2.0.0": V2, "2.0.2": V2, "2.0": V2, "1.1.0": V1, "1.1": V1}


class WfsError(InputError):
    """`code` is an OWS exception code, and `locator` the parameter at fault."""

    def __init__(self, code: str, locator: str, text: str, status: int = 400) -> None:
        super().__init__(text)
        self.code = code
        self.locator = locator
        self.status = status

    def report(self, version: Version) -> str:
        locator = f' locator="{escaped(self.locator)}"' if self.locator else ""
        return (
            f'{XML_DECLARATION}<ows:ExceptionReport xmlns:ows="{version.ows}" version="{version.number}">'
            f'<ows:Exception exceptionCode="{self.code}"{locator}>'
            f"<ows:ExceptionText>{escaped(str(self))}</ows:ExceptionText>"
            "</ows:Exception></ows:ExceptionReport>\n"
        )


def invalid(parameter: str, text: str) -> WfsError:
    return WfsError("InvalidParameterValue", parameter, text)


def missing(parameter: str) -> WfsError:
    example = ". Start with ?service=WFS&request=GetCapabilities" if parameter == "request" else ""
    return WfsError("MissingParameterValue", parameter, f"The parameter `{parameter}` is missing{example}.")


def escaped(text: str) -> str:
    """Text for an element or an attribute. Characters that XML cannot hold become U+FFFD."""
    return _SPECIAL.sub(lambda found: _ENTITIES.get(found[0], "\ufffd"), text)


def local_name(name: str) -> str:
    """A type or property name without the path and prefix that clients put before it."""
    return name.strip().rpartition("/")[2].rpartition(":")[2]

"""CityGML 1.0, 2.0 and 3.0, read as a stream."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from lxml import etree

from hss_assets.city.readers.citygml.building import BuildingReader
from hss_assets.city.readers.citygml.rings import to_points
from hss_assets.city.readers.model import ORPHAN, VOLUMES, Building
from hss_assets.city.readers.xml_stream import (
    HREF,
    LOCAL,
    ByTag,
    Element,
    finished_elements,
    fragment,
    gml_id,
)

MAX_REFERENCE_PASSES = 4

_MEMBERS = frozenset(("cityObjectMember", "featureMember", "member"))
_CRS_NAMES = etree.XPath("descendant-or-self::*/@srsName", smart_strings=False, regexp=False)
_IS_BUILDING = ByTag(lambda tag: LOCAL[tag] in VOLUMES and ("citygml" in tag or tag in VOLUMES))


class CityGmlReader:
    follows_crs_axes = True

    def __init__(self, path: Path, lod: int) -> None:
        self.path = path
        self.lod = lod
        self.crs_names: set[str] = set()
        self.skipped: Counter[str] = Counter()
        self._targets: dict[str, bytes] = {}

    def buildings(self) -> Iterator[Building]:
        """A building that refers to something outside itself comes last: that takes further passes.

        So does a part that stands alone, and counts as a building unless one refers to it.
        """
        waiting: set[int] = set()
        missing: set[str] = set()
        for position, element in enumerate(self._elements(is_first_pass=True)):
            building, unresolved = self._read(element)
            if unresolved or _is_part(element):
                waiting.add(position)
                missing |= unresolved
            else:
                yield building
        if waiting:
            if missing:
                self._collect(missing)
            for position, element in enumerate(self._elements(is_first_pass=False)):
                if position in waiting and not (_is_part(element) and gml_id(element) in self._targets):
                    building = self._read(element)[0]
                    building.issues += [ORPHAN] * _is_part(element)
                    yield building

    def coordinates(self, buildings: Sequence[Building]) -> tuple[np.ndarray, np.ndarray]:
        return to_points(buildings)

    def _read(self, element: Element) -> tuple[Building, set[str]]:
        reader = BuildingReader(element, self._outside)
        return reader.read(self.lod), reader.missing

    def _elements(self, is_first_pass: bool) -> Iterator[Element]:
        counted = None
        for piece in finished_elements(self.path, _is_kept_whole):
            if LOCAL[piece.tag] == "boundedBy":
                self.crs_names.update(_CRS_NAMES(piece))
            for element in _buildings_in(piece):
                self.crs_names.update(_CRS_NAMES(element))
                yield element
                # lxml takes quadratic time to detach a full tree that Python still refers to.
                element.clear()
            if is_first_pass and (feature := _feature_of(piece)) is not None and feature is not counted:
                counted = feature
                if not _is_building(feature):
                    self.skipped[LOCAL[feature.tag]] += 1

    def _outside(self, name: str) -> Element | None:
        return fragment(self._targets[name]) if name in self._targets else None

    def _collect(self, names: set[str]) -> None:
        """Keep the elements with these ids, and those that they refer to in turn."""
        sought: set[str] = set()

        def is_sought(element: Element) -> bool:
            return gml_id(element) in sought

        for _ in range(MAX_REFERENCE_PASSES):
            sought |= names
            further: set[str] = set()
            for piece in finished_elements(self.path, is_sought):
                further |= self._keep(piece, names)
            names = further - sought - {""}
            if not names:
                return

    def _keep(self, piece: Element, names: set[str]) -> set[str]:
        """Returns the ids that what was kept refers to."""
        links: set[str] = set()
        for element in piece.iter():
            if (name := gml_id(element)) and name in names and name not in self._targets:
                self._targets[name] = etree.tostring(element, with_tail=False)
                links.update(link.get(HREF, "").strip().removeprefix("#") for link in element.iter())
        return links


def _is_building(element: Element) -> bool:
    return _IS_BUILDING[element.tag]


def _is_part(element: Element) -> bool:
    return LOCAL[element.tag] == "BuildingPart"


def _is_kept_whole(element: Element) -> bool:
    return _is_building(element) or LOCAL[element.tag] == "boundedBy"


def _buildings_in(piece: Element) -> Iterator[Element]:
    if _is_building(piece):
        yield piece
    elif len(piece) == 1 and _is_building(piece[0]):
        yield piece[0]
    else:
        found = filter(_is_building, piece.iter("{*}Building", "{*}BuildingPart"))
        yield from [element for element in found if not any(map(_is_building, element.iterancestors()))]


def _feature_of(piece: Element) -> Element | None:
    """The top-level city object that a piece of the document holds or lies in."""
    member = piece
    while (parent := member.getparent()).getparent() is not None:
        member = parent
    return member[0] if LOCAL[member.tag] in _MEMBERS and len(member) else None

"""One model against IDS files, by ifctester."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import ifcopenshell
from ifctester.facet import Attribute, Facet
from ifctester.ids import Ids, Specification

from hss_assets.bim.gate.requirements import read_requirements
from hss_assets.bim.ifc.source import Entity, as_text, open_source, optional


def check_model(path: Path | None, requirements: Mapping[str, bytes]) -> list[dict[str, Any]]:
    """Each specification with its rows: GlobalId, class, name, and the reason if it failed.

    With no path there are no rows, and only the IDS files are read.
    """
    documents = {name: read_requirements(content, name) for name, content in requirements.items()}
    file = open_source(path).file if path else None
    return [
        {
            "ids_file": name,
            "specification": specification.name or "Unnamed",
            "instructions": specification.instructions or None,
            "is_required": specification.get_usage() == "required",
            "applies_to": _applies_to(specification),
            "rows": [] if file is None else list(_rows(specification, file)),
        }
        for name, specifications in documents.items()
        for specification in specifications
    ]


def _applies_to(specification: Specification) -> str:
    return "; ".join(facet.to_string("applicability") for facet in specification.applicability)


def _rows(specification: Specification, file: ifcopenshell.file) -> Iterator[tuple[str | None, ...]]:
    document = Ids()
    document.specifications.append(specification)
    try:
        document.validate(file)
    except Exception as error:
        yield None, None, None, f"It could not be checked, as a record is malformed ({error!r:.200})."
        return
    reasons = defaultdict(list)
    for facet in specification.requirements:
        wanted = facet.to_string("requirement", specification, facet)
        for failure in facet.failures:
            if not _may_be_null(facet, failure["element"]):
                reasons[failure["element"].id()].append(f"{failure['reason']} ({wanted}).")
    prohibited = specification.get_usage() == "prohibited"
    for key, entity in sorted({one.id(): one for one in specification.applicable_entities}.items()):
        reason = f"It is prohibited ({_applies_to(specification)})." if prohibited else " ".join(reasons[key])
        name = as_text(optional(entity, "Name"))
        yield as_text(optional(entity, "GlobalId")) or f"#{key}", entity.is_a(), name, reason or None


def _may_be_null(facet: Facet, entity: Entity) -> bool:
    """ifctester fails an optional attribute that is null, which the standard passes."""
    is_optional = isinstance(facet, Attribute) and facet.cardinality == "optional"
    return is_optional and isinstance(facet.name, str) and optional(entity, facet.name) is None

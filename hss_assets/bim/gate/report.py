"""A revision's results at the gate, as one page that a sender can keep or pass on."""

from collections import defaultdict
from importlib.resources import files

import pyarrow as pa
from jinja2 import Environment

from hss_assets.bim.revisions.history import Revision


def report_page(group: str, revision: Revision, results: pa.Table) -> str:
    specifications = defaultdict(list)
    for row in results.to_pylist():
        specifications[row["ids_file"], row["specification"]].append(row)
    source = (files(__package__) / "report.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True, finalize=lambda value: "" if value is None else value)
    return template.from_string(source).render(group=group, revision=revision, specifications=specifications)

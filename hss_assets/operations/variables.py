"""`HSS_*` variables that set nothing."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hss_assets.settings import (
    ANY_NAME,
    OWN_VARIABLES,
    SETTINGS_FILE,
    General,
    Section,
    Settings,
    key_paths,
    variable_of,
)

_ALIKE = 0.8
# Scripts that install or call hss use such names, and must not stop it.
_OF_SCRIPTS = re.compile(
    r"(SERVER_|API_|BASE_)?(URL|USER(NAME)?|PASSWORD|VERSION|IMAGE)|HOST|PORT|ROOT|SECRET|TOKEN|PATH|FOLDER"
)


@dataclass(frozen=True)
class Stray:
    variable: str
    message: str
    kind: Literal["mistyped", "undeclared", "foreign"]
    """An undeclared one may be left from a table that was removed, and a foreign one be another program's."""


def find_strays(settings: Settings, sections: Sequence[type[Section]]) -> list[Stray]:
    environment = settings.environment
    paths = [path for path, _ in key_paths(General, {}, (), environment)]
    for section in sections:
        table = settings.document.get(section.table)
        paths += [path for path, _ in key_paths(section, table, (section.table,), environment)]
    known = [*OWN_VARIABLES, *(variable_of(path) for path in paths if ANY_NAME not in path)]
    templates = [path for path in paths if ANY_NAME in path]
    prefixes = tuple(f"{variable_of([section.table])}_" for section in sections)
    return [
        _stray(name, known, templates, prefixes)
        for name, value in sorted(environment.items())
        if value and name.upper().startswith("HSS_") and name not in known
    ]


def _stray(name: str, known: list[str], templates: list[tuple[str, ...]], prefixes: tuple[str, ...]) -> Stray:
    # Without the HSS_ that all share, which would make short names look alike.
    bare, others = name.upper()[4:], [each[4:] for each in known]
    alike = difflib.get_close_matches(bare, others, n=1, cutoff=_ALIKE)
    for path in sorted(templates, key=len, reverse=True):
        pattern = "_".join(".+" if part == ANY_NAME else variable_of([part])[4:] for part in path)
        if re.fullmatch(pattern, name[4:]) and name.upper() not in known:
            table = ".".join(path[: path.index(ANY_NAME)])
            hint = f"; did you mean HSS_{alike[0]}?" if alike else "."
            return Stray(
                name,
                f"{name} sets nothing, since {SETTINGS_FILE} has no such table in `{table}`{hint}",
                "undeclared",
            )
    # A key without its table, such as HSS_INBOX.
    alike = alike or sorted((other for other in others if other.endswith(f"_{bare}")), key=len)
    if (alike or name.upper().startswith(prefixes)) and not _OF_SCRIPTS.fullmatch(bare):
        nearest = (alike or difflib.get_close_matches(bare, others, n=1, cutoff=0))[0]
        return Stray(name, f"{name} is not a setting; did you mean HSS_{nearest}?", "mistyped")
    hint = f"; did you mean HSS_{alike[0]}?" if alike else "."
    return Stray(name, f"{name} is not a setting of hss{hint}", "foreign")

"""What reading a rule file turned up."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from hss_assets.errors import InputError
from hss_assets.ngsi.rules.java_regex import JavaPattern


@dataclass
class Findings:
    """An error makes the file a broken edit. A warning is about a rule that is skipped or doubtful."""

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    patterns: list[tuple[str, JavaPattern]] = field(default_factory=list)

    def pattern(self, place: str, source: str) -> JavaPattern:
        """Compile a pattern, and remember its place so that a timeout can be reported."""
        try:
            pattern = JavaPattern(source)
        except InputError as error:
            raise InputError(f"{place}: the pattern `{source[:200]}` is refused: {error}.") from error
        if "\b" in source:
            self.warnings.append(rf"{place}: JSON reads \b as a backspace. Write \\b for a word boundary.")
        self.patterns.append((place, pattern))
        return pattern


def text_at(entry: dict[str, Any], key: str, place: str) -> str | None:
    value = entry.get(key)
    if value is not None and not isinstance(value, str):
        raise InputError(f"{place}: `{key}` must be text in double quotes.")
    return value


def unknown_keys(entry: dict[str, Any], known: Collection[str]) -> list[str]:
    """Each unknown key, with the known one that it resembles."""
    return [
        f"`{key}`"
        + "".join(f" (did you mean `{near}`?)" for near in difflib.get_close_matches(key, known, n=1))
        for key in entry
        if key not in known
    ]

"""Java's regular expressions and replacement templates, with a time limit."""

import re

import regex

from hss_assets.ngsi.rules.java_syntax import PatternError, translate

TIME_LIMIT_SECONDS = 0.25
# A pattern that has shown itself to run away must not cost a quarter of a second on every entity.
_PATIENCE = 3
_SHORT_LIMIT_SECONDS = 0.005

_PLAIN_START = re.compile(r"\^?((?:[\w:/-](?![*?{]))*)", re.ASCII)
_TEMPLATE_PART = re.compile(r"\\(?P<escaped>.)|\$(?P<digits>[0-9]+)|\$\{(?P<name>\w+)\}|[^\\$]+|.", re.DOTALL)


class JavaPattern:
    """A pattern that must cover the whole text, as Java's `matches` demands."""

    def __init__(self, source: str) -> None:
        translation = translate(source)
        self.source = source
        self.group_numbers = translation.group_numbers
        self.timeouts = 0
        self.slow_text = ""
        try:
            self.compiled = regex.compile(translation.pattern, regex.V1)
        except regex.error as error:
            raise PatternError(f"hss cannot run it ({error.msg})") from error
        # Most rules fail on their first letters, and setting up the time limit costs far more than that.
        start = None if "|" in source or "\\Q" in source else _PLAIN_START.match(source)
        self._start = start[1] if start else ""

    def match(self, text: str) -> regex.Match | None:
        """The match, or None. Running out of time counts as no match, and is noted in `timeouts`."""
        if not text.startswith(self._start):
            return None
        limit = TIME_LIMIT_SECONDS if self.timeouts < _PATIENCE else _SHORT_LIMIT_SECONDS
        try:
            return self.compiled.fullmatch(text, timeout=limit)
        except TimeoutError:
            self.timeouts += 1
            self.slow_text = text
            return None


class Template:
    """Text with `$1`, `${name}` and backslash escapes, checked against its pattern's groups."""

    def __init__(self, source: str, pattern: JavaPattern) -> None:
        self._parts: list[str | int] = []
        groups = pattern.compiled.groups
        for part in _TEMPLATE_PART.finditer(source):
            if digits := part["digits"]:
                # Java reads digits for as long as they name a group.
                length = 1
                while length < len(digits) and int(digits[: length + 1]) <= groups:
                    length += 1
                if int(digits[:length]) > groups:
                    raise PatternError(f"the pattern `{pattern.source}` has no group ${digits[0]}")
                self._parts += [int(digits[:length]), digits[length:]]
            elif name := part["name"]:
                if name not in pattern.group_numbers:
                    raise PatternError(f"the pattern `{pattern.source}` has no group named `{name}`")
                self._parts.append(pattern.group_numbers[name])
            elif part[0] in ("$", "\\"):
                raise PatternError(f"a lone `{part[0]}` must be written `\\{part[0]}`")
            else:
                self._parts.append(part["escaped"] or part[0])

    def expand(self, match: regex.Match) -> str:
        return "".join(part if isinstance(part, str) else match[part] or "" for part in self._parts)

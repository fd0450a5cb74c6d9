"""Keeps secrets out of text that hss did not write itself: a library's error, or a converter's output."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

_SECRET_NAME = re.compile(
    r"(HSS|DB|PYLOVO_FDW|AWS)_(.*_)?"
    r"(PASSWORD|PASSPHRASE|SECRET|TOKEN|ACCESS_KEY|ACCESS_KEY_ID|(DATABASE|BROKER|REDIS|WEBHOOK)_URL)"
)
_IN_ADDRESS = re.compile(r"://[^:/]*:(.+)@|[?&]password=([^&]+)")
_IN_TABLE = re.compile(r"""(\w+)["']?\s*=\s*(["'])(.*?)\2""")
# Anything shorter would be found in ordinary words, and marking it there would give it away.
_SHORTEST = 6
_LONGEST_WORD = 15
# Those that images and tutorials come with, and that errors use as plain words.
_DEFAULTS = {"password", "secret", "postgres", "postgis", "postgresql", "dagster", "citydb", "pylovo"}

_known: frozenset[str] = frozenset()


def is_secret(variable: str) -> bool:
    return bool(_SECRET_NAME.fullmatch(variable))


def note_secrets(environment: Mapping[str, str]) -> None:
    """From now on, this process hides them."""
    global _known
    found = set()
    for name, value in environment.items():
        if name.startswith("HSS_"):
            # A table that is given whole.
            inner = [(f"HSS_{key.upper()}", text) for key, _, text in _IN_TABLE.findall(value)]
            found |= {text for key, text in inner if is_secret(key)}
        if is_secret(name):
            passwords = [text for match in _IN_ADDRESS.findall(value) for text in match]
            # An address whose password holds a bare @ is split there, and the rest taken for the host.
            texts = [value.strip(), *passwords, *(part for text in passwords for part in text.split("@")[1:])]
            found |= {
                form
                for text in texts
                for form in (text, unquote(text), quote(text.encode(errors="replace"), safe=""))
            }
    _known |= {text for text in found if len(text) >= _SHORTEST}


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        if secret in text:
            text = re.sub(_pattern(secret), "***", text)
    return text


def _pattern(secret: str) -> str:
    """A password that is a word or a number is also in other text, where a mark would give it away."""
    exact = re.escape(secret)
    if secret.lower() in _DEFAULTS:
        return rf"(?<=:){exact}(?=@)|(?:(?<=(?i:password)=)|(?<=(?i:password)=['\"])){exact}\b"
    if len(secret) <= _LONGEST_WORD and (secret.isalpha() or secret.isdecimal()):
        # Not within a longer word, a number, a file's name or a path.
        return rf"(?<![\w/])(?<!\w[.-]){exact}(?![\w/]|[.-]\w)"
    return exact


def scrub(error: BaseException) -> None:
    """Redact an error and its causes in place, before something else prints their traceback."""
    pending, seen = [error], set()
    while pending:
        if id(each := pending.pop()) not in seen:
            seen.add(id(each))
            each.args = tuple(map(_redacted, each.args))
            if hasattr(each, "__notes__"):
                each.__notes__ = list(map(redact, each.__notes__))
            pending += [cause for cause in (each.__cause__, each.__context__) if cause is not None]


def _redacted(argument: object) -> object:
    text = str(argument)
    return argument if (hidden := redact(text)) == text else hidden

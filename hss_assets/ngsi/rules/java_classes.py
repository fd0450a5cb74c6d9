"""Java's character classes, spelt as sets of the `regex` module (its version 1 syntax)."""

from functools import cache

import regex

LINE_ENDS = r"\n\r\x85\u2028\u2029"
ANY = r"[\x00-\U0010ffff]"

_WORD = r"[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}]"
_CASED = r"[\p{Lowercase}\p{Uppercase}\p{Lt}]"
_GRAPHIC = r"[^\p{White_Space}\p{Cc}\p{Cs}\p{Cn}]"
_BLANK = r"[\t\p{Zs}]"
_HORIZONTAL = r"[\x20\t\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000]"
_VERTICAL = rf"[\x0b\f{LINE_ENDS}]"

# Each has its ASCII meaning, then its meaning under (?U).
_SHORTHANDS = {
    "d": ("[0-9]", r"\p{Nd}"),
    "s": (r"[\x20\t-\r]", r"\p{White_Space}"),
    "w": ("[A-Za-z0-9_]", _WORD),
    "h": (_HORIZONTAL, _HORIZONTAL),
    "v": (_VERTICAL, _VERTICAL),
}
_POSIX = {
    "Lower": ("[a-z]", r"\p{Lowercase}"),
    "Upper": ("[A-Z]", r"\p{Uppercase}"),
    "ASCII": (r"[\x00-\x7f]", r"[\x00-\x7f]"),
    "Alpha": ("[A-Za-z]", r"\p{Alphabetic}"),
    "Digit": _SHORTHANDS["d"],
    "Alnum": ("[A-Za-z0-9]", r"[\p{Alphabetic}\p{Nd}]"),
    "Punct": (r"[\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e]", r"\p{P}"),
    "Graph": (r"[\x21-\x7e]", _GRAPHIC),
    "Print": (r"[\x20-\x7e]", rf"[[{_GRAPHIC}{_BLANK}]--\p{{Cc}}]"),
    "Blank": (r"[\x20\t]", _BLANK),
    "Cntrl": (r"[\x00-\x1f\x7f]", r"\p{Cc}"),
    "XDigit": ("[0-9A-Fa-f]", r"[\p{Nd}\p{Hex_Digit}]"),
    "Space": _SHORTHANDS["s"],
}
_BINARY = {
    **{name.upper(): meanings[1] for name, meanings in _POSIX.items()},
    "ALPHABETIC": r"\p{Alphabetic}",
    "ASSIGNED": r"\P{Cn}",
    "CONTROL": r"\p{Cc}",
    "HEX_DIGIT": _POSIX["XDigit"][1],
    "HEXDIGIT": _POSIX["XDigit"][1],
    "IDEOGRAPHIC": r"\p{Ideographic}",
    "LETTER": r"\p{L}",
    "LOWERCASE": r"\p{Lowercase}",
    "PUNCTUATION": r"\p{P}",
    "TITLECASE": r"\p{Lt}",
    "UPPERCASE": r"\p{Uppercase}",
    "WHITE_SPACE": r"\p{White_Space}",
    "WHITESPACE": r"\p{White_Space}",
    "WORD": _WORD,
}
_JAVA = {
    "javaLowerCase": r"\p{Lowercase}",
    "javaUpperCase": r"\p{Uppercase}",
    "javaAlphabetic": r"\p{Alphabetic}",
    "javaDigit": r"\p{Nd}",
    "javaLetter": r"\p{L}",
    "javaLetterOrDigit": r"[\p{L}\p{Nd}]",
    "javaSpaceChar": r"\p{Z}",
    "javaWhitespace": r"[[\p{Z}\t-\r\x1c-\x1f]--[\xa0\u2007\u202f]]",
}
_CATEGORY = regex.compile("L[ultmoC]?|M[nce]?|N[dlo]?|P[cdseifo]?|S[mcko]?|Z[slp]?|C[cfson]?")
_WITHOUT_CASE = {
    "[a-z]": "[A-Za-z]",
    "[A-Z]": "[A-Za-z]",
    r"\p{Lowercase}": _CASED,
    r"\p{Uppercase}": _CASED,
    **dict.fromkeys((r"\p{Lu}", r"\p{Ll}", r"\p{Lt}"), r"[\p{Lu}\p{Ll}\p{Lt}]"),
}


def character(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else f"\\U{code:08x}"


def span(first: int, last: int, flags: str) -> str:
    """The characters from `first` to `last`. Java's (?i) alone folds ASCII letters only."""
    members = character(first) if first == last else f"{character(first)}-{character(last)}"
    if "i" not in flags:
        return members
    cases = _cases("u" in flags)
    if first == last:
        others = [code for code in cases if first in cases and cases[code][1] == cases[first][1]]
    else:
        others = [code for code in cases if any(first <= case <= last for case in cases[code])]
    return members + "".join(character(code) for code in others if not first <= code <= last)


@cache
def _cases(unicode: bool) -> dict[int, tuple[int, int]]:
    """Each cased letter's upper case, and the lower case of that. None lies above the Adlam block."""
    cases = {}
    for letter in map(chr, range(0x1E944 if unicode else 0x80)):
        upper = letter.upper() if len(letter.upper()) == 1 else letter
        if letter.upper() != letter.lower():
            cases[ord(letter)] = (ord(upper), ord(upper.lower()[0]))
    return cases


def shorthand(letter: str, flags: str) -> str | None:
    """The set of `\\d`, `\\W` and their like, or None if the letter names no set."""
    meanings = _SHORTHANDS.get(letter.lower()) if letter.isascii() else None
    if meanings is None:
        return None
    members = meanings["U" in flags]
    return members if letter.islower() else complement(members)


def complement(members: str) -> str:
    # `[^...]` around a set that is itself negated trips the optimiser of `regex`.
    return f"[{ANY}--[{members}]]"


def named(name: str, flags: str) -> str | None:
    """The set of `\\p{name}`, or None if Java or hss does not know the name."""
    members = _named(name, "U" in flags)
    return _WITHOUT_CASE.get(members, members) if members and "i" in flags else members


def _named(name: str, unicode: bool) -> str | None:
    key, equals, value = name.partition("=")
    if equals:
        if key.lower() in ("gc", "general_category"):
            return _category(value)
        kind = {"sc": "Script", "script": "Script", "blk": "Block", "block": "Block"}.get(key.lower())
        return _property(kind, value) if kind else None
    if name.startswith("In"):
        return _property("Block", name[2:])
    if name.startswith("Is"):
        return _BINARY.get(name[2:].upper()) or _category(name[2:]) or _property("Script", name[2:])
    return _POSIX[name][unicode] if name in _POSIX else _JAVA.get(name) or _category(name)


def _category(name: str) -> str | None:
    return rf"\p{{{name}}}" if _CATEGORY.fullmatch(name) else None


def _property(kind: str, value: str) -> str | None:
    if not regex.fullmatch(r"[A-Za-z][A-Za-z0-9_ -]*", value):
        return None
    members = rf"\p{{{kind}={value}}}"
    try:
        regex.compile(members)
    except regex.error:
        return None
    return members

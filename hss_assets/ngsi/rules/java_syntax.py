"""Translates a pattern of `java.util.regex` (Java 17) for the `regex` module.

The two read many patterns differently without a word, so nothing is passed through: each construct
is parsed and spelt out again, and one that is not understood is refused.
"""

import re
import unicodedata
from dataclasses import dataclass

from hss_assets.errors import InputError
from hss_assets.ngsi.rules import java_classes as classes

MAX_LENGTH = 100_000
MAX_NESTING = 30
# `regex` unrolls the least count of a repeat when it compiles.
MAX_UNROLLED = 200_000
_BOUNDARY_SIZE = 40

_CONTROLS = {"t": 9, "n": 10, "f": 12, "r": 13, "a": 7, "e": 27}
_NOT_INSIDE_CRLF = r"(?!(?<=\r)\n)"
_WORD_EDGE = r"[\p{L}\p{Nd}_]"


class PatternError(InputError):
    """Java would reject the pattern or template, or hss does not understand it."""


@dataclass(frozen=True)
class Translation:
    pattern: str
    group_numbers: dict[str, int]


@dataclass(frozen=True)
class _Piece:
    text: str
    size: int = 1
    bounded: bool = True


def translate(source: str) -> Translation:
    if len(source) > MAX_LENGTH:
        raise PatternError(f"the pattern is longer than {MAX_LENGTH:,} characters")
    parser = _Parser(re.sub(r"\\Q(.*?)(?:\\E|\Z)|\\.", _unquoted, source, flags=re.DOTALL))
    piece = parser.alternatives()
    if parser.peek():
        raise PatternError("a `)` closes no group")
    return Translation(piece.text, parser.group_numbers)


def _unquoted(found: re.Match[str]) -> str:
    return found[0] if found[1] is None else "".join(f"\\x{{{ord(letter):x}}}" for letter in found[1])


class _Parser:
    def __init__(self, source: str) -> None:
        self.source = source
        self.at = 0
        self.flags = ""
        self.depth = 0
        self.groups = 0
        self.closed: set[int] = set()
        self.group_numbers: dict[str, int] = {}

    def peek(self) -> str:
        if "x" in self.flags:
            self.read(r"(?:[ \t-\r]|#[^\n]*)*" if "d" in self.flags else r"(?:[ \t-\r]|#[^\n\r]*)*")
        return self.source[self.at : self.at + 1]

    def read(self, expected: str) -> re.Match[str] | None:
        found = re.compile(expected, re.DOTALL).match(self.source, self.at)
        if found:
            self.at = found.end()
        return found

    def require(self, expected: str, complaint: str) -> re.Match[str]:
        found = self.read(expected)
        if not found:
            raise PatternError(complaint)
        return found

    def take(self, letter: str) -> bool:
        found = self.peek() == letter
        self.at += found
        return found

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise PatternError(f"brackets nest deeper than {MAX_NESTING}")

    def alternatives(self) -> _Piece:
        pieces = []
        while self.peek() not in ("", ")"):
            if self.take("|"):
                pieces.append(_Piece("|"))
            elif piece := self.atom():
                pieces.append(self.repeated(piece))
        size = sum(piece.size for piece in pieces)
        if size > MAX_UNROLLED:
            raise PatternError(f"its repeat counts multiply to more than {MAX_UNROLLED:,}")
        return _Piece("".join(piece.text for piece in pieces), size, all(piece.bounded for piece in pieces))

    def repeated(self, piece: _Piece) -> _Piece:
        if self.peek() == "{":
            count = self.require(
                r"\{([0-9]{1,9})(?:,([0-9]{0,9}))?\}", r"a repeat is {n}, {n,} or {n,m}; a plain brace is \{"
            )
            if count[2] and int(count[2]) < int(count[1]):
                raise PatternError(f"the repeat {count[0]} runs backwards")
            repeat, size, bounded = count[0], piece.size * max(1, int(count[1])), count[2] != ""
        elif sign := self.read("[*+?]"):
            repeat, size, bounded = sign[0], piece.size * (1 + (sign[0] == "+")), sign[0] == "?"
        else:
            return piece
        manner = "?" if self.take("?") else "+" if self.take("+") else ""
        return _Piece(f"(?:{piece.text}){repeat}{manner}", size, bounded and piece.bounded)

    def atom(self) -> _Piece | None:
        letter = self.source[self.at]
        self.at += 1
        if letter in "*+?{":
            raise PatternError(f"`{letter}` has nothing to repeat; the plain character is \\{letter}")
        if letter == "(":
            return self.group()
        if letter == "[":
            return _Piece(self.bracket())
        if letter == ".":
            return _Piece(classes.ANY if "s" in self.flags else f"[^{self.line_ends()}]")
        if letter == "^":
            start = rf"(?<![^{self.line_ends()}]){self.outside_crlf()}(?!\Z)"
            return _Piece(start if "m" in self.flags else r"\A")
        if letter == "$":
            return _Piece(self.line_end(multiline="m" in self.flags))
        if letter == "\\" and (piece := self.outer_escape()):
            return piece
        member = self.escape() if letter == "\\" else ord(letter)
        if isinstance(member, int):
            member = classes.span(member, member, self.flags)
        return _Piece(f"[{member}]")

    def line_ends(self) -> str:
        return r"\n" if "d" in self.flags else classes.LINE_ENDS

    def outside_crlf(self) -> str:
        return "" if "d" in self.flags else _NOT_INSIDE_CRLF

    def line_end(self, multiline: bool) -> str:
        if multiline:
            return rf"{self.outside_crlf()}(?![^{self.line_ends()}])"
        crlf = "" if "d" in self.flags else r"\r\n|"
        return rf"{self.outside_crlf()}(?=(?:{crlf}[{self.line_ends()}])?\Z)"

    def group(self) -> _Piece | None:
        outer_flags = self.flags
        opener, number = "(", 0
        if not self.take("?"):
            number = self.groups = self.groups + 1
        elif kind := self.read("[:=!>]|<[=!]"):
            opener = f"(?{kind[0]}"
        elif self.read("<"):
            name = self.require(
                "([A-Za-z][A-Za-z0-9]*)>", "a group's name is a letter, then letters or digits"
            )[1]
            if name in self.group_numbers:
                raise PatternError(f"two groups are named `{name}`")
            number = self.group_numbers[name] = self.groups = self.groups + 1
        else:
            on, off, end = self.require(
                "([idmsuxU]*)(?:-([idmsuxU]*))?([:)])", "`(?` starts no group or flag that Java and hss share"
            ).groups("")
            flags = set(self.flags + on.replace("U", "Uu")) - set(off.replace("U", "Uu"))
            self.flags = "".join(flags)
            if end == ")":
                return None
            opener = "(?:"
        self.descend()
        inner = self.alternatives()
        if not self.take(")"):
            raise PatternError("a `(` is never closed")
        self.depth -= 1
        self.flags = outer_flags
        self.closed.add(number)
        if opener.startswith("(?<") and not inner.bounded:
            raise PatternError("a look-behind needs a greatest length: write {0,50} for *")
        return _Piece(f"{opener}{inner.text})", inner.size + 1, inner.bounded or opener in ("(?=", "(?!"))

    def outer_escape(self) -> _Piece | None:
        """The escapes that have no meaning inside square brackets."""
        if self.read("[AG]"):
            return _Piece(r"\A")
        if self.read("z"):
            return _Piece(r"\Z")
        if self.read("Z"):
            return _Piece(self.line_end(multiline=False))
        if self.read("R"):
            # Java does not give back the second half of a line break that it repeats.
            opener = "(?>" if self.peek() in ("*", "+", "?", "{") else "(?:"
            return _Piece(rf"{opener}\r\n|{classes.shorthand('v', '')})")
        if edge := self.read(r"b(?!\{g\})|B"):
            word = classes.shorthand("w", "U") if "U" in self.flags else _WORD_EDGE
            before, after = f"(?<={word})", f"(?={word})"
            if "U" not in self.flags:
                # A combining mark belongs to the letter that it follows.
                before = rf"(?<={word}|[\p{{L}}\p{{Nd}}]\p{{Mn}}+)"
                after = rf"(?={word}|(?<=[\p{{L}}\p{{Nd}}]\p{{Mn}}*)\p{{Mn}})"
            boundary = f"{before}(?!{after})|(?!{before}){after}"
            return _Piece(f"(?:{boundary})" if edge[0] == "b" else f"(?!{boundary})", _BOUNDARY_SIZE)
        if self.read("k"):
            name = self.require("<([A-Za-z0-9]+)>", r"\k needs a group's <name>")[1]
            return self.back_reference(self.group_numbers.get(name, -1), f"\\k<{name}>")
        if digit := self.read("[1-9]"):
            number = int(digit[0])
            while (
                (more := self.peek()).isdecimal()
                and more.isascii()
                and number * 10 + int(more) <= self.groups
            ):
                number = number * 10 + int(more)
                self.at += 1
            return self.back_reference(number, f"\\{number}")
        return None

    def back_reference(self, number: int, spelling: str) -> _Piece:
        if number not in self.closed:
            raise PatternError(f"{spelling} refers to no group that ends before it")
        if "i" in self.flags and "u" not in self.flags:
            raise PatternError(f"hss can compare {spelling} without case only under (?iu)")
        return _Piece(f"(?{'i-f' * ('i' in self.flags)}:\\g<{number}>)", bounded=False)

    def escape(self) -> int | str:
        """What follows a backslash: one character's code, or a set."""
        letter = self.require(".", "the pattern ends in a backslash")[0]
        if members := classes.shorthand(letter, self.flags):
            return members
        if letter in "pP":
            name = self.require(r"\{([^}]+)\}|([^{])", rf"\{letter} needs a {{name}}")
            members = classes.named(name[1] or name[2], self.flags)
            if members is None:
                raise PatternError(f"hss knows no character property `{name[1] or name[2]}`")
            return members if letter == "p" else classes.complement(members)
        if letter in _CONTROLS:
            return _CONTROLS[letter]
        if letter in "0xucN":
            return self.character_code(letter)
        if letter.isascii() and letter.isalnum():
            raise PatternError(f"\\{letter} is no escape that Java and hss share at this place")
        return ord(letter)

    def character_code(self, letter: str) -> int:
        complaint = f"\\{letter} is not followed by a character's code"
        if letter == "0":
            return int(self.require("[0-3][0-7]{2}|[0-7]{1,2}", complaint)[0], 8)
        if letter == "c":
            return ord(self.require(".", complaint)[0]) ^ 64
        if letter == "x":
            digits = self.require(r"(?i)([0-9a-f]{2})|\{0*(10[0-9a-f]{4}|[0-9a-f]{1,5})\}", complaint)
            return int(digits[1] or digits[2], 16)
        if letter == "u":
            code = int(self.require("[0-9A-Fa-f]{4}", complaint)[0], 16)
            if 0xD800 <= code < 0xDC00 and (low := self.read(r"\\u([Dd][C-Fc-f][0-9A-Fa-f]{2})")):
                return 0x10000 + (code - 0xD800) * 0x400 + int(low[1], 16) - 0xDC00
            return code
        try:
            return ord(unicodedata.lookup(self.require(r"\{([^}]+)\}", complaint)[1]))
        except (KeyError, TypeError):
            raise PatternError(complaint) from None

    def bracket(self) -> str:
        self.descend()
        negated = self.read(r"\^")
        operands = [""]
        while not (any(operands) and self.take("]")):
            if not self.peek():
                raise PatternError("a `[` is never closed")
            if self.read("&&"):
                operands.append("")
            elif self.take("["):
                operands[-1] += self.bracket()
            elif self.peek() == "&" and (len(operands) > 1 or "x" in self.flags):
                raise PatternError(r"write this plain `&` as \&")
            else:
                operands[-1] += self.members()
        if not all(operands):
            raise PatternError("`&&` needs characters on both sides")
        self.depth -= 1
        members = "&&".join(f"[{operand}]" for operand in operands)
        return classes.complement(members) if negated else f"[{members}]"

    def members(self) -> str:
        first = last = self.member()
        if isinstance(first, str):
            return first
        if self.peek() == "-" and self.read(r"-(?![\[\]])"):
            last = self.member()
        if isinstance(last, str) or last < first:
            raise PatternError("a range must run from one character up to another")
        return classes.span(first, last, self.flags)

    def member(self) -> int | str:
        self.peek()
        letter = self.require(".", "a `[` is never closed")[0]
        return self.escape() if letter == "\\" else ord(letter)

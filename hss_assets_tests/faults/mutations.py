"""Seeded damage to a good input: to its bytes, its words, or its structure, and inside its container."""

import copy
import gzip
import io
import json
import re
import struct
import zipfile

from lxml import etree

_WORDS = [
    *("", " ", "0", "-1", "1", "2", "3", "0.5", "1e308", "-1e308", "1e999", "1e-320", "NaN", "inf", "-inf"),
    *("255", "65536", "2147483648", "4294967295", "9223372036854775808", "9" * 5000, "1,5", "0x10", "²", "٣"),
    *(
        "null",
        "true",
        "é泵😀",
        "\x00",
        "\n",
        "\r",
        "\t",
        "\ufeff",
        "a" * 3000,
        "..",
        "/",
        "%",
        "%00",
        "*",
        "#",
    ),
    *(
        "'",
        '"',
        "\\",
        "\\u",
        "\\ud800",
        "$9",
        "${x}",
        "{",
        "}",
        "{x}",
        "[",
        "]",
        "(",
        ")",
        "<",
        "&",
        ",",
        ";",
    ),
    *("0000-00-00", "9999-12-31T23:59:60-23:59", "0001-01-01T00:00:00+14:00", "EPSG:0", "EPSG:4978"),
    *("(" * 3000, "[" * 3000),
]
_VALUES = [
    *(None, True, False, 0, -1, 1, 2, 7, 0.5, 2**31, 2**32, 2**63, -(2**63) - 1, 10**400, 1e308, -1e308),
    *([], {}, [[]], [None], [0], [-1], ["x"], [{}], {"": None}, {"value": None}, [0, 0], [0.5] * 3, "\ud800"),
    json.loads("[" * 150 + "]" * 150),
]
_TOKEN = re.compile(rb"-?[0-9][0-9.]*|\w+|[^\w\s]")


def mutate(content, chance):
    ways = [_bytes]
    if content.startswith(b"PK"):
        ways += [_in_zip] * 4
    elif content.startswith(b"\x1f\x8b"):
        ways += [_in_gzip]
    elif content.startswith(b"glTF"):
        ways += [_in_glb] * 5
    elif b"\0" not in content[:100]:
        ways += [_words, _words, _lines]
        ways += [_json] * 6 * content.startswith((b"{", b"["))
        ways += [_xml] * 6 * content.startswith(b"<")
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        try:
            content = chance.choice(ways)(content, chance)
        except (ValueError, IndexError, RecursionError, etree.LxmlError, _Unreadable):
            # The damage so far leaves no structure to work on.
            content = _bytes(content, chance)
    return content


class _Unreadable(Exception):
    pass


def _bytes(content, chance):
    # Database pages are mostly padding, which no reader looks at.
    places = (chance.randrange(len(content) + 1) for _ in range(200))
    at = next((place for place in places if any(content[max(0, place - 2) : place + 2])), 0)
    size = chance.choice([1, 1, 1, 2, 4, 16, 200])
    head, piece, tail = content[:at], content[at : at + size], content[at + size :]
    other = chance.choice([chance.randbytes(size), chance.randbytes(size), bytes(size), b"\xff" * size])
    return chance.choice([head, head + tail, head + piece * 2 + tail, *[head + other + tail] * 5])


def _words(content, chance):
    tokens = list(_TOKEN.finditer(content))
    token = chance.choice(tokens)
    word = chance.choice([chance.choice(tokens)[0], *[chance.choice(_WORDS).encode()] * 2])
    if chance.random() < 0.1:
        return content.replace(token[0], word[:50])
    return (
        content[: chance.choice([token.start(), token.start(), token.end()])] + word + content[token.end() :]
    )


def _lines(content, chance):
    lines = content.splitlines(keepends=True)
    line = lines.pop(chance.randrange(len(lines)))
    for _ in range(chance.randrange(3)):
        lines.insert(chance.randint(0, len(lines)), line)
    return b"".join(lines)


def _json(content, chance):
    """One document, or one on each line."""
    documents = [json.loads(text) for text in re.split(rb"(?<=})\n(?={)", content)]
    places = {}
    _gather(documents, (), places)
    # By kind of place first, so that a long list of numbers does not take most of the draws.
    parent, key = chance.choice(chance.choice(list(places.values())))
    other, other_key = chance.choice(chance.choice(list(places.values())))
    value = parent[key]
    if chance.random() < 0.2:
        del parent[key]
    else:
        odd = [*chance.sample(_VALUES, 4), chance.choice(_WORDS), other[other_key], [value]]
        parent[key] = copy.deepcopy(chance.choice([*odd, value * 2] if isinstance(value, list) else odd))
    return "\n".join(map(json.dumps, documents)).encode()


def _gather(node, path, places):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        kind = (*path, key if isinstance(node, dict) else 0)
        places.setdefault(kind, []).append((node, key))
        _gather(node[key], kind, places)


def _xml(content, chance):
    root = etree.fromstring(content, etree.XMLParser(resolve_entities=False))
    kinds = {}
    for each in root.iter(etree.Element):
        kinds.setdefault(each.tag, []).append(each)
    element, other = (chance.choice(chance.choice(list(kinds.values()))) for _ in range(2))
    word = chance.choice([*[chance.choice(_WORDS)] * 2, other.text or "", *other.values()])
    way = chance.randrange(8)
    if way == 0 and element is not root:
        element.getparent().remove(element)
    elif way == 1 and element is not root:
        element.addnext(copy.deepcopy(element))
    elif way == 2:
        element.append(copy.deepcopy(other))
    elif way == 3:
        element.tag = other.tag
    elif way == 4:
        element.clear()
    elif element.attrib:
        element.set(chance.choice(element.keys()), word)
    else:
        words = (element.text or "").split() or [""]
        words[chance.randrange(len(words))] = word
        element.text = " ".join(words)
    return etree.tostring(root)


def _in_glb(content, chance):
    length = int.from_bytes(content[12:16], "little")
    text, rest = content[20 : 20 + length], content[20 + length :]
    text = _json(text, chance)
    text += b" " * (-len(text) % 4)
    return struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text) + len(rest), len(text), b"JSON") + text + rest


def _in_gzip(content, chance):
    try:
        inner = gzip.decompress(content)
    except Exception as error:
        raise _Unreadable from error
    return gzip.compress(mutate(inner, chance), mtime=0)


def _in_zip(content, chance):
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    except Exception as error:
        raise _Unreadable from error
    name = chance.choice(list(files))
    if chance.random() < 0.2:
        files[_words(name.encode(), chance).decode()] = files.pop(name)
    else:
        files[name] = mutate(files[name], chance)
    return zipped(files)


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()

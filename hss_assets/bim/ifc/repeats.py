"""Properties and sets that an exporter has written out again for each element, found in the text.

Reading an attribute through IfcOpenShell takes a microsecond, and most of a file's are such repeats. Nothing
is decoded here: records that are spelt alike merely share one reading.
"""

import re
from itertools import chain
from typing import Any

_VALUE = re.compile(rb"\n#(\d+) ?= ?(IFC(?:PROPERTYSINGLEVALUE|QUANTITY[A-Z]+)\(.*\);)\r?(?=\n)")
# Without its GlobalId and its history.
_SET = re.compile(
    rb"\n#(\d+) ?= ?(IFCPROPERTYSET|IFCELEMENTQUANTITY)\('[\w$]*',[#$\d]+,(.*),\(#([\d,#]+)\)\);\r?(?=\n)"
)


def find_repeats(text: bytes) -> dict[int, int]:
    """By the STEP id of a record on a line of its own, that of the first which says the same."""
    # A comment may hold what looks like a record.
    if text.find(b"/*", text.find(b"DATA;"), text.rfind(b"ENDSEC")) >= 0:
        return {}
    firsts: dict[Any, bytes] = {}
    same = {found[1]: firsts.setdefault(found[2], found[1]) for found in _VALUE.finditer(text)}
    sets = list(_SET.finditer(text))
    # With an odd number of quotes, the line ends within a text.
    if any(line.count(b"'") % 2 for line in chain(firsts, {found[3] for found in sets})):
        return {}
    for found in sets:
        members = found[4].split(b",#")
        same[found[1]] = firsts.setdefault((found[2], found[3], *map(same.get, members, members)), found[1])
    return {int(own): int(first) for own, first in same.items() if own != first}

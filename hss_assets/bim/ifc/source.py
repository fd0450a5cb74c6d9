"""From a `.ifc` or `.ifczip` file to parsed IFC, refusing whatever is not a whole IFC file."""

import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import ifcopenshell

from hss_assets.bim.ifc.repeats import find_repeats
from hss_assets.bim.notices import Notice
from hss_assets.errors import InputError
from hss_assets.storage.archives import opened_zip
from hss_assets.wording import counted, first_few

Entity = Any
"""An `ifcopenshell.entity_instance`, whose attributes exist only at run time."""

# How an entity fails whose attribute is missing or of the wrong kind, or that refers to itself.
MALFORMED = (AttributeError, TypeError, IndexError, ValueError, RuntimeError, ArithmeticError)

MAX_BYTES = 2 << 30

_STORED_OR_INVERSE = (1, 2)
_SCHEMA = re.compile(rb"FILE_SCHEMA\s*\(\s*\(\s*'([^']*)'", re.IGNORECASE)
# IfcOpenShell knows one name for each generation, and exporters write many: IFC4X3, IFC4X3_RC4, IFC4X1.
_GENERATIONS = {b"IFC2X": b"IFC2X3", b"IFC4X": b"IFC4X3_ADD2", b"IFC4": b"IFC4"}
_BACKSLASH = re.compile(rb"\\(\\|S\\.|P[A-I]\\|X\\[0-9A-Fa-f]{2}|X[24]\\[0-9A-Fa-f]*\\X0\\)?")
_SURROGATES = re.compile(rb"\\X2\\(?=(?:[0-9A-F]{4})*?D[89AB])((?:[0-9A-F]{4})+)\\X0\\")


@dataclass(frozen=True)
class Source:
    text: bytes
    file: ifcopenshell.file
    faults: list[str]
    """The records that could not be read so far."""
    repeats: dict[int, int]

    def original_of(self, record: Entity) -> int:
        """The STEP id of the first property or set that says the same; else its own."""
        key = record.id()
        return self.repeats.get(key, key)

    @contextmanager
    def reading(self, record: Entity) -> Iterator[None]:
        """A malformed record costs only what was to be read from it, and is reported."""
        try:
            yield
        except MALFORMED:
            self.faults.append(label(record))

    def notices(self) -> list[Notice]:
        if not (faults := list(dict.fromkeys(self.faults))):
            return []
        count = counted(len(faults), "record")
        message = f"{count} could not be read, so elements, colours or properties may be missing."
        return [Notice("meshing", f"{message} Export the file again. {first_few(faults, 3)}")]


def open_source(path: Path) -> Source:
    text = _make_standard(_read_text(path))
    with ThreadPoolExecutor(1) as thread:
        # The parser needs no interpreter.
        repeats = thread.submit(find_repeats, text)
        file, faults = _parse(text)
    # Where an id is given twice, the text does not tell which record counts.
    return Source(text, file, faults, {} if faults else repeats.result())


def optional(entity: Entity, name: str) -> Any:
    """An attribute that only some classes or schemas have. `getattr` would load all the schema's rules."""
    is_entity = isinstance(entity, ifcopenshell.entity_instance)
    return (
        getattr(entity, name)
        if is_entity and entity.get_attribute_category(name) in _STORED_OR_INVERSE
        else None
    )


def label(record: Entity) -> str:
    """As a text editor finds it in the file."""
    return f"#{record.id()}={record.is_a().upper()}" if hasattr(record, "is_a") else repr(record)[:40]


def describe(product: Entity) -> str:
    """As a viewer finds it in the model."""
    return f"{product.is_a()} {product[2]!r} ({product[0]})"


def as_text(value: Any) -> str | None:
    """Exporters also write a number or a typed value where a plain name belongs."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value + 0.0:.15g}"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, tuple):
        return ", ".join(filter(None, map(as_text, value)))
    if not value.id():
        return as_text(value[0])
    name = optional(value, "Name")
    return name if name and isinstance(name, str) else value.is_a()


def _parse(text: bytes) -> tuple[ifcopenshell.file, list[str]]:
    """The parsed file, and what the parser had to skip."""
    log = ifcopenshell.ifcopenshell_wrapper.logger()
    log.output_format(log.FMT_INMEMORY)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "model.ifc")
        copy.write_bytes(text)
        try:
            file = ifcopenshell.open(copy, logger=log)
        except ifcopenshell.Error as error:
            detail = next((entry.message for entry in log.log_messages()), str(error))
            raise InputError(f"is damaged ({_with_line(detail, text)}). Export it again.") from error
    faults = [
        entry.message
        for entry in log.log_messages()
        if entry.severity >= log.LOG_ERROR or entry.message.startswith("Overwriting")
    ]
    return file, [_with_line(fault, text) for fault in faults[:3]] + faults[3:]


def _with_line(message: str, text: bytes) -> str:
    def line(offset: re.Match[str]) -> str:
        return "line " + str(text.count(b"\n", 0, int(offset[1])) + 1)

    return re.sub(r"offset (\d+)", line, message[:200])


def _read_text(path: Path) -> bytes:
    with path.open("rb") as stream:
        if stream.read(2) == b"PK":
            return _unzip(path)
    _refuse_oversize(path.stat().st_size)
    return path.read_bytes()


def _unzip(path: Path) -> bytes:
    with opened_zip(path, "") as archive:
        members = [
            member
            for member in archive.infolist()
            if member.filename.lower().endswith(".ifc") and not Path(member.filename).name.startswith(".")
        ]
        if len(members) != 1:
            raise InputError(
                f"must hold one .ifc file, but holds {first_few(archive.namelist()) or 'nothing'}. "
                "Put each model in the group as a .ifc or .ifczip file of its own."
            )
        _refuse_oversize(members[0].file_size)
        return archive.read(members[0])


def _refuse_oversize(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"holds {size / 2**30:.1f} GiB of IFC, and the limit is {MAX_BYTES >> 30} GiB. "
            "Export it in parts, by storey or discipline."
        )


def _make_standard(text: bytes) -> bytes:
    if not text or text.isspace():
        raise InputError("is empty. Copy or export it again.")
    start = text.find(b"ISO-10303-21", 0, 4096)
    if start < 0:
        raise InputError(
            "is not an IFC file: it does not begin with ISO-10303-21. Export it as .ifc, in ASCII or UTF-8."
        )
    end = text.rfind(b"END-ISO-10303-21")
    if end < 0:
        raise InputError("is truncated: it does not end with END-ISO-10303-21. Copy or export it again.")
    if text.find(bytes(8), start, end) >= 0:
        raise InputError("is damaged: it has a gap of zero bytes, as an unfinished copy does. Copy it again.")
    schema = _SCHEMA.search(text)
    name = schema[1].strip().upper() if schema else b"none"
    known = next((known for prefix, known in _GENERATIONS.items() if name.startswith(prefix)), None)
    if schema is None or known is None:
        raise InputError(
            f"is not an IFC file: its schema is {name[:40].decode(errors='replace')}. "
            "Export it as IFC2x3, IFC4 or IFC4.3."
        )
    if start or schema[1] != known:
        text = text[start : schema.start(1)] + known + text[schema.end(1) :]
    # Exporters write Windows paths without doubling the backslashes, which stops the parser.
    if single := [found.start() for found in _BACKSLASH.finditer(text) if not found[1]]:
        text = b"\\".join(memoryview(text)[a:b] for a, b in pairwise([0, *single, len(text)]))
    text = _SURROGATES.sub(
        lambda found: _escape(bytes.fromhex(found[1].decode()).decode("utf-16-be", "replace")), text
    )
    return (
        text if text.isascii() else re.sub(rb"[\x80-\xff]+", lambda found: _escape(_decode(found[0])), text)
    )


def _decode(letters: bytes) -> str:
    try:
        return letters.decode()
    except UnicodeDecodeError:
        return letters.decode("cp1252", errors="replace")  # as older exporters write them


def _escape(letters: str) -> bytes:
    """IfcOpenShell drops every letter that is not escaped, or is escaped as a surrogate pair."""
    return b"\\X4\\" + letters.encode("utf-32-be").hex().upper().encode() + b"\\X0\\"


def instances(file: ifcopenshell.file, *classes: str) -> list[Entity]:
    """The instances of whichever of these classes the file's schema has."""
    found: list[Entity] = []
    for name in classes:
        try:
            found += file.by_type(name)
        except RuntimeError:
            continue
    return found

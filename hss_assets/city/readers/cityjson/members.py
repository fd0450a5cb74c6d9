"""The top-level members of a JSON document on disk, found without ever having all of it in memory."""

import mmap
import re
from collections.abc import Iterator
from itertools import pairwise

import msgspec
import numpy as np

_STEP = np.zeros(256, np.int8)
_STEP[list(b"{[")], _STEP[list(b"}]")] = 1, -1
_KEY = re.compile(rb'\s*"((?:[^"\\]|\\.)*)"\s*:\s*')
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class JsonIndex:
    """Raises `ValueError` if the outline is unsound, without saying where."""

    def __init__(self, text: mmap.mmap, slice_bytes: int) -> None:
        """`text` must be a writable copy."""
        self.text = text
        self._cuts: list[int] = []
        self.spans: dict[bytes, tuple[int, int]] = {}
        edges = list(self._scan(slice_bytes))
        if not edges or text[: edges[0] + 1].strip() != b"{" or text[edges[-1] :].strip() != b"}":
            raise ValueError("not one object")
        for before, after in pairwise(edges):
            if not (key := _KEY.match(text, before + 1)):
                raise ValueError("no key")
            while text[after - 1 : after].isspace():
                after -= 1
            self.spans[key[1]] = key.end(), after

    def raw(self, key: bytes) -> msgspec.Raw:
        return msgspec.Raw(memoryview(self.text)[slice(*self.spans[key])])

    def members(self, key: bytes) -> dict[str, msgspec.Raw]:
        """Of a top-level object. They point into the file, and so take no memory."""
        start, end = self.spans[key]
        found: dict[str, msgspec.Raw] = {}
        for left, right in pairwise([start, *(cut for cut in self._cuts if start < cut < end), end - 1]):
            # For a moment the commas on either side become braces, so that the slice is an object.
            commas = [(at, brace) for at, brace in ((left, b"{"), (right, b"}")) if start < at < end - 1]
            try:
                for at, brace in commas:
                    self.text[at : at + 1] = brace
                found |= _MEMBERS.decode(memoryview(self.text)[left : right + 1])
            finally:
                for at, _ in commas:
                    self.text[at : at + 1] = b","
            self.text.madvise(mmap.MADV_DONTNEED)
        return found

    def _scan(self, slice_bytes: int) -> Iterator[int]:
        """Yield the places of the root's braces and commas, and note a comma one level down in each slice."""
        start, depth, is_in_string = 0, 0, False
        while start < len(self.text):
            end = start + slice_bytes
            while self.text[end - 1 : end] == b"\\":
                end += 1
            codes = np.frombuffer(
                self.text[start:end].replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8
            )
            quoted = np.logical_xor.accumulate(codes == ord('"')) ^ is_in_string
            steps = _STEP[codes] * ~quoted
            depths = np.cumsum(steps, dtype=np.int32) + depth
            is_comma = (codes == ord(",")) & ~quoted
            is_edge = ((depths == 1) & (is_comma | (steps == 1))) | ((depths == 0) & (steps == -1))
            yield from (np.flatnonzero(is_edge) + start).tolist()
            self._cuts += (np.flatnonzero(is_comma & (depths == 2))[:1] + start).tolist()
            start, depth, is_in_string = end, int(depths[-1]), bool(quoted[-1])
            self.text.madvise(mmap.MADV_DONTNEED)
        if depth or is_in_string:
            raise ValueError("cut short")
